// The memory order of a call that works on both row-major and channels-last arrays.
#pragma once

#include "bindings/array.h"

namespace fastcls {

struct Layout {
  bool channels_last;

  // Gives an argument this order and a dtype, by a copy only if it lacks either.
  void arrange(Array& array, int type) const {
    if (!channels_last) return array.convert(type, true);
    if (array.type() != type || !PyArray_ISBEHAVED_RO(array.get()) || !array.is_channels_last())
      array = array.copy_channels_last(type);
  }

  template <class T>
  const T* read(Array& array) const {
    arrange(array, kTypeNumber<T>);
    return array.data<T>();
  }

  Array empty(const Shape& shape, int type) const {
    return channels_last ? Array::empty_channels_last(shape, type) : Array::empty(shape, type);
  }
};

}  // namespace fastcls
