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

// A cast between dense arrays, with the results that PyTorch has on x86. Integers wrap round. A
// float is first truncated to int32 (for int8, int16, uint16 and int32) or to int64 (for the rest),
// where NaN and whatever does not fit become the least value. Subnormal results are kept.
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
