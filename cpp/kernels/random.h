// Dropout, random bits, and what turns them into fractions, normal numbers and permutations.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

// y = x / (1 - p), or 0 with probability p. Whether an element is dropped is a hash of the seed
// and its position, so the backward pass is the same job on the gradient and no mask is stored.
// Positions count in row-major order, so the mask does not depend on the layout.
template <class T>
struct Dropout {
  std::span<const T> x;
  T* y;
  double p;
  std::uint64_t seed;
  Index sample = 1;    // the size of one (C, ...) of an array (N, C, ...); 1 for a matrix
  Index channels = 1;  // C, if x and y lie in memory as (N, ..., C)
};

// The next words of the Mersenne Twister MT19937. NumPy's makes one at a time, several times
// slower.
struct Twister {
  static constexpr Index kKeyWords = 624;

  std::uint32_t* state;  // the key, and then how many of its words are used up
  std::span<Index> words;
};

// out = low + (high - low) * u, with u in [0, 1) from the low bits of 32 random ones, or for
// float64 of 64. As in PyTorch, what rounds up to `high` becomes `low`.
template <class T>
struct Uniform {
  static constexpr Index kWords = sizeof(T) / 4;

  Ids words;  // 32 bits in each; kWords for an element, the high one first
  std::span<T> out;
  T low, high;
};

// Replaces uniform fractions by normal numbers. In each block of 16, as in PyTorch, the first half
// gives the radii and the second half the angles.
template <class T>
struct BoxMuller {
  static constexpr Index kBlock = 16;

  std::span<T> values;
  T mean, deviation;
};

// A Fisher-Yates shuffle of 0 to n - 1, from n - 1 random draws, in the order that PyTorch's has.
struct Permutation {
  Ids draws;
  std::span<Index> out;
};

}  // namespace fastcls
