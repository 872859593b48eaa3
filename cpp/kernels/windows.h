// Where the windows of pooling and of unfold lie along one axis of an image.
#pragma once

#include "core/view.h"

namespace fastcls {

// The part of one window that is inside the image: `taps` elements from `first` on, a dilation
// apart. `padded_taps` also counts those in the padding.
struct Window {
  Index first, taps, padded_taps;
};

// `count` windows along an axis of `size` elements. With a kernel of 0 they are adaptive: window i
// runs from floor(i size / count) to ceil((i + 1) size / count).
struct WindowAxis {
  Index size = 1, count = 1;
  Index kernel = 1, stride = 1, padding = 0, dilation = 1;

  bool adaptive() const { return kernel == 0; }

  Window operator[](Index i) const {
    if (adaptive()) {
      const Index whole = size / count, rest = size % count;  // apart, so that nothing overflows
      const Index first = i * whole + i * rest / count;
      const Index taps = (i + 1) * whole + ceil_div((i + 1) * rest, count) - first;
      return {first, taps, taps};
    }
    const Index start = i * stride - padding;
    if (start >= 0 && start + (kernel - 1) * dilation < size) return {start, kernel, kernel};
    const auto taps_before = [&](Index end) {
      return std::clamp<Index>(ceil_div(end - start, dilation), 0, kernel);
    };
    const Index skipped = taps_before(0), taps = taps_before(size) - skipped;
    return {taps > 0 ? start + skipped * dilation : 0, taps, taps_before(size + padding)};
  }

  // No window has more taps than this.
  Index most_taps() const {
    if (count == 0) return 0;
    return std::min(size, adaptive() ? ceil_div(size, count) + (size % count > 0) : kernel);
  }

  // Whether some element may be in two windows.
  bool overlaps() const {
    return count > 1 && (adaptive() ? size % count > 0 : (kernel - 1) * dilation >= stride);
  }
};

// Dense images of shape (images, rows.size, cols.size, channels), and their windows. A row-major
// (N, C, H, W) array is N C images of one channel, and a sequence is an image of one row.
struct Windows {
  Index images, channels;
  WindowAxis rows, cols;

  Index pixels() const { return rows.size * cols.size; }
  Index count() const { return rows.count * cols.count; }
  Index most_taps() const { return rows.most_taps() * cols.most_taps(); }
};

}  // namespace fastcls
