// The inner loops of the matrix product, and the layouts that they read.
#pragma once

#include "core/simd.h"
#include "core/transpose.h"
#include "kernels/bfloat16.h"
#include "kernels/precision.h"

namespace fastcls::inline FASTCLS_ISA {

// A tile of c stays in registers, beside one row of b and one element of a.
inline constexpr Index kTileRows = 6;
inline constexpr Index kTileVectors = kVectorRegisters / 8;
template <class T>
inline constexpr Index kTileCols = kTileVectors * kLanes<T>;

// The height of the next tile when `left` rows are left. A tile of one or two rows would wait for
// its own sums, so the tile before it hands over some rows.
constexpr Index tile_height(Index left) {
  return left > kTileRows && left < kTileRows + 3 ? 4 : std::min(left, kTileRows);
}

// How many of these rows are in the whole tiles that come first.
constexpr Index rows_in_whole_tiles(Index rows) {
  const Index whole = rows / kTileRows * kTileRows;
  return whole > 0 && tile_height(rows - whole + kTileRows) < kTileRows ? whole - kTileRows : whole;
}

// A matrix whose element (i, k) is data[row_offsets[i] + col_offsets[k]]. The patches of an image
// form such a matrix, so a convolution does not have to copy them out.
template <class T>
struct Gathered {
  const T* data;
  Index rows, cols;
  const Index *row_offsets, *col_offsets;

  Gathered transposed() const { return {data, cols, rows, col_offsets, row_offsets}; }
  Gathered slice(Range r) const {
    return {data, r.size(), cols, row_offsets + r.begin, col_offsets};
  }
  Gathered columns(Range c) const { return transposed().slice(c).transposed(); }
};

// Hides where an address came from, or GCC would compute it again from its parts for each use.
template <class T>
FASTCLS_INLINE T* opaque(T* address) {
  asm("" : "+r"(address));  // NOLINT(portability-no-assembler)
  return address;
}

// Steps through the columns of `Rows` rows of a matrix, from row `first` on.
template <class A, int Rows>
struct Cursor;

template <class T, int Rows>
struct Cursor<Strided<T>, Rows> {
  const T* column;
  Index row_stride, col_stride;

  FASTCLS_INLINE Cursor(const Strided<T>& a, Index first)
      : column(a.at(first, 0)), row_stride(a.row_stride), col_stride(a.col_stride) {}
  FASTCLS_INLINE T operator[](Index row) const { return column[row * row_stride]; }
  FASTCLS_INLINE void next() { column += col_stride; }
};

// So many rows would take more registers for their offsets than there are. Each three share one
// address, from which an instruction reaches the other two.
template <class T, int Rows>
  requires(Rows > kTileRows)
struct Cursor<Strided<T>, Rows> {
  std::array<const T*, ceil_div(Rows, 3)> columns;
  Index row_stride, col_stride;

  FASTCLS_INLINE Cursor(const Strided<T>& a, Index first)
      : row_stride(a.row_stride), col_stride(a.col_stride) {
    unroll<ceil_div(Rows, 3)>([&](auto i) { columns[i] = a.at(first + 3 * i, 0); });
  }
  FASTCLS_INLINE T operator[](Index row) const { return columns[row / 3][row % 3 * row_stride]; }
  FASTCLS_INLINE void next() {
    unroll<ceil_div(Rows, 3)>([&](auto i) { columns[i] = opaque(columns[i] + col_stride); });
  }
};

template <class T, int Rows>
struct Cursor<Gathered<T>, Rows> {
  std::array<const T*, Rows> rows;
  const Index* col_offset;

  FASTCLS_INLINE Cursor(const Gathered<T>& a, Index first) : col_offset(a.col_offsets) {
    unroll<Rows>([&](auto r) { rows[r] = opaque(a.data + a.row_offsets[first + r]); });
  }
  FASTCLS_INLINE T operator[](Index row) const { return rows[row][*col_offset]; }
  FASTCLS_INLINE void next() { ++col_offset; }
};

// c = a b + bias [+ c] for `count` tiles, one below the other. Unless there are masked loads, the
// rows of b are padded to whole vectors. With a Gathered a, the rows of c are too. In bfloat16,
// the elements of a and b are pairs (see gemm_pairs.h).
template <class T, class A = Strided<T>, Precision P = Precision::full>
struct Tiles {
  A a;  // of the first tile, as c is
  Matrix<const T> b;
  Matrix<T> c;
  const T* bias;
  bool accumulate;
  Index count;
};

template <Precision P, class V>
FASTCLS_INLINE V multiply_add(V a, V b, V sum) {
  if constexpr (P == Precision::bfloat16) {
    return dot_pairs(a, b, sum);
  } else {
    return fma(a, b, sum);
  }
}

// `last` is the last vector of a row: Whole or Partial.
template <class T, int Rows, int Vectors, class A, Precision P>
FASTCLS_INLINE void multiply_tile(const Tiles<T, A, P>& tile, Cursor<A, Rows> a, Matrix<T> c,
                                  auto last) {
  Vec<T> sums[Rows][Vectors];
  // If GCC left a lambda that has `sums` out of line, they would be stored at every step.
  const auto each = [&](auto body) __attribute__((always_inline)) {
    T* row = c.data;
    unroll<Rows>([&](auto r) __attribute__((always_inline)) {
      unroll<Vectors - 1>([&](auto v) __attribute__((always_inline)) {
        body(sums[r][v], row, Whole<T>{v * kLanes<T>});
      });
      body(sums[r][Vectors - 1], row, last);
      row = opaque(row + c.stride);
    });
  };
  each([](Vec<T>& sum, T* row, auto at) __attribute__((always_inline)) {
    sum = Vec<T>(0);
    if (Vectors > 1) __builtin_prefetch(row + at.index, 1);  // narrow rows share their lines
  });

  const T* b = tile.b.data;
  const Index b_step = tile.b.stride;
  for (Index k = tile.a.cols; k > 0; --k, a.next(), b += b_step) {
    Vec<T> row[Vectors];
    unroll<Vectors>([&](auto v) __attribute__((always_inline)) {
      row[v] = kMaskedLoads && v == Vectors - 1 ? last.load(b) : Whole<T>{v * kLanes<T>}.load(b);
    });
    unroll<Rows>([&](auto r) __attribute__((always_inline)) {
      const Vec<T> factor(a[r]);
      unroll<Vectors>([&](auto v) __attribute__((always_inline)) {
        sums[r][v] = multiply_add<P>(factor, row[v], sums[r][v]);
      });
    });
  }

  if (tile.bias)
    each([&](Vec<T>& sum, T*, auto at)
             __attribute__((always_inline)) { sum += at.load(tile.bias); });
  if (tile.accumulate)
    each([](Vec<T>& sum, T* row, auto at) __attribute__((always_inline)) { sum += at.load(row); });
  each([](Vec<T>& sum, T* row, auto at) __attribute__((always_inline)) { at.store(row, sum); });
}

// Whether two tiles of this shape are computed as one. A narrow tile has too few sums to keep the
// processor busy, since each addition waits for the one before.
constexpr bool joins_tiles(Index rows, Index vectors, Precision precision) {
  const Index widest = precision == Precision::bfloat16 ? kTileVectors / 2 : 1;
  return vectors <= widest && (rows == 4 || rows == kTileRows);
}

template <class T, int Rows, int Vectors, class A, Precision P>
FASTCLS_FLATTEN void multiply_tiles(const Tiles<T, A, P>& given) {
  const Tiles<T, A, P> tiles = given;  // a copy that the stores cannot alias
  const auto multiply = [&](auto last) {
    const auto from = [&]<int Height>(Index row, std::integral_constant<int, Height>) {
      const Matrix<T> c{tiles.c[row], Height, tiles.c.cols, tiles.c.stride};
      multiply_tile<T, Height, Vectors>(tiles, Cursor<A, Height>(tiles.a, row), c, last);
    };
    Index i = 0;
    if constexpr (joins_tiles(Rows, Vectors, P)) {
      for (; i + 1 < tiles.count; i += 2) from(i * Rows, std::integral_constant<int, 2 * Rows>{});
    }
    for (; i < tiles.count; ++i) from(i * Rows, std::integral_constant<int, Rows>{});
  };
  constexpr Index kLast = (Vectors - 1) * kLanes<T>;
  if (std::is_same_v<A, Gathered<T>> || tiles.c.cols == kLast + kLanes<T>) {
    multiply(Whole<T>{kLast});
  } else {
    multiply(Partial<T>{kLast, tiles.c.cols - kLast});
  }
}

template <class T, class A, Precision P>
FASTCLS_INLINE void multiply_by_shape(const Tiles<T, A, P>& tiles) {
  static constexpr auto kByShape = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&multiply_tiles<T, i / kTileVectors + 1, i % kTileVectors + 1, A, P>...};
  }(std::make_integer_sequence<int, kTileRows * kTileVectors>{});
  kByShape[(tiles.c.rows - 1) * kTileVectors + (tiles.c.cols - 1) / kLanes<T>](tiles);
}

// The same for bfloat16. It is compiled once, in gemm_pairs.cpp.
template <class A>
void multiply_pair_tiles(const Tiles<float, A, Precision::bfloat16>& tiles);

template <class T, class A = Strided<T>, Precision P = Precision::full>
FASTCLS_INLINE void multiply_tiles(const Tiles<T, A, P>& tiles) {
  if constexpr (P == Precision::bfloat16) {
    multiply_pair_tiles(tiles);
  } else {
    multiply_by_shape(tiles);
  }
}

// Where the panel of `cols` (at most a tile wide) lies among the packed panels of `depth` rows.
template <class T>
Matrix<T> panel_at(T* packed, Index depth, Range cols) {
  const Index width = round_up(cols.size(), kLanes<std::remove_const_t<T>>);
  return {packed + cols.begin * depth, depth, width, width};
}

// Rows to fetch ahead while packing: the processor does not foresee strides of a page or more.
inline constexpr Index kPackAhead = 12;

// Copies b into `panel`, padded with zeros.
template <class T>
void pack_panel(Strided<T> b, Matrix<T> panel) {
  if (b.col_stride == 1 || b.cols == 1) {
    for (Index k = 0; k < b.rows; ++k) {
      const T* from = b.at(k, 0);
      T* to = panel[k];
      prefetch(from + kPackAhead * b.row_stride, b.cols * sizeof(T));
      for_vectors<T>(b.cols, [=](auto at) { Whole<T>{at.index}.store(to, at.load(from)); });
    }
  } else if (b.row_stride == 1) {
    transpose<T>({b.data, b.cols, b.rows, b.col_stride}, panel);
  } else {
    for (Index k = 0; k < b.rows; ++k) {
      for (Index j = 0; j < panel.cols; ++j) panel[k][j] = j < b.cols ? *b.at(k, j) : 0;
    }
  }
}

template <class T>
FASTCLS_INLINE T dot(const T* a, const T* b, Index n) {
  constexpr Index kChains = 4, kStep = kChains * kLanes<T>;  // enough to hide an FMA's latency
  constexpr Index kBlock = 128 * kStep;                      // a longer one would drift
  Vec<T> total(0);
  Index k = 0;
  while (k + kStep <= n) {
    std::array<Vec<T>, kChains> sums;
    sums.fill(Vec<T>(0));
    for (const Index end = std::min(n, k + kBlock); k + kStep <= end; k += kStep) {
      unroll<kChains>([&](auto j) {
        const Whole<T> at{k + j * kLanes<T>};
        sums[j] = fma(at.load(a), at.load(b), sums[j]);
      });
    }
    total += (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
  for_vectors<T>({k, n}, [&](auto at) { total = fma(at.load(a), at.load(b), total); });
  return reduce_add(total);
}

}  // namespace fastcls::inline FASTCLS_ISA
