// Binary search in sorted rows.
#pragma once

#include "core/view.h"

namespace fastcls {

// out (R, M) counts the elements in a row of `edges` (R, N) that are below each of that row's
// `values` (R, M), or with `right` not above it. A NaN is above them all.
template <class T>
struct Search {
  Matrix<const T> edges, values;
  bool right;
  Matrix<Index> out;
};

}  // namespace fastcls
