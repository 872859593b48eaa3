// A linear layer whose products are of 8-bit integers, for prediction.
//
// The weights have a scale for each output, and each row of the input gets its own. Sums of
// products are exact, and the float arithmetic around them is never fused or reordered. So a row's
// result has the same bits in any batch and on any processor.
//
// Processors without a dot-product instruction are twice as fast if they add in 16 bits. The scales
// are chosen so that this cannot overflow. Rows and weights are cut into spans of 32 inputs, and no
// span is longer, as a vector, than kLongestSpan. By the Cauchy-Schwarz inequality, the dot product
// of two spans is then at most 181 * 181 = 32761.
#pragma once

#include <cstdint>

#include "core/view.h"
#include "kernels/activation.h"

namespace fastcls {
namespace int8 {

inline constexpr Index kSpan = 32;
inline constexpr int kLongestSpan = 181;
// Inputs i and i + 16 of a span are multiplied together, as unsigned bytes, by an instruction that
// saturates. It does not if the sizes of their two weights add up to at most this.
inline constexpr int kLargestPair = 128;
inline constexpr Index kMostInputs = 1 << 20;  // the sum over so many still fits in 32 bits

// A word is four bytes, which one 32-bit lane multiplies and adds. A run is two spans, as 16 words:
// word t has the run's inputs t, t + 16, t + 32 and t + 48, so each of its halves stays in one
// span.
using Word = std::int32_t;
inline constexpr Index kRun = 2 * kSpan, kSteps = kRun / 4;

// Inputs are stored with 128 added. Sums start from -128 times the sum of the weights, to undo
// that.
//
// A panel holds the weights of kPanel outputs, as lines with a word for each output. Its first line
// has the start of the whole sum. Each run then has a line with the starts of its two spans, modulo
// 2^16, and kSteps lines of weights. Inputs and outputs past the last have weights of 0.
inline constexpr Index kPanel = 16;
constexpr Index panel_lines(Index inputs) { return 1 + ceil_div(inputs, kRun) * (1 + kSteps); }

// Packed weights, with a scale and a bias for each output. Groups follow each other in all three.
struct Weights {
  const Word* panels;
  const float *scales, *bias;
  Index groups;

  // One group, where each has so many inputs and outputs.
  Weights group(Index i, Index inputs, Index outputs) const {
    const Index words = round_up(outputs, kPanel) * panel_lines(inputs);
    return {panels + i * words, scales + i * outputs, bias + i * outputs, 1};
  }
};

}  // namespace int8

// Lays out weights (outputs, inputs) as panels, and tells whether they keep the limits above.
struct PackInt8 {
  Matrix<const std::int8_t> weight;
  int8::Word* panels;
  bool* within_limits;
};

// y = activation(quantize((x - centers) * gains) weights' * scales + bias) + residual
//
// Each of the groups has its own columns of x and y, and its own panels. A row with a NaN or an
// infinity gives NaN. GELU is within 2e-4 of the true function, which is far less than the
// rounding.
struct Int8Linear {
  Matrix<const float> x;
  const float *centers, *gains;  // one for each column of x; both may be absent
  int8::Weights weights;
  Activation activation;
  Matrix<const float> residual;  // may be absent
  Matrix<float> y;

  // A layer norm of y, with the bits of layer_norm.h. Each thread normalizes the rows that it
  // wrote, which as a kernel of its own would be too short to share, and would fetch them from
  // other cores.
  struct Norm {
    const float *weight, *bias;
    float eps;
    Matrix<float> y;  // absent if there is no norm
  } norm{};
};

}  // namespace fastcls
