#include "kernels/arithmetic.h"

#include "core/kernel.h"
#include "core/strips.h"

namespace fastcls {
namespace {

template <class T>
struct Operand : Strided<T> {
  bool dense() const {
    return this->row_stride == this->cols * this->col_stride || this->rows <= 1;
  }

  FASTCLS_INLINE Vec<T> load(Index row, auto at) const {
    const T* values = this->data + row * this->row_stride;
    return this->col_stride == 0 ? Vec<T>(*values) : at.load(values);
  }
};

template <class T>
void compute(const Combine<T>& job) {
  using V = Vec<T>;
  const Operand<T> a{job.a}, b{job.b};
  const auto apply = [&](auto op) {
    Elements<T>(1, job.out, a, b).each([=, out = job.out](Index row, auto at) {
      at.store(out[row], op(a.load(row, at), b.load(row, at)));
    });
  };
  switch (job.op) {
    case Operator::add: return apply(std::plus<V>());
    case Operator::subtract: return apply(std::minus<V>());
    case Operator::multiply: return apply(std::multiplies<V>());
    case Operator::divide: return apply(std::divides<V>());
    case Operator::maximum: return apply([](V x, V y) { return select(isnan(y), y, max(x, y)); });
    case Operator::minimum: return apply([](V x, V y) { return select(isnan(y), y, min(x, y)); });
    case Operator::chain: return apply([](V x, V y) { return select(y == T(0), V(0), x * y); });
  }
}

template <class T>
void compute(const Sum<T>& job) {
  constexpr Index kLongRow = 1 << 15;  // one such row is enough work to share among threads
  const Index n = job.n, inner = job.inner;
  if (inner != 1) {
    parallel_each(job.outer, 5 + static_cast<double>(n) * vectors_in<T>(inner), [&](Index i) {
      sum_columns<T>({job.x + i * n * inner, n, inner, inner}, job.out + i * inner);
    });
  } else if (job.outer == 1 || n >= kLongRow) {
    for (Index i = 0; i < job.outer; ++i) {
      const Matrix<const T> row{job.x + i * n, 1, n, n};
      job.out[i] = static_cast<T>(Elements<T>(0.6, row).sum(Read<T>{row}));
    }
  } else {
    for_strips<T>(job.outer, n, 0.6, [&]<class Strip>(Strip strip) {
      BufferOf<Strip> buffer;
      const T* x = strip.input({job.x, job.outer, n, n}, buffer);
      strip.store_rows(job.out, strip.sum(values_of(x)));
    });
  }
}

template <class T>
void compute(const SumOfSquares<T>& job) {
  *job.total = Elements<T>(0.6, job.x).sum([x = job.x](Index row, auto at) {
    return square(at.load(x[row]));
  });
}

// A plain loop that the compiler vectorises, since the mask's lanes are narrower than the values'.
template <class T>
void compute(const Select<T>& job) {
  constexpr Index kBlock = 4096;
  const Operand<T> a{job.a}, b{job.b};
  const bool dense = a.dense() && b.dense() && job.mask.dense();
  const Index rows = dense ? 1 : job.out.rows, cols = dense ? job.out.size() : job.out.cols;
  const Index blocks = ceil_div(cols, kBlock);
  parallel_each(rows * blocks, 3 + vectors_in<T>(std::min(cols, kBlock)), [&](Index i) {
    const Index row = i / blocks;
    const Range own = block_of(cols, kBlock, i % blocks);
    const auto* mask = reinterpret_cast<const std::uint8_t*>(job.mask[row]);
    const T *from_a = a.at(row, 0), *from_b = b.at(row, 0);
    T* out = job.out[row];
    const auto choose = [=](auto a_step, auto b_step) {
#pragma omp simd
      for (Index c = own.begin; c < own.end; ++c) {
        const T yes = from_a[c * a_step], no = from_b[c * b_step];
        out[c] = mask[c] != 0 ? yes : no;
      }
    };
    unroll<4>([&](auto steps) {
      constexpr std::integral_constant<Index, steps / 2> kA;
      constexpr std::integral_constant<Index, steps % 2> kB;
      if (a.col_stride == kA && b.col_stride == kB) choose(kA, kB);
    });
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Select)
FASTCLS_FLOAT_KERNEL(Combine)
FASTCLS_FLOAT_KERNEL(Sum)
FASTCLS_FLOAT_KERNEL(SumOfSquares)

}  // namespace fastcls
