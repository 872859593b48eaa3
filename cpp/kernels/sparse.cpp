#include "kernels/sparse.h"

#include <cstring>

#include "core/kernel.h"

namespace fastcls {
namespace {

constexpr Index kLine = 16;  // floats in a cache line

// N adjacent floats. A table is often as narrow as two classes, and a masked store of a whole
// register would stall the loads of its neighbours, so the compiler picks a register that fits.
template <int N>
struct Piece {
  std::array<float, N> lanes{};

  FASTCLS_INLINE static Piece load(const float* from) {
    Piece piece;
    std::memcpy(piece.lanes.data(), from, sizeof(piece));
    return piece;
  }
  FASTCLS_INLINE void add_to(float* __restrict to, float factor) const {
#pragma omp simd
    for (int i = 0; i < N; ++i) to[i] += factor * lanes[i];
  }
};

// Calls body(N, first column) for pieces that cover `columns`.
template <class Body>
FASTCLS_INLINE void for_pieces(Range columns, const Body& body) {
  Index c = columns.begin;
  unroll<7>([&](auto halvings) {
    constexpr std::integral_constant<int, (64 >> halvings)> kWidth;
    for (; c + kWidth <= columns.end; c += kWidth) body(kWidth, c);
  });
}

Nanoseconds cost_of(const SparseRows& rows, Index width) {
  Index entries = 0;
  for (Index r = 0; r < rows.size(); ++r) entries += rows[r].size();
  return static_cast<double>(entries * ceil_div(width, kLine));
}

// Threads that own whole cache lines of every row never take a line from each other.
Index column_shares(Index width) { return width % kLine == 0 ? width / kLine : 1; }

void multiply(const SparseProduct& job, Range rows, Range columns) {
  const std::int32_t* ids = job.rows.ids;
  const float* values = job.rows.values;
  for (Index r = rows.begin; r < rows.end; ++r) {
    const Range span = job.rows[r];
    for_pieces(columns, [&, table = job.table](auto width, Index c) {
      Piece<width> even, odd;
      const auto add = [&](Index i, Piece<width>& sum) {
        Piece<width>::load(table[ids[i]] + c).add_to(sum.lanes.data(), values[i]);
      };
      Index i = span.begin;
      for (; i + 1 < span.end; i += 2) {
        add(i, even);
        add(i + 1, odd);
      }
      if (i < span.end) add(i, even);
      odd.add_to(even.lanes.data(), 1);
      std::ranges::copy(even.lanes, job.out[r] + c);
    });
  }
}

void compute(const SparseProduct& job) {
  constexpr Index kManyRows = 1024;  // more than a batch of training, so the table is only read
  const Index rows = job.rows.size(), width = job.table.cols;
  const bool by_rows = rows >= kManyRows;
  const int tasks = plan_tasks(cost_of(job.rows, width), by_rows ? rows : column_shares(width));
  run_tasks(tasks, [&](int task) {
    if (by_rows) return multiply(job, share_of(rows, tasks, task), {0, width});
    multiply(job, {0, rows}, share_of(width, tasks, task, kLine));
  });
}

void compute(const SparseDescent& job) {
  const int tasks = plan_tasks(cost_of(job.rows, job.table.cols), column_shares(job.table.cols));
  run_tasks(tasks, [&](int task) {
    const Range columns = share_of(job.table.cols, tasks, task, kLine);
    for (Index r = 0; r < job.rows.size(); ++r) {
      for_pieces(columns, [r, job](auto width, Index c) {
        Piece<width> step;
        Piece<width>::load(job.grad[r] + c).add_to(step.lanes.data(), -job.rate);
        const Range span = job.rows[r];
        for (Index i = span.begin; i < span.end; ++i)
          step.add_to(job.table[job.rows.ids[i]] + c, job.rows.values[i]);
      });
    }
  });
}

}  // namespace

FASTCLS_KERNEL(SparseProduct)
FASTCLS_KERNEL(SparseDescent)

}  // namespace fastcls
