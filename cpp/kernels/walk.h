// Arrays of any rank and layout, walked together one tile at a time.
#pragma once

#include <array>
#include <cstddef>

#include "core/parallel.h"

namespace fastcls {

// Array 0 is the output. Steps are in bytes, and 0 along an axis where an array is broadcast.
struct Walk {
  static constexpr int kMostArrays = 5, kMostAxes = 64;
  using Starts = std::array<char*, kMostArrays>;

  struct Axis {
    Index size;
    std::array<std::ptrdiff_t, kMostArrays> steps;

    Starts moved(Starts starts, Index by) const {
      for (int i = 0; i < kMostArrays; ++i) starts[i] += by * steps[i];
      return starts;
    }
  };

  Starts starts;
  int ndim;                          // at least 2
  std::array<Axis, kMostAxes> axes;  // innermost first; none is empty
};

// A block of the two innermost axes.
struct Tile {
  // Small enough for the level-1 cache, large enough to hide the work per tile.
  static constexpr Index kSize = 4096;

  Walk::Starts starts;
  Walk::Axis cols, rows;

  template <class T>
  T* row(int array, Index r) const {
    return reinterpret_cast<T*>(starts[array] + r * rows.steps[array]);
  }
};

// Calls body(tile) for tiles of at most `width` columns. They depend on the shapes alone.
template <class Body>
void for_tiles(const Walk& walk, Nanoseconds per_element, Index width, const Body& body) {
  const Walk::Axis &cols = walk.axes[0], &rows = walk.axes[1];
  if (walk.ndim == 2 && cols.size * rows.size <= Tile::kSize)
    return body(Tile{walk.starts, cols, rows});
  width = std::min(width, cols.size);
  const Index height = std::min(Tile::kSize / width, rows.size);
  const Index across = ceil_div(cols.size, width), down = ceil_div(rows.size, height);
  Index slabs = 1;
  for (int axis = 2; axis < walk.ndim; ++axis) slabs *= walk.axes[axis].size;
  const auto mean_size = static_cast<double>(cols.size * rows.size) / (1.0 * across * down);

  parallel_for(slabs * down * across, 5 + per_element * mean_size, [&](Range range) {
    std::array<Index, Walk::kMostAxes> at;  // counts tiles on the first two axes
    const auto count = [&](int axis) {
      return axis == 0 ? across : axis == 1 ? down : walk.axes[axis].size;
    };
    Index rest = range.begin;
    for (int axis = 0; axis < walk.ndim; rest /= count(axis++)) at[axis] = rest % count(axis);
    for (Index i = range.begin; i < range.end; ++i) {
      Tile tile{rows.moved(cols.moved(walk.starts, at[0] * width), at[1] * height), cols, rows};
      for (int axis = 2; axis < walk.ndim; ++axis)
        tile.starts = walk.axes[axis].moved(tile.starts, at[axis]);
      tile.cols.size = block_of(cols.size, width, at[0]).size();
      tile.rows.size = block_of(rows.size, height, at[1]).size();
      body(tile);
      for (int axis = 0; axis < walk.ndim && ++at[axis] == count(axis); ++axis) at[axis] = 0;
    }
  });
}

// Calls body with `value` as a compile-time constant if it is one of those listed.
template <Index... listed, class Body>
void with_constant(Index value, const Body& body) {
  if (!((value == listed && (body(std::integral_constant<Index, listed>{}), true)) || ...))
    body(value);
}

// Calls body(Bits{}) with the unsigned integer of this many bytes, which can move any dtype.
template <class Body>
void with_bits(Index bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(std::uint8_t{});
    case 2: return body(std::uint16_t{});
    case 4: return body(std::uint32_t{});
    default: return body(std::uint64_t{});
  }
}

}  // namespace fastcls
