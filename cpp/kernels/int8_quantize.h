// Rounding a row of inputs to bytes, at the finest scale that keeps the limits of int8_linear.h.
#pragma once

#include <cmath>

#include "core/kernel.h"
#include "kernels/int8_tile.h"

namespace fastcls::inline FASTCLS_ISA {

class RowQuantizer {
 public:
  explicit RowQuantizer(Index inputs)
      : inputs_(inputs),
        padded_(round_up(inputs, int8::kRun)),
        rows_(std::clamp<Index>(kMostKept / padded_, 1, kInt8Rows), padded_) {
    const Matrix<float> rows = rows_.matrix();
    for (Index r = 0; r < rows.rows; ++r) fill(rows[r] + inputs_, padded_ - inputs_, 0.0F);
  }

  // Writes (x - centers) * gains as the rows of a tile, and the value of one unit in each. That is
  // NaN if the row is not finite.
  //
  // Each of a row's three passes waits for a number from the one before. So several rows go through
  // each pass together, and the processor works on one while another waits.
  FASTCLS_FLATTEN void operator()(Matrix<const float> x, const float* centers, const float* gains,
                                  int8::Word* words, float* units) const {
    // Rounding lengthens a span by at most sqrt(32) / 2, both on the fine grid and in the bytes.
    constexpr float kSlack = 2.85F;
    const Matrix<float> kept = rows_.matrix();
    for (Index first = 0; first < x.rows; first += kept.rows) {
      const Index count = std::min(kept.rows, x.rows - first);
      std::array<float, kInt8Rows> fine, factor;
      for (Index r = 0; r < count; ++r) {
        const float* own = x[first + r];
        const auto smoothed = [=](auto at) {
          return (at.load(own) - at.load(centers)) * at.load(gains);
        };
        const float largest = centers ? load(kept[r], smoothed)
                                      : load(kept[r], [=](auto at) { return at.load(own); });
        fine[r] = kFineSteps / std::max(largest, 1e-30F);
        units[first + r] = largest < kInfinity<float> ? 1 : std::numeric_limits<float>::quiet_NaN();
      }
      for (Index r = 0; r < count; ++r) {
        const float longest = std::sqrt(longest_square(kept[r], fine[r])) + kSlack;
        factor[r] = fine[r] * std::min(127 / kFineSteps, (int8::kLongestSpan - kSlack) / longest);
        units[first + r] /= factor[r];
      }
      for (Index r = 0; r < count; ++r)
        store(kept[r], factor[r], words + (first + r) * int8::kSteps);
    }
  }

 private:
  using Floats = Vec<float>;

  static constexpr Index kMostKept = 3072;  // floats, which stay in the level-1 cache
  // Spans are measured in whole steps, of which the largest value has this many. The sum of a
  // span's squares is then below 2^24, so it is exact in any order.
  static constexpr float kFineSteps = 720;
  // Adding this rounds a float to an integer, which its lowest bits then hold.
  static constexpr float kRounder = FloatFormat<float>::kIntegers * 3 / 2;

  // Keeps the row, and returns its greatest size. As integers, sizes sort with NaN above infinity.
  FASTCLS_INLINE float load(float* row, const auto& value) const {
    const auto size = [=](auto at) {
      const Floats x = value(at);
      Whole<float>{at.index}.store(row, x);
      return xsimd::bitwise_cast<int8::Word>(abs(x));
    };
    constexpr Index kWidth = kLanes<float>;
    const Index inputs = inputs_;
    Words largest(0);
    Index i = 0;
    for (; i + 4 * kWidth <= inputs; i += 4 * kWidth) {
      const auto pair = [=](Index j) {
        return max(size(Whole<float>{j}), size(Whole<float>{j + kWidth}));
      };
      largest = max(largest, max(pair(i), pair(i + 2 * kWidth)));
    }
    for_vectors<float>({i, inputs}, [&](auto at) { largest = max(largest, size(at)); });
    return std::bit_cast<float>(reduce_max(largest));
  }

  FASTCLS_INLINE float longest_square(const float* row, float fine) const {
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

  FASTCLS_INLINE void store(const float* row, float factor, int8::Word* words) const {
    using Bits = Vec<std::uint32_t>;
    for (Index run = 0, end = padded_; run < end; run += int8::kRun, words += kTileRunWords) {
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
  Scratch<float> rows_;
};

}  // namespace fastcls::inline FASTCLS_ISA
