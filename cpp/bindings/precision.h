// Whether a call that allows bfloat16 gets it on this processor.
#pragma once

#include "kernels/precision.h"

namespace fastcls {

bool has_fast_bfloat16();

inline Precision precision_for(bool bfloat16) {
  return bfloat16 && has_fast_bfloat16() ? Precision::bfloat16 : Precision::full;
}

}  // namespace fastcls
