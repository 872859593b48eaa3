#include "bindings/activation.h"

#include "bindings/channels_last.h"

namespace fastcls {

Activation parse_activation(const Check& check, std::string_view name, double a, double b) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"identity", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "softplus", "hardtanh",
       "hardsigmoid", "hardswish", "gelu", "gelu_tanh", "silu", "mish"});
  return {check.choice<Activation::Kind>("the activation", name, kNames), a, b};
}

namespace {

// The array with its axes in the order of memory.
Array in_order(const Array& x, bool channels_last) { return channels_last ? pixel_rows(x) : x; }

// Fills y, which is dense and may be x. Returns the slope if the backward pass will read that.
MaybeArray activate_into(const Check& check, Activation activation, const Array& x, const Array& y,
                         Needs needs) {
  return check.floating("input", x, [&]<class T>(T) {
    const bool channels_last = y.prefers_channels_last();
    MaybeArray slope;
    if (activation.keeps_slope() && needs[0]) slope = y.empty_like(y.type());
    Array rows = in_order(x, channels_last);
    const Matrix<const T> in = rows.elements<T>();
    const auto like_input = [&](T* data) { return Matrix<T>{data, in.rows, in.cols, in.cols}; };
    launch(Activate<T>{activation, in, like_input(y.data<T>()), like_input(data<T>(slope))});
    return slope;
  });
}

// Returns the output, and what the backward pass will need, if there is to be one.
std::pair<Array, Array> activate(const Array& x, Name name, double a, double b, Needs needs) {
  const Check check(name);
  const Activation activation = parse_activation(check, name, a, b);
  const Array y = empty_in_layout_of(x);
  const MaybeArray slope = activate_into(check, activation, x, y, needs);
  return {y, slope.value_or(activation.slope_from_output() ? y : x)};
}

// Returns what the backward pass will need, if there is to be one.
Array activate_in_place(const Array& x, Name name, double a, double b, Needs needs) {
  const Check check(name);
  check.writable("the tensor", x);
  const Activation activation = parse_activation(check, name, a, b);
  // These two are piecewise linear, and the output tells which piece the input was in.
  const bool piecewise = activation.kind == Activation::hardtanh ||
                         (activation.kind == Activation::leaky_relu && a >= 0);
  const bool needs_input =
      needs[0] && !(activation.slope_from_output() || activation.keeps_slope() || piecewise);
  const bool direct = PyArray_ISBEHAVED(x.get()) && is_dense(x);
  if (direct && !needs_input) return activate_into(check, activation, x, x, needs).value_or(x);
  Array copy = empty_in_layout_of(x);
  if (direct) {
    copy.assign(x);
    activate_into(check, activation, x, x, needs);
    return copy;
  }
  const Array kept = needs_input ? x.copy(x.type()) : copy;
  const MaybeArray slope = activate_into(check, activation, x, copy, needs);
  x.assign(copy);
  return slope.value_or(kept);
}

// The result has the layout of `saved`.
Array activate_backward(Array grad, const Array& saved, Name name, double a, double b) {
  const Check check(name);
  const Activation activation = parse_activation(check, name, a, b);
  check.shape("the gradient", grad, saved.shape());
  return check.floating("input", saved, [&]<class T>(T) {
    const bool channels_last = has_channels_innermost(saved);
    Array grad_x = Layout{channels_last}.empty(saved.shape(), kTypeNumber<T>);
    // A gradient in the other layout is transposed into the result, which takes no more memory.
    if (channels_last != has_channels_innermost(grad)) {
      grad_x.assign(grad);
      grad = grad_x;
    }
    Array kept = in_order(saved, channels_last), incoming = in_order(grad, channels_last);
    launch(ActivateBackward<T>{activation,
                               kept.elements<T>(),
                               incoming.elements<T>(),
                               {grad_x.data<T>(), kept.rows(), kept.cols(), kept.cols()}});
    return grad_x;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("activate", &activate, "x"_a, "name"_a, "a"_a, "b"_a, "needs"_a);
  m.def("activate_in_place", &activate_in_place, "x"_a, "name"_a, "a"_a, "b"_a, "needs"_a);
  m.def("activate_backward", &activate_backward, "grad"_a, "saved"_a, "name"_a, "a"_a, "b"_a);
});

}  // namespace
}  // namespace fastcls
