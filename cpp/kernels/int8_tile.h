// The exact sums of a few rows times a few outputs, held in registers. int8_linear.h has the
// layout.
#pragma once

#include "core/simd.h"
#include "kernels/int8_linear.h"

namespace fastcls::inline FASTCLS_ISA {

using Words = Vec<int8::Word>;

// A `Dot` adds to each lane of `sums` the products of four unsigned inputs and four signed weights.

// This one keeps two 16-bit sums in a lane. They may wrap around during a run, but are right at its
// end, where they must be widened.
struct NarrowDot {
  static constexpr bool kNarrow = true;

  FASTCLS_INLINE static Words add(Words sums, Words inputs, Words weights) {
#if XSIMD_WITH_AVX2
    // Given intrinsics, GCC reorders the additions of several steps and runs out of registers.
    Words::register_type total = sums, products;
    // NOLINTNEXTLINE(portability-no-assembler)
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
                 : "+v"(total), "=&v"(products)
                 : "v"(inputs.data), "v"(weights.data));
    return total;
#else
    const auto halves = [](Words words) { return xsimd::bitwise_cast<std::int16_t>(words); };
    const Vec<std::int16_t> x = halves(inputs), w = halves(weights), low(0xff);
    const Vec<std::int16_t> products = (x & low) * (w << 8 >> 8) + (x >> 8 & low) * (w >> 8);
    return xsimd::bitwise_cast<int8::Word>(halves(sums) + products);
#endif
  }

  FASTCLS_INLINE static Words widen(Words sums) {
#if XSIMD_WITH_AVX512F
    return _mm512_madd_epi16(sums, _mm512_set1_epi16(1));
#elif XSIMD_WITH_AVX2
    return _mm256_madd_epi16(sums, _mm256_set1_epi16(1));
#else
    return (sums << 16 >> 16) + (sums >> 16);
#endif
  }
};

#if XSIMD_WITH_AVX512F
// Only for processors with AVX512-VNNI. Its instruction is written out, since a compiler that was
// allowed it could also use it in code that other processors run.
struct VnniDot {
  static constexpr bool kNarrow = false;

  FASTCLS_INLINE static Words add(Words sums, Words inputs, Words weights) {
    __m512i total = sums;
    // NOLINTNEXTLINE(portability-no-assembler)
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(inputs.data), "v"(weights.data));
    return total;
  }
};
#endif

inline constexpr int kInt8Rows = 6;
inline constexpr int kInt8Vectors = kVectorRegisters == 32 ? 4 : 2;

// The words of a tile's rows lie run by run, and within a run row by row.
inline constexpr Index kTileRunWords = kInt8Rows * int8::kSteps;

// The distance between the rows of a tile's sums.
inline constexpr Index kSumsStride = 384;
// A tile asks for one line of later weights in every so many steps.
inline constexpr int kStepsPerPrefetch = 4;

// sums (Rows, Vectors * lanes) = the products of a tile of inputs and of the outputs whose words
// start at `line`, in panels `panel_words` apart. Meanwhile it prefetches from `later` on.
template <class Dot, int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_int8(const int8::Word* inputs, const int8::Word* line,
                                                   Index panel_words, Index runs, int8::Word* sums,
                                                   const int8::Word* later) {
  using namespace int8;
  constexpr Index kWidth = kLanes<Word>;
  const auto weights_at = [&](int v) {
    return Words::load_unaligned(line + v * kWidth / kPanel * panel_words + v * kWidth % kPanel);
  };
  std::array<std::array<Words, Vectors>, Rows> tile;
  const auto each = [&](const auto& body) {
    unroll<Rows>([&](auto r) {
      unroll<Vectors>([&](auto v) { body(tile[r][v], v, sums + r * kSumsStride + v * kWidth); });
    });
  };

  each([&](Words& sum, int v, Word* total) {
    if constexpr (Dot::kNarrow) Words(0).store_aligned(total);
    if constexpr (!Dot::kNarrow) sum = weights_at(v);
  });
  line += kPanel;
  for (Index run = 0; run < runs; ++run, inputs += kTileRunWords) {
    if constexpr (Dot::kNarrow) each([&](Words& sum, int v, Word*) { sum = weights_at(v); });
    line += kPanel;
    for (const Word* x = inputs; x < inputs + kSteps;) {
      __builtin_prefetch(later, 0, 2);
      later += kPanel;
      unroll<kStepsPerPrefetch>([&](auto) {
        std::array<Words, Vectors> weights;
        unroll<Vectors>([&](auto v) { weights[v] = weights_at(v); });
        unroll<Rows>([&](auto r) {
          const Words word =
              xsimd::bitwise_cast<Word>(Vec<float>(std::bit_cast<float>(x[r * kSteps])));
          unroll<Vectors>([&](auto v) { tile[r][v] = Dot::add(tile[r][v], word, weights[v]); });
        });
        ++x;
        line += kPanel;
      });
    }
    if constexpr (Dot::kNarrow) {
      each([](Words& sum, int, Word* total) {
        (Words::load_aligned(total) + Dot::widen(sum)).store_aligned(total);
      });
    }
  }
  if constexpr (!Dot::kNarrow) each([](Words& sum, int, Word* total) { sum.store_aligned(total); });
}

}  // namespace fastcls::inline FASTCLS_ISA
