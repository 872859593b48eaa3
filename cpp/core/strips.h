// Row-wise reductions (softmax, layer norm) written once for long and short rows.
//
// A kernel sees a strip: either one long row, with vectors along it, or a vector's worth of short
// rows, transposed so that each lane is a row. In both, a value per row is a Vec.
#pragma once

#include "core/loops.h"
#include "core/transpose.h"

namespace fastcls::inline FASTCLS_ISA {

// Up to this length, transposing costs less than reducing across lanes once per row.
inline constexpr Index kShortRow = 64;

template <class T>
struct LongRow {
  static constexpr Index kRows = 1;
  struct Buffer {};

  Range rows;
  Index cols;

  // The strip's part of a matrix to read, and to write; call `commit` after writing.
  const T* input(Matrix<const T> m, Buffer& /*buffer*/) const { return m[rows.begin]; }
  T* output(Matrix<T> m, Buffer& /*buffer*/) const { return m[rows.begin]; }
  void commit(Matrix<T> /*m*/, Buffer& /*buffer*/) const {}

  FASTCLS_INLINE void each(auto body) const { for_vectors<T>(cols, body); }
  FASTCLS_INLINE Vec<T> sum(auto term) const { return total(sum_vectors<T>({0, cols}, term)); }
  // Finishes a sum that the kernel kept lane by lane.
  FASTCLS_INLINE Vec<T> total(Vec<T> lanes) const { return Vec<T>(reduce_add(lanes)); }

  FASTCLS_INLINE Vec<T> maximum(const T* x) const {
    std::array<Vec<T>, 4> most;  // independent chains hide the latency
    most.fill(Vec<T>(-kInfinity<T>));
    Index i = 0;
    for (; i + 4 * kLanes<T> <= cols; i += 4 * kLanes<T>) {
      unroll<4>([&](auto j) { most[j] = max(most[j], Whole<T>{i + j * kLanes<T>}.load(x)); });
    }
    for_vectors<T>({i, cols}, [&](auto at) { most[0] = max(most[0], at.load(x, -kInfinity<T>)); });
    return Vec<T>(reduce_max(max(max(most[0], most[1]), max(most[2], most[3]))));
  }

  // Reads an array that has one value per column.
  FASTCLS_INLINE Vec<T> per_column(const T* values, auto at) const { return at.load(values); }
  // Gathers value(row) for each row, and hands use(row, value) each row's value.
  FASTCLS_INLINE Vec<T> per_row(auto value) const { return Vec<T>(value(rows.begin)); }
  FASTCLS_INLINE void for_rows(Vec<T> values, auto use) const { use(rows.begin, values.first()); }
};

template <class T>
struct ShortRows {
  static constexpr Index kRows = kLanes<T>;
  struct Buffer {
    alignas(64) T data[kShortRow * kRows];
  };

  Range rows;
  Index cols;

  const T* input(Matrix<const T> m, Buffer& buffer) const {
    transpose<T>(m.slice(rows), {buffer.data, cols, kRows, kRows});
    return buffer.data;
  }
  T* output(Matrix<T> /*m*/, Buffer& buffer) const { return buffer.data; }
  void commit(Matrix<T> m, Buffer& buffer) const {
    transpose<T>({buffer.data, cols, rows.size(), kRows}, m.slice(rows));
  }

  [[gnu::flatten]] FASTCLS_INLINE void each(auto body) const {
    for (Index c = 0, n = cols; c < n; ++c) body(Whole<T>{c * kRows});
  }
  FASTCLS_INLINE Vec<T> sum(auto term) const {
    Vec<T> sum(0);
    each([&](auto at) { sum += term(at); });
    return sum;
  }
  FASTCLS_INLINE Vec<T> total(Vec<T> lanes) const { return lanes; }

  FASTCLS_INLINE Vec<T> maximum(const T* x) const {
    Vec<T> most(-kInfinity<T>);
    each([&](auto at) { most = max(most, at.load(x)); });
    return most;
  }

  FASTCLS_INLINE Vec<T> per_column(const T* values, auto at) const {
    return Vec<T>(values[at.index / kRows]);
  }
  // Lanes past the last row repeat it.
  FASTCLS_INLINE Vec<T> per_row(auto value) const {
    return [&]<Index... i>(std::integer_sequence<Index, i...>) __attribute__((always_inline)) {
      if (rows.size() == kRows) return Vec<T>(value(rows.begin + i)...);
      return Vec<T>(value(std::min(rows.begin + i, rows.end - 1))...);
    }(std::make_integer_sequence<Index, kRows>{});
  }
  FASTCLS_INLINE void for_rows(Vec<T> values, auto use) const {
    std::array<T, kRows> lanes;
    values.store_unaligned(lanes.data());
    for (Index i = 0, first = rows.begin, n = rows.size(); i < n; ++i) use(first + i, lanes[i]);
  }
};

template <class Strip>
using BufferOf = typename Strip::Buffer;

// Calls body(strip) for strips that cover the rows, and returns the sum of the doubles it returns.
template <class T, class Body>
double sum_strips(Index rows, Index cols, Nanoseconds per_vector, const Body& body) {
  constexpr Index kBlock = 2048;  // elements whose sum is one term
  constexpr Nanoseconds kPerStrip = 30;
  const auto cover = [&]<class Strip>(std::type_identity<Strip>) {
    const Index strip_size = std::max<Index>(1, cols) * Strip::kRows;
    const Index strips = ceil_div(kBlock, strip_size);
    const Index block_rows = strips * Strip::kRows;
    const Nanoseconds cost =
        static_cast<double>(strips) * (kPerStrip + per_vector * vectors_in<T>(strip_size));
    return parallel_sum(ceil_div(rows, block_rows), cost, [&](Index i) {
      const Range block = block_of(rows, block_rows, i);
      double total = 0;
      for (Index row = block.begin; row < block.end; row += Strip::kRows) {
        total += body(Strip{{row, std::min(block.end, row + Strip::kRows)}, cols});
      }
      return total;
    });
  };
  return cols <= kShortRow ? cover(std::type_identity<ShortRows<T>>{})
                           : cover(std::type_identity<LongRow<T>>{});
}

template <class T, class Body>
void for_strips(Index rows, Index cols, Nanoseconds per_vector, const Body& body) {
  sum_strips<T>(rows, cols, per_vector, [&](auto strip) {
    body(strip);
    return 0.0;
  });
}

}  // namespace fastcls::inline FASTCLS_ISA
