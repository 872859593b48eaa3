#include "kernels/int8_tables.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

FASTCLS_INLINE Floats load_bytes(const std::int8_t* bytes) {
#if XSIMD_WITH_AVX512F
  return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_epi8(bytes)));
#elif XSIMD_WITH_AVX2
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(bytes)));
#else
  return Floats::load_unaligned(bytes);
#endif
}

// Calls write(at, sums) for each vector of the `columns` of the sum of factor(i) * row(i).
FASTCLS_INLINE void sum_rows(Range entries, Index columns, const auto& row, const auto& factor,
                             const auto& write) {
  constexpr Index kAhead = 16;  // rows that are being fetched, to hide cache misses
  Index first = 0;
  unroll<3>([&](auto halvings) {
    constexpr Index kWidth = 4 * kTableUnit >> halvings, kVectors = kWidth / kLanes<float>;
    for (; first + kWidth <= round_up(columns, kTableUnit); first += kWidth) {
      std::array<Floats, kVectors> sums;
      sums.fill(Floats(0));
      for (Index i = entries.begin; i < entries.end; ++i) {
        const std::int8_t* later = row(std::min(i + kAhead, entries.end - 1)) + first;
        __builtin_prefetch(later);
        __builtin_prefetch(later + kWidth - 1);
        const std::int8_t* bytes = row(i) + first;
        const Floats times(factor(i));
        unroll<kVectors>([&](auto v) { sums[v] += load_bytes(bytes + v * kLanes<float>) * times; });
      }
      alignas(64) std::array<float, kWidth> piece;
      unroll<kVectors>([&](auto v) { sums[v].store_aligned(piece.data() + v * kLanes<float>); });
      for_vectors<float>({first, std::min(columns, first + kWidth)}, [&](auto at) {
        write(at, Floats::load_aligned(piece.data() + (at.index - first)));
      });
    }
  });
}

void compute(const Int8SparseLinear& job) {
  const SparseRows rows = job.rows;
  Index entries = rows.size();
  for (Index r = 0; r < rows.size(); ++r) entries += std::max<Index>(0, rows[r].size());
  const Nanoseconds each = vectors_in<float>(job.out.cols) * static_cast<double>(entries) /
                           static_cast<double>(rows.size());
  parallel_each(rows.size(), each, [rows, job](Index r) __attribute__((flatten)) {
    sum_rows(
        rows[r], job.out.cols, [&](Index i) { return job.table[rows.ids[i]]; },
        [&](Index i) { return rows.values[i]; },
        [&](auto at, Floats sums) {
          at.store(job.out[r], sums * at.load(job.scales) + at.load(job.bias));
        });
  });
}

void compute(const Int8Lookup& job) {
  const Nanoseconds each = vectors_in<float>(job.out.cols) * static_cast<double>(job.ids.cols + 1);
  parallel_each(job.ids.rows, each, [job](Index r) __attribute__((flatten)) {
    const Index* ids = job.ids[r];
    sum_rows(
        {0, job.ids.cols}, job.out.cols, [&](Index i) { return job.table[ids[i]]; },
        [&](Index i) { return job.scales[ids[i]]; },
        [&](auto at, Floats sums) { at.store(job.out[r], sums); });
  });
}

}  // namespace

FASTCLS_KERNEL(Int8SparseLinear)
FASTCLS_KERNEL(Int8Lookup)

}  // namespace fastcls
