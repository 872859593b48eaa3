// Positions in order of value. NaN is greatest, and of equal values the first comes first.
#pragma once

#include "core/view.h"

namespace fastcls {

// The position of the greatest (or least) value along the middle axis of x (N, C, inner), whose
// rows are as in `for_strips`. A NaN wins either way.
template <class T>
struct ArgMax {
  static constexpr Index kMostCols = 1 << 24;  // columns are counted in T

  Matrix<const T> x;
  Index inner;
  bool least;
  Index* out;
};

// The columns of the first K values of each row of x (N, C), once sorted, as out (N, K).
template <class T>
struct Order {
  Matrix<const T> x;
  bool descending;
  Matrix<Index> out;
};

}  // namespace fastcls
