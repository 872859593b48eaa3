// From a table's compact form, numbers and ids, to the dense rows that a first layer reads. Done a
// batch at a time, it spares the memory of the dense table, which is many times larger.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

// A ramp of x is clamp((x - start) * slope, 0, 1/2) - mean. Those of number j are the columns from
// bounds[j] up to bounds[j + 1].
struct Ramps {
  Matrix<const float> shapes;  // (3, R): start, slope, mean
  Ids bounds;
};

// Curve j is a function of number columns[j]. It is linear between the points (knots[k][j],
// heights[k][j]), whose knots rise with k, and level outside them.
struct Curves {
  Ids columns;
  Matrix<const float> knots, heights;
};

// A row of `out` is its numbers, their ramps, their curves, and then zeros with a one at places[id]
// for each of its ids, unless that is negative. With ramps, the numbers are squashed to
// x / sqrt(1 + (x / limit)^2).
struct ExpandTable {
  Matrix<const float> numbers;
  Matrix<const std::int32_t> ids;
  const Index* places;
  Ramps ramps;    // may be absent
  Curves curves;  // may be absent
  float limit;
  Matrix<float> out;
};

}  // namespace fastcls
