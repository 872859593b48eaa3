// Element-wise losses and their gradients, in one pass. All matrices have one shape.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

enum class Loss : std::uint8_t { l1, mse, bce, bce_with_logits };

// `total` is the sum of the weighted losses. The gradients are those of each loss times `scale`.
// Everything after `target` may be absent.
template <class T>
struct PointwiseLoss {
  Loss kind;
  Matrix<const T> input, target, weight, pos_weight;
  Matrix<T> losses, grad_input, grad_target;
  T scale;
  double* total;
};

// Counts the elements outside [0, 1]. NaN is not counted: it reaches the loss.
template <class T>
struct CountImprobable {
  Matrix<const T> values;
  double* count;
};

}  // namespace fastcls
