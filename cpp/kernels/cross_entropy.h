// Softmax cross-entropy and its gradient, in one pass over each row.
// The row's maximum is left out of the sum, so log1p keeps a tiny loss exact.
#pragma once

#include "core/view.h"
#include "kernels/precision.h"

namespace fastcls {

// What each of N rows should predict among C classes, and how much it counts.
template <class T>
struct Targets {
  const Index* labels = nullptr;  // (N), or else
  Matrix<const T> probabilities;  // (N, C)
  const T* class_weight = nullptr;
  Index ignore_index = -100;
  T smoothing = 0;

  Targets slice(Range rows) const {
    return {advance(labels, rows.begin), probabilities.slice(rows), class_weight, ignore_index,
            smoothing};
  }
};

// The denominator of the mean: the total weight of the rows that are not ignored.
template <class T>
struct TargetWeight {
  Targets<T> targets;
  Index rows;
  double* total;
};

// Adds the sum of the losses to `total`. `grad`, which may be absent or the logits themselves, is
// the gradient of row i's loss times scale * row_scale[i].
template <class T>
struct CrossEntropy {
  Matrix<const T> logits;  // (N, C)
  Targets<T> targets;
  double* total;
  T* losses = nullptr;  // (N)
  Matrix<T> grad = {};
  T scale = 1;
  const T* row_scale = nullptr;
  // Above 1, the logits, probabilities and gradient are dense arrays (N / inner, C, inner).
  Index inner = 1;
};

// The same for logits x (N, D) weight' (D, C) + bias (C), which exist only a slab of rows at a
// time. `loss` has neither logits nor grad.
template <class T>
struct LinearCrossEntropy {
  Strided<T> x, weight;
  const T* bias;
  CrossEntropy<T> loss;
  Matrix<T> grad_x, grad_weight;
  T* grad_bias;
  Precision precision;
};

}  // namespace fastcls
