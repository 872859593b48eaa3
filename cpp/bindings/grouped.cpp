#include "kernels/grouped.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

constexpr Check check("grouped_linear");

// Checks x against weight (G, I, O), and returns the output's shape.
Shape output_shape(const Array& x, const Array& weight) {
  check.ndim("input", x, 2);
  check.ndim("weight", weight, 3);
  if (weight.size() == 0 || (x.cols() != weight.dim(1) && x.cols() != weight.rows()))
    check.fail("input has shape ", x.shape(), ", which a weight of ", weight.shape(),
               " cannot take");
  return {x.rows(), weight.dim(0) * weight.cols()};
}

void check_dropout(double p, bool relu) {
  if (!(p == 0 || (relu && 0 < p && p < 1)))
    check.fail("dropout is ", p, ", but must be 0, or below 1 after a ReLU");
}

Array grouped_linear(Array x, Array weight, Array bias, bool relu, double dropout,
                     std::uint64_t seed) {
  Array y = Array::empty<float>(output_shape(x, weight));
  check.shape("bias", bias, {weight.dim(0), weight.cols()});
  check_dropout(dropout, relu);
  launch(GroupedLinear{x.matrix<float>(), weight.matrix<float>(), bias.dense<float>(),
                       weight.dim(0), relu, dropout, seed, y.out<float>()});
  return y;
}

// `y` is the output if it passed through a ReLU.
std::tuple<MaybeArray, Array, Array> grouped_linear_backward(Array grad, Array x, Array weight,
                                                             MaybeArray y, double dropout,
                                                             float lasso, bool need_x) {
  const Shape shape = output_shape(x, weight);
  check.shape("the gradient", grad, shape);
  check.shape("the output", y, shape);
  check_dropout(dropout, y.has_value());
  if (need_x && x.cols() != weight.rows()) check.fail("an input that groups share has no gradient");
  MaybeArray grad_x = Array::empty_if<float>(need_x, x.shape());
  Array grad_weight = Array::empty<float>(weight.shape());
  Array grad_bias = Array::empty<float>({weight.dim(0), weight.cols()});
  launch(GroupedLinearBackward{x.matrix<float>(), weight.matrix<float>(), elements<float>(y),
                               grad.matrix<float>(), weight.dim(0), dropout, lasso,
                               out<float>(grad_x), grad_weight.out<float>(),
                               grad_bias.data<float>()});
  return {grad_x, grad_weight, grad_bias};
}

const Bindings bindings([](py::module_& m) {
  m.def("grouped_linear", &grouped_linear, "x"_a, "weight"_a, "bias"_a, "relu"_a, "dropout"_a,
        "seed"_a);
  m.def("grouped_linear_backward", &grouped_linear_backward, "grad"_a, "x"_a, "weight"_a, "y"_a,
        "dropout"_a, "lasso"_a, "need_x"_a);
});

}  // namespace
}  // namespace fastcls
