// Transposes through registers, one square of vectors at a time.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

template <class T>
using Square = std::array<Vec<T>, kLanes<T>>;

// Lanes of two vectors taken in turn, from their lower (half 0) or upper (half 1) halves.
template <unsigned half>
struct Interleave {
  static constexpr unsigned get(unsigned lane, unsigned lanes) {
    return half * lanes / 2 + lane / 2 + lane % 2 * lanes;
  }
};

template <class T>
FASTCLS_INLINE void transpose(Square<T>& square) {
#if XSIMD_WITH_AVX512F  // where xsimd's own goes through memory
  using Lane = xsimd::as_unsigned_integer_t<T>;
  constexpr int kHalf = kLanes<T> / 2;
  unroll<std::countr_zero(Vec<T>::size)>([&](auto) __attribute__((always_inline)) {
    const Square<T> in = square;
    unroll<kLanes<T>>([&](auto i) __attribute__((always_inline)) {
      square[i] = xsimd::shuffle(in[i / 2], in[i / 2 + kHalf],
                                 xsimd::make_batch_constant<Lane, Interleave<i % 2>>());
    });
  });
#else
  xsimd::transpose(square.data(), square.data() + kLanes<T>);
#endif
}

// to[c][r] = from[r][c] for at most one square. The first `width` elements of each row of `to` are
// written, with zeros past from.rows.
template <class T>
FASTCLS_FLATTEN void transpose_square(Matrix<const T> from, T* to, Index to_stride, Index width) {
  const auto move = [&](auto in, auto out, Index rows, Index cols) {
    Square<T> square;
    unroll<kLanes<T>>([&](auto r) { square[r] = r < rows ? in.load(from[r]) : Vec<T>(0); });
    transpose<T>(square);
    unroll<kLanes<T>>([&](auto c) {
      if (c < cols) out.store(to + c * to_stride, square[c]);
    });
  };
  if (from.rows == kLanes<T> && from.cols == kLanes<T>) {
    move(Whole<T>{0}, Whole<T>{0}, kLanes<T>, kLanes<T>);
  } else if (width == kLanes<T>) {
    move(Partial<T>{0, from.cols}, Whole<T>{0}, from.rows, from.cols);
  } else {
    move(Partial<T>{0, from.cols}, Partial<T>{0, width}, from.rows, from.cols);
  }
}

// to = from', where `to` may have up to a vector's worth of extra columns, which become zero.
template <class T>
void transpose(Matrix<const T> from, Matrix<T> to) {
  for (Index r = 0; r < from.rows; r += kLanes<T>) {
    const auto rows = from.slice({r, std::min(from.rows, r + kLanes<T>)});
    for (Index c = 0; c < from.cols; c += kLanes<T>) {
      transpose_square(rows.columns({c, std::min(from.cols, c + kLanes<T>)}), to[c] + r, to.stride,
                       std::min(kLanes<T>, to.cols - r));
    }
  }
}

}  // namespace fastcls::inline FASTCLS_ISA
