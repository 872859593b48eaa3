// Sums, products and extremes along an axis, whole or running.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

enum class Fold : std::uint8_t { sum, squares, product, maximum, minimum };

// Folds a dense x (outer, n, inner) along its middle axis into out (outer, inner). NaN gives NaN.
template <class T>
struct Reduce {
  Fold fold;
  const T* x;
  Index outer, n, inner;
  T* out;
};

// The running sums or products of the same x, from either end, kept in float64 on the way.
template <class T>
struct Scan {
  bool product, backwards;
  const T* x;
  Index outer, n, inner;
  T* out;
};

template <class T>
struct SumOfSquares {
  Matrix<const T> x;
  double* total;
};

}  // namespace fastcls
