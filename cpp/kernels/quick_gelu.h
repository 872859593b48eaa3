// GELU to within 2e-4, in place, for predictions whose products round far more than that.
#pragma once

#include "core/math.h"

namespace fastcls::inline FASTCLS_ISA {

// GELU is relu(x) - |x| P(Z > |x|) for a standard normal Z. That probability is close to the 32nd
// power of this parabola, which is a minimax fit for |x| up to 5.
template <int N>
FASTCLS_INLINE void quick_gelu(float* y, auto at) {
  std::array<Vec<float>, N> sizes, tails;
  const auto each = [](const auto& body) { unroll<N>(body); };
  each([&](auto v) {
    sizes[v] = min(abs(at.load(y + v * kLanes<float>)), Vec<float>(5));
    tails[v] = (sizes[v] * -0.010460944F - 0.024080207F) * sizes[v] + 0.97859747F;
  });
  unroll<5>([&](auto) { each([&](auto v) { tails[v] *= tails[v]; }); });
  each([&](auto v) {
    float* own = y + v * kLanes<float>;
    at.store(own, relu(at.load(own)) - sizes[v] * tails[v]);
  });
}

// Each vector is a long chain of multiplications, so several go side by side.
FASTCLS_INLINE void quick_gelu(float* y, Index count) {
  constexpr int kTogether = 4;
  Index i = 0;
  for (; i + kTogether * kLanes<float> <= count; i += kTogether * kLanes<float>)
    quick_gelu<kTogether>(y, Whole<float>{i});
  for_vectors<float>({i, count}, [=](auto at) { quick_gelu<1>(y, at); });
}

}  // namespace fastcls::inline FASTCLS_ISA
