// Element-wise activations and their gradients. All matrices have one shape; outputs may be inputs.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

struct Activation {
  enum Kind : std::uint8_t {
    identity,
    sigmoid,
    tanh,
    relu,
    leaky_relu,  // a: slope below zero
    elu,         // a: alpha, b: scale
    softplus,    // a: beta, b: threshold
    hardtanh,    // a: lowest, b: highest
    hardsigmoid,
    hardswish,
    gelu,
    gelu_tanh,
    silu,
    mish,
  };

  Kind kind = identity;
  double a = 0, b = 0;

  // What the backward pass reads: the output, the input or, where finding it would repeat most of
  // the forward pass, the slope itself.
  bool slope_from_output() const { return kind <= relu; }
  bool keeps_slope() const { return kind >= gelu; }

  bool uses_exp() const {
    return kind == sigmoid || kind == tanh || kind == elu || kind == softplus || kind >= gelu;
  }
};

// y = f(x) and, if it is wanted and the activation keeps it, slope = f'(x).
template <class T>
struct Activate {
  Activation activation;
  Matrix<const T> x;
  Matrix<T> y, slope = {};
};

// grad_x = grad_y * f', where `saved` is y, x or the slope, as the activation says.
template <class T>
struct ActivateBackward {
  Activation activation;
  Matrix<const T> saved, grad_y;
  Matrix<T> grad_x;
};

}  // namespace fastcls
