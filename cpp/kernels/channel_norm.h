// Batch norm and group norm, which scale and shift each channel:
// y = (x - mean) * inverse_deviation * weight + bias, with inverse_deviation = 1 / sqrt(var + eps).
#pragma once

#include "core/view.h"

namespace fastcls {

// A dense array of (samples, channels, pixels) or, if channels last, (samples, pixels, channels).
struct ChannelShape {
  Index samples, channels, pixels;
  bool channels_last;
};

// What the two passes share. Weight and bias are (channels), and may be null.
template <class T>
struct ChannelNormInputs {
  ChannelShape shape;
  // 0 for batch norm, whose statistics are (channels). Those of group norm are (samples, groups).
  Index groups;
  const T *x, *weight, *bias;
  bool training;  // the statistics are those of x, not the running ones
  bool relu;      // applied to y
};

template <class T>
struct ChannelNorm {
  ChannelNormInputs<T> inputs;
  T eps;
  T *y, *mean, *inverse_deviation;
  // Batch norm's, or null. In training they move towards the batch's mean and unbiased variance.
  T *running_mean, *running_variance;
  T momentum;
};

// Null gradients are skipped. y is not needed: the ReLU's sign is computed again.
template <class T>
struct ChannelNormBackward {
  ChannelNormInputs<T> inputs;
  const T *mean, *inverse_deviation, *grad_y;
  T *grad_x, *grad_weight, *grad_bias;
};

}  // namespace fastcls
