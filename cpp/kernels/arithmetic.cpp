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

template <class T>
void compute(const ArgMax<T>& job) {
  const Index cols = job.x.cols;
  for_strips<T>(job.x.rows, cols, 1, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> buffer;
    const T* x = strip.input(job.x, buffer);
    const auto value = [x, sign = T(job.least ? -1 : 1)](auto at) { return at.load(x) * sign; };
    const Vec<T> most = strip.maximum(value);
    // The first NaN scores highest, and then the first of the greatest.
    const Vec<T> score = strip.maximum([=](auto at) {
      const Vec<T> own = value(at), rank = -strip.column(at);
      return select(isnan(own), rank + T(cols), select(own == most, rank, Vec<T>(-kInfinity<T>)));
    });
    std::array<T, kLanes<T>> columns;
    select(score > T(0), T(cols) - score, -score).store_unaligned(columns.data());
    std::copy_n(columns.begin(), strip.rows.size(), job.out + strip.rows.begin);
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(ArgMax)
FASTCLS_FLOAT_KERNEL(Combine)
FASTCLS_FLOAT_KERNEL(Sum)
FASTCLS_FLOAT_KERNEL(SumOfSquares)

}  // namespace fastcls
