#include "kernels/cross_entropy.h"

#include "bindings/linear.h"
#include "bindings/loss.h"
#include "bindings/precision.h"

namespace fastcls {
namespace {

// The targets for logits of shape (..., C): labels (...), or probabilities (..., C).
template <class T>
Targets<T> read_targets(const Check& check, const Shape& logits, Array& target, MaybeArray& weight,
                        Index ignore_index, double smoothing) {
  const Index classes = logits.ndim() > 0 ? logits.data()[logits.ndim() - 1] : 0;
  if (classes == 0) check.fail("input has shape ", logits, ", but needs at least one class");
  check.shape("weight", weight, {classes});
  check.probability("label_smoothing", smoothing);
  Targets<T> targets{nullptr, {}, dense<T>(weight), ignore_index, static_cast<T>(smoothing)};
  if (target.shape() == logits.leading()) {
    targets.labels =
        check.indices("target", target, {"the logits have", classes, "classes"}, ignore_index)
            .data();
  } else if (target.shape() != logits) {
    check.fail("target has shape ", target.shape(), ", but must be labels of shape ",
               logits.leading(), " or probabilities of shape ", logits);
  } else if (!PyTypeNum_ISFLOAT(target.type())) {
    check.wrong_type("target", target, "floating-point to hold a probability for each class");
  } else if (ignore_index >= 0) {
    check.fail("ignore_index is ", ignore_index,
               ", but probability targets have no label to ignore");
  } else {
    targets.probabilities = target.matrix<T>();
  }
  return targets;
}

template <class T>
LossResult<T> result_for(Reduction reduction, const Shape& logits, const Targets<T>& targets,
                         Index rows) {
  double weight = 0;
  if (reduction == Reduction::mean) launch(TargetWeight<T>{targets, rows, &weight});
  return {reduction, logits.leading(), weight};
}

// Returns the loss, its divisor and, if needed, its gradient by the logits.
std::tuple<Array, Divisor, MaybeArray> cross_entropy(Array logits, Array target, MaybeArray weight,
                                                     Index ignore_index, Name reduction,
                                                     double smoothing, Needs needs) {
  constexpr Check check("cross_entropy");
  const Shape shape = logits.shape();
  return check.floating("input", logits, [&]<class T>(T) {
    const Targets<T> targets =
        read_targets<T>(check, shape, target, weight, ignore_index, smoothing);
    LossResult<T> result =
        result_for(parse_reduction(check, reduction), shape, targets, logits.rows());
    MaybeArray grad = Array::empty_if<T>(needs[0], shape);
    launch(CrossEntropy<T>{.logits = logits.matrix<T>(),
                           .targets = targets,
                           .total = result.total(),
                           .losses = result.terms().data,
                           .grad = out<T>(grad),
                           .scale = result.scale()});
    return std::tuple(result.finish(), result.divisor(), std::move(grad));
  });
}

// Returns the loss, its divisor, and its gradients by x, weight and bias. With `row_scale`, they
// are those of the rows' losses times that.
std::tuple<Array, Divisor, MaybeArray, MaybeArray, MaybeArray> linear_cross_entropy(
    Array x, Array weight, MaybeArray bias, Array target, MaybeArray class_weight,
    Index ignore_index, Name reduction, double smoothing, MaybeArray row_scale, Needs needs,
    bool bfloat16) {
  constexpr Check check("linear_cross_entropy");
  const Shape logits = linear_shape(check, x, weight, bias);
  if (needs[3])
    check.fail("target gets no gradient here; detach it, or use linear and cross_entropy");
  check.shape("the gradient", row_scale, logits.leading());
  return check.floating("linear_weight", weight, [&]<class T>(T) {
    const Targets<T> targets =
        read_targets<T>(check, logits, target, class_weight, ignore_index, smoothing);
    LossResult<T> result = result_for(parse_reduction(check, reduction), logits, targets, x.rows());
    MaybeArray grad_x = Array::empty_if<T>(needs[0], x.shape());
    MaybeArray grad_weight = Array::empty_if<T>(needs[1], weight.shape());
    MaybeArray grad_bias = Array::empty_if<T>(needs[2], {weight.dim(0)});
    const CrossEntropy<T> loss{.logits = {},
                               .targets = targets,
                               .total = result.total(),
                               .losses = result.terms().data,
                               .scale = result.scale(),
                               .row_scale = dense<T>(row_scale)};
    launch(LinearCrossEntropy<T>{x.strided<T>(), weight.strided<T>(), dense<T>(bias), loss,
                                 out<T>(grad_x), out<T>(grad_weight), data<T>(grad_bias),
                                 precision_for(bfloat16)});
    return std::tuple(result.finish(), result.divisor(), grad_x, grad_weight, grad_bias);
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("cross_entropy", &cross_entropy, "logits"_a, "target"_a, "weight"_a, "ignore_index"_a,
        "reduction"_a, "smoothing"_a, "needs"_a);
  m.def("linear_cross_entropy", &linear_cross_entropy, "x"_a, "weight"_a, "bias"_a, "target"_a,
        "class_weight"_a, "ignore_index"_a, "reduction"_a, "smoothing"_a, "row_scale"_a, "needs"_a,
        "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
