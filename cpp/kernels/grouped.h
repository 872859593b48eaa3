// G linear layers side by side, as the members of an ensemble have them. Group g reads columns
// [g I, (g + 1) I) of x, or all of x if that has only I, and writes [g O, (g + 1) O) of y.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

// x (N, G I), weight (G I, O), bias (G O) -> y (N, G O). Weights are stored as (I, O), which the
// product reads without packing them. Dropout, which needs the ReLU, follows it.
struct GroupedLinear {
  Matrix<const float> x, weight;
  const float* bias;
  Index groups;
  bool relu;
  double dropout;
  std::uint64_t seed;
  Matrix<float> y;
};

// For the same shapes. `y` is present after a ReLU; it is 0 where that or dropout stopped a value,
// so no mask is needed. A shared x gets no gradient. The weight's includes that of a group lasso:
// `lasso` times the sum of its rows' lengths, which draws the rows of useless inputs to zero.
struct GroupedLinearBackward {
  Matrix<const float> x, weight, y, grad_y;
  Index groups;
  double dropout;
  float lasso;
  Matrix<float> grad_x, grad_weight;
  float* grad_bias;
};

}  // namespace fastcls
