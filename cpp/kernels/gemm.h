// The matrix product: c (M, N) = activation(a (M, K) b (K, N) + bias (N) [+ c]).
// How an element is added up depends on the shapes and strides alone, never on the threads.
#pragma once

#include "core/view.h"
#include "kernels/activation.h"

namespace fastcls {

template <class T>
struct Gemm {
  Strided<T> a, b;
  Matrix<T> c;
  const T* bias = nullptr;
  bool accumulate = false;
  Activation activation = {};
  // b as Pack left it. An element of c is then the same bits however many rows a has.
  const T* packed_b = nullptr;
};

// `count` products like `first`. Each a and b lies a step further on, and the c's are adjacent.
template <class T>
struct BatchedGemm {
  Gemm<T> first;
  Index count, a_step, b_step;
};

// Lays b out once for many products. `packed` holds b.rows * packed_cols(b.cols) elements.
template <class T>
struct Pack {
  Strided<T> b;
  T* packed;
};

constexpr Index packed_cols(Index cols) { return round_up(cols, 16); }

}  // namespace fastcls
