// Convolution of images, and its gradients. A sequence is an image of height 1.
//
//   y[n, o, i, j] = bias[o] + the sum over c, u, v of
//                   weight[o, c, u, v] x[n, c, i stride + u dilation - padding, likewise for j, v]
//
// Positions outside x count as zero. Every array may have any strides.
#pragma once

#include <array>

#include "core/view.h"
#include "kernels/activation.h"
#include "kernels/precision.h"

namespace fastcls {
namespace conv {

// The axes of images. Weights have filters where images have their batch.
inline constexpr int kImage = 0, kFilter = 0, kChannel = 1, kRow = 2, kCol = 3;
using Sizes = std::array<Index, 4>;
using Box = std::array<Range, 4>;

template <class T>
struct Images {
  T* data = nullptr;
  Sizes size = {}, stride = {};

  operator Images<const T>() const { return {data, size, stride}; }

  bool empty() const { return std::ranges::find(size, 0) != size.end(); }
  Index pixels() const { return size[kImage] * size[kRow] * size[kCol]; }
  // `count` positions along an axis, from `first` on and `step` apart.
  Images every(int axis, Index first, Index step, Index count) const {
    Images part = *this;
    if (count > 0) part.data = advance(data, first * stride[axis]);
    if (count > 1) part.stride[axis] *= step;
    part.size[axis] = count;
    return part;
  }
  Images slice(int axis, Range range) const { return every(axis, range.begin, 1, range.size()); }
  Images slice(const Box& box) const {
    return slice(0, box[0]).slice(1, box[1]).slice(2, box[2]).slice(3, box[3]);
  }
  Images swapped(int a, int b) const {
    Images other = *this;
    std::swap(other.size[a], other.size[b]);
    std::swap(other.stride[a], other.stride[b]);
    return other;
  }
};

// How a filter moves along one axis. `padding` comes before x; what follows x is implied by y.
struct Sliding {
  Index stride = 1, dilation = 1, padding = 0;

  // How many positions of x lie between the first and the last that these outputs read.
  Index span(Index outputs, Index taps) const {
    return (outputs - 1) * stride + (taps - 1) * dilation + 1;
  }
};

// The three arrays of a convolution, or their gradients. The one that is not const is the result.
template <class X, class W, class Y>
struct Operands {
  Images<X> x;
  Images<W> weight;  // the filters of the first group
  Images<Y> y;
  std::array<Sliding, 2> sliding;  // down and across
  Index groups, group_stride;      // the stride is the weight's
  Precision precision = Precision::full;

  Index channels() const { return weight.size[kChannel]; }  // in a group
  Index filters() const { return weight.size[kFilter]; }    // in a group
  Index taps() const { return weight.size[kRow] * weight.size[kCol]; }
  const Sliding& along(int axis) const { return sliding[axis - kRow]; }
};

// Tests and timings can ask for an algorithm, which is then used wherever it applies. Winograd's
// is named by the number of points in a transform.
enum class Algorithm : std::uint8_t {
  fastest,
  direct,
  depthwise,
  planar,
  sparse,
  winograd_8,
  winograd_4x4,
  winograd_6x6,
  bfloat16,  // the direct one, which applies only at that precision
};

}  // namespace conv

template <class T>
struct Convolution : conv::Operands<const T, const T, T> {
  const T* bias = nullptr;
  Activation activation = {};
  conv::Algorithm algorithm = conv::Algorithm::fastest;
};

// `y` is the output's gradient. Absent gradients are skipped, and grad_weight is contiguous.
template <class T>
struct ConvolutionBackward : conv::Operands<const T, const T, const T> {
  conv::Images<T> grad_x;
  T *grad_weight, *grad_bias;
  conv::Algorithm algorithm;
};

}  // namespace fastcls
