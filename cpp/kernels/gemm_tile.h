// The inner loops of the matrix product, and the layouts that they read.
#pragma once

#include "core/simd.h"
#include "core/transpose.h"

namespace fastcls::inline FASTCLS_ISA {

// A tile of c stays in registers, beside one row of b and one element of a.
inline constexpr Index kTileRows = 6;
inline constexpr Index kTileVectors = kVectorRegisters / 8;
template <class T>
inline constexpr Index kTileCols = kTileVectors * kLanes<T>;

// c = a b + bias [+ c] for `count` tiles, one below the other. Unless there are masked loads, the
// rows of b are padded to whole vectors.
template <class T>
struct Tiles {
  Strided<T> a;  // of the first tile, as c is
  Matrix<const T> b;
  Matrix<T> c;
  const T* bias;
  bool accumulate;
  Index count;
};

// `last` is the last vector of a row: Whole or Partial.
template <class T, int Rows, int Vectors>
FASTCLS_INLINE void multiply_tile(const Tiles<T>& tile, const T* a, Matrix<T> c, auto last) {
  Vec<T> sums[Rows][Vectors];
  const auto each = [&](auto body) {
    unroll<Rows>([&](auto r) {
      unroll<Vectors - 1>([&](auto v) { body(sums[r][v], c[r], Whole<T>{v * kLanes<T>}); });
      body(sums[r][Vectors - 1], c[r], last);
    });
  };
  each([](Vec<T>& sum, T* row, auto at) {
    sum = Vec<T>(0);
    if (Vectors > 1) __builtin_prefetch(row + at.index, 1);  // narrow rows share their lines
  });

  const T* b = tile.b.data;
  const Index a_row = tile.a.row_stride, a_step = tile.a.col_stride, b_step = tile.b.stride;
  for (Index k = tile.a.cols; k > 0; --k, a += a_step, b += b_step) {
    Vec<T> row[Vectors];
    unroll<Vectors>([&](auto v) {
      row[v] = kMaskedLoads && v == Vectors - 1 ? last.load(b) : Whole<T>{v * kLanes<T>}.load(b);
    });
    unroll<Rows>([&](auto r) {
      const Vec<T> factor(a[r * a_row]);
      unroll<Vectors>([&](auto v) { sums[r][v] = fma(factor, row[v], sums[r][v]); });
    });
  }

  if (tile.bias) each([&](Vec<T>& sum, T*, auto at) { sum += at.load(tile.bias); });
  if (tile.accumulate) each([](Vec<T>& sum, T* row, auto at) { sum += at.load(row); });
  each([](Vec<T>& sum, T* row, auto at) { at.store(row, sum); });
}

template <class T, int Rows, int Vectors>
FASTCLS_FLATTEN void multiply_tiles(const Tiles<T>& given) {
  const Tiles<T> tiles = given;  // a copy that the stores cannot alias
  const auto multiply = [&](auto last) {
    for (Index i = 0; i < tiles.count; ++i) {
      const Matrix<T> c{tiles.c[i * Rows], Rows, tiles.c.cols, tiles.c.stride};
      multiply_tile<T, Rows, Vectors>(tiles, tiles.a.at(i * Rows, 0), c, last);
    }
  };
  constexpr Index kLast = (Vectors - 1) * kLanes<T>;
  if (tiles.c.cols == kLast + kLanes<T>) {
    multiply(Whole<T>{kLast});
  } else {
    multiply(Partial<T>{kLast, tiles.c.cols - kLast});
  }
}

template <class T>
FASTCLS_INLINE void multiply_tiles(const Tiles<T>& tiles) {
  static constexpr auto kByShape = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&multiply_tiles<T, i / kTileVectors + 1, i % kTileVectors + 1>...};
  }(std::make_integer_sequence<int, kTileRows * kTileVectors>{});
  kByShape[(tiles.c.rows - 1) * kTileVectors + (tiles.c.cols - 1) / kLanes<T>](tiles);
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
