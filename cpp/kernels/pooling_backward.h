// What the gradients of pooling share. Windows may overlap, so each image belongs to one thread.
#pragma once

#include "core/kernel.h"
#include "kernels/pooling.h"
#include "kernels/window_table.h"

namespace fastcls::inline FASTCLS_ISA {

template <class T>
void zero(T* to, Index count) {
  if (count > 0) fill(to, count, T(0));
}

// Images are taken in blocks: large ones singly, and small ones together.
inline Index images_per_block(const Windows& windows) {
  return std::min(windows.images, ceil_div(4096, windows.pixels() * windows.channels));
}

// Calls body(images) for each block.
template <class T, class Body>
void for_image_blocks(const Windows& windows, Nanoseconds per_output, const Body& body) {
  const Index size = windows.pixels() * windows.channels, block = images_per_block(windows);
  const Nanoseconds cost = 5 + 0.5 * vectors_in<T>(size) +
                           per_output * static_cast<double>(windows.count() * windows.channels);
  parallel_for(windows.images, cost, [&](Range images) {
    for (Index first = images.begin; first < images.end; first += block)
      body(Range{first, std::min(images.end, first + block)});
  });
}

}  // namespace fastcls::inline FASTCLS_ISA
