// Copies between layouts and between dtypes. The two arrays do not overlap.
#pragma once

#include "kernels/walk.h"

namespace fastcls {

// Array 0 = array 1. If the source is contiguous along another axis than the innermost, that axis
// should come second: tiles are then transposed.
struct Copy {
  Index item_bytes;
  const Walk& walk;
};

// Between dense arrays. Integers wrap round, and floats become integers by way of int64, where one
// that does not fit is the least. Subnormal results are kept.
struct Cast {
  struct Type {
    char kind;  // NumPy's: 'b', 'i', 'u' or 'f'
    Index bytes;
  };

  Type from_type, to_type;
  const void* from;
  void* to;
  Index size;
};

}  // namespace fastcls
