// Dropout, and the shuffle behind random permutations.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

// y = x / (1 - p), or 0 with probability p. Whether an element is dropped is a hash of the seed
// and its position, so the backward pass is the same job on the gradient and no mask is stored.
template <class T>
struct Dropout {
  std::span<const T> x;
  T* y;
  double p;
  std::uint64_t seed;
};

// A Fisher-Yates shuffle of 0 to n - 1, from n - 1 random draws, in the order that PyTorch's has.
struct Permutation {
  Ids draws;
  std::span<Index> out;
};

}  // namespace fastcls
