#pragma once

#include "bindings/call.h"

namespace fastcls {

// Checks x (..., I) against weight (O, I) and bias (O), and returns the output's shape (..., O).
Shape linear_shape(const Check& check, const Array& x, const Array& weight, const MaybeArray& bias);

}  // namespace fastcls
