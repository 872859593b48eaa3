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
      const Index end = std::min(runs_.bytes, fetched_ + lines * kLine);
      for (; fetched_ < end; fetched_ += kLine, --lines)
        __builtin_prefetch(runs_.first + fetched_, 0, 2);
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
  constexpr Index kMostLines = 16, kWorkPerLine = 24;
  const Index row_work = std::max<Index>(1, a.cols * b.cols / kLanes<T>);
  // A tile of one or two rows waits on its own sums, so it shares the rows of the tile before.
  const Index over = a.rows % kTileRows;
  const Index whole =
      a.rows - (over > 0 && over < 3 && a.rows > kTileRows ? over + kTileRows : over);
  for (Index first = 0; first < a.rows;) {
    const Index left = a.rows - first;
    Index rows = kTileRows, count = (whole - first) / kTileRows;
    if (first >= whole) {
      rows = left > kTileRows ? left / 2 : left;
      count = 1;
    }
    if (!next.done()) {
      count = std::min(count, ceil_div(kMostLines * kWorkPerLine, kTileRows * row_work));
      next.fetch(std::min(kMostLines, count * rows * row_work / kWorkPerLine));
    }
    const Range tile{first, first + rows};
    multiply_tiles<T, A, P>({a.slice(tile), b, c.slice(tile), bias, accumulate, count});
    first += count * rows;
  }
}

// Calls body(columns) for each panel of this many columns.
template <class T, class Body>
FASTCLS_INLINE void for_panels(Index cols, const Body& body) {
  for (Index first = 0; first < cols; first += kTileCols<T>) {
    body(Range{first, std::min(cols, first + kTileCols<T>)});
  }
}

}  // namespace fastcls::conv::inline FASTCLS_ISA
