// Moving rows of any dtype, and checking the indices that name them.
#pragma once

#include <cstddef>

#include "core/view.h"

namespace fastcls {

// The greatest id that is not `ignored`, or 0. Ids are read as unsigned, so a negative one is huge.
struct GreatestId {
  Ids ids;
  Index ignored;
  std::uint64_t* greatest;
};

// to[i] = from[ids[i]], or to[ids[i]] = from[i] if `scattering`. Without ids, to[i] = from[i].
struct CopyRows {
  Matrix<const std::byte> from;
  const Index* ids;
  Matrix<std::byte> to;
  bool scattering = false;
};

struct CopyMany {
  std::span<const CopyRows> copies;
};

// Copies dense matrices, with zeros above a diagonal if `lower`, and otherwise below it.
struct Triangle {
  const std::byte* from;
  Index count, rows, cols, item_bytes;
  Index diagonal;  // how far right of the main one: from -rows to cols
  bool lower;
  std::byte* to;
};

// `CopyRows` from each of `count` dense matrices that follow one another.
struct TakeSlices {
  CopyRows first;
  Index count;
};

// out (outer, n, inner) is zero but for slices (outer, ids, inner), added at their ids. Long sums
// are made in float64.
template <class T>
struct AddSlices {
  const T* slices;
  Ids ids;
  Index outer, n, inner;
  T* out;
};

// How many elements of the mask are true up to the end of each block.
struct CountTrue {
  static constexpr Index kBlock = 2048;

  std::span<const std::uint8_t> mask;
  std::span<Index> ends;
};

// Their coordinates, a row each, in a dense mask of this shape.
struct FindTrue {
  std::span<const std::uint8_t> mask;
  Ids ends, shape;
  Index* out;
};

}  // namespace fastcls
