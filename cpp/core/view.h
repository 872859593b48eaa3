// Non-owning views of arrays. Strides count elements, and every offset is 64-bit.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace fastcls {

using Index = std::int64_t;
using Ids = std::span<const Index>;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// The half-open range [begin, end).
struct Range {
  Index begin = 0, end = 0;

  Index size() const { return end - begin; }
};

// Block `i` of [0, n), cut into blocks of `size`.
constexpr Range block_of(Index n, Index size, Index i) {
  return {i * size, std::min(n, (i + 1) * size)};
}

// Share `i` of [0, n), cut into `shares` nearly equal ranges at multiples of `unit`.
constexpr Range share_of(Index n, Index shares, Index i, Index unit = 1) {
  if (shares == 1) return {0, n};
  const Index units = ceil_div(n, unit);
  return {std::min(n, units * i / shares * unit), std::min(n, units * (i + 1) / shares * unit)};
}

// Contiguous rows at any distance; a stride of 0 repeats one row. Null data means "absent".
template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0, cols = 0, stride = 0;

  explicit operator bool() const { return data != nullptr; }
  operator Matrix<const T>() const { return {data, rows, cols, stride}; }

  Index size() const { return rows * cols; }
  bool dense() const { return data == nullptr || stride == cols || rows <= 1; }
  T* operator[](Index row) const { return data + row * stride; }
  Matrix slice(Range r) const {
    return data ? Matrix{data + r.begin * stride, r.size(), cols, stride} : Matrix{};
  }
  Matrix columns(Range c) const {
    return data ? Matrix{data + c.begin, rows, c.size(), stride} : Matrix{};
  }
};

// A read-only matrix with a stride on both axes, so that a transpose costs nothing.
template <class T>
struct Strided {
  const T* data = nullptr;
  Index rows = 0, cols = 0, row_stride = 0, col_stride = 0;

  Strided() = default;
  Strided(const T* data, Index rows, Index cols, Index row_stride, Index col_stride)
      : data(data), rows(rows), cols(cols), row_stride(row_stride), col_stride(col_stride) {}
  template <class U>
  Strided(Matrix<U> m) : Strided(m.data, m.rows, m.cols, m.stride, 1) {}

  const T* at(Index row, Index col) const { return data + row * row_stride + col * col_stride; }
  Strided transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  Strided slice(Range r) const { return {at(r.begin, 0), r.size(), cols, row_stride, col_stride}; }
  Strided columns(Range c) const { return transposed().slice(c).transposed(); }
};

// `pointer + by`, except that a null pointer (an absent array) stays null.
template <class T>
T* advance(T* pointer, Index by) {
  return pointer ? pointer + by : nullptr;
}

}  // namespace fastcls
