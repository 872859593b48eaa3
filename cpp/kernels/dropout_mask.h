// Dropout's mask: a hash of a seed and a position. Any part of it can be made at any time, so it is
// never stored, and it is the same for every dtype, instruction set and thread count.
#pragma once

#include <cstdint>

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// Positions count in row-major order. Each group of them has a key, and counts from 0.
template <class T>
class DropoutMask {
 public:
  // A group is made of whole samples of `sample` elements.
  DropoutMask(double p, std::uint64_t seed, Index sample)
      : group_size_(round_up(kLeastGroup, sample)),
        mixed_seed_(mix64(seed)),
        threshold_(static_cast<std::uint32_t>(std::min(p * 0x1p32, 0x1p32 - 1))),
        scale_(p < 1 ? static_cast<T>(1 / (1 - p)) : 0) {}

  Index group_size() const { return group_size_; }
  std::uint64_t key(Index group) const { return mix64(mixed_seed_ + group * 0x9e3779b97f4a7c15); }

  // 0 with probability p, and otherwise 1 / (1 - p). The hash is MurmurHash3's finaliser, with half
  // of the key entering between its two rounds.
  FASTCLS_INLINE T factor(std::uint64_t key, std::uint32_t counter) const {
    std::uint32_t x = counter + static_cast<std::uint32_t>(key);
    x = (x ^ x >> 16) * 0x85ebca6b + static_cast<std::uint32_t>(key >> 32);
    x = (x ^ x >> 13) * 0xc2b2ae35;
    return (x ^ x >> 16) >= threshold_ ? scale_ : T(0);
  }

  // Calls body(i, factor) for the `count` positions from `first` on, in a loop that is vectorised.
  FASTCLS_FLATTEN void each(Index first, Index count, auto body) const {
    const DropoutMask mask = *this;  // a copy that the body's stores cannot alias
    for (Index done = 0; done < count;) {
      const Index group = (first + done) / group_size_, start = (first + done) % group_size_;
      const auto run =
          static_cast<std::int32_t>(std::min({count - done, group_size_ - start, Index{1} << 30}));
      const std::uint64_t own = key(group);
#pragma omp simd
      for (std::int32_t i = 0; i < run; ++i)
        body(done + i, mask.factor(own, static_cast<std::uint32_t>(start) + i));
      done += run;
    }
  }

 private:
  static constexpr Index kLeastGroup = 2048;

  // The output function of SplitMix64.
  static std::uint64_t mix64(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  Index group_size_;
  std::uint64_t mixed_seed_;
  std::uint32_t threshold_;
  T scale_;
};

}  // namespace fastcls::inline FASTCLS_ISA
