// The matrix products inside a block, with the next block's memory fetched meanwhile.
#pragma once

#include "kernels/convolution_staging.h"
#include "kernels/gemm_tile.h"

namespace fastcls::conv::inline FASTCLS_ISA {

// Fetches two boxes of images into the cache, a few lines at a time. Products wait for no memory,
// and copies and transforms do little but wait for it, so this lets the two overlap.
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

  // One run, or one for each channel. There are none if most of their bytes would not be used.
  template <class T>
  static Runs runs_of(const Images<T>& box) {
    if (box.empty()) return {};
    constexpr Index kItem = sizeof(T);
    Index reach = 1;  // within a channel
    for (const int axis : {kImage, kRow, kCol}) {
      if (box.stride[axis] < 0) return {};
      reach += (box.size[axis] - 1) * box.stride[axis];
    }
    const Index channels = box.size[kChannel], step = box.stride[kChannel];
    const Index whole = reach + (channels - 1) * step;
    const auto* const first = reinterpret_cast<const char*>(box.data);
    if (step >= 0 && whole <= 2 * box.pixels() * channels) return {first, 1, whole * kItem, 0};
    return reach <= 2 * box.pixels() ? Runs{first, channels, reach * kItem, step * kItem} : Runs{};
  }

  Runs runs_, later_;
  Index fetched_ = 0;
};

// c = a b + bias [+ c], where b and c are whole vectors wide, and at most a tile.
template <class T, class A>
FASTCLS_INLINE void multiply_panel(const A& a, Matrix<const T> b, Matrix<T> c, const T* bias,
                                   bool accumulate, Prefetcher& next) {
  // A core can wait for only so many lines at once, and each takes about so many multiplications.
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
    multiply_tiles<T, A>({a.slice(tile), b, c.slice(tile), bias, accumulate, count});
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
