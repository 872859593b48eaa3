// Each row is read from memory once. Its second pass, which writes, finds it in the cache.
#include "kernels/layer_norm.h"

#include <cmath>

#include "core/kernel.h"
#include "kernels/cover.h"
#include "kernels/moments.h"

namespace fastcls {
namespace {

// A weight or bias, or a stand-in if it is absent, which spares the loops a test.
template <class T>
class Parameter {
 public:
  Parameter(const T* given, Index cols, T otherwise) : own_(given ? 0 : cols), data_(given) {
    if (given) return;
    fill(own_.data(), cols, otherwise);
    data_ = own_.data();
  }

  const T* data() const { return data_; }

 private:
  Scratch<T> own_;
  const T* data_;
};

// The sums along a row of the two values that terms(at) returns.
template <class T>
FASTCLS_INLINE Pair<T> two_sums(Index cols, const auto& terms) {
  constexpr Index kBlock = 256 * kLanes<T>;  // adding in blocks keeps a long sum from drifting
  Pair<T> total{};
  for (Index i = 0; i < cols; i += kBlock) {
    PairSums<T> sums;
    sums.add({i, std::min(cols, i + kBlock)}, terms);
    total.first += reduce_add(sums.first());
    total.second += reduce_add(sums.second());
  }
  return total;
}

// Calls second(row, first(row)) for each row. A row's second call comes after the next row's first,
// which hides the wait for its sums.
template <class T, class First, class Second>
FASTCLS_INLINE void pipeline(Range rows, const First& first, const Second& second) {
  Pair<T> waiting{};
  for (Index row = rows.begin; row <= rows.end; ++row) {
    const Pair<T> ready = waiting;
    if (row < rows.end) waiting = first(row);
    if (row > rows.begin) second(row - 1, ready.first, ready.second);
  }
}

template <class T>
[[gnu::noinline, gnu::flatten]] void normalize_rows(const LayerNorm<T> job, Range rows) {
  const Index cols = job.x.cols;
  const T share = T(1) / static_cast<T>(cols);
  const auto moments_around = [&](const T* x, T shift) {
    const Pair<T> sums = two_sums<T>(cols, [=](auto at) {
      const Vec<T> d = at.load(x) - shift;
      return Pair<Vec<T>>{d, d * d};
    });
    return Moments<T>(sums.first * share, sums.second * share);
  };
  const auto measure = [&](Index row) {
    const T* x = job.x[row];
    T shift = *x;
    Moments<T> moments = moments_around(x, shift);
    if (moments.cancelled()) [[unlikely]] {
      shift += moments.offset;
      moments = moments_around(x, shift);
    }
    return Pair<T>{shift + moments.offset,
                   1 / std::sqrt(std::max(moments.variance, T(0)) + job.eps)};
  };
  pipeline<T>(rows, measure, [&](Index row, T mean, T inverse) {
    job.mean[row] = mean;
    job.inverse_deviation[row] = inverse;
    cover<T>({0, cols}, [&, x = job.x[row], y = job.y[row]](auto at) {
      at.store(y, fma((at.load(x) - mean) * inverse, at.load(job.weight), at.load(job.bias)));
    });
  });
}

template <class T>
void compute(LayerNorm<T> job) {
  const Parameter<T> weight(job.weight, job.x.cols, 1), bias(job.bias, job.x.cols, 0);
  job.weight = weight.data();
  job.bias = bias.data();
  parallel_for(job.x.rows, 10 + 1.2 * vectors_in<T>(job.x.cols),
               [&](Range rows) { normalize_rows(job, rows); });
}

// With u the normalised x and g = weight grad_y: grad_x = inverse (g - mean(g) - u mean(g u)).
// Adds these rows' terms to the sums for the weight and the bias, which are whole vectors long.
template <class T>
[[gnu::noinline, gnu::flatten]] void rows_backward(const LayerNormBackward<T> job, Range rows,
                                                   T* weight_sums, T* bias_sums) {
  const Index cols = job.x.cols;
  const T share = T(1) / static_cast<T>(cols);
  const auto add_up = [&](Index row) {
    const T *x = job.x[row], *grad_y = job.grad_y[row];
    const T mean = job.mean[row], inverse = job.inverse_deviation[row];
    return two_sums<T>(cols, [&](auto at) {
      const Vec<T> grad = at.load(grad_y), product = grad * ((at.load(x) - mean) * inverse);
      const Vec<T> weight = at.load(job.weight);
      const Whole<T> slot{at.index};
      slot.store(weight_sums, slot.load(weight_sums) + product);
      slot.store(bias_sums, slot.load(bias_sums) + grad);
      return Pair<Vec<T>>{grad * weight, product * weight};
    });
  };
  pipeline<T>(rows, add_up, [&](Index row, T sum_g, T sum_gu) {
    if (!job.grad_x) return;
    const T *x = job.x[row], *grad_y = job.grad_y[row];
    const T mean = job.mean[row], inverse = job.inverse_deviation[row];
    const T mean_g = sum_g * share, slope = sum_gu * share * inverse;
    cover<T>({0, cols}, [&, grad_x = job.grad_x[row]](auto at) {
      const Vec<T> centred = fms(at.load(grad_y), at.load(job.weight), Vec<T>(mean_g));
      at.store(grad_x, fnma(at.load(x) - mean, Vec<T>(slope), centred) * inverse);
    });
  });
}

template <class T>
void compute(LayerNormBackward<T> job) {
  const Index rows = job.x.rows, cols = job.x.cols, padded = round_up(cols, kLanes<T>);
  const Parameter<T> weight(job.weight, cols, 1);
  job.weight = weight.data();
  // Each block of rows has its own sums for the parameters.
  const Index block_rows = std::clamp<Index>(rows / 16, 16, 128),
              blocks = ceil_div(rows, block_rows);
  const Scratch<T> scratch(blocks, 2 * padded);
  const Matrix<T> sums = scratch.matrix();
  const Nanoseconds cost = static_cast<double>(block_rows) * (10 + 2 * vectors_in<T>(cols));
  parallel_each(blocks, cost, [&](Index block) {
    fill(sums[block], sums.cols, T(0));
    rows_backward(job, block_of(rows, block_rows, block), sums[block], sums[block] + padded);
  });
  if (job.grad_weight) sum_columns<T>(sums.columns({0, cols}), job.grad_weight);
  if (job.grad_bias) sum_columns<T>(sums.columns({padded, padded + cols}), job.grad_bias);
}

}  // namespace

FASTCLS_FLOAT_KERNEL(LayerNorm)
FASTCLS_FLOAT_KERNEL(LayerNormBackward)

}  // namespace fastcls
