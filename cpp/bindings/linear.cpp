#include "bindings/linear.h"

#include "bindings/activation.h"
#include "bindings/precision.h"
#include "kernels/gemm.h"
#include "kernels/linear.h"

namespace fastcls {

Shape linear_shape(const Check& check, const Array& x, const Array& weight,
                   const MaybeArray& bias) {
  check.ndim("weight", weight, 2);
  if (x.ndim() == 0 || x.cols() != weight.cols()) {
    check.fail("input has shape ", x.shape(), ", but a weight of shape ", weight.shape(), " takes ",
               weight.cols(), " features");
  }
  check.shape("bias", bias, {weight.dim(0)});
  return x.shape().leading().plus(weight.dim(0));
}

namespace {

constexpr Check check("linear");

Activation fused_activation(Name name) {
  const Activation activation = parse_activation(check, name);
  if (!activation.slope_from_output())
    check.fail(name, " cannot be fused: its slope needs its input");
  return activation;
}

Array linear(Array x, Array weight, MaybeArray bias, Name activation, bool bfloat16) {
  const Shape shape = linear_shape(check, x, weight, bias);
  return check.floating("weight", weight, [&]<class T>(T) {
    Array y = Array::empty<T>(shape);
    launch(Gemm<T>{.a = x.strided<T>(),
                   .b = weight.strided<T>().transposed(),
                   .c = y.out<T>(),
                   .bias = dense<T>(bias),
                   .activation = fused_activation(activation),
                   .precision = precision_for(bfloat16)});
    return y;
  });
}

using Gradients = std::tuple<MaybeArray, MaybeArray, MaybeArray>;

// `kept` is what the activation's gradient needs: the output or the slope.
Gradients gradients(Array& grad, Array& x, Array& weight, MaybeArray& kept, Activation activation,
                    FusedDropout dropout, Needs needs, bool bfloat16) {
  const Shape shape = linear_shape(check, x, weight, {});
  check.shape("the gradient", grad, shape);
  check.shape("the output", kept, shape);
  if (activation.kind != Activation::identity && !kept)
    check.fail("an activation needs the output");
  return check.floating("weight", weight, [&]<class T>(T) {
    MaybeArray grad_x = Array::empty_if<T>(needs[0], x.shape());
    MaybeArray grad_weight = Array::empty_if<T>(needs[1], weight.shape());
    MaybeArray grad_bias = Array::empty_if<T>(needs[2], {weight.dim(0)});
    launch(LinearBackward<T>{x.strided<T>(), weight.strided<T>(), grad.matrix<T>(), out<T>(grad_x),
                             out<T>(grad_weight), data<T>(grad_bias), activation, elements<T>(kept),
                             false, dropout, precision_for(bfloat16)});
    return Gradients(std::move(grad_x), std::move(grad_weight), std::move(grad_bias));
  });
}

Gradients linear_backward(Array grad, Array x, Array weight, MaybeArray y, Name activation,
                          Needs needs, bool bfloat16) {
  return gradients(grad, x, weight, y, fused_activation(activation), {}, needs, bfloat16);
}

// Dropout scales the output, so the slope must be kept or, as ReLU's, follow from the output's
// sign.
Activation activation_before_dropout(Name name) {
  const Activation activation = parse_activation(check, name);
  if (activation.kind != Activation::identity && activation.kind != Activation::relu &&
      !activation.keeps_slope()) {
    check.fail(name, " cannot be fused with dropout");
  }
  return activation;
}

FusedDropout dropout_of(const Array& y, double p, std::uint64_t seed) {
  check.probability("p", p);
  return {p, seed, y.ndim() > 2 && y.size() > 0 ? y.size() / y.dim(0) : 1};
}

// Returns dropout(activation(x weight' + bias)) + residual, and what the activation's gradient
// needs.
std::pair<Array, MaybeArray> dropout_linear(Array x, Array weight, MaybeArray bias,
                                            MaybeArray residual, Name name, double p,
                                            std::uint64_t seed, Needs needs, bool bfloat16) {
  const Shape shape = linear_shape(check, x, weight, bias);
  const Activation activation = activation_before_dropout(name);
  const bool relu = activation.kind == Activation::relu;
  check.shape("the residual", residual, shape);
  if (relu && residual) check.fail("relu cannot be fused with a residual");
  return check.floating("weight", weight, [&]<class T>(T) {
    const Array y = Array::empty<T>(shape);
    const bool backward = needs[0] || needs[1] || needs[2];
    const MaybeArray slope = Array::empty_if<T>(backward && activation.keeps_slope(), shape);
    const Epilogue<T> epilogue{out<T>(slope), dropout_of(y, p, seed), elements<T>(residual)};
    launch(Gemm<T>{.a = x.strided<T>(),
                   .b = weight.strided<T>().transposed(),
                   .c = y.out<T>(),
                   .bias = dense<T>(bias),
                   .activation = activation,
                   .epilogue = &epilogue,
                   .precision = precision_for(bfloat16)});
    return std::pair(y, relu ? y : slope);
  });
}

Gradients dropout_linear_backward(Array grad, Array x, Array weight, MaybeArray kept, Name name,
                                  double p, std::uint64_t seed, Needs needs, bool bfloat16) {
  return gradients(grad, x, weight, kept, activation_before_dropout(name),
                   dropout_of(grad, p, seed), needs, bfloat16);
}

const Bindings bindings([](py::module_& m) {
  m.def("linear", &linear, "x"_a, "weight"_a, "bias"_a, "activation"_a, "bfloat16"_a = false);
  m.def("linear_backward", &linear_backward, "grad"_a, "x"_a, "weight"_a, "y"_a, "activation"_a,
        "needs"_a, "bfloat16"_a = false);
  m.def("dropout_linear", &dropout_linear, "x"_a, "weight"_a, "bias"_a, "residual"_a,
        "activation"_a, "p"_a, "seed"_a, "needs"_a, "bfloat16"_a = false);
  m.def("dropout_linear_backward", &dropout_linear_backward, "grad"_a, "x"_a, "weight"_a, "kept"_a,
        "activation"_a, "p"_a, "seed"_a, "needs"_a, "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
