#include "bindings/activation.h"

namespace fastcls {

Activation parse_activation(const Check& check, std::string_view name, double a, double b) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"identity", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "softplus", "hardtanh",
       "hardsigmoid", "hardswish", "gelu", "gelu_tanh", "silu", "mish"});
  return {check.choice<Activation::Kind>("the activation", name, kNames), a, b};
}

namespace {

// Returns the output, and what the backward pass will need, if there is to be one.
std::pair<Array, Array> activate(Array x, Name name, double a, double b, Needs needs) {
  const Check check(name);
  const Activation activation = parse_activation(check, name, a, b);
  return check.floating("input", x, [&]<class T>(T) {
    const Array y = Array::empty<T>(x.shape());
    const MaybeArray slope = Array::empty_if<T>(activation.keeps_slope() && needs[0], x.shape());
    launch(Activate<T>{activation, x.elements<T>(), y.out<T>(), out<T>(slope)});
    return std::pair(y, slope.value_or(activation.slope_from_output() ? y : x));
  });
}

void activate_in_place(Array x, Name name, double a, double b) {
  const Check check(name);
  check.writable("the tensor", x);
  if (!PyArray_ISCARRAY(x.get()))
    return x.assign(activate(x, name, a, b, Needs(py::tuple())).first);
  const Activation activation = parse_activation(check, name, a, b);
  check.floating("input", x,
                 [&]<class T>(T) { launch(Activate<T>{activation, x.out<T>(), x.out<T>()}); });
}

Array activate_backward(Array grad, Array saved, Name name, double a, double b) {
  const Check check(name);
  const Activation activation = parse_activation(check, name, a, b);
  check.shape("the gradient", grad, saved.shape());
  return check.floating("input", saved, [&]<class T>(T) {
    Array grad_x = Array::empty<T>(saved.shape());
    launch(
        ActivateBackward<T>{activation, saved.elements<T>(), grad.elements<T>(), grad_x.out<T>()});
    return grad_x;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("activate", &activate, "x"_a, "name"_a, "a"_a, "b"_a, "needs"_a);
  m.def("activate_in_place", &activate_in_place, "x"_a, "name"_a, "a"_a, "b"_a);
  m.def("activate_backward", &activate_backward, "grad"_a, "saved"_a, "name"_a, "a"_a, "b"_a);
});

}  // namespace
}  // namespace fastcls
