// Row-wise reductions (softmax, sums, maxima) written once for long and short rows.
//
// A kernel is written for a "strip", the rows that it handles at once. That is either one long row,
// with vectors along it, or kLanes rows with one in each lane. Either way, a per-row value such as
// the maximum is a Vec: for a long row, every lane holds the same value.
#pragma once

#include "core/loops.h"
#include "core/transpose.h"

namespace fastcls::inline FASTCLS_ISA {

// Up to this length, transposing costs less than reducing across lanes once per row.
inline constexpr Index kShortRow = 96;
// With fewer rows than this, most lanes would be empty.
inline constexpr Index kFewestShortRows = 4;

// A strip of one row, read where it is. Its comments describe the interface of every strip.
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

  // Loops along each row: body(at) for every position, and the sum or maximum of term(at).
  FASTCLS_INLINE void each(auto body) const { for_vectors<T>(cols, body); }
  FASTCLS_INLINE Vec<T> sum(auto term) const { return total(sum_vectors<T>({0, cols}, term)); }
  // Finishes a sum that the kernel kept lane by lane.
  FASTCLS_INLINE Vec<T> total(Vec<T> lanes) const { return Vec<T>(reduce_add(lanes)); }
  FASTCLS_FLATTEN Vec<T> maximum(auto term) const {
    std::array<Vec<T>, 4> most;  // independent chains hide the latency
    most.fill(Vec<T>(-kInfinity<T>));
    Index i = 0;
    for (; i + 4 * kLanes<T> <= cols; i += 4 * kLanes<T>) {
      unroll<4>([&](auto j) { most[j] = max(most[j], term(Whole<T>{i + j * kLanes<T>})); });
    }
    for_vectors<T>({i, cols},
                   [&](auto at) { most[0] = max(most[0], at.keep(term(at), -kInfinity<T>)); });
    return Vec<T>(reduce_max(max(max(most[0], most[1]), max(most[2], most[3]))));
  }

  // For the columns at `at`: their entries in an array with one per column, and their numbers.
  FASTCLS_INLINE Vec<T> per_column(const T* values, auto at) const { return at.load(values); }
  FASTCLS_INLINE Vec<T> column(auto at) const {
    return lane_numbers<T>() + static_cast<T>(at.index);
  }

  FASTCLS_INLINE Vec<T> first_column(const T* x) const { return Vec<T>(*x); }

  // Loads and stores the strip's entries in an array with one per row. `once_per_row` leaves each
  // row's value in one lane and zeroes the rest, so that adding the lanes counts each row once.
  FASTCLS_INLINE Vec<T> per_row(const T* values) const { return Vec<T>(values[rows.begin]); }
  FASTCLS_INLINE void store_rows(T* to, Vec<T> values) const { to[rows.begin] = values.first(); }
  FASTCLS_INLINE Vec<T> once_per_row(Vec<T> values) const { return Partial<T>{0, 1}.keep(values); }

  // The column that each row's label names. A row whose label is `skip` is marked as skipped.
  struct Choice {
    Index column;
    xsimd::batch_bool<T> skipped;
  };
  FASTCLS_INLINE Choice choose(const Index* labels, Index skip) const {
    const bool skipped = labels[rows.begin] == skip;
    return {skipped ? 0 : labels[rows.begin], xsimd::batch_bool<T>(skipped)};
  }
  // term(at) in the chosen columns. A skipped row gives any column.
  FASTCLS_INLINE Vec<T> pick(Choice choice, auto term) const {
    return Vec<T>(term(Partial<T>{choice.column, 1}).first());
  }
  // Writes `chosen` to the chosen columns, and term(at) to the others.
  FASTCLS_INLINE void write(T* to, Choice choice, Vec<T> chosen, auto term) const {
    each([=](auto at) { at.store(to, term(at)); });
    to[choice.column] = chosen.first();
  }
};

// What the strips with one row in each lane have in common.
template <class T, class Strip>
struct RowsInLanes {  // NOLINT(bugprone-crtp-constructor-accessibility): strips are aggregates
  static constexpr Index kRows = kLanes<T>;

  Range rows;
  Index cols;

  FASTCLS_INLINE Vec<T> total(Vec<T> lanes) const { return lanes; }
  FASTCLS_INLINE Vec<T> maximum(auto term) const {
    Vec<T> most(-kInfinity<T>);
    self().each([&](auto at) { most = max(most, term(at)); });
    return most;
  }

  FASTCLS_INLINE Vec<T> per_row(const T* values) const { return present().load(values); }
  FASTCLS_INLINE void store_rows(T* to, Vec<T> values) const { present().store(to, values); }
  FASTCLS_INLINE Vec<T> once_per_row(Vec<T> values) const { return present().keep(values); }

  struct Choice {
    Vec<T> column;
    xsimd::batch_bool<T> skipped;
  };
  FASTCLS_INLINE Choice choose(const Index* labels, Index skip) const {
    std::array<T, kRows> chosen{};
    const auto read = [&](auto count) {
#pragma omp simd
      for (Index i = 0; i < count; ++i) {
        const Index label = labels[rows.begin + i];
        chosen[i] = static_cast<T>(static_cast<int>(label == skip ? -1 : label));
      }
    };
    rows.size() == kRows ? read(kRows) : read(rows.size());
    const Vec<T> columns = Vec<T>::load_unaligned(chosen.data());
    return {columns, columns < T(0)};
  }
  FASTCLS_INLINE Vec<T> pick(Choice choice, auto term) const {
    Vec<T> picked(0);
    self().each(
        [&](auto at) { picked = select(self().column(at) == choice.column, term(at), picked); });
    return picked;
  }
  FASTCLS_INLINE void write(T* to, Choice choice, Vec<T> chosen, auto term) const {
    self().each([=, strip = self()](auto at) {
      at.store(to, select(strip.column(at) == choice.column, chosen, term(at)));
    });
  }

 private:
  const Strip& self() const { return static_cast<const Strip&>(*this); }
  Partial<T> present() const { return {rows.begin, rows.size()}; }
};

// A strip of up to kLanes short rows, transposed into a buffer so that each lane holds one row.
template <class T>
struct ShortRows : RowsInLanes<T, ShortRows<T>> {
  using Base = RowsInLanes<T, ShortRows>;
  using Base::cols, Base::kRows, Base::rows;
  struct Buffer {
    alignas(64) T data[kShortRow * kRows];
  };

  const T* input(Matrix<const T> m, Buffer& buffer) const {
    transpose<T>(m.slice(rows), {buffer.data, cols, kRows, kRows});
    return buffer.data;
  }
  T* output(Matrix<T> /*m*/, Buffer& buffer) const { return buffer.data; }
  void commit(Matrix<T> m, Buffer& buffer) const {
    transpose<T>({buffer.data, cols, rows.size(), kRows}, m.slice(rows));
  }

  FASTCLS_FLATTEN void each(auto body) const {
    for (Index c = 0, n = cols; c < n; ++c) body(Whole<T>{c * kRows});
  }
  FASTCLS_INLINE Vec<T> sum(auto term) const {
    Vec<T> sum(0);
    each([&](auto at) { sum += term(at); });
    return sum;
  }

  FASTCLS_INLINE Vec<T> per_column(const T* values, auto at) const {
    return Vec<T>(values[at.index / kRows]);
  }
  FASTCLS_INLINE Vec<T> column(auto at) const { return per_column(kColumnNumbers.data(), at); }

  FASTCLS_INLINE Vec<T> first_column(const T* x) const { return Whole<T>{0}.load(x); }

 private:
  static constexpr auto kColumnNumbers = [] {
    std::array<T, kShortRow> numbers{};
    std::iota(numbers.begin(), numbers.end(), T(0));
    return numbers;
  }();
};

// A strip of rows that run along the middle axis of a dense (outer, cols, inner) array. Such rows
// are interleaved in memory, so one load gives one element of each, with no transpose.
template <class T>
struct InterleavedRows : RowsInLanes<T, InterleavedRows<T>> {
  using Base = RowsInLanes<T, InterleavedRows>;
  using Base::cols, Base::rows;
  struct Buffer {};

  Index inner;

  // The strips that cover `rows` rows. Those of one strip have the same index on the outer axis.
  static Index count(Index rows, Index inner) { return rows / inner * ceil_div(inner, kLanes<T>); }
  static InterleavedRows number(Index i, Index cols, Index inner) {
    const Index across = ceil_div(inner, kLanes<T>), first = i / across * inner;
    const Range own = block_of(inner, kLanes<T>, i % across);
    return {{{first + own.begin, first + own.end}, cols}, inner};
  }

  const T* input(Matrix<const T> m, Buffer& /*buffer*/) const { return m.data + offset(); }
  T* output(Matrix<T> m, Buffer& /*buffer*/) const { return m.data + offset(); }
  void commit(Matrix<T> /*m*/, Buffer& /*buffer*/) const {}

  FASTCLS_INLINE void each(auto body) const { each_of({0, cols}, body); }
  FASTCLS_INLINE Vec<T> sum(auto term) const {
    constexpr Index kChain = 256;  // terms added in a row; more would lose precision
    Vec<T> total(0);
    for (Index first = 0; first < cols; first += kChain) {
      Vec<T> sum(0);
      each_of({first, std::min(cols, first + kChain)}, [&](auto at) { sum += term(at); });
      total += sum;
    }
    return total;
  }
  FASTCLS_INLINE Vec<T> column(auto at) const { return Vec<T>(static_cast<T>(at.column)); }
  FASTCLS_INLINE Vec<T> per_column(const T* values, auto at) const {
    return Vec<T>(values[at.column]);
  }

 private:
  struct At : Partial<T> {
    Index column;
  };

  Index offset() const { return rows.begin / inner * inner * cols + rows.begin % inner; }
  FASTCLS_FLATTEN void each_of(Range columns, auto body) const {
    for (Index c = columns.begin; c < columns.end; ++c) body(At{{c * inner, rows.size()}, c});
  }
};

// Reads a strip's input as the term of a reduction.
template <class T>
FASTCLS_INLINE auto values_of(const T* input) {
  return [input](auto at) { return at.load(input); };
}

template <class Strip>
using BufferOf = typename Strip::Buffer;

// Calls body(strip) for strips that cover the rows, and adds up the value per row that it returns.
template <class T, class Body>
double sum_strips(Index rows, Index cols, Nanoseconds per_vector, const Body& body) {
  constexpr Index kBlock = 2048;  // elements in each term of the parallel sum
  constexpr Nanoseconds kPerStrip = 30;
  const auto cover = [&]<class Strip>(std::type_identity<Strip>) {
    const Index strip_size = std::max<Index>(1, cols) * Strip::kRows;
    const Index strips = ceil_div(kBlock, strip_size);
    const Index block_rows = strips * Strip::kRows;
    const Nanoseconds cost =
        static_cast<double>(strips) * (kPerStrip + per_vector * vectors_in<T>(strip_size));
    return parallel_sum(ceil_div(rows, block_rows), cost, [&](Index i) __attribute__((flatten)) {
      const Range block = block_of(rows, block_rows, i);
      Vec<T> total(0);
      for (Index row = block.begin; row < block.end; row += Strip::kRows) {
        const Strip strip{Range{row, std::min(block.end, row + Strip::kRows)}, cols};
        total += strip.once_per_row(body(strip));
      }
      return reduce_add(total);
    });
  };
  return cols <= kShortRow && rows >= kFewestShortRows ? cover(std::type_identity<ShortRows<T>>{})
                                                       : cover(std::type_identity<LongRow<T>>{});
}

template <class T, class Body>
void for_strips(Index rows, Index cols, Nanoseconds per_vector, const Body& body) {
  sum_strips<T>(rows, cols, per_vector, [&](auto strip) {
    body(strip);
    return Vec<T>(0);
  });
}

// for_strips along the middle axis of an array of shape (rows / inner, cols, inner). The array must
// be dense, unless inner is 1.
template <class T, class Body>
void for_strips(Index rows, Index cols, Index inner, Nanoseconds per_vector, const Body& body) {
  if (inner == 1) return for_strips<T>(rows, cols, per_vector, body);
  using Strip = InterleavedRows<T>;
  parallel_each(Strip::count(rows, inner), 10 + per_vector * static_cast<double>(cols),
                [&](Index i) __attribute__((flatten)) { body(Strip::number(i, cols, inner)); });
}

// sum_strips along the same axis.
template <class T, class Body>
double sum_strips(Index rows, Index cols, Index inner, Nanoseconds per_vector, const Body& body) {
  if (inner == 1) return sum_strips<T>(rows, cols, per_vector, body);
  using Strip = InterleavedRows<T>;
  return parallel_sum(Strip::count(rows, inner), 10 + per_vector * static_cast<double>(cols),
                      [&](Index i) __attribute__((flatten)) {
                        const Strip strip = Strip::number(i, cols, inner);
                        return reduce_add(strip.once_per_row(body(strip)));
                      });
}

}  // namespace fastcls::inline FASTCLS_ISA
