#include "kernels/normalization.h"

#include <cmath>

#include "core/kernel.h"
#include "core/strips.h"

namespace fastcls {
namespace {

constexpr Nanoseconds kPerVector = 1;

// 1 / sqrt(variance + eps) for each row or column.
template <class T>
struct InverseDeviations : Scratch<T> {
  explicit InverseDeviations(const Normalize<T>& job)
      : Scratch<T>(job.by_column ? job.x.cols : job.x.rows) {
    for_vectors<T>(this->matrix().rows, [&](auto at) {
      at.store(this->data(), T(1) / sqrt(at.load(job.variance) + job.eps));
    });
  }
};

// Calls body(row, at) for each vector, without joining rows: `at` also indexes values per column.
template <class T, class Body>
void for_cells(Matrix<const T> x, const Body& body) {
  parallel_each(x.rows, 2 * kPerVector * vectors_in<T>(x.cols),
                [&](Index row) { for_vectors<T>(x.cols, [=](auto at) { body(row, at); }); });
}

template <class T, class Term>
void column_means(Matrix<const T> x, const Term& term, T* means) {
  sum_columns<T>(x.rows, x.cols, kPerVector, term, means);
  for_vectors<T>(x.cols, [=](auto at) { at.store(means, at.load(means) / T(x.rows)); });
}

template <class T>
void normalize_rows(const Normalize<T>& job) {
  for_strips<T>(job.x.rows, job.x.cols, 2 * kPerVector, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> buffer;
    const T* x = strip.input(job.x, buffer);
    T* y = strip.output(job.y, buffer);
    const T count = job.x.cols;
    const Vec<T> first = strip.first_column(x);
    const Vec<T> mean = first + strip.sum([=](auto at) { return at.load(x) - first; }) / count;
    const Vec<T> variance = strip.sum([=](auto at) { return square(at.load(x) - mean); }) / count;
    const Vec<T> inverse = T(1) / sqrt(variance + job.eps);
    strip.each([=, weight = job.weight, bias = job.bias](auto at) {
      Vec<T> value = (at.load(x) - mean) * inverse;
      if (weight) value *= strip.per_column(weight, at);
      at.store(y, bias ? value + strip.per_column(bias, at) : value);
    });
    strip.commit(job.y, buffer);
    strip.store_rows(job.mean, mean);
    strip.store_rows(job.variance, variance);
  });
}

template <class T>
void normalize_columns(const Normalize<T>& job) {
  const auto centred = [x = job.x, mean = job.mean](Index row, auto at) {
    return at.load(x[row]) - at.load(mean);
  };
  if (!job.given_statistics) {
    const Read<T> x{job.x};
    column_means(job.x, [=](Index row, auto at) { return x(row, at) - x(0, at); }, job.mean);
    if (job.x.rows > 0)
      for_vectors<T>(job.x.cols,
                     [&](auto at) { at.store(job.mean, at.load(job.mean) + x(0, at)); });
    column_means(job.x, [=](Index row, auto at) { return square(centred(row, at)); }, job.variance);
  }
  const InverseDeviations<T> inverses(job);
  for_cells(job.x, [=, inverse = inverses.data()](Index row, auto at) {
    Vec<T> value = centred(row, at) * at.load(inverse);
    if (job.weight) value *= at.load(job.weight);
    at.store(job.y[row], job.bias ? value + at.load(job.bias) : value);
  });
}

template <class T>
void compute(const Normalize<T>& job) {
  job.by_column ? normalize_columns(job) : normalize_rows(job);
}

// With u the normalised x and g its gradient: grad_x = (g - mean(g) - u mean(g u)) / deviation.
template <class T>
void rows_backward(const NormalizeBackward<T>& job, const T* inverses) {
  const Matrix<const T> xs = job.forward.x, grads = job.grad_y;
  const T *means = job.forward.mean, *weight = job.forward.weight;
  if (job.grad_bias) sum_columns(grads, job.grad_bias);
  if (job.grad_weight) {
    const auto term = [=](Index row, auto at) {
      return at.load(grads[row]) * (at.load(xs[row]) - means[row]) * inverses[row];
    };
    sum_columns<T>(xs.rows, xs.cols, kPerVector, term, job.grad_weight);
  }
  if (!job.grad_x) return;
  for_strips<T>(xs.rows, xs.cols, 3 * kPerVector, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> x_buffer, buffer;
    const T* x = strip.input(xs, x_buffer);
    const T* grad_y = strip.input(grads, buffer);
    T* grad_x = strip.output(job.grad_x, buffer);
    const Vec<T> mean = strip.per_row(means);
    const Vec<T> inverse = strip.per_row(inverses);
    const auto u = [=](auto at) { return (at.load(x) - mean) * inverse; };
    const auto g = [=](auto at) {
      return weight ? at.load(grad_y) * strip.per_column(weight, at) : at.load(grad_y);
    };
    const Vec<T> mean_g = strip.sum(g) / T(xs.cols);
    const Vec<T> mean_gu = strip.sum([=](auto at) { return g(at) * u(at); }) / T(xs.cols);
    strip.each([=](auto at) { at.store(grad_x, fnma(u(at), mean_gu, g(at) - mean_g) * inverse); });
    strip.commit(job.grad_x, buffer);
  });
}

template <class T>
void columns_backward(const NormalizeBackward<T>& job, const T* inverses) {
  const Matrix<const T> x = job.forward.x, grads = job.grad_y;
  const auto u = [=, mean = job.forward.mean](Index row, auto at) {
    return (at.load(x[row]) - at.load(mean)) * at.load(inverses);
  };
  const Scratch<T> sums(2, x.cols);
  T* sum_g = job.grad_bias ? job.grad_bias : sums.matrix()[0];
  T* sum_gu = job.grad_weight ? job.grad_weight : sums.matrix()[1];
  sum_columns(grads, sum_g);
  sum_columns<T>(
      x.rows, x.cols, kPerVector,
      [=](Index row, auto at) { return at.load(grads[row]) * u(row, at); }, sum_gu);
  if (!job.grad_x) return;
  const T share = T(1) / x.rows;
  for_cells(x, [=, grad_x = job.grad_x, weight = job.forward.weight,
                given = job.forward.given_statistics](Index row, auto at) {
    Vec<T> g = at.load(grads[row]);
    if (!given) g -= fma(u(row, at), at.load(sum_gu), at.load(sum_g)) * share;
    g *= at.load(inverses);
    at.store(grad_x[row], weight ? g * at.load(weight) : g);
  });
}

template <class T>
void compute(const NormalizeBackward<T>& job) {
  const InverseDeviations<T> inverses(job.forward);
  job.forward.by_column ? columns_backward(job, inverses.data())
                        : rows_backward(job, inverses.data());
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Normalize)
FASTCLS_FLOAT_KERNEL(NormalizeBackward)

}  // namespace fastcls
