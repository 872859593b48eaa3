// Softmax and log-softmax over each row, and their gradients. All matrices are (N, C).
#pragma once

#include "core/view.h"

namespace fastcls {

template <class T>
struct Softmax {
  Matrix<const T> x;
  Matrix<T> y;
  bool log;
};

template <class T>
struct SoftmaxBackward {
  Matrix<const T> y, grad_y;
  Matrix<T> grad_x;
  bool log;
};

}  // namespace fastcls
