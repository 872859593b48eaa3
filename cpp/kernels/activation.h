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
    gelu,
    gelu_tanh,
    silu,
    softplus,  // a: beta, b: threshold
    hardtanh,  // a: lowest, b: highest
    hardsigmoid,
  };

  Kind kind = identity;
  double a = 0, b = 0;

  // Whether the slope is computed from the output. The others need the input.
  bool slope_from_output() const { return kind <= relu; }
};

// y = f(x)
template <class T>
struct Activate {
  Activation activation;
  Matrix<const T> x;
  Matrix<T> y;
};

// grad_x = grad_y * f', where `saved` is x or y as Activation::slope_from_output says.
template <class T>
struct ActivateBackward {
  Activation activation;
  Matrix<const T> saved, grad_y;
  Matrix<T> grad_x;
};

}  // namespace fastcls
