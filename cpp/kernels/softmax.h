// Softmax and log-softmax over each row, and their gradients. All matrices are (N, C), with
// rows that are interleaved by `inner` as in `for_strips`.
#pragma once

#include "core/view.h"

namespace fastcls {

template <class T>
struct Softmax {
  Matrix<const T> x;
  Matrix<T> y;
  Index inner;
  bool log;
};

// out (N) = log(sum(exp(x)))
template <class T>
struct LogSumExp {
  Matrix<const T> x;
  Index inner;
  T* out;
};

template <class T>
struct SoftmaxBackward {
  Matrix<const T> y, grad_y;
  Matrix<T> grad_x;
  Index inner;
  bool log;
};

}  // namespace fastcls
