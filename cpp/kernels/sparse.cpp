#include "kernels/sparse.h"

#include <cmath>
#include <cstring>

#include "core/kernel.h"

namespace fastcls {
namespace {

constexpr Index kAhead = 16;  // rows of the table that are being fetched, to hide cache misses
constexpr int kLine = 16;     // floats in a cache line

// N adjacent floats. A table is often as narrow as two classes, and a masked store of a whole
// register would stall the loads of its neighbours, so the compiler picks a register that fits.
template <int N>
struct Piece {
  std::array<float, N> lanes{};

  // Only whole cache lines are fetched, since a narrower table mostly stays in the cache.
  FASTCLS_INLINE static void prefetch(const float* from) {
    for (int i = 0; i + kLine <= N; i += kLine) __builtin_prefetch(from + i);
  }
  FASTCLS_INLINE static Piece load(const float* from) {
    Piece piece;
    std::memcpy(piece.lanes.data(), from, sizeof(piece));
    return piece;
  }
  FASTCLS_INLINE void add_to(float* __restrict to, float factor) const {
#pragma omp simd
    for (int i = 0; i < N; ++i) to[i] += factor * lanes[i];
  }
  FASTCLS_INLINE void add_to(float* __restrict to, float factor, float gain) const {
#pragma omp simd
    for (int i = 0; i < N; ++i) {
      const float size = std::abs(to[i]);
      const float capped =
          size < SparseDescent::kLargestGaining ? size : SparseDescent::kLargestGaining;
      to[i] += (factor + factor * gain * capped) * lanes[i];
    }
  }
};

// Calls body(N, first column) for pieces that cover `columns` columns.
template <class Body>
FASTCLS_INLINE void for_pieces(Index columns, const Body& body) {
  Index c = 0;
  unroll<7>([&](auto halvings) {
    constexpr std::integral_constant<int, (64 >> halvings)> kWidth;
    for (; c + kWidth <= columns; c += kWidth) body(kWidth, c);
  });
}

// A batch of training stays on one thread. Its rows share their most frequent ids, and threads
// that took turns on those cache lines, or on neighbouring ones, ran at half the speed of one.
int plan_threads(const SparseRows& rows, Index width, bool training) {
  Index entries = 0;
  for (Index r = 0; r < rows.size(); ++r) entries += rows[r].size();
  return plan_tasks(static_cast<double>(entries) * vectors_in<float>(width),
                    training ? 1 : rows.size());
}

void multiply_row(const SparseProduct& job, Index r) {
  const std::int32_t* ids = job.rows.ids;
  const float* values = job.rows.values;
  const Range span = job.rows[r];
  for_pieces(job.table.cols, [&, table = job.table](auto width, Index c) {
    Piece<width> even, odd;
    const auto add = [&](Index i, Piece<width>& sum) {
      Piece<width>::load(table[ids[i]] + c).add_to(sum.lanes.data(), values[i]);
    };
    Index i = span.begin;
    for (; i + 1 < span.end; i += 2) {
      for (const Index ahead : {i + kAhead, i + kAhead + 1})
        Piece<width>::prefetch(table[ids[std::min(ahead, span.end - 1)]] + c);
      add(i, even);
      add(i + 1, odd);
    }
    if (i < span.end) add(i, even);
    odd.add_to(even.lanes.data(), 1);
    std::ranges::copy(even.lanes, job.out[r] + c);
  });
}

void compute(const SparseProduct& job) {
  constexpr Index kLargestBatch = 512;
  const Index rows = job.rows.size();
  const int tasks = plan_threads(job.rows, job.table.cols, rows <= kLargestBatch);
  run_tasks(tasks, [&](int task) {
    const Range own = share_of(rows, tasks, task);
    for (Index r = own.begin; r < own.end; ++r) multiply_row(job, r);
  });
}

void compute(const SparseDescent& job) {
  plan_threads(job.rows, job.table.cols, true);  // lets go of the GIL if the work is long
  for (Index r = 0; r < job.rows.size(); ++r) {
    for_pieces(job.table.cols, [r, job](auto width, Index c) {
      Piece<width> step;
      Piece<width>::load(job.grad[r] + c).add_to(step.lanes.data(), -job.rate);
      const Range span = job.rows[r];
      for (Index i = span.begin; i < span.end; ++i) {
        Piece<width>::prefetch(job.table[job.rows.ids[std::min(i + kAhead, span.end - 1)]] + c);
        float* weights = job.table[job.rows.ids[i]] + c;
        if (job.gain == 0) {
          step.add_to(weights, job.rows.values[i]);
        } else {
          step.add_to(weights, job.rows.values[i], job.gain);
        }
      }
    });
  }
}

}  // namespace

FASTCLS_KERNEL(SparseProduct)
FASTCLS_KERNEL(SparseDescent)

}  // namespace fastcls
