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

// A row of `out` is its numbers, then their ramps, then zeros with a one at places[id] for each of
// its ids, unless that is negative. With ramps, the numbers are squashed to x / sqrt(1 + (x/3)^2).
struct ExpandTable {
  Matrix<const float> numbers;
  Matrix<const std::int32_t> ids;
  const Index* places;
  Ramps ramps;  // may be absent
  Matrix<float> out;
};

}  // namespace fastcls
