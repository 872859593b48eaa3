// The matrix product of few rows of a and a large packed b, as in a step of a recurrent layer.
//
// Each element of b is then used so few times that fetching it takes a good part of the time. So
// all the rows meet one panel of b while the next panel is prefetched.
#pragma once

#include "kernels/gemm_block.h"

namespace fastcls::inline FASTCLS_ISA {

// The cache lines in one row of a panel.
template <class T>
inline constexpr int kPanelLines = ceil_div(kTileCols<T>, kLine<T>);

// Rows of a whose cursor also prefetches: for each column, kPanelLines addresses that are `step`
// bytes apart. A burst of prefetches before the tile would stall it.
template <class T>
struct PrefetchingRows : Strided<T> {
  const char* ahead;
  Index step;
};

template <class T, int Rows>
struct Cursor<PrefetchingRows<T>, Rows> : Cursor<Strided<T>, Rows> {
  const char* ahead;
  Index step;

  FASTCLS_INLINE explicit Cursor(const PrefetchingRows<T>& a)
      : Cursor<Strided<T>, Rows>(a, 0), ahead(a.ahead), step(a.step) {}
  FASTCLS_INLINE void next() {
    Cursor<Strided<T>, Rows>::next();
    for (int i = 0; i < kPanelLines<T>; ++i, ahead += step) __builtin_prefetch(ahead, 0, 2);
  }
};

template <class T, int Rows, Precision P>
[[gnu::flatten]] void multiply_prefetching(const Tiles<T, PrefetchingRows<T>, P>& given) {
  const auto tile = given;  // a copy that the stores cannot alias
  multiply_tile<T, Rows, kTileVectors>(tile, Cursor<PrefetchingRows<T>, Rows>(tile.a), tile.c,
                                       Whole<T>{kTileCols<T> - kLanes<T>});
}

// c = a b + bias [+ c], where each panel of b is one run of memory.
template <class T, Precision P>
void multiply_streaming(Strided<T> a, const Panels<T>& b, Matrix<T> c, const T* bias,
                        bool accumulate) {
  static constexpr auto kByHeight = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&multiply_prefetching<T, i + 1, P>...};
  }(std::make_integer_sequence<int, kTileRows>{});
  // Each tile prefetches an equal share of the next panel.
  constexpr Index kRowBytes = kTileCols<T> * sizeof(T);
  const Index step = ceil_div(kRowBytes / kPanelLines<T>, ceil_div(a.rows, kTileRows));
  for (Index p = 0; p < b.whole; ++p) {
    const Range cols = block_of(c.cols, kTileCols<T>, p);
    const auto* ahead = reinterpret_cast<const char*>((p + 1 < b.whole ? b[p + 1] : b.rest).data);
    for (Range rows; rows.end < a.rows; ahead += step * kPanelLines<T> * a.cols) {
      rows = {rows.end, rows.end + tile_height(a.rows - rows.end)};
      kByHeight[rows.size() - 1]({{a.slice(rows), ahead, step},
                                  b[p],
                                  c.slice(rows).columns(cols),
                                  advance(bias, cols.begin),
                                  accumulate,
                                  1});
    }
  }
  multiply_rest<T, P>(a, b, c, bias, accumulate);
}

}  // namespace fastcls::inline FASTCLS_ISA
