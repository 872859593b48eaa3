// Padding of a dense array, in whatever order its axes lie in memory.
#pragma once

#include "core/view.h"

namespace fastcls {

enum class PadMode : std::uint8_t { constant, reflect, replicate, circular };

// A negative amount cuts elements off.
struct PadAxis {
  Index size, before, after;

  Index padded_size() const { return before + size + after; }
  bool untouched() const { return before == 0 && after == 0; }
};

// The array's shape is the sizes of at least one axis, outermost first, and then `inner`.
struct Padding {
  std::span<const PadAxis> axes;
  Index inner;
  PadMode mode;
};

// For elements of any type. `value` points to the one that constant padding adds.
struct Pad {
  Padding padding;
  Index item_bytes;
  const void *x, *value;
  void* y;
};

// Not for constant padding, whose gradient is a padding by the opposite amounts.
template <class T>
struct PadBackward {
  Padding padding;
  const T* grad_y;
  T* grad_x;
};

}  // namespace fastcls
