// Element-wise losses and their gradients, in one pass. All matrices have one shape.
#pragma once

#include <atomic>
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
  // Set if a binary cross-entropy meets a probability outside [0, 1]. NaN reaches the loss instead.
  std::atomic<bool>* improbable;
};

}  // namespace fastcls
