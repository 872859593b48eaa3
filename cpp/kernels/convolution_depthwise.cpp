// Convolution in which each channel has a filter of its own. It is the direct product with a vector
// of channels in place of each number.
#include "kernels/convolution_blocks.h"

namespace fastcls {
namespace {

using namespace conv;

// Row i of c = row i of `start` + the sum over k of row k of b times the elements from a(i, k) on.
template <class T, int Rows>
FASTCLS_FLATTEN void multiply_rows(const Gathered<T>& a, const Matrix<const T>& b,
                                   const Matrix<const T>& start, const Matrix<T>& c) {
  const Cursor<Gathered<T>, Rows> rows(a, 0);
  for (Whole<T> at{0}; at.index < c.cols; at.index += kLanes<T>) {
    std::array<Vec<T>, Rows> sums;
    sums.fill(Vec<T>(0));
    for (Index k = 0; k < a.cols; ++k) {
      const Vec<T> factor = at.load(b[k]);
      const Whole<T> tap{at.index + a.col_offsets[k]};
      unroll<Rows>([&](auto r) { sums[r] = fma(tap.load(rows.rows[r]), factor, sums[r]); });
    }
    const Matrix<const T> from = start;  // copies that the stores cannot alias
    const Matrix<T> to = c;
    unroll<Rows>([&](auto r) { at.store(to[r], sums[r] + at.load(from[r])); });
  }
}

template <class T>
void multiply_lanes(const Gathered<T>& a, Matrix<const T> b, Matrix<const T> start, Matrix<T> c,
                    Prefetcher& next) {
  constexpr int kMostRows = 9;
  constexpr Index kLinesPerCall = 48;
  static constexpr auto kByRows = []<int... i>(std::integer_sequence<int, i...>) {
    return std::array{&multiply_rows<T, i + 1>...};
  }(std::make_integer_sequence<int, kMostRows>{});
  for (Index first = 0; first < a.rows; first += kMostRows) {
    const Range own{first, std::min(a.rows, first + kMostRows)};
    next.fetch(kLinesPerCall);
    kByRows[own.size() - 1](a.slice(own), b, start.slice(own), c.slice(own));
  }
}

template <class T>
class DepthwiseKernel {
 public:
  DepthwiseKernel(const auto& job, const BlockShape& shape)
      : columns_(job.weight),
        pixels_(shape.tiles, shape.x_stride, job.sliding[0].stride, job.sliding[1].stride),
        taps_(columns_.offsets(shape.x_stride, job.sliding)),
        filters_(taps_.size(), whole_vectors<T>(shape.filters)) {}

  void load(const Images<const T>& weight) {
    run(CopyImages<T>{weight, columns_.view(filters_.matrix(), weight.size[kFilter]), true});
  }

  void multiply(const Images<const T>& x, const T* bias, const Images<T>& y,
                Prefetcher& next) const {
    const Matrix<T> out = as_matrix(y);
    multiply_lanes<T>(patches(x, out.rows), filters_.matrix(), {bias, out.rows, out.cols, 0}, out,
                      next);
  }

  void clear() { fill(filters_.data(), filters_.matrix().size(), T(0)); }

  void add(const Images<const T>& x, const Images<const T>& grad, Prefetcher& next) {
    constexpr Index kPixels = 32;  // which stay in the level-1 cache from one vector to the next
    const Matrix<const T> rows = as_matrix(grad);
    const Matrix<T> sums = filters_.matrix().columns({0, rows.cols});
    for (Index i = 0; i < ceil_div(rows.rows, kPixels); ++i) {
      const Range own = block_of(rows.rows, kPixels, i);
      multiply_lanes<T>(patches(x, rows.rows).slice(own).transposed(), rows.slice(own), sums, sums,
                        next);
    }
  }

  void store(const Images<T>& weight) const {
    run(CopyImages<T>{columns_.view(filters_.matrix(), weight.size[kFilter]), weight});
  }

 private:
  Gathered<T> patches(const Images<const T>& x, Index count) const {
    return {x.data, count, taps_.size(), pixels_.data(), taps_.data()};
  }

  FilterColumns<T> columns_;
  Offsets pixels_, taps_;
  Scratch<T> filters_;
};

// The same job with all filters in one group.
template <class Job>
Job ungrouped(Job job) {
  job.weight.size[kFilter] = std::exchange(job.groups, 1);
  job.weight.stride[kFilter] = job.group_stride;
  return job;
}

template <class T>
Blocking blocking_for(Index channels) {
  constexpr Index kMostChannels = 96;
  const Index room = level2_bytes() / Index{sizeof(T)};
  return {.most_filters = kMostChannels,
          .usual_tiles = room / 4 / std::clamp<Index>(channels, 32, kMostChannels),
          .least_tiles = 64,
          .depthwise = true,
          .store_cost = 0.5};
}

template <class T>
void compute(const Depthwise<Convolution<T>>& depthwise) {
  convolve_blocks<DepthwiseKernel<T>>(ungrouped(depthwise.job), depthwise.cost,
                                      blocking_for<T>(depthwise.job.groups));
}

template <class T>
void compute(const Depthwise<WeightGradient<T>>& depthwise) {
  sum_blocks<DepthwiseKernel<T>>(ungrouped(depthwise.job), depthwise.cost,
                                 blocking_for<T>(depthwise.job.groups));
}

}  // namespace

FASTCLS_CONVOLUTION_KERNEL(Depthwise, Convolution)
FASTCLS_CONVOLUTION_KERNEL(Depthwise, conv::WeightGradient)

}  // namespace fastcls
