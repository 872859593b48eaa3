// Rounds the operands of a float32 product to bfloat16, and says when that pays.
//
// Elements that are neighbours along the depth become a pair (see bfloat16.h), and an odd last one
// is paired with zero. What results is a product of half the depth, for the same tiles and blocks.
#pragma once

#include "kernels/gemm_tile.h"

namespace fastcls::inline FASTCLS_ISA {

// How many floats hold this many elements of the depth.
template <Precision P = Precision::bfloat16>
constexpr Index stored_depth(Index depth) {
  return P == Precision::bfloat16 ? ceil_div(depth, 2) : depth;
}

// Estimates of time are rough, so bfloat16 is used only where they give it at most this share of
// float32's time.
inline constexpr double kMostBfloat16Share = 0.85;

// What it costs to convert an element of a, one of b, and to begin. The unit is a float32
// multiply-add of single numbers, sixteen of which are one instruction.
struct Conversion {
  double a, b, setup;
};
// These were fitted to timings on an AMD Zen 5. A b costs little more than packing it in float32.
inline constexpr Conversion kConversionInCache{4, 4, 4000};
inline constexpr Conversion kConversionFromMemory{6, 6, 12'000};
inline constexpr Conversion kConversionBesidePacked{8, 0, 4000};

// Whether a product of this size gains.
constexpr bool bfloat16_gains(Index rows, Index cols, Index depth, Conversion conversion) {
  constexpr double kStoreC = 4;
  constexpr Index kShallowest = 20;  // below this, writing c sets the pace
  const auto m = static_cast<double>(rows), n = static_cast<double>(cols);
  const auto k = static_cast<double>(depth), pairs = static_cast<double>(stored_depth(depth));
  const double converting = conversion.setup + k * (conversion.a * m + conversion.b * n);
  return depth >= kShallowest &&
         m * n * (pairs + kStoreC) + converting <= kMostBfloat16Share * m * n * (k + kStoreC);
}

// These write whole vectors, so the rows of `to` must be padded to them. The padding becomes 0.

// Pairs the neighbours within each row.
void pair_within_rows(Matrix<const float> from, Matrix<float> to);
// Pairs each row of `low` with that row of `high`, or with zeros if `high` has too few.
void pair_rows(Matrix<const float> low, Matrix<const float> high, Matrix<float> to);
// `pack_panel` for pairs, and for any width.
void pack_pairs(Strided<float> b, Matrix<float> to);

// The room that `pair_columns` needs.
constexpr Index paired_size(Index rows, Index cols) {
  return round_up(rows, kLanes<float>) * round_up(stored_depth(cols), kLanes<float>);
}

// A left operand as pairs, in `room`. It stays row-major or column-major.
Strided<float> pair_columns(Strided<float> a, float* room);

}  // namespace fastcls::inline FASTCLS_ISA
