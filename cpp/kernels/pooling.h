// The maximum or the mean of each window. x is (images, rows.size, cols.size, channels), and y is
// (images, rows.count, cols.count, channels).
#pragma once

#include "kernels/windows.h"

namespace fastcls {

// Where in its window each maximum is. At most one of the two arrays is present, shaped like y.
template <class Tap, class Pixel>
struct Positions {
  static constexpr Index kMostTaps = 256;

  Tap* taps;      // row * cols.most_taps() + column, from the window's first tap in the image
  Pixel* pixels;  // row * cols.size + column in the image, or -1 for a window of padding alone
};

// As in PyTorch, the first of equal maxima wins, and so does the last NaN. Positions need images of
// fewer than 2^31 pixels.
template <class T>
struct MaxPool {
  Windows windows;
  const T* x;
  T* y;
  Positions<std::uint8_t, Index> positions;
};

// Any positions are safe: one outside the image gives no gradient.
template <class T>
struct MaxPoolBackward {
  Windows windows;
  const T* grad_y;
  Positions<const std::uint8_t, const Index> positions;
  T* grad_x;
};

// What the sum of a window is divided by.
struct Divisor {
  bool counts_padding;
  Index fixed;  // 0 to count the window's taps

  template <class T>
  T of(const Window& row, const Window& col) const {
    if (fixed != 0) return static_cast<T>(fixed);
    return static_cast<T>(counts_padding ? row.padded_taps * col.padded_taps : row.taps * col.taps);
  }
};

// Windows of a mean have no dilation.
template <class T>
struct AvgPool {
  Windows windows;
  Divisor divisor;
  const T* x;
  T* y;
};

template <class T>
struct AvgPoolBackward {
  Windows windows;
  Divisor divisor;
  const T* grad_y;
  T* grad_x;
};

}  // namespace fastcls
