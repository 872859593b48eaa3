// The sum or the maximum of one window, with one channel in each lane.
#pragma once

#include "kernels/extremes.h"
#include "kernels/window_table.h"

namespace fastcls::inline FASTCLS_ISA {

// The reductions. `start` and `add` take a window's taps in order, each with its position.

template <class T>
struct Sum {
  static constexpr bool kLocates = false, kDivides = true;
  Vec<T> value;

  FASTCLS_INLINE void start(Vec<T> x, Index /*position*/) { value = x; }
  FASTCLS_INLINE void add(Vec<T> x, Index /*position*/) { value += x; }
};

template <class T>
struct Maximum {
  static constexpr bool kLocates = false, kDivides = false;
  Vec<T> value;

  FASTCLS_INLINE void start(Vec<T> x, Index /*position*/) { value = x; }
  FASTCLS_INLINE void add(Vec<T> x, Index /*position*/) { value = Greater<T>{}(value, x); }
};

template <class T>
struct LocatedMaximum {
  static constexpr bool kLocates = true, kDivides = false;
  Vec<T> value, where;  // positions travel as the bits of a T, to be selected and transposed

  FASTCLS_INLINE void start(Vec<T> x, Index position) {
    value = x;
    where = bits(position);
  }
  FASTCLS_INLINE void add(Vec<T> x, Index position) {
    const auto wins = (x > value) | isnan(x);
    value = select(wins, x, value);
    where = select(wins, bits(position), where);
  }

 private:
  FASTCLS_INLINE static Vec<T> bits(Index position) {
    return xsimd::bitwise_cast<T>(Vec<Position<T>>(static_cast<Position<T>>(position)));
  }
};

// The taps of one window: the first, and the steps to the others in memory and in position.
template <class T>
struct Taps {
  const T* x;
  Index row_step, col_step;
  Index row_positions, col_positions;
};

// Reduces kVectors adjacent vectors of channels at once, so that their chains overlap.
template <class Reduction, int kVectors, class T>
FASTCLS_INLINE auto reduce_window(const Taps<T>& taps, auto rows, auto cols, auto at) {
  std::array<Reduction, kVectors> results;
  const auto visit = [&](Index row, Index col, auto use) {
    const T* x = taps.x + row * taps.row_step + col * taps.col_step;
    const Index position = row * taps.row_positions + col * taps.col_positions;
    unroll<kVectors>([&](auto i) { use(results[i], at.load(x + i * kLanes<T>), position); });
  };
  const auto add = [](Reduction& result, Vec<T> x, Index position) { result.add(x, position); };
  visit(0, 0, [](Reduction& result, Vec<T> x, Index position) { result.start(x, position); });
  if constexpr (!std::is_integral_v<decltype(rows)>) {
    unroll<rows * cols - 1>([&](auto i) { visit((i + 1) / cols, (i + 1) % cols, add); });
  } else if (!Reduction::kDivides || rows * cols <= 256) {
    for (Index row = 0, col = 1; row < rows; ++row, col = 0) {
      for (; col < cols; ++col) visit(row, col, add);
    }
  } else {  // a long sum would drift, so it moves to float64 after every kChain taps
    constexpr Index kChain = 64;
    std::array<double, kVectors * kLanes<T>> totals{};
    std::array<T, kVectors * kLanes<T>> lanes;
    const auto flush = [&] {
      unroll<kVectors>([&](auto i) {
        std::exchange(results[i].value, Vec<T>(0)).store_unaligned(&lanes[i * kLanes<T>]);
      });
      for (std::size_t i = 0; i < lanes.size(); ++i) totals[i] += lanes[i];
    };
    for (Index row = 0, col = 1, added = 0; row < rows; ++row, col = 0) {
      for (; col < cols; ++col) {
        visit(row, col, add);
        if (++added % kChain == 0) flush();
      }
    }
    flush();
    std::ranges::copy(totals, lanes.begin());
    unroll<kVectors>([&](auto i) { results[i].value = Whole<T>{i * kLanes<T>}.load(&lanes[0]); });
  }
  return results;
}

}  // namespace fastcls::inline FASTCLS_ISA
