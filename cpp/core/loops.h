// Threaded loops and sums over matrices. Sums add blocks that depend on the shape alone, in a fixed
// order: they give the same bits at any thread count, and their error does not grow with length.
#pragma once

#include <numeric>

#include "core/allocator.h"
#include "core/parallel.h"
#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// The sum of term(i) for i in [0, n).
template <class Term>
double parallel_sum(Index n, Nanoseconds cost_each, const Term& term) {
  if (n == 1) return term(0);
  const Scratch<double> terms(n);
  parallel_each(n, cost_each, [&](Index i) { terms.data()[i] = term(i); });
  return std::accumulate(terms.data(), terms.data() + n, 0.0);
}

// The elements of equally shaped matrices, cut into blocks. If all are dense they count as one row.
template <class T>
class Elements {
 public:
  template <class First, class... Others>
  explicit Elements(Nanoseconds per_vector, const First& first, const Others&... others) {
    const bool dense = first.dense() && (others.dense() && ...);
    rows_ = dense ? 1 : first.rows;
    cols_ = dense ? first.size() : first.cols;
    if (cols_ == 0) return;
    rows_per_block_ = cols_ >= kBlock ? 1 : kBlock / cols_;
    blocks_per_row_ = ceil_div(cols_, kBlock);
    blocks_ = ceil_div(rows_, rows_per_block_) * blocks_per_row_;
    cost_ =
        per_vector * vectors_in<T>(std::min(kBlock, cols_)) * static_cast<double>(rows_per_block_);
  }

  // Calls body(row, at) for each vector.
  template <class Body>
  void each(const Body& body) const {
    parallel_each(blocks_, cost_, [&](Index block) __attribute__((flatten)) {
      for_rows(block, [&](Index row, Range cols) {
        for_vectors<T>(cols, [=](auto at) { body(row, at); });
      });
    });
  }

  // The sum of term(row, at) over all elements.
  template <class Term>
  double sum(const Term& term) const {
    return parallel_sum(blocks_, cost_, [&](Index block) __attribute__((flatten)) {
      double total = 0;
      for_rows(block, [&](Index row, Range cols) {
        total += reduce_add(sum_vectors<T>(cols, [=](auto at) { return term(row, at); }));
      });
      return total;
    });
  }

 private:
  // Small enough to balance threads, large enough to hide the work per block.
  static constexpr Index kBlock = 2048;

  template <class Body>
  void for_rows(Index block, const Body& body) const {
    if (rows_ == 1) return body(0, block_of(cols_, kBlock, block));
    const Range rows = block_of(rows_, rows_per_block_, block / blocks_per_row_);
    const Range cols = block_of(cols_, kBlock, block % blocks_per_row_);
    for (Index row = rows.begin; row < rows.end; ++row) body(row, cols);
  }

  Index rows_, cols_, rows_per_block_ = 1, blocks_per_row_ = 1, blocks_ = 0;
  Nanoseconds cost_ = 0;
};

// The term for `sum_columns` that simply reads a matrix.
template <class T>
struct Read {
  Matrix<const T> matrix;

  FASTCLS_INLINE Vec<T> operator()(Index row, auto at) const { return at.load(matrix[row]); }
};

// out[c] = the sum over rows of term(row, at) in column c, added as a tree.
template <class T, class Term>
void sum_columns(Index rows, Index cols, Nanoseconds per_vector, const Term& term, T* out) {
  // kChunk rows are added in a register, and the chunks of kGroup rows in `running`. A recursive
  // call adds up the groups. One task covers one group and kSpan columns.
  constexpr Index kChunk = 8, kGroup = 256, kSpan = 256;
  const Index groups = std::max<Index>(1, ceil_div(rows, kGroup));
  const Index spans = ceil_div(cols, kSpan);
  const Index stride = round_up(cols, kLanes<T>);
  const Scratch<T> scratch(groups > 1 ? groups : 0, stride);
  const Matrix<T> sums{groups > 1 ? scratch.data() : out, groups, cols, stride};
  const Nanoseconds cost = per_vector * vectors_in<T>(std::min(cols, kSpan)) *
                           static_cast<double>(std::min(rows, kGroup));

  parallel_each(groups * spans, cost, [&](Index i) __attribute__((flatten)) {
    const Range group = block_of(rows, kGroup, i / spans);
    const Range span = block_of(cols, kSpan, i % spans);
    alignas(64) T running[kSpan];
    fill(running, round_up(span.size(), kLanes<T>), T(0));
    for (Index first = group.begin; first < group.end; first += kChunk) {
      const Index last = std::min(group.end, first + kChunk);
      for_vectors<T>(span, [=, &running](auto at) {
        Vec<T> sum = term(first, at);
        for (Index row = first + 1; row < last; ++row) sum += term(row, at);
        const Whole<T> slot{at.index - span.begin};
        slot.store(running, slot.load(running) + sum);
      });
    }
    copy<T>(running, span.size(), sums[i / spans] + span.begin);
  });
  if (groups > 1) sum_columns<T>(groups, cols, per_vector, Read<T>{sums}, out);
}

template <class T>
void sum_columns(Matrix<const T> matrix, T* out) {
  // Short rows would leave most lanes empty, so every kLanes of them are first treated as one row.
  if (matrix.dense() && 2 * matrix.cols <= kLanes<T> && matrix.rows >= 8 * kLanes<T>) {
    const Index cols = matrix.cols, wide = cols * kLanes<T>, long_rows = matrix.rows / kLanes<T>;
    std::array<T, kLanes<T> * kLanes<T>> rows;  // the long rows' sum, then the leftover rows
    sum_columns<T>(long_rows, wide, 0.6, Read<T>{{matrix.data, long_rows, wide, wide}},
                   rows.data());
    const Index left = matrix.rows % kLanes<T>;
    copy(matrix.data + long_rows * wide, left * cols, rows.data() + wide);
    return sum_columns<T>({rows.data(), kLanes<T> + left, cols, cols}, out);
  }
  sum_columns<T>(matrix.rows, matrix.cols, 0.6, Read<T>{matrix}, out);
}

}  // namespace fastcls::inline FASTCLS_ISA
