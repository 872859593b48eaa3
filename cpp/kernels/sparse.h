// A linear map of sparse rows, and a step of gradient descent on it. Unlike an embedding bag's, its
// gradient is never formed: with hundreds of ids a row, merging them costs more than the step.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

// Row r has values[i] in column ids[i], for i from spans[r][0] up to spans[r][1]. So any choice of
// rows is a choice of spans, and copies no entry.
struct SparseRows {
  const std::int32_t* ids;
  const float* values;
  Matrix<const Index> spans;

  Index size() const { return spans.rows; }
  Range operator[](Index row) const { return {spans[row][0], spans[row][1]}; }
};

// out (N, D) = rows (N, V) table (V, D)
struct SparseProduct {
  SparseRows rows;
  Matrix<const float> table;
  Matrix<float> out;
};

// table (V, D) -= rate * rows' (V, N) grad (N, D)
//
// With a `gain`, a weight w takes steps that are 1 + gain * min(|w|, kLargestGaining) times as
// long. This is mirror descent between plain and exponentiated gradient, which favours few large
// weights.
struct SparseDescent {
  static constexpr float kLargestGaining = 2;

  SparseRows rows;
  Matrix<const float> grad;
  float rate, gain;
  Matrix<float> table;
};

}  // namespace fastcls
