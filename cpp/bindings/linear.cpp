#include "bindings/linear.h"

#include "bindings/activation.h"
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

Array linear(Array x, Array weight, MaybeArray bias, Name activation) {
  const Shape shape = linear_shape(check, x, weight, bias);
  return check.floating("weight", weight, [&]<class T>(T) {
    Array y = Array::empty<T>(shape);
    launch(Gemm<T>{.a = x.strided<T>(),
                   .b = weight.strided<T>().transposed(),
                   .c = y.out<T>(),
                   .bias = dense<T>(bias),
                   .activation = fused_activation(activation)});
    return y;
  });
}

std::tuple<MaybeArray, MaybeArray, MaybeArray> linear_backward(Array grad, Array x, Array weight,
                                                               MaybeArray y, Name activation,
                                                               Needs needs) {
  const Shape shape = linear_shape(check, x, weight, {});
  const Activation fused = fused_activation(activation);
  check.shape("the gradient", grad, shape);
  check.shape("the output", y, shape);
  if (fused.kind != Activation::identity && !y) check.fail("an activation needs the output");
  return check.floating("weight", weight, [&]<class T>(T) {
    MaybeArray grad_x = Array::empty_if<T>(needs[0], x.shape());
    MaybeArray grad_weight = Array::empty_if<T>(needs[1], weight.shape());
    MaybeArray grad_bias = Array::empty_if<T>(needs[2], {weight.dim(0)});
    launch(LinearBackward<T>{x.strided<T>(), weight.strided<T>(), grad.matrix<T>(), out<T>(grad_x),
                             out<T>(grad_weight), data<T>(grad_bias), fused, elements<T>(y)});
    return std::tuple(std::move(grad_x), std::move(grad_weight), std::move(grad_bias));
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("linear", &linear, "x"_a, "weight"_a, "bias"_a, "activation"_a);
  m.def("linear_backward", &linear_backward, "grad"_a, "x"_a, "weight"_a, "y"_a, "activation"_a,
        "needs"_a);
});

}  // namespace
}  // namespace fastcls
