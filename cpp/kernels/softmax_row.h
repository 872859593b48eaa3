// The denominator of softmax, shared with cross-entropy.
#pragma once

#include "core/math.h"
#include "core/strips.h"

namespace fastcls::inline FASTCLS_ISA {

// The sum of exp(x - most) over each row of a strip, less the 1 of the maximum itself: log1p of
// that keeps a tiny loss exact. The exponentials go to `exps`, which may be null or x.
template <class T, class Strip>
FASTCLS_INLINE Vec<T> sum_exps_but_one(Strip strip, const T* x, Vec<T> most, T* exps,
                                       Index next_row) {
  Vec<T> ties(0);
  const Vec<T> others = strip.sum([=, &ties](auto at) {
    const Vec<T> shifted = at.load(x, -kInfinity<T>) - most;  // NaN if the maximum is infinite
    const Vec<T> e = exp_nonpositive(shifted);
    if (exps) at.store(exps, e);
    // This pass computes and the others wait for memory, so it fetches the next row for them.
    if constexpr (Strip::kRows == 1) __builtin_prefetch(x + at.index + next_row, 0, 2);
    const auto tie = shifted == T(0);
    ties = incr_if(ties, tie);
    return select(tie, Vec<T>(0), e);
  });
  return others + (strip.total(ties) - T(1));
}

}  // namespace fastcls::inline FASTCLS_ISA
