// The mean and variance of some values, in one pass over them.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// The pass adds up d = x - shift and its square, where the shift is one of the values. So a large
// mean cancels nothing, and a constant has a variance of exactly 0. V is a number or a vector.
template <class V>
struct Moments {
  V offset;  // mean - shift
  V variance;

  FASTCLS_INLINE Moments(V mean_d, V mean_square_d)
      : offset(mean_d), variance(mean_square_d - mean_d * mean_d) {}

  // Whether the shift was such an outlier that the variance lost over five bits. The remedy is one
  // more pass, with the mean as the shift.
  FASTCLS_INLINE auto cancelled() const { return offset * offset > V(32) * variance; }
};

}  // namespace fastcls::inline FASTCLS_ISA
