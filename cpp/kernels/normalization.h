// Layer norm (over each row) and batch norm (over each column) of x (N, C).
// The mean is taken around the first element, and the variance around the mean. So a large mean
// cancels nothing, and a constant gives exactly 0.
#pragma once

#include "core/view.h"

namespace fastcls {

// y = (x - mean) / sqrt(variance + eps) * weight + bias, where weight and bias (C) may be null.
template <class T>
struct Normalize {
  Matrix<const T> x;
  const T *weight, *bias;
  Matrix<T> y;
  T *mean, *variance;  // (N) or (C); the variance is the biased one
  T eps;
  bool by_column;
  bool given_statistics;  // by column only: mean and variance are inputs
};

// The gradients of `forward`, whose y and bias are not read. Absent ones are skipped.
template <class T>
struct NormalizeBackward {
  Normalize<T> forward;
  Matrix<const T> grad_y;
  Matrix<T> grad_x;
  T *grad_weight, *grad_bias;
};

}  // namespace fastcls
