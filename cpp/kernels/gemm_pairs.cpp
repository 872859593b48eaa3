#include "kernels/gemm_pairs.h"

#include "core/kernel.h"

namespace fastcls::inline FASTCLS_ISA {

template <class A>
void multiply_pair_tiles(const Tiles<float, A, Precision::bfloat16>& tiles) {
  multiply_by_shape(tiles);
}
template void multiply_pair_tiles(const Tiles<float, Strided<float>, Precision::bfloat16>&);
template void multiply_pair_tiles(const Tiles<float, Gathered<float>, Precision::bfloat16>&);

[[gnu::flatten]] void pair_within_rows(Matrix<const float> from, Matrix<float> to) {
  constexpr Index kHalf = kLanes<float>, kStep = 2 * kHalf;
  const Index whole = from.cols / kStep * kStep, rest = from.cols - whole;
  const Partial<float> first{whole, std::min(rest, kHalf)}, second{whole + kHalf, rest - kHalf};
  for (Index r = 0; r < from.rows; ++r) {
    const float* in = from[r];
    float* out = to[r];
    for (Index i = 0; i < whole; i += kStep, out += kHalf) {
      pair_neighbours(Whole<float>{i}.load(in), Whole<float>{i + kHalf}.load(in))
          .store_unaligned(out);
    }
    if (rest == 0) continue;
    pair_neighbours(first.load(in), rest > kHalf ? second.load(in) : Vec<float>(0))
        .store_unaligned(out);
  }
}

[[gnu::flatten]] void pair_rows(Matrix<const float> low, Matrix<const float> high,
                                Matrix<float> to) {
  for (Index r = 0; r < low.rows; ++r) {
    const float *first = low[r], *second = r < high.rows ? high[r] : nullptr;
    for_vectors<float>(low.cols, [=, out = to[r]](auto at) {
      pair_lanes(at.load(first), second ? at.load(second) : Vec<float>(0))
          .store_unaligned(out + at.index);
    });
  }
}

void pack_pairs(Strided<float> b, Matrix<float> to) {
  const Index depth = stored_depth(b.rows);
  if (b.col_stride == 1) {
    const Index step = 2 * b.row_stride;
    return pair_rows({b.data, depth, b.cols, step},
                     {b.data + b.row_stride, b.rows / 2, b.cols, step}, to);
  }
  // Pairing comes first, which leaves half as much to transpose.
  const Scratch<float> room(paired_size(kLanes<float>, b.rows));
  for (Index col = 0; col < b.cols; col += kLanes<float>) {
    const Range own{col, std::min(b.cols, col + kLanes<float>)};
    const Strided<float> pairs = pair_columns(b.columns(own).transposed(), room.data());
    transpose<float>({pairs.data, pairs.rows, depth, pairs.row_stride},
                     to.columns({col, col + kLanes<float>}));
  }
}

Strided<float> pair_columns(Strided<float> a, float* room) {
  const Index depth = stored_depth(a.cols);
  if (a.row_stride == 1 && a.col_stride != 1) {
    const Matrix<float> columns{room, depth, a.rows, round_up(a.rows, kLanes<float>)};
    pack_pairs(a.transposed(), columns);
    return Strided<float>(columns).transposed();
  }
  const Matrix<float> rows{room, a.rows, depth, round_up(depth, kLanes<float>)};
  if (a.col_stride == 1) {
    pair_within_rows({a.data, a.rows, a.cols, a.row_stride}, rows);
  } else {
    const Scratch<float> copy(a.rows, round_up(a.cols, kLanes<float>));
    pack_panel(a, copy.matrix());
    pair_within_rows(copy.matrix().columns({0, a.cols}), rows);
  }
  return rows;
}

}  // namespace fastcls::inline FASTCLS_ISA
