// Layer norm over each row of x (N, C): y = (x - mean) * inverse_deviation * weight + bias, with
// inverse_deviation = 1 / sqrt(variance + eps). Weight and bias are (C), and may be null.
#pragma once

#include "core/view.h"

namespace fastcls {

template <class T>
struct LayerNorm {
  Matrix<const T> x;
  const T *weight, *bias;
  T eps;
  Matrix<T> y;
  T *mean, *inverse_deviation;  // (N)
};

// Absent gradients are skipped.
template <class T>
struct LayerNormBackward {
  Matrix<const T> x, grad_y;
  const T *weight, *mean, *inverse_deviation;
  Matrix<T> grad_x;
  T *grad_weight, *grad_bias;
};

}  // namespace fastcls
