// The mean and variance of some values, in one pass over them.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// Two sums, or their terms.
template <class V>
struct Pair {
  V first, second;
};

// Two sums of vectors, lane by lane. Each is kept in two halves, which hides the latency.
template <class T>
class PairSums {
 public:
  // Adds both values of terms(at) for each vector of `range`.
  FASTCLS_INLINE void add(Range range, const auto& terms) {
    Index i = range.begin;
    for (; i + 2 * kLanes<T> <= range.end; i += 2 * kLanes<T>) {
      add_to(even_, terms, Whole<T>{i});
      add_to(odd_, terms, Whole<T>{i + kLanes<T>});
    }
    if (i + kLanes<T> <= range.end) {
      add_to(even_, terms, Whole<T>{i});
      i += kLanes<T>;
    }
    if (i < range.end) add_to(odd_, terms, Partial<T>{i, range.end - i});
  }

  FASTCLS_INLINE Vec<T> first() const { return Vec<T>(even_.first) + Vec<T>(odd_.first); }
  FASTCLS_INLINE Vec<T> second() const { return Vec<T>(even_.second) + Vec<T>(odd_.second); }

 private:
  // Not Vec: GCC keeps a struct of those in memory, and each addition would wait for a store.
  using Register = typename Vec<T>::register_type;
  struct Half {
    Register first = Vec<T>(0), second = Vec<T>(0);
  };

  FASTCLS_INLINE static void add_to(Half& half, const auto& terms, auto at) {
    const Pair<Vec<T>> values = terms(at);
    half.first = Vec<T>(half.first) + at.keep(values.first);
    half.second = Vec<T>(half.second) + at.keep(values.second);
  }

  Half even_, odd_;
};

// The pass adds up d = x - shift and its square, where the shift is one of the values. So a large
// mean cancels nothing, and a constant has a variance of exactly 0.
template <class T>
struct Moments {
  T offset;  // mean - shift
  T variance;

  FASTCLS_INLINE Moments(T mean_d, T mean_square_d)
      : offset(mean_d), variance(mean_square_d - mean_d * mean_d) {}

  // Whether the shift was such an outlier that the variance lost over five bits. The remedy is one
  // more pass, with the mean as the shift.
  FASTCLS_INLINE bool cancelled() const { return offset * offset > 32 * variance; }
};

}  // namespace fastcls::inline FASTCLS_ISA
