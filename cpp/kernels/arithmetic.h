// The arithmetic between layers: residual sums, scaling, sums, norms and argmax.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

enum class Operator : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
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

// The column of the first NaN in each row, or else of its first greatest (or least) value.
template <class T>
struct ArgMax {
  static constexpr Index kMostCols = 1 << 24;  // columns are counted in T

  Matrix<const T> x;
  bool least;
  Index* out;
};

}  // namespace fastcls
