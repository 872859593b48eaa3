// The negative log-likelihood: minus the log-probability of each label, times its class's weight.
#pragma once

#include <array>

#include "core/view.h"

namespace fastcls {

// Dense labels (N, inner) for log-probabilities (N, C, inner).
template <class T>
struct Labels {
  const Index* data;
  Index samples, classes, inner;
  const T* class_weight;  // (C), or null
  Index ignore_index;
};

// Gives the sum of the losses, and the total weight of the labels that are not ignored.
template <class T>
struct NllLoss {
  const T* log_p;
  std::array<Index, 3> strides;  // of log_p, which is read where it lies
  Labels<T> labels;
  T* losses;  // (N, inner), or null
  double *total, *weight;
};

// The loss of label i has the gradient scale * grad[i * grad_step].
template <class T>
struct NllLossBackward {
  const T* grad;
  Index grad_step;
  T scale;
  Labels<T> labels;
  T* grad_log_p;  // dense
};

}  // namespace fastcls
