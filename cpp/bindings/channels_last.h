// Lets work that treats all elements alike keep the layout of images: (N, C, H, W) with the
// channels of a pixel side by side in memory.
#pragma once

#include <cstring>

#include "bindings/layout.h"

namespace fastcls {

// Whether axis 1 is the innermost, and a later axis is outside it. Slices of such an array count.
inline bool has_channels_innermost(const Array& x) {
  if (x.ndim() < 3 || x.dim(1) < 2 || x.byte_stride(1) != x.item_bytes()) return false;
  for (int axis = 2; axis < x.ndim(); ++axis) {
    if (x.dim(axis) > 1 && x.byte_stride(axis) > x.item_bytes()) return true;
  }
  return false;
}

// Whether the elements are adjacent, in either layout.
inline bool is_dense(const Array& x) {
  return PyArray_IS_C_CONTIGUOUS(x.get()) || x.is_channels_last();
}

// Whether the array's memory came from `Array::empty_channels_last`.
inline bool is_private(PyObject* array) {
  while (array && PyArray_Check(array))
    array = PyArray_BASE(reinterpret_cast<PyArrayObject*>(array));
  if (!array || !PyCapsule_CheckExact(array)) return false;
  const char* name = PyCapsule_GetName(array);
  return name && std::strcmp(name, Array::kChannelsLast) == 0;
}

// Whether a result of these arrays should be channels last. If they have both layouts, channels
// last wins only when a layer produced it, since the next layer will then want it too.
inline bool result_is_channels_last(std::span<const Array> arrays) {
  if (std::ranges::none_of(arrays, has_channels_innermost)) return false;
  return std::ranges::none_of(arrays,
                              [](const Array& x) {
                                return x.ndim() > 2 && x.dim(1) > 1 && x.inner(1) > 1 &&
                                       PyArray_IS_C_CONTIGUOUS(x.get());
                              }) ||
         std::ranges::any_of(arrays, [](const Array& x) {
           return has_channels_innermost(x) && is_private(x.object().ptr());
         });
}

// An uninitialised array of the shape of `x`, and channels last if `x` has its channels innermost.
inline Array empty_in_layout_of(const Array& x) {
  return Layout{has_channels_innermost(x)}.empty(x.shape(), x.type());
}

// The view (N, H, W, C) of (N, C, H, W). It is row-major if `x` is channels last.
inline Array pixel_rows(const Array& x) {
  Shape shape = x.shape();
  std::array<npy_intp, NPY_MAXDIMS> strides{};
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const int place = axis == 0 ? 0 : axis == 1 ? x.ndim() - 1 : axis - 1;
    shape[place] = x.dim(axis);
    strides.at(place) = x.byte_stride(axis);
  }
  return x.view(shape, strides.data());
}

}  // namespace fastcls
