// G linear layers side by side, as the members of an ensemble have them. Group g reads columns
// [g I, (g + 1) I) of x, or all of x if that has only I, and writes [g O, (g + 1) O) of y.
// A thread takes whole groups, so a member's activations stay in one core's cache.
#pragma once

#include "kernels/gemm.h"

namespace fastcls {

// `all` is (N, G I) times (G I, O) with a bias (G O), to (N, G O). Weights are stored as (I, O),
// which the product reads without packing them.
struct GroupedLinear {
  Gemm<float> all;
  Index groups;
};

// For the same shapes. A shared x gets no gradient.
struct GroupedLinearBackward {
  Matrix<const float> x, weight, y, grad_y;
  Activation activation;
  Index groups;
  Matrix<float> grad_x, grad_weight;
  float* grad_bias;
};

}  // namespace fastcls
