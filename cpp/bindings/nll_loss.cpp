#include "kernels/nll_loss.h"

#include "bindings/loss.h"

namespace fastcls {
namespace {

constexpr Check check("nll_loss");

// The labels for log-probabilities of shape (C,), (N, C) or (N, C, d1, ...).
template <class T>
Labels<T> read_labels(const Shape& input, Array& target, MaybeArray& weight, Index ignore_index) {
  const int ndim = input.ndim();
  const Index classes = ndim > 0 ? input.data()[ndim > 1 ? 1 : 0] : 0;
  if (classes == 0) check.fail("input has shape ", input, ", but needs at least one class");
  Shape shape(input.data() + 1, ndim - 1);
  if (ndim > 1) shape[0] = input.data()[0];
  if (target.shape() != shape) {
    check.fail("target has shape ", target.shape(), ", but input of shape ", input,
               ", with its classes in dimension ", ndim > 1 ? 1 : 0, ", takes labels of shape ",
               shape);
  }
  check.shape("weight", weight, {classes});
  const Ids ids =
      check.indices("target", target, {"the logits have", classes, "classes"}, ignore_index);
  const Index samples = ndim > 1 ? shape[0] : 1;
  return {ids.data(), samples, classes, target.inner(0), dense<T>(weight), ignore_index};
}

// The strides of the input as (N, C, inner). It is copied only if it has no such strides.
template <class T>
std::array<Index, 3> strides_of(Array& input) {
  input.convert(kTypeNumber<T>, input.ndim() > 3 && !input.is_channels_last());
  const auto stride = [&](int axis) { return input.byte_stride(axis) / input.item_bytes(); };
  if (input.ndim() == 1) return {0, stride(0), 0};
  int innermost = input.ndim() - 1;  // the stride of an axis of size 1 may be anything
  while (innermost > 1 && input.dim(innermost) == 1) --innermost;
  return {stride(0), stride(1), stride(innermost)};
}

// Returns the loss and its divisor.
std::tuple<Array, Divisor> nll_loss(Array input, Array target, MaybeArray weight,
                                    Index ignore_index, Name reduction) {
  return check.floating("input", input, [&]<class T>(T) {
    const Labels<T> labels = read_labels<T>(input.shape(), target, weight, ignore_index);
    LossResult<T> result(parse_reduction(check, reduction), target.shape(), 0);
    const std::array strides = strides_of<T>(input);
    double total_weight = 0;
    launch(NllLoss<T>{input.data<T>(), strides, labels, result.terms().data, result.total(),
                      &total_weight});
    result.set_count(total_weight);
    return std::tuple(result.finish(), result.divisor());
  });
}

// The gradient by an input of this shape. `grad` is one number, or one for each label.
Array nll_loss_backward(Array grad, Divisor divisor, const std::vector<npy_intp>& dims,
                        Array target, MaybeArray weight, Index ignore_index) {
  const Shape shape = check.sizes(dims);
  if (grad.ndim() > 0) check.shape("the gradient", grad, target.shape());
  return check.floating("the gradient", grad, [&]<class T>(T) {
    const Labels<T> labels = read_labels<T>(shape, target, weight, ignore_index);
    Array out = Array::empty<T>(shape);
    if (out.size() > 0) {
      launch(NllLossBackward<T>{grad.dense<T>(), grad.ndim() > 0 ? 1 : 0,
                                scale_of<T>(divisor.value_or(1)), labels, out.data<T>()});
    }
    return out;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("nll_loss", &nll_loss, "input"_a, "target"_a, "weight"_a, "ignore_index"_a, "reduction"_a);
  m.def("nll_loss_backward", &nll_loss_backward, "grad"_a, "divisor"_a, "shape"_a, "target"_a,
        "weight"_a, "ignore_index"_a);
});

}  // namespace
}  // namespace fastcls
