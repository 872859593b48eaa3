// The greater and the lesser of two vectors, or NaN where either has one.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// xsimd keeps a NaN on the left.
template <class T>
struct Greater {
  FASTCLS_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const {
    return select(isnan(b), b, max(a, b));
  }
};

template <class T>
struct Lesser {
  FASTCLS_INLINE Vec<T> operator()(Vec<T> a, Vec<T> b) const {
    return select(isnan(b), b, min(a, b));
  }
};

}  // namespace fastcls::inline FASTCLS_ISA
