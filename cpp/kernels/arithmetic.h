// The arithmetic between layers: residual sums, scaling, masks, sums and norms.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/view.h"

namespace fastcls {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  maximum,  // NaN if either is
  minimum,
  chain,  // a * b, but 0 where b is 0 whatever a holds: a derivative times the incoming gradient
};

// out = a op b. An operand's column stride is 1, or 0 to repeat one value along each row.
template <class T>
struct Combine {
  Operator op;
  Strided<T> a, b;
  Matrix<T> out;
};

// Sums a dense x (outer, n, inner) over its middle axis into out (outer, inner).
template <class T>
struct Sum {
  const T* x;
  Index outer, n, inner;
  T* out;
};

template <class T>
struct SumOfSquares {
  Matrix<const T> x;
  double* total;
};

// out = mask ? a : b, with operands as in Combine.
template <class T>
struct Select {
  Matrix<const std::byte> mask;
  Strided<T> a, b;
  Matrix<T> out;
};

}  // namespace fastcls
