#include "kernels/cross_entropy.h"

#include "bindings/linear.h"
#include "bindings/loss.h"
#include "bindings/precision.h"

namespace fastcls {
namespace {

// The shape of the labels for logits whose classes lie along `axis`.
Shape labels_for(Shape logits, int axis) {
  for (; axis + 1 < logits.ndim(); ++axis) logits[axis] = logits[axis + 1];
  return logits.leading();
}

// The targets for logits whose classes lie along `axis`: labels, or probabilities of their shape.
template <class T>
Targets<T> read_targets(const Check& check, const Shape& logits, int axis, Array& target,
                        MaybeArray& weight, Index ignore_index, double smoothing) {
  const Index classes = logits.ndim() > 0 ? logits.data()[axis] : 0;
  if (classes == 0) check.fail("input has shape ", logits, ", but needs at least one class");
  check.shape("weight", weight, {classes});
  check.probability("label_smoothing", smoothing);
  Targets<T> targets{nullptr, {}, dense<T>(weight), ignore_index, static_cast<T>(smoothing)};
  if (target.shape() == labels_for(logits, axis)) {
    targets.labels =
        check.indices("target", target, {"the logits have", classes, "classes"}, ignore_index)
            .data();
  } else if (target.shape() != logits) {
    check.fail("target has shape ", target.shape(), ", but must be labels of shape ",
               labels_for(logits, axis), " or probabilities of shape ", logits);
  } else if (!PyTypeNum_ISFLOAT(target.type())) {
    check.wrong_type("target", target, "floating-point to hold a probability for each class");
  } else if (ignore_index >= 0) {
    check.fail("ignore_index is ", ignore_index,
               ", but probability targets have no label to ignore");
  } else {
    targets.probabilities = target.along<T>(axis);
  }
  return targets;
}

template <class T>
LossResult<T> result_for(Reduction reduction, const Shape& labels, const Targets<T>& targets,
                         Index rows) {
  double weight = 0;
  if (reduction == Reduction::mean) launch(TargetWeight<T>{targets, rows, &weight});
  return {reduction, labels, weight};
}

// Returns the loss, its divisor and, if needed, its gradient by the logits. The classes lie
// along the last axis, or with `in_planes` along axis 1 of (N, C, d1, ...).
std::tuple<Array, Divisor, MaybeArray> cross_entropy(Array logits, Array target, MaybeArray weight,
                                                     Index ignore_index, Name reduction,
                                                     double smoothing, Needs needs,
                                                     bool in_planes) {
  constexpr Check check("cross_entropy");
  const Shape shape = logits.shape();
  const int axis = in_planes && shape.ndim() > 2 ? 1 : std::max(0, shape.ndim() - 1);
  // The kernel numbers the classes of a plane in floats.
  constexpr Index kMostInPlanes = 1 << 24;
  if (axis < shape.ndim() - 1 && logits.dim(axis) > kMostInPlanes)
    check.fail("input has shape ", shape, ", but at most ", kMostInPlanes, " classes fit axis 1");
  return check.floating("input", logits, [&]<class T>(T) {
    const Targets<T> targets =
        read_targets<T>(check, shape, axis, target, weight, ignore_index, smoothing);
    const Matrix<const T> rows = logits.along<T>(axis);
    LossResult<T> result =
        result_for(parse_reduction(check, reduction), labels_for(shape, axis), targets, rows.rows);
    MaybeArray grad = Array::empty_if<T>(needs[0], shape);
    launch(CrossEntropy<T>{.logits = rows,
                           .targets = targets,
                           .total = result.total(),
                           .losses = result.terms().data,
                           .grad = {data<T>(grad), rows.rows, rows.cols, rows.cols},
                           .scale = result.scale(),
                           .inner = std::max<Index>(1, logits.inner(axis))});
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
    const Targets<T> targets = read_targets<T>(check, logits, logits.ndim() - 1, target,
                                               class_weight, ignore_index, smoothing);
    LossResult<T> result =
        result_for(parse_reduction(check, reduction), logits.leading(), targets, x.rows());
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
        "reduction"_a, "smoothing"_a, "needs"_a, "in_planes"_a = false);
  m.def("linear_cross_entropy", &linear_cross_entropy, "x"_a, "weight"_a, "bias"_a, "target"_a,
        "class_weight"_a, "ignore_index"_a, "reduction"_a, "smoothing"_a, "row_scale"_a, "needs"_a,
        "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
