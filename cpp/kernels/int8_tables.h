// Sums of the rows of an int8 table, which become floats only in registers.
#pragma once

#include <cstdint>

#include "kernels/sparse.h"

namespace fastcls {

inline constexpr Index kTableUnit = 16;  // a table's width is a multiple of this

// out (N, D) = rows (N, V) table (V, D) * scales (D) + bias (D). The table may have more columns.
struct Int8SparseLinear {
  SparseRows rows;
  Matrix<const std::int8_t> table;
  const float *scales, *bias;
  Matrix<float> out;
};

// Each row of `out` is the sum of table[id] * scales[id] over a row of `ids`.
struct Int8Lookup {
  Matrix<const Index> ids;
  Matrix<const std::int8_t> table;
  const float* scales;
  Matrix<float> out;
};

}  // namespace fastcls
