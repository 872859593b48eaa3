// A loop over vectors for work that may be done twice.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// Like for_vectors, but the last vector overlaps the one before it, which is quicker than a partial
// one. So the body must not read what it writes.
template <class T, class Body>
FASTCLS_INLINE void cover(Range range, const Body& body) {
  if (range.size() < kLanes<T>) return body(Partial<T>{range.begin, range.size()});
  const Index last = range.end - kLanes<T>;
  for (Index i = range.begin; i < last; i += kLanes<T>) body(Whole<T>{i});
  body(Whole<T>{last});
}

}  // namespace fastcls::inline FASTCLS_ISA
