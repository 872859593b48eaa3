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

// Sorts a dense x (outer, n, inner) along its middle axis, and gives the positions of the values
// whose ranks are in `ranks`, as out (outer, ranks, inner).
template <class T>
struct Order {
  const T* x;
  Index outer, n, inner;
  bool descending;
  Range ranks;
  Index* out;
};

}  // namespace fastcls
