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

// to[i] = from[i]' for each of `count` matrices, which lie a step apart.
template <class T>
struct Transpose {
  Matrix<const T> from;
  Matrix<T> to;
  Index count, from_step, to_step;
};

// Calls body with `bytes` as a compile-time constant where that lets a copy be one instruction.
template <class Body>
void with_fixed_size(Index bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(std::integral_constant<Index, 1>{});
    case 4: return body(std::integral_constant<Index, 4>{});
    case 8: return body(std::integral_constant<Index, 8>{});
    default: return body(bytes);
  }
}

}  // namespace fastcls
