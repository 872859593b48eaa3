// The vector type of the instruction set being compiled, and loops over a run of elements.
#pragma once

#include <array>
#include <bit>
#include <limits>
#include <type_traits>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "core/view.h"

#define FASTCLS_INLINE [[gnu::always_inline]] inline
// For a function with an inner loop: all that it calls is inlined into it. GCC does not do that for
// a function that is also FASTCLS_INLINE.
#define FASTCLS_FLATTEN [[gnu::flatten]] inline

// Each instruction set has its own namespace, so the linker cannot mix their inline functions.
namespace fastcls::inline FASTCLS_ISA {

template <class T>
using Vec = xsimd::batch<T>;

template <class T>
inline constexpr Index kLanes = Vec<T>::size;

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

inline constexpr int kVectorRegisters = XSIMD_WITH_AVX512F || XSIMD_WITH_NEON64 ? 32 : 16;

// Whether reading part of a vector costs no more than reading a whole one.
inline constexpr bool kMaskedLoads = XSIMD_WITH_AVX2;

// How many vectors cover `n` elements. A double, since it goes into estimates of cost.
template <class T>
double vectors_in(Index n) {
  return static_cast<double>(ceil_div(n, kLanes<T>));
}

// Calls body(0), ..., body(N - 1) with compile-time constants.
template <int N, class Body>
FASTCLS_INLINE void unroll(const Body& body) {
  [&]<int... i>(std::integer_sequence<int, i...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, i>{}), ...);
  }(std::make_integer_sequence<int, N>{});
}

// 0, 1, 2, ... across the lanes.
template <class T>
FASTCLS_INLINE Vec<T> lane_numbers() {
  static constexpr std::array<T, 16> kNumbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return Vec<T>::load_unaligned(kNumbers.data());
}

// A position in a loop, usually named `at`: the whole vector that starts at element `index`.
// at.load(p) and at.store(p, v) apply it to any array p. at.keep(v, fill) replaces the lanes that
// are past the end of the loop, of which a Whole has none.
template <class T>
struct Whole {
  Index index;

  FASTCLS_INLINE Vec<T> load(const T* p, T /*fill*/ = 0) const {
    return Vec<T>::load_unaligned(p + index);
  }
  FASTCLS_INLINE void store(T* p, Vec<T> v) const { v.store_unaligned(p + index); }
  FASTCLS_INLINE Vec<T> keep(Vec<T> v, T /*fill*/ = 0) const { return v; }
};

// The first `count` lanes of a vector at `index`. Memory past them is not touched, and those lanes
// read as `fill`. xsimd has no masks that are known only at run time, hence the intrinsics.
template <class T>
struct Partial {
  Index index, count;

  FASTCLS_INLINE Vec<T> load(const T* p, T fill) const { return keep(load(p), fill); }
  FASTCLS_INLINE Vec<T> keep(Vec<T> v, T fill = 0) const { return select(mask(), v, Vec<T>(fill)); }

  FASTCLS_INLINE Vec<T> load(const T* p) const {
    p += index;
#if XSIMD_WITH_AVX512F
    if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps(mask(), p);
    if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd(mask(), p);
#elif XSIMD_WITH_AVX2
    if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(p, _mm256_castps_si256(mask()));
    if constexpr (sizeof(T) == 8) return _mm256_maskload_pd(p, _mm256_castpd_si256(mask()));
#else
    return [&]<Index... i>(std::integer_sequence<Index, i...>) {
      return Vec<T>((i < count ? p[i] : T(0))...);
    }(std::make_integer_sequence<Index, kLanes<T>>{});
#endif
  }

  FASTCLS_INLINE void store(T* p, Vec<T> v) const {
    p += index;
#if XSIMD_WITH_AVX512F
    if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(p, mask(), v);
    if constexpr (sizeof(T) == 8) _mm512_mask_storeu_pd(p, mask(), v);
#else  // AVX2's masked store is slower than this on AMD
    std::array<T, kLanes<T>> lanes;
    v.store_unaligned(lanes.data());
    unroll<kLanes<T>>([&](auto i) {
      if (i < count) p[i] = lanes[i];
    });
#endif
  }

 private:
  FASTCLS_INLINE xsimd::batch_bool<T> mask() const {
#if XSIMD_WITH_AVX512F
    return xsimd::batch_bool<T>::from_mask((1U << count) - 1);
#else
    return lane_numbers<T>() < Vec<T>(static_cast<T>(count));
#endif
  }
};

// Calls body(at) for each vector of `range`, where `at` is a Whole or, last, a Partial.
// The body is copied so that the compiler can keep what it captured by value in registers.
template <class T, class Body>
FASTCLS_FLATTEN void for_vectors(Range range, Body body) {
  Index i = range.begin;
  for (; i + kLanes<T> <= range.end; i += kLanes<T>) body(Whole<T>{i});
  if (i < range.end) body(Partial<T>{i, range.end - i});
}

template <class T, class Body>
FASTCLS_INLINE void for_vectors(Index n, Body body) {
  for_vectors<T>(Range{0, n}, body);
}

// The lane-wise sum of term(at) over `range`. Adding in blocks, and those in groups, keeps the
// error from growing with the length.
template <class T, class Term>
FASTCLS_FLATTEN Vec<T> sum_vectors(Range range, Term term) {
  constexpr Index kBlock = 128 * kLanes<T>;
  constexpr Index kGroup = 128 * kBlock;
  Vec<T> total(0), group(0);
  for (Index i = range.begin; i < range.end; i += kBlock) {
    const Index end = std::min(range.end, i + kBlock);
    Vec<T> even(0), odd(0);  // two chains hide the latency
    Index j = i;
    for (; j + 2 * kLanes<T> <= end; j += 2 * kLanes<T>) {
      even += term(Whole<T>{j});
      odd += term(Whole<T>{j + kLanes<T>});
    }
    for_vectors<T>({j, end}, [&](auto at) { even += at.keep(term(at)); });
    group += even + odd;
    if ((end - range.begin) % kGroup == 0) {
      total += group;
      group = Vec<T>(0);
    }
  }
  return total + group;
}

template <class T>
FASTCLS_INLINE void fill(T* to, Index n, T value) {
  for_vectors<T>(n, [=](auto at) { at.store(to, Vec<T>(value)); });
}

template <class T>
FASTCLS_INLINE void copy(const T* from, Index n, T* to) {
  for_vectors<T>(n, [=](auto at) { at.store(to, at.load(from)); });
}

// Prefetches the first 512 of these bytes at most. The processor's own prefetcher then takes over.
FASTCLS_INLINE void prefetch(const void* start, Index bytes) {
  for (Index i = 0; i < std::min<Index>(bytes, 512); i += 64) {
    __builtin_prefetch(static_cast<const char*>(start) + i);
  }
}

// Prefetches elements that are about to be written. Taking a cache line from another core is slow:
// stores would wait for each line in turn, whereas prefetches overlap.
template <class T>
FASTCLS_INLINE void prefetch_for_writing(T* start, Index count) {
  constexpr Index kLine = 64 / sizeof(T), kMost = 32 * kLine;
  for (Index i = 0; start && i < std::min(count, kMost); i += kLine)
    __builtin_prefetch(start + i, 1);
}

template <class T>
void prefetch_for_writing(Matrix<T> matrix) {
  const Index rows_per_line =
      std::max<Index>(1, 64 / sizeof(T) / std::max<Index>(1, matrix.stride));
  for (Index row = 0; row < matrix.rows; row += rows_per_line)
    prefetch_for_writing(matrix[row], matrix.cols);
}

}  // namespace fastcls::inline FASTCLS_ISA
