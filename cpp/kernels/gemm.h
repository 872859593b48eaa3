// The matrix product: c (M, N) = activation(a (M, K) b (K, N) + bias (N) [+ c]).
// How an element is added up depends on the shapes and strides alone, never on the threads.
#pragma once

#include <array>
#include <cstdint>

#include "core/view.h"
#include "kernels/activation.h"
#include "kernels/precision.h"

namespace fastcls {

// Dropout of a product's result, with the mask that `Dropout` has for these settings.
struct FusedDropout {
  double p = 0;
  std::uint64_t seed = 0;
  Index sample = 1;
};

// Further work on each part of c while it is in the cache: c = dropout(c) + residual.
template <class T>
struct Epilogue {
  Matrix<T> slope;  // receives the slope of an activation that keeps it; may be absent
  FusedDropout dropout;
  Matrix<const T> residual;  // may be absent
};

template <class T>
struct Gemm {
  Strided<T> a, b;
  Matrix<T> c;
  const T* bias = nullptr;
  bool accumulate = false;
  Activation activation = {};
  // b as Pack left it. An element of c is then the same bits however many rows a has.
  const T* packed_b = nullptr;
  const Epilogue<T>* epilogue = nullptr;
  Precision precision = Precision::full;  // with a packed b, the same as Pack had
};

// (outer, inner) products like `first`. The a's and b's have a step along each of those two axes,
// and the c's are adjacent.
template <class T>
struct BatchedGemm {
  Gemm<T> first;
  Index outer, inner;
  std::array<Index, 2> a_steps, b_steps;
};

// Lays b out once for many products. `packed` holds b.rows * packed_cols(b.cols) elements.
template <class T>
struct Pack {
  Strided<T> b;
  T* packed;
  Precision precision = Precision::full;
};

constexpr Index packed_cols(Index cols) { return round_up(cols, 16); }

}  // namespace fastcls
