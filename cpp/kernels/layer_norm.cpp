// Each row is read from memory once. Strips are taken a few at a time, first for their sums and
// then to be written, so that one strip's square root or sum of lanes overlaps the next one's work.
#include "kernels/layer_norm.h"

#include "core/kernel.h"
#include "core/strips.h"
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

// The sums along each row of the two values that terms(at) returns.
template <class T, class Strip>
FASTCLS_INLINE Pair<Vec<T>> two_sums(Strip strip, const auto& terms) {
  constexpr Index kBlock = 128 * kLanes<T>;  // adding in blocks keeps a long sum from drifting
  const Index size = strip.cols * Strip::kRows;
  Vec<T> first(0), second(0);
  for (Index i = 0; i < size; i += kBlock) {
    PairSums<T> sums;
    sums.add({i, std::min(size, i + kBlock)}, terms);
    first += sums.first();
    second += sums.second();
  }
  return {strip.total(first), strip.total(second)};
}

// What a strip's first pass leaves for its second.
template <class T, class Strip>
struct Pending {
  Strip strip;
  const T *x, *grad_y;
  Pair<Vec<T>> values;
};

// Calls second(first(strip)) for the strips of some rows. A long row's second call comes after the
// next row's first. Short rows share their buffers, so they cannot wait.
template <class T, class Strip, class First, class Second>
FASTCLS_INLINE void pipeline(Range rows, Index cols, const First& first, const Second& second) {
  const auto strip = [&](Index row) {
    return Strip{{row, std::min(rows.end, row + Strip::kRows)}, cols};
  };
  if constexpr (Strip::kRows > 1) {
    for (Index row = rows.begin; row < rows.end; row += Strip::kRows) second(first(strip(row)));
  } else {
    Pending<T, Strip> waiting{};
    for (Index row = rows.begin; row <= rows.end; ++row) {
      const Pending<T, Strip> ready = waiting;
      if (row < rows.end) waiting = first(strip(row));
      if (row > rows.begin) second(ready);
    }
  }
}

// Calls body with the type of strip that suits the matrix.
template <class T, class Body>
void with_strip_type(Matrix<const T> x, const Body& body) {
  if (x.cols < 4 * kLanes<T> && x.rows >= kFewestShortRows)
    return body(std::type_identity<ShortRows<T>>{});
  body(std::type_identity<LongRow<T>>{});
}

template <class T, class Strip>
[[gnu::noinline, gnu::flatten]] void normalize_rows(const LayerNorm<T> job, Range rows) {
  const T share = T(1) / static_cast<T>(job.x.cols);
  BufferOf<Strip> buffer;
  const auto measure = [&](Strip strip) {
    const T* x = strip.input(job.x, buffer);
    Vec<T> mean = strip.first_column(x);
    for (bool again = false;; again = true) {
      const auto [sum, squares] = two_sums<T>(strip, [=](auto at) {
        const Vec<T> d = at.load(x) - mean;
        return Pair<Vec<T>>{d, d * d};
      });
      const Moments<Vec<T>> moments(sum * share, squares * share);
      mean += moments.offset;
      if (again || none(moments.cancelled())) {
        const Vec<T> inverse = T(1) / sqrt(relu(moments.variance) + job.eps);
        return Pending<T, Strip>{strip, x, nullptr, {mean, inverse}};
      }
    }
  };
  pipeline<T, Strip>(rows, job.x.cols, measure, [&](const Pending<T, Strip>& pending) {
    const Strip strip = pending.strip;
    const Vec<T> mean = pending.values.first, inverse = pending.values.second;
    T* y = strip.output(job.y, buffer);
    strip.each([=, x = pending.x, weight = job.weight, bias = job.bias](auto at) {
      at.store(y, fma((at.load(x) - mean) * inverse, strip.per_column(weight, at),
                      strip.per_column(bias, at)));
    });
    strip.commit(job.y, buffer);
    strip.store_rows(job.mean, mean);
    strip.store_rows(job.inverse_deviation, inverse);
  });
}

template <class T>
void compute(LayerNorm<T> job) {
  const Index rows = job.x.rows, cols = job.x.cols;
  const Parameter<T> weight(job.weight, cols, 1), bias(job.bias, cols, 0);
  job.weight = weight.data();
  job.bias = bias.data();
  with_strip_type(job.x, [&]<class Strip>(std::type_identity<Strip>) {
    const Nanoseconds cost = 10 + 1.2 * vectors_in<T>(cols * Strip::kRows);
    parallel_for(ceil_div(rows, Strip::kRows), cost, [&](Range strips) {
      normalize_rows<T, Strip>(
          job, {strips.begin * Strip::kRows, std::min(rows, strips.end * Strip::kRows)});
    });
  });
}

// With u the normalised x and g its gradient: grad_x = (g - mean(g) - u mean(g u)) / deviation.
template <class T, class Strip>
[[gnu::noinline, gnu::flatten]] void input_gradient(const LayerNormBackward<T> job, Range rows) {
  const T share = T(1) / static_cast<T>(job.x.cols);
  BufferOf<Strip> x_buffer, buffer;
  const auto g_and_u = [&](Strip strip, const T* x, const T* grad_y) {
    return [=, mean = strip.per_row(job.mean), inverse = strip.per_row(job.inverse_deviation),
            weight = job.weight](auto at) {
      return Pair<Vec<T>>{at.load(grad_y) * strip.per_column(weight, at),
                        (at.load(x) - mean) * inverse};
    };
  };
  const auto add_up = [&](Strip strip) {
    const T *x = strip.input(job.x, x_buffer), *grad_y = strip.input(job.grad_y, buffer);
    const auto sums = two_sums<T>(strip, [read = g_and_u(strip, x, grad_y)](auto at) {
      const auto [g, u] = read(at);
      return Pair<Vec<T>>{g, g * u};
    });
    return Pending<T, Strip>{strip, x, grad_y, {sums.first * share, sums.second * share}};
  };
  pipeline<T, Strip>(rows, job.x.cols, add_up, [&](const Pending<T, Strip>& pending) {
    const Strip strip = pending.strip;
    T* grad_x = strip.output(job.grad_x, buffer);
    strip.each([=, read = g_and_u(strip, pending.x, pending.grad_y), means = pending.values,
                inverse = strip.per_row(job.inverse_deviation)](auto at) {
      const auto [g, u] = read(at);
      at.store(grad_x, fnma(u, means.second, g - means.first) * inverse);
    });
    strip.commit(job.grad_x, buffer);
  });
}

// Adds some rows' terms to the gradients of the weight and the bias, which are whole vectors long.
template <class T>
[[gnu::noinline, gnu::flatten]] void add_parameter_gradients(const LayerNormBackward<T> job,
                                                             Range rows, T* weight, T* bias) {
  const auto add = [&](Index first, auto count) {
    std::array<Vec<T>, count> mean, inverse;
    unroll<count>([&](auto i) {
      mean[i] = Vec<T>(job.mean[first + i]);
      inverse[i] = Vec<T>(job.inverse_deviation[first + i]);
    });
    for_vectors<T>(job.x.cols, [&](auto at) {
      const Whole<T> slot{at.index};
      Vec<T> weight_sum = slot.load(weight), bias_sum = slot.load(bias);
      unroll<count>([&](auto i) {
        const Vec<T> g = at.load(job.grad_y[first + i]);
        weight_sum = fma(g, (at.load(job.x[first + i]) - mean[i]) * inverse[i], weight_sum);
        bias_sum += g;
      });
      slot.store(weight, weight_sum);
      slot.store(bias, bias_sum);
    });
  };
  Index row = rows.begin;
  for (; row + 4 <= rows.end; row += 4) add(row, std::integral_constant<int, 4>{});
  for (; row < rows.end; ++row) add(row, std::integral_constant<int, 1>{});
}

template <class T>
void compute(LayerNormBackward<T> job) {
  // A block of rows has its own sums for the parameters. A piece of it fits in the level-1 cache.
  constexpr Index kPieceBytes = 8192;
  const Index rows = job.x.rows, cols = job.x.cols, padded = round_up(cols, kLanes<T>);
  const Index block_rows = rows > 1024 ? 64 : rows > 64 ? 32 : 16;
  const Index blocks = ceil_div(rows, block_rows);
  const Index piece = round_up(ceil_div(kPieceBytes / sizeof(T), cols), 4);
  const Parameter<T> weight(job.weight, cols, 1);
  job.weight = weight.data();
  const bool parameters = job.grad_weight || job.grad_bias;
  const Scratch<T> scratch(parameters ? blocks : 0, 2 * padded);
  const Matrix<T> sums = scratch.matrix();
  with_strip_type(job.x, [&]<class Strip>(std::type_identity<Strip>) {
    const Nanoseconds cost = static_cast<double>(block_rows) * (5 + 2 * vectors_in<T>(cols));
    parallel_each(blocks, cost, [&](Index block) {
      const Range own = block_of(rows, block_rows, block);
      if (parameters) fill(sums[block], sums.cols, T(0));
      for (Index row = own.begin; row < own.end; row += piece) {
        const Range some{row, std::min(own.end, row + piece)};
        if (parameters) add_parameter_gradients(job, some, sums[block], sums[block] + padded);
        if (job.grad_x) input_gradient<T, Strip>(job, some);
      }
    });
  });
  if (job.grad_weight) sum_columns<T>(sums.columns({0, cols}), job.grad_weight);
  if (job.grad_bias) sum_columns<T>(sums.columns({padded, padded + cols}), job.grad_bias);
}

}  // namespace

FASTCLS_FLOAT_KERNEL(LayerNorm)
FASTCLS_FLOAT_KERNEL(LayerNormBackward)

}  // namespace fastcls
