// One step of Muon, with PyTorch's formulas: momentum, made nearly orthogonal by the Newton-Schulz
// iteration. Unlike PyTorch, which iterates in bfloat16, it keeps the parameter's precision.
#pragma once

#include <array>

#include "core/view.h"

namespace fastcls {

// `steps` times x = (a I + b x x' + c (x x')^2) x, starting from x over its Frobenius norm or
// `eps`.
struct NewtonSchulz {
  std::array<double, 3> coefficients;  // a, b, c
  Index steps;
  double eps;
};

// parameter = parameter * decay - lr * orthogonalized momentum. The three dense matrices have one
// shape, and are stacks of `groups` matrices that are each updated alone.
template <class T>
struct Muon {
  Matrix<T> parameter, momentum_buffer;
  Matrix<const T> grad;
  Index groups;
  double lr, decay, momentum;
  bool nesterov;
  NewtonSchulz iteration;
};

}  // namespace fastcls
