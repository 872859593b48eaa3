// Copies of rows so short that a call to memcpy would cost as much as the copy.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// `copy`, for rows that do not overlap. A store across two cache lines is slow, so all stores but
// the first and the last are aligned, and those two overlap their neighbours.
template <class T>
FASTCLS_INLINE void copy_row(const T* from, Index n, T* to) {
  if (n < kLanes<T>) return copy(from, n, to);
  const auto move = [=](Index i) { Whole<T>{i}.store(to, Whole<T>{i}.load(from)); };
  const auto past =
      static_cast<Index>(reinterpret_cast<std::uintptr_t>(to) / sizeof(T) % kLanes<T>);
  move(0);
  for (Index i = kLanes<T> - past; i + kLanes<T> < n; i += kLanes<T>) move(i);
  move(n - kLanes<T>);
}

}  // namespace fastcls::inline FASTCLS_ISA
