// The windows of images as columns. x is (images, rows.size, cols.size), and y is
// (images, rows.kernel, cols.kernel, rows.count, cols.count), with 0 for the padding.
#pragma once

#include "kernels/windows.h"

namespace fastcls {

template <class T>
struct Unfold {
  Windows windows;
  const T* x;
  T* y;
};

template <class T>
struct UnfoldBackward {
  Windows windows;
  const T* grad_y;
  T* grad_x;
};

}  // namespace fastcls
