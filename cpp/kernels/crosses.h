// Feature crosses and their target statistics. A cross is up to three columns of `codes`, which are
// levels or the bins of numbers. Each combination of their values is a cell.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

// Each row names the columns of one cross, and is filled up with -1.
using Crosses = Matrix<const Index>;

// The first columns of `codes` are bins: code j counts the edges in row j of `edges` that lie below
// the number in column columns[j]. The others are levels[id], for the id in column columns[j].
struct CrossCodes {
  Matrix<const float> numbers;
  Matrix<const std::int32_t> ids;
  Ids columns;
  Matrix<const float> edges;
  const Index* levels;
  Matrix<Index> codes;
};

// out (N, K): the key of each row's cell in each cross, which is its codes as digits in base 2^21.
// With `bounds`, `out` gets that key's position in `keys` instead, or -1 if it is not there. The
// keys of cross k ascend from bounds[k] up to bounds[k + 1].
struct CrossCells {
  Matrix<const Index> codes;
  Crosses crosses;
  Ids keys, bounds;
  Matrix<Index> out;
};

// A row of `counts` (M, 1 + C) has a cell's number of rows n, and its number s in each of C
// classes, whose overall `shares` are p. For each of its cells, a row of `out` (N, K (1 + C)) gets
// log(1 + n) / 8, and then (logit((s + 2 p) / (n + 2)) - logit(p)) / 4. Cell -1 has no rows.
struct CellStatistics {
  Matrix<const Index> cells;
  Matrix<const float> counts;
  const float* shares;
  Matrix<float> out;
};

// The same for training rows, each of which counts only the rows of the other folds. A cell with
// fewer than `least` of those has no rows.
struct OutOfFoldStatistics {
  Matrix<const std::int32_t> cells;  // (K, N): those of cross k are below bounds[k + 1] - bounds[k]
  Ids bounds;
  Ids folds;  // (N), each below `fold_count`
  Index fold_count, least;
  Ids columns;            // (N): the column of `counts` for each row's class, or 0 if it has none
  const double* weights;  // (N), or null
  const float* shares;
  Matrix<float> counts;  // of all folds
  Index* sizes;          // (M): each cell's rows, whatever their weights
  Matrix<float> out;
};

// For each cross, a z-score of how far the `residuals` (N, C) within a cell agree, beyond chance.
// Here `codes` is (columns, N), and those of column j are below sizes[j].
struct CrossScores {
  Matrix<const Index> codes;
  const Index* sizes;
  Crosses crosses;
  Matrix<const float> residuals;
  double* scores;
};

}  // namespace fastcls
