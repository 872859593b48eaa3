// One-hot rows and scatter, for any dtype: elements are moved as bytes.
#pragma once

#include <cstddef>
#include <vector>

#include "core/view.h"

namespace fastcls {

// Row i of `out` (N, C elements) is zero but for `one` at labels[i]. Without labels it is all zero.
struct OneHot {
  const Index* labels;
  std::span<const std::byte> one;
  Matrix<std::byte> out;  // dense
};

// out[..., index[..., j, ...], ...] = source[..., j, ...] along one axis; of repeats the last wins.
struct Scatter {
  // An axis of `index`, with each array's stride along it: in elements for index, else in bytes.
  struct Axis {
    Index size, out, index, source;
  };

  std::byte* out;
  const Index* index;
  const std::byte* source;
  Index item_bytes;
  Axis along;
  std::vector<Axis> across;  // at least one
};

}  // namespace fastcls
