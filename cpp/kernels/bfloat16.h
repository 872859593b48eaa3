// Arithmetic on pairs of bfloat16 numbers, each of which is the upper half of a float32.
//
// A pair has 32 bits and is stored in a float, so views, panels and transposition serve it as they
// are. Only these functions look inside.
//
// With AVX-512 they are the instructions of its BF16 extension. Those are written as assembly: a
// compiler flag would allow them in inline functions that every AVX-512 processor runs. The other
// instruction sets imitate them, more slowly than float32, so that any machine can run the tests.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

using Pairs = Vec<float>;

// Rounding is to nearest even, and makes subnormal numbers zero.
// pair_neighbours: elements 0 and 1, 2 and 3, and so on, of `first` and then of `second`.
// pair_lanes: in each lane, the elements of `low` and of `high`.
// dot_pairs: sum + a.high b.high + a.low b.low, rounded to float32 after each addition.

#if XSIMD_WITH_AVX512F
// NOLINTBEGIN(portability-no-assembler)

FASTCLS_INLINE Pairs pair_neighbours(Vec<float> first, Vec<float> second) {
  __m512 pairs;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(first.data), "v"(second.data));
  return pairs;
}

FASTCLS_INLINE Pairs pair_lanes(Vec<float> low, Vec<float> high) {
  struct Interleave {
    static constexpr std::uint16_t get(unsigned i, unsigned count) {
      return i / 2 + i % 2 * count / 2;
    }
  };
  const auto order = xsimd::make_batch_constant<std::uint16_t, Interleave>().as_batch();
  return _mm512_castsi512_ps(
      _mm512_permutexvar_epi16(order, _mm512_castps_si512(pair_neighbours(low, high))));
}

FASTCLS_INLINE Vec<float> dot_pairs(Pairs a, Pairs b, Vec<float> sum) {
  __m512 total = sum;
  asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a.data), "v"(b.data));
  return total;
}

// NOLINTEND(portability-no-assembler)
#else

FASTCLS_INLINE Pairs pair_lanes(Vec<float> low, Vec<float> high) {
  const auto rounded = [](Vec<float> x) {
    const auto bits = xsimd::bitwise_cast<std::uint32_t>(x), upper = bits >> 16;
    const auto magnitude = bits & 0x7fff'ffffU, nearest = (bits + 0x7fffU + (upper & 1U)) >> 16;
    const auto quiet_nan = upper | 0x40U, signed_zero = upper & 0x8000U;
    return select(magnitude > 0x7f80'0000U, quiet_nan,
                  select(magnitude < 0x0080'0000U, signed_zero, nearest));
  };
  return xsimd::bitwise_cast<float>(rounded(low) | rounded(high) << 16);
}

FASTCLS_INLINE Pairs pair_neighbours(Vec<float> first, Vec<float> second) {
  const auto every_other = [&]<Index... i>(Index start, std::integer_sequence<Index, i...>) {
    std::array<float, 2 * kLanes<float>> both;
    first.store_unaligned(both.data());
    second.store_unaligned(both.data() + kLanes<float>);
    return Vec<float>(both[start + 2 * i]...);
  };
  constexpr std::make_integer_sequence<Index, kLanes<float>> kEachLane;
  return pair_lanes(every_other(0, kEachLane), every_other(1, kEachLane));
}

// The instruction also flushes subnormal sums. Here the job's flags do (see subnormals.h).
FASTCLS_INLINE Vec<float> dot_pairs(Pairs a, Pairs b, Vec<float> sum) {
  const auto bits = [](Pairs pairs) { return xsimd::bitwise_cast<std::uint32_t>(pairs); };
  const auto high = [=](Pairs p) { return xsimd::bitwise_cast<float>(bits(p) & 0xffff'0000U); };
  const auto low = [=](Pairs p) { return xsimd::bitwise_cast<float>(bits(p) << 16); };
  return fma(low(a), low(b), fma(high(a), high(b), sum));
}

#endif

}  // namespace fastcls::inline FASTCLS_ISA
