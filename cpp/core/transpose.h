// Transposes through registers, one square of vectors at a time.
#pragma once

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

template <class T>
using Square = std::array<Vec<T>, kLanes<T>>;

// An AVX-512 vector is four blocks of `size` lanes. Shuffles within blocks, and of whole blocks,
// are three times as fast as general ones.

// In each block, lanes of two vectors taken in turn from its lower (0) or upper (1) half.
template <unsigned size, unsigned half>
struct InterleaveLanes {
  static constexpr unsigned get(unsigned lane, unsigned lanes) {
    return lane / size * size + half * size / 2 + lane % size / 2 + lane % 2 * lanes;
  }
};

// The even (0) or odd (1) blocks of two vectors.
template <unsigned size, unsigned parity>
struct AlternateBlocks {
  static constexpr unsigned get(unsigned lane, unsigned /*lanes*/) {
    return (lane / size * 2 + parity) * size + lane % size;
  }
};

template <class T>
FASTCLS_INLINE void transpose(Square<T>& square) {
#if XSIMD_WITH_AVX512F  // xsimd's AVX-512 transpose goes through memory, which is slower
  using Lane = xsimd::as_unsigned_integer_t<T>;
  constexpr unsigned kSize = kLanes<T> / 4;
  unroll<std::countr_zero(kSize)>([&](auto) __attribute__((always_inline)) {  // within blocks
    const Square<T> in = square;
    unroll<kLanes<T>>([&](auto i) __attribute__((always_inline)) {
      constexpr int kFirst = i / kSize * kSize + i % kSize / 2;
      square[i] = xsimd::shuffle(in[kFirst], in[kFirst + kSize / 2],
                                 xsimd::make_batch_constant<Lane, InterleaveLanes<kSize, i % 2>>());
    });
  });
  unroll<2>([&](auto) __attribute__((always_inline)) {  // the blocks themselves
    const Square<T> in = square;
    unroll<kLanes<T>>([&](auto i) __attribute__((always_inline)) {
      constexpr int kFirst = i / kSize % 2 * 2 * kSize + i % kSize;
      square[i] =
          xsimd::shuffle(in[kFirst], in[kFirst + kSize],
                         xsimd::make_batch_constant<Lane, AlternateBlocks<kSize, i / kSize / 2>>());
    });
  });
#else
  xsimd::transpose(square.data(), square.data() + kLanes<T>);
#endif
}

// to[c][r] = from[r][c] for at most one square. The first `width` elements of each row of `to` are
// written, with zeros past from.rows.
template <class T>
void transpose_square(Matrix<const T> from, T* to, Index to_stride, Index width) {
  const auto move = [&](auto in, auto out, Index rows, Index cols) {
    Square<T> square;
    unroll<kLanes<T>>([&](auto r) { square[r] = r < rows ? in.load(from[r]) : Vec<T>(0); });
    transpose<T>(square);
    unroll<kLanes<T>>([&](auto c) {
      if (c < cols) out.store(to + c * to_stride, square[c]);
    });
  };
  // A full side is passed as a constant, so that the compiler removes its bounds tests and masks.
  const Partial<T> in{0, from.cols}, out{0, width};
  if (from.rows == kLanes<T> && from.cols == kLanes<T>) {
    move(Whole<T>{0}, Whole<T>{0}, kLanes<T>, kLanes<T>);
  } else if (from.rows == kLanes<T>) {
    move(in, Whole<T>{0}, kLanes<T>, from.cols);
  } else if (from.cols == kLanes<T>) {
    move(Whole<T>{0}, out, from.rows, kLanes<T>);
  } else {
    move(in, out, from.rows, from.cols);
  }
}

template <class T>
[[gnu::noinline, gnu::flatten]] void transpose_squares(const T* data, Index rows, Index cols,
                                                       Index stride, const Matrix<T>& to) {
  const Matrix<const T> from{data, rows, cols, stride};
  for (Index r = 0; r < rows; r += kLanes<T>) {
    const auto band = from.slice({r, std::min(rows, r + kLanes<T>)});
    for (Index c = 0; c < cols; c += kLanes<T>) {
      transpose_square(band.columns({c, std::min(cols, c + kLanes<T>)}), to[c] + r, to.stride,
                       std::min(kLanes<T>, to.cols - r));
    }
  }
}

// Writes the transpose of `from` to `to`, which may have up to kLanes extra columns. They become 0.
template <class T>
FASTCLS_FLATTEN void transpose(Matrix<const T> from, Matrix<T> to) {
  if (from.rows > kLanes<T> || from.cols > kLanes<T>)
    return transpose_squares(from.data, from.rows, from.cols, from.stride, to);
  if (from.size() > 0) transpose_square(from, to.data, to.stride, std::min(kLanes<T>, to.cols));
}

}  // namespace fastcls::inline FASTCLS_ISA
