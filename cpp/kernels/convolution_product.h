// The matrix products inside a block, with the next block's memory fetched meanwhile.
#pragma once

#include "kernels/convolution_staging.h"
#include "kernels/gemm_tile.h"

namespace fastcls::conv::inline FASTCLS_ISA {

// Fetches two boxes of images into the cache, a few lines at a time. A block's products call it, so
// that the copies and transforms that follow them do not have to wait for memory.
class Prefetcher {
 public:
  template <class First, class Second>
  Prefetcher(const Images<First>& first, const Images<Second>& second)
      : runs_(runs_of(first)), later_(runs_of(second)) {
    if (done()) runs_ = std::exchange(later_, {});
  }

  bool done() const { return runs_.count == 0; }

  FASTCLS_INLINE void fetch(Index lines) {
    while (lines > 0 && !done()) {
      const Index count = std::min(lines, ceil_div(runs_.bytes - fetched_, kLine));
      const char* const first = runs_.first + fetched_;
      for (Index i = 0; i < count; ++i) __builtin_prefetch(first + i * kLine, 0, 2);
      fetched_ += count * kLine;
      lines -= count;
      if (fetched_ < runs_.bytes) return;
      fetched_ = 0;
      runs_.first += runs_.step;
      if (--runs_.count == 0) runs_ = std::exchange(later_, {});
    }
  }

 private:
  static constexpr Index kLine = 64;

  struct Runs {
    const char* first = nullptr;
    Index count = 0, bytes = 0, step = 0;
  };

  // Covers the box with one run of memory, or one for each channel, or one for each row. The first
  // of these that is at least half used is chosen. If there is none, nothing is fetched.
  template <class T>
  static Runs runs_of(const Images<T>& box) {
    if (box.empty() || std::ranges::min(box.stride) < 0) return {};
    constexpr Index kItem = sizeof(T);
    const auto reach = [&](int axis) { return (box.size[axis] - 1) * box.stride[axis]; };
    const Index used = box.pixels() * box.size[kChannel], rows = box.size[kImage] * box.size[kRow];
    const Index row = reach(kChannel) + reach(kCol) + 1, all = row + reach(kRow) + reach(kImage);
    const Index plane = all - reach(kChannel);
    const auto runs = [&](Index count, Index length, Index step) {
      return Runs{reinterpret_cast<const char*>(box.data), count, length * kItem, step * kItem};
    };
    if (all <= 2 * used) return runs(1, all, 0);
    if (plane <= 2 * box.pixels()) return runs(box.size[kChannel], plane, box.stride[kChannel]);
    const bool even_rows =
        box.size[kImage] == 1 || box.stride[kImage] == box.size[kRow] * box.stride[kRow];
    return even_rows && row <= 2 * used / rows ? runs(rows, row, box.stride[kRow]) : Runs{};
  }

  Runs runs_, later_;
  Index fetched_ = 0;
};

// c = a b + bias [+ c], where b and c are whole vectors wide, and at most a tile.
template <class T, Precision P = Precision::full, class A>
FASTCLS_INLINE void multiply_panel(const A& a, Matrix<const T> b, Matrix<T> c, const T* bias,
                                   bool accumulate, Prefetcher& next) {
  // How many cache lines a core can fetch at once, and how many multiplications hide one fetch.
  constexpr Index kMostLines = XSIMD_WITH_AVX512F ? 32 : 16, kWorkPerLine = 24;
  const Index vectors = b.cols / kLanes<T>, row_work = std::max<Index>(1, a.cols * vectors);
  const bool joined = joins_tiles(kTileRows, vectors, P);
  Index first = 0;
  const auto multiply = [&](Index height, Index count) __attribute__((always_inline)) {
    Index most = count;  // tiles between two fetches
    if (!next.done() && count * height * row_work > kMostLines * kWorkPerLine) {
      most = ceil_div(kMostLines * kWorkPerLine, height * row_work);
      most += joined ? most % 2 : 0;
    }
    for (; count > 0; count -= most) {
      most = std::min(most, count);
      next.fetch(std::min(kMostLines, most * height * row_work / kWorkPerLine));
      const Range tile{first, first + height};
      multiply_tiles<T, A, P>({a.slice(tile), b, c.slice(tile), bias, accumulate, most});
      first += most * height;
    }
  };
  // Joined tiles are 12 or 8 rows high, which can cover any multiple of 4 from 8 on.
  if (joined && a.rows % 4 == 0 && a.rows >= 8) {
    const Index eights = a.rows % 12 == 0 ? 0 : a.rows % 12 == 8 ? 1 : 2;
    multiply(kTileRows, (a.rows - 8 * eights) / kTileRows);
    return multiply(4, 2 * eights);
  }
  multiply(kTileRows, rows_in_whole_tiles(a.rows) / kTileRows);
  while (first < a.rows) multiply(tile_height(a.rows - first), 1);
}

// Calls body(columns) for each panel of this many columns.
template <class T, class Body>
FASTCLS_INLINE void for_panels(Index cols, const Body& body) {
  for (Index first = 0; first < cols; first += kTileCols<T>) {
    body(Range{first, std::min(cols, first + kTileCols<T>)});
  }
}

}  // namespace fastcls::conv::inline FASTCLS_ISA
