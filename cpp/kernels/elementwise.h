// Element-wise work on broadcast operands: the arithmetic between layers, masks and comparisons.
#pragma once

#include <cstdint>

#include "kernels/walk.h"

namespace fastcls {

// Of operands a, b, c and d. NaN gives NaN, unless a line says otherwise.
enum class Formula : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  chain,  // a * b, but 0 where b is 0 whatever a holds: a derivative times the incoming gradient
  chain_divide,  // a / b, but 0 where a, the gradient, is 0
  maximum,
  minimum,
  remainder,
  floor_divide,
  trunc_divide,
  heaviside,
  ties,   // 1 where a is b or NaN, else 0
  prelu,  // a above zero, else a * b
  absolute,
  negative,
  sign,
  floor,
  ceil,
  trunc,
  rint,
  sqrt,
  rsqrt,
  reciprocal,
  cube,
  exp,
  expm1,
  log,
  log2,
  log10,
  log1p,
  logit,
  logit_slope,  // 1 / (a (1 - a))
  add_scaled,   // a + b * c
  lerp,         // from a to b by the share c
  clamp,
  within,      // 1 where a is from b to c, else 0
  addcmul,     // a + d * b * c
  addcdiv,     // a + d * b / c
  nan_to_num,  // a, with b for NaN, c for infinity and d for minus infinity
};

constexpr int operands_of(Formula formula) {
  return formula < Formula::absolute     ? 2
         : formula < Formula::add_scaled ? 1
         : formula < Formula::addcmul    ? 3
                                         : 4;
}

// Along the innermost axis the output is contiguous, and each operand is that or broadcast.
template <class T>
struct Evaluate {
  Formula formula;
  const Walk& walk;
};

// One of NumPy's inner loops, shared among the threads. The layout is as for Evaluate, also because
// some of them, such as isnan in 2.4, go wrong on an output with gaps.
struct ForeignLoop {
  void (*loop)(char** arrays, const std::ptrdiff_t* size, const std::ptrdiff_t* steps, void* data);
  void* data;
  int operands;
  Nanoseconds per_element;
  const Walk& walk;
};

// out = mask ? a : b, for any dtype, laid out as for Evaluate.
struct Select {
  Index item_bytes;
  const Walk& walk;
};

}  // namespace fastcls
