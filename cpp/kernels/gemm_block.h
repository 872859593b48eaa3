// The matrix product of one block: a block of b that stays in the level-2 cache, times rows of a.
//
// A tile's rows of a stay in the level-1 cache while they meet each panel of the block in turn.
// Meanwhile the next rows are prefetched, so the arithmetic seldom waits for memory.
#pragma once

#include <cstring>

#include "core/kernel.h"
#include "kernels/gemm_pairs.h"

namespace fastcls::inline FASTCLS_ISA {

template <class T>
inline constexpr Index kLine = 64 / sizeof(T);

// c = a b + bias [+ c] for any number of rows, where b is at most a tile wide.
template <class T, Precision P = Precision::full>
FASTCLS_INLINE void multiply_panel(Strided<T> a, Matrix<const T> b, Matrix<T> c, const T* bias,
                                   bool accumulate) {
  const Index whole = rows_in_whole_tiles(c.rows);
  for (Index row = 0; row < c.rows;) {
    const Range tile{row, row + tile_height(c.rows - row)};
    const Index count = row < whole ? whole / kTileRows : 1;
    multiply_tiles<T, Strided<T>, P>({a.slice(tile), b, c.slice(tile), bias, accumulate, count});
    row += count * tile.size();
  }
}

// Prefetches a matrix in a given number of steps, if its rows or its columns are contiguous.
template <class T>
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(Strided<T> m, Index steps) {
    if (m.col_stride != 1) m = m.transposed();
    if (m.col_stride != 1 || m.cols == 0) return;
    left_ = {m.data, m.rows, m.cols, m.row_stride};
    rows_per_step_ = ceil_div(m.rows, steps);
  }

  FASTCLS_INLINE void step() {
    for (Index n = std::min(rows_per_step_, left_.rows); n > 0; --n) {
      for (Index i = 0; i < left_.cols; i += kLine<T>) __builtin_prefetch(left_.data + i, 0, 2);
      left_ = left_.slice({1, left_.rows});
    }
  }

 private:
  Matrix<const T> left_;
  Index rows_per_step_ = 0;
};

// A block of b as panels, each a tile wide. Only the last may be narrower.
template <class T>
struct Panels {
  Matrix<const T> first;  // of the whole panels, which lie `step` apart
  Index step, whole;
  Matrix<const T> rest;

  Matrix<const T> operator[](Index p) const {
    return {first.data + p * step, first.rows, kTileCols<T>, first.stride};
  }
};

// The room that `pack_block` needs. Panels are a line further apart than their size: that is often
// a power of two, and the writes to all of them would meet in one set of the cache.
template <class T>
constexpr Index packed_block_size(Index depth, Index cols) {
  return ceil_div(cols, kTileCols<T>) * (depth * kTileCols<T> + kLine<T>);
}

// How many rows of b make one row of a panel.
template <Precision P>
inline constexpr Index kRowsPerStored = P == Precision::bfloat16 ? 2 : 1;

// `pack_panel` at either precision.
template <Precision P, class T>
void pack_panel_as(Strided<T> b, Matrix<T> panel) {
  if constexpr (P == Precision::bfloat16) {
    pack_pairs(b, panel);
  } else {
    pack_panel(b, panel);
  }
}

// The same for a whole panel of a column-major b. The panel's constant width makes it faster.
template <Precision P, class T>
[[gnu::noinline, gnu::flatten]] void pack_columns(Strided<T> b, Matrix<T> panel) {
  constexpr Index kStep = kRowsPerStored<P> * kLanes<T>;
  const Index whole = b.rows / kStep * kStep, stride = b.col_stride;
  for (Index col = 0; col < kTileCols<T>; col += kLanes<T>) {
    const T* from = b.at(0, col);
    T* to = panel.data + col;
    for (Index k = 0; k < whole; k += kStep, from += kStep, to += kLanes<T> * kTileCols<T>) {
      Square<T> square;
      unroll<kLanes<T>>([&](auto i) {
        square[i] = Whole<T>{0}.load(from + i * stride);
        if constexpr (P == Precision::bfloat16)
          square[i] = pair_neighbours(square[i], Whole<T>{kLanes<T>}.load(from + i * stride));
      });
      transpose<T>(square);
      unroll<kLanes<T>>([&](auto i) { Whole<T>{0}.store(to + i * kTileCols<T>, square[i]); });
    }
  }
  if (whole < b.rows)
    pack_panel_as<P>(b.slice({whole, b.rows}), panel.slice({stored_depth<P>(whole), panel.rows}));
}

// Packs whole panels of a row-major b, `step` apart. It takes a row at a time, since long runs are
// fetched sooner.
template <Precision P, class T>
FASTCLS_INLINE void pack_rows(Strided<T> b, T* memory, Index step) {
  constexpr Index kCols = kTileCols<T>, kRows = kRowsPerStored<P>, kLinesAhead = 128;
  const Index panels = b.cols / kCols, down = b.row_stride;
  const Index ahead = round_up(ceil_div(kLinesAhead * kLine<T>, b.cols), kRows) * down;
  for (Index k = 0; k < b.rows; k += kRows, memory += kCols) {
    const T* from = b.at(k, 0);
    T* to = memory;
    [[maybe_unused]] const bool has_partner = k + 1 < b.rows;
    for (Index i = 0; i < panels; ++i, from += kCols, to += step) {
      for (Index j = 0; j < kCols; j += kLine<T>)
        unroll<kRows>([=](auto r) { __builtin_prefetch(from + ahead + r * down + j); });
      unroll<kTileVectors>([=](auto v) {
        const Whole<T> at{v * kLanes<T>};
        Vec<T> stored = at.load(from);
        if constexpr (P == Precision::bfloat16)
          stored = pair_lanes(stored, has_partner ? at.load(from + down) : Vec<T>(0));
        at.store(to, stored);
      });
    }
  }
}

template <Precision P, class T>
FASTCLS_FLATTEN Panels<T> pack_block(Strided<T> b, T* memory) {
  constexpr Index kCols = kTileCols<T>;
  const Index depth = stored_depth<P>(b.rows), whole = b.cols / kCols;
  const Index step = packed_block_size<T>(depth, 1);
  const auto source = [=](Index p) { return b.columns(block_of(b.cols, kCols, p)); };
  const auto panel = [=](Index p) {
    return panel_at(memory + p * step, depth, {0, source(p).cols});
  };
  Index p = 0;
  if (b.col_stride == 1 && whole > 0) {
    pack_rows<P>(b, memory, step);
    p = whole;
  }
  for (; b.row_stride == 1 && p < whole; ++p) pack_columns<P>(source(p), panel(p));
  for (; p * kCols < b.cols; ++p) pack_panel_as<P>(source(p), panel(p));
  return {panel(0), step, whole, whole * kCols < b.cols ? panel(whole) : Matrix<T>{}};
}

// Rows of a that are taken together. In a column-major a they are a whole number of cache lines.
inline constexpr Index kGroupRows = 8 * kTileRows;

// A group of rows of a column-major a, copied so that each tile reads one run of memory.
template <class T>
class PackedRows {
 public:
  static constexpr Index size(Index depth) { return kGroupRows / kTileRows * step(depth); }

  FASTCLS_FLATTEN PackedRows(Strided<T> a, T* memory) : memory_(memory), depth_(a.cols) {
    const Index whole = rows_in_whole_tiles(a.rows), apart = step(a.cols);
    for (Index k = 0; k < a.cols; ++k) {
      const T* from = a.at(0, k);
      T* to = memory + k * kTileRows;
      Index row = 0;
      for (; row < whole; row += kTileRows, to += apart)
        std::memcpy(to, from + row, kTileRows * sizeof(T));
      for (Index height = 0; row < a.rows; row += height, to += apart) {
        height = tile_height(a.rows - row);
        unroll<kTileRows>([=](auto r) { to[r] = r < height ? from[row + r] : 0; });
      }
    }
  }

  Strided<T> tile(Index i, Index height) const {
    return {memory_ + i * step(depth_), height, depth_, 1, kTileRows};
  }

 private:
  static constexpr Index step(Index depth) { return depth * kTileRows + kLine<T>; }

  const T* memory_;
  Index depth_;
};

// c = a b + bias [+ c], where a has the rows of one tile and b is the whole panels.
template <class T, Precision P>
[[gnu::noinline, gnu::flatten]] void multiply_across(Strided<T> a, const Panels<T>& b, Matrix<T> c,
                                                     const T* bias, bool accumulate,
                                                     Prefetcher<T>& next) {
  Tiles<T, Strided<T>, P> tile{a, b[0], c.columns({0, kTileCols<T>}), bias, accumulate, 1};
  const auto sweep = [&, step = b.step](auto multiply) {
    for (Index p = b.whole; p > 0; --p) {
      next.step();
      multiply();
      tile.b.data += step;
      tile.c.data += kTileCols<T>;
      tile.bias = advance(tile.bias, kTileCols<T>);
    }
  };
  if (a.rows < kTileRows) return sweep([&] { multiply_tiles(decltype(tile)(tile)); });
  sweep([&] {
    multiply_tile<T, kTileRows, kTileVectors>(tile, Cursor<Strided<T>, kTileRows>(a, 0), tile.c,
                                              Whole<T>{kTileCols<T> - kLanes<T>});
  });
}

// c = a b + bias [+ c] in the columns that follow the whole panels.
template <class T, Precision P>
FASTCLS_INLINE void multiply_rest(Strided<T> a, const Panels<T>& b, Matrix<T> c, const T* bias,
                                  bool accumulate) {
  const Range rest{b.whole * kTileCols<T>, c.cols};
  if (rest.size() > 0)
    multiply_panel<T, P>(a, b.rest, c.columns(rest), advance(bias, rest.begin), accumulate);
}

// c = a b + bias [+ c], one panel at a time. That costs least for each tile, so it suits a small b.
template <class T, Precision P>
FASTCLS_INLINE void multiply_down(Strided<T> a, const Panels<T>& b, Matrix<T> c, const T* bias,
                                  bool accumulate) {
  for (Index p = 0; p * kTileCols<T> < c.cols; ++p) {
    const Range cols = block_of(c.cols, kTileCols<T>, p);
    multiply_panel<T, P>(a, p < b.whole ? b[p] : b.rest, c.columns(cols), advance(bias, cols.begin),
                         accumulate);
  }
}

// c = a b + bias [+ c] for a group of rows, while prefetching `following`. If `room` is not null,
// a is column-major and is packed there. Otherwise b must have a whole panel. Pairs are a copy
// already, and need no room.
template <class T, Precision P>
void multiply_group(Strided<T> a, const Panels<T>& b, Matrix<T> c, const T* bias, bool accumulate,
                    T* room, Strided<T> following) {
  const auto for_tiles = [&](auto body) {
    for (Index i = 0, row = 0; row < a.rows; ++i) {
      const Range rows{row, row + tile_height(a.rows - row)};
      body(i, rows);
      row = rows.end;
    }
  };
  const auto multiply_copy = [&](auto tile_at) {
    Prefetcher<T> next(following, kGroupRows / kTileRows * std::max<Index>(1, b.whole));
    for_tiles([&](Index i, Range rows) {
      const Strided<T> tile = tile_at(i, rows);
      b.whole > 0 ? multiply_across<T, P>(tile, b, c.slice(rows), bias, accumulate, next)
                  : next.step();
      multiply_rest<T, P>(tile, b, c.slice(rows), bias, accumulate);
    });
  };
  if constexpr (P == Precision::bfloat16)
    return multiply_copy([&](Index /*i*/, Range rows) { return a.slice(rows); });
  if (room) {
    const PackedRows<T> packed(a, room);
    return multiply_copy([&](Index i, Range rows) { return packed.tile(i, rows.size()); });
  }
  for_tiles([&](Index /*i*/, Range rows) {
    Prefetcher<T> next;
    const Index left = a.rows + following.rows - rows.end;
    if (following.data && a.col_stride == 1)
      next = {a.slice({rows.end, rows.end + std::min(left, kTileRows)}), b.whole};
    multiply_across<T, P>(a.slice(rows), b, c.slice(rows), bias, accumulate, next);
  });
  multiply_rest<T, P>(a, b, c, bias, accumulate);
}

}  // namespace fastcls::inline FASTCLS_ISA
