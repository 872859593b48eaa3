// The linear layer's gradients. Its forward pass is one Gemm with the weight transposed.
#pragma once

#include "core/view.h"
#include "kernels/activation.h"
#include "kernels/gemm.h"

namespace fastcls {

// For y (N, O) = dropout(activation(x (N, I) weight' (I, O) + bias (O))). Absent gradients are
// skipped. With `accumulate`, the parameters' gradients are added to.
template <class T>
struct LinearBackward {
  Strided<T> x, weight;
  Matrix<const T> grad_y;
  Matrix<T> grad_x, grad_weight;
  T* grad_bias = nullptr;
  Activation activation = {};
  Matrix<const T> y = {};  // or the slope, if the activation keeps it; not read without one
  bool accumulate = false;
  FusedDropout dropout = {};
  Precision precision = Precision::full;
};

}  // namespace fastcls
