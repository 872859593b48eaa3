// Rounding a row of inputs to bytes, at the finest scale that keeps the limits of int8_linear.h.
#pragma once

#include <cmath>

#include "core/kernel.h"
#include "kernels/int8_tile.h"

namespace fastcls::inline FASTCLS_ISA {

class RowQuantizer {
 public:
  explicit RowQuantizer(Index inputs)
      : inputs_(inputs), padded_(round_up(inputs, int8::kRun)), row_(padded_) {
    fill(row_.data() + inputs_, padded_ - inputs_, 0.0F);
  }

  // Writes (x - centers) * gains as one row of a tile, and returns the value of one unit. That is
  // NaN if the row is not finite.
  FASTCLS_FLATTEN float operator()(const float* x, const float* centers, const float* gains,
                                   int8::Word* words) const {
    const float largest =
        centers ? load([=](auto at) { return (at.load(x) - at.load(centers)) * at.load(gains); })
                : load([=](auto at) { return at.load(x); });
    const bool is_finite = largest < kInfinity<float>;
    // Rounding lengthens a span by at most sqrt(32) / 2, both on the fine grid and in the bytes.
    constexpr float kSlack = 2.85F;
    const float fine = kFineSteps / std::max(largest, 1e-30F);
    const float longest = std::sqrt(longest_square(fine)) + kSlack;
    const float factor = fine * std::min(127 / kFineSteps, (int8::kLongestSpan - kSlack) / longest);
    store(factor, words);
    return is_finite ? 1 / factor : std::numeric_limits<float>::quiet_NaN();
  }

 private:
  using Floats = Vec<float>;

  // Spans are measured in whole steps, of which the largest value has this many. The sum of a
  // span's squares is then below 2^24, so it is exact in any order.
  static constexpr float kFineSteps = 720;
  // Adding this rounds a float to an integer, which its lowest bits then hold.
  static constexpr float kRounder = FloatFormat<float>::kIntegers * 3 / 2;

  // Keeps the row, and returns its greatest size. As integers, sizes sort with NaN above infinity.
  FASTCLS_INLINE float load(const auto& value) const {
    Words largest(0);
    for_vectors<float>(inputs_, [&, row = row_.data()](auto at) {
      const Floats x = value(at);
      Whole<float>{at.index}.store(row, x);
      largest = max(largest, xsimd::bitwise_cast<int8::Word>(abs(x)));
    });
    return std::bit_cast<float>(reduce_max(largest));
  }

  FASTCLS_INLINE float longest_square(float fine) const {
    const float* row = row_.data();
    Floats longest(0);
    for (Index first = 0; first < padded_; first += kLanes<float> * int8::kSpan) {
      std::array<Floats, kLanes<float>> squares;
      unroll<kLanes<float>>([&](auto i) {
        const Index span = first + i * int8::kSpan;
        squares[i] = Floats(0);
        if (span >= padded_) return;
        unroll<int8::kSpan / kLanes<float>>([&](auto v) {
          const Floats x = Floats::load_aligned(row + span + v * kLanes<float>);
          const Floats steps = x * fine + kRounder - kRounder;
          squares[i] = fma(steps, steps, squares[i]);
        });
      });
      longest = max(longest, xsimd::haddp(squares.data()));
    }
    return reduce_max(longest);
  }

  FASTCLS_INLINE void store(float factor, int8::Word* words) const {
    using Bits = Vec<std::uint32_t>;
    const float* row = row_.data();
    for (Index run = 0; run < padded_; run += int8::kRun, words += kTileRunWords) {
      unroll<int8::kSteps / kLanes<float>>([&](auto v) {
        const auto byte = [&](int i) {
          const Floats x = Floats::load_aligned(row + run + i * int8::kSteps + v * kLanes<float>);
          return xsimd::bitwise_cast<std::uint32_t>(x * factor + (kRounder + 128));
        };
        // Above its byte, each has the bits of kRounder. They are the same in every word.
        constexpr std::uint32_t kExcess = std::bit_cast<std::uint32_t>(kRounder) * 0x01010101U;
        const Bits word = byte(0) + (byte(1) << 8) + (byte(2) << 16) + (byte(3) << 24) - kExcess;
        xsimd::bitwise_cast<int8::Word>(word).store_aligned(words + v * kLanes<float>);
      });
    }
  }

  Index inputs_, padded_;
  Scratch<float> row_;
};

}  // namespace fastcls::inline FASTCLS_ISA
