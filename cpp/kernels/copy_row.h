// Copies of rows so short that a call to memcpy would cost as much as the copy.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// Stores value(at) along a row. A store across two cache lines is slow, so all stores but the first
// and the last are aligned, and those two overlap their neighbours.
template <class T, class Value>
FASTCLS_INLINE void write_row(T* to, Index n, Value value) {
  const auto store = [=](auto at) { at.store(to, value(at)); };
  if (n < kLanes<T>) return for_vectors<T>(n, store);
  const auto past =
      static_cast<Index>(reinterpret_cast<std::uintptr_t>(to) / sizeof(T) % kLanes<T>);
  store(Whole<T>{0});
  for (Index i = kLanes<T> - past; i + kLanes<T> < n; i += kLanes<T>) store(Whole<T>{i});
  store(Whole<T>{n - kLanes<T>});
}

// `copy`, for rows that do not overlap.
template <class T>
FASTCLS_INLINE void copy_row(const T* from, Index n, T* to) {
  write_row(to, n, [from](auto at) { return at.load(from); });
}

}  // namespace fastcls::inline FASTCLS_ISA
