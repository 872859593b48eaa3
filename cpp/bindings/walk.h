// Describes NumPy arrays to the kernels that walk them together.
#pragma once

#include "bindings/channels_last.h"
#include "kernels/walk.h"

namespace fastcls {

inline bool broadcasts_to(const Array& array, const Array& out) {
  const int added = out.ndim() - array.ndim();
  for (int axis = 0; added >= 0 && axis < array.ndim(); ++axis) {
    if (array.dim(axis) != 1 && array.dim(axis) != out.dim(added + axis)) return false;
  }
  return added >= 0;
}

// The inputs must broadcast to `out`, which is not empty. The walk starts with the last axis, or
// with the channels if `out` has them innermost. Axes that follow on in memory are joined.
inline Walk walk_over(const Array& out, std::span<const Array> inputs) {
  Walk walk;
  walk.starts = {out.data<char>()};
  for (Index i = 0; i < std::ssize(inputs); ++i) walk.starts.at(i + 1) = inputs[i].data<char>();
  walk.ndim = 0;
  const bool by_pixels = has_channels_innermost(out);
  for (int place = out.ndim() - 1; place >= 0; --place) {
    const int axis = !by_pixels || place == 0 ? place : place == out.ndim() - 1 ? 1 : place + 1;
    if (out.dim(axis) == 1) continue;
    Walk::Axis next{out.dim(axis), {out.byte_stride(axis)}};
    for (Index i = 0; i < std::ssize(inputs); ++i) {
      const int own = axis - out.ndim() + inputs[i].ndim();
      if (own >= 0 && inputs[i].dim(own) != 1) next.steps.at(i + 1) = inputs[i].byte_stride(own);
    }
    Walk::Axis* inner = walk.ndim > 0 ? &walk.axes.at(walk.ndim - 1) : nullptr;
    const auto follows = [&](Index outer, Index step) { return outer == step * inner->size; };
    if (inner && std::ranges::equal(next.steps, inner->steps, follows)) {
      inner->size *= next.size;
    } else {
      walk.axes.at(walk.ndim++) = next;
    }
  }
  while (walk.ndim < 2) walk.axes.at(walk.ndim++) = {1, {}};
  return walk;
}

}  // namespace fastcls
