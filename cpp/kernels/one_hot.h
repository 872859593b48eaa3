// One-hot rows, scatter and gather, for any dtype: elements are moved as bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/view.h"

namespace fastcls {

// Row i of `out` (N, C elements) is zero but for `one` at labels[i]. Without labels it is all zero.
struct OneHot {
  const Index* labels;
  std::span<const std::byte> one;
  Matrix<std::byte> out;  // dense
};

// Pairs table[..., index[..., j, ...], ...] with values[..., j, ...] along one axis.
struct Scatter {
  // A float32 sum of more terms than this could drift. Where the table is contiguous along the
  // axis, such lines are added in float64.
  static constexpr Index kLongestSum = 256;

  enum Mode : std::uint8_t {
    write,  // table = values; of repeats the last wins
    add,    // table += values, for floats
    read,   // values = table: a gather
  };
  // An axis of `index`, with each array's stride along it: in elements for index, else in bytes.
  struct Axis {
    Index size, table, index, values;
  };

  Mode mode;
  std::byte* table;
  const Index* index;
  std::byte* values;
  Index item_bytes;
  Axis along;
  std::vector<Axis> across;  // at least one
  Index places;              // the table's size along the axis
};

}  // namespace fastcls
