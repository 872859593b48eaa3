// Convolution as a matrix product. The patches of x are the rows of a matrix that is never stored:
// two tables of offsets describe it, and exchanging them transposes it for the weight's gradient.
#include "kernels/convolution_blocks.h"

namespace fastcls {
namespace {

using namespace conv;

// A thread's filters, or their gradients, as panels; and the patches that they meet.
template <class T>
class DirectKernel {
 public:
  DirectKernel(const auto& job, const BlockShape& shape)
      : columns_(job.weight, shape.x_stride[kChannel] == 1 && job.y.pixels() >= kManyPixels),
        pixels_(shape.tiles, shape.x_stride, job.sliding[0].stride, job.sliding[1].stride),
        taps_(columns_.offsets(shape.x_stride, job.sliding)),
        panels_(taps_.size(), whole_vectors<T>(shape.filters)) {}

  void load(const Images<const T>& weight) {
    for_panels<T>(weight.size[kFilter], [&](Range own) {
      run(CopyImages<T>{weight.slice(kFilter, own), columns_.view(panel(own), own.size()), true});
    });
  }

  void multiply(const Images<const T>& x, const T* bias, const Images<T>& y,
                Prefetcher& next) const {
    constexpr Index kDepth = 320;  // keeps a panel near the core, and the sums short
    const Matrix<T> out = as_matrix(y);
    const Index parts = std::max<Index>(1, ceil_div(taps_.size(), kDepth));
    for (Index part = 0; part < parts; ++part) {
      const Range depth = share_of(taps_.size(), parts, part);
      for_panels<T>(out.cols, [&](Range own) {
        multiply_panel<T>(patches(x, out.rows).columns(depth), panel(own).slice(depth),
                          out.columns(own), part == 0 ? bias + own.begin : nullptr, part > 0, next);
      });
    }
  }

  void clear() { started_ = false; }

  void add(const Images<const T>& x, const Images<const T>& grad, Prefetcher& next) {
    constexpr Index kPixels = 96;  // whose patches and gradients stay in the level-1 cache
    const Matrix<const T> rows = as_matrix(grad);
    const Index parts = ceil_div(rows.rows, kPixels);
    for (Index part = 0; part < parts; ++part) {
      const Range pixels = share_of(rows.rows, parts, part);
      for_panels<T>(rows.cols, [&](Range own) {
        multiply_panel<T>(patches(x, rows.rows).slice(pixels).transposed(),
                          rows.slice(pixels).columns(own), panel(own), nullptr, started_, next);
      });
      started_ = true;
    }
  }

  void store(const Images<T>& weight) const {
    for_panels<T>(weight.size[kFilter], [&](Range own) {
      run(CopyImages<T>{columns_.view(panel(own), own.size()), weight.slice(kFilter, own)});
    });
  }

 private:
  // From here on, reading x in its own order saves more than reordering the filters costs.
  static constexpr Index kManyPixels = 1024;

  Matrix<T> panel(Range filters) const { return panel_at(panels_.data(), taps_.size(), filters); }
  Gathered<T> patches(const Images<const T>& x, Index count) const {
    return {x.data, count, taps_.size(), pixels_.data(), taps_.data()};
  }

  FilterColumns<T> columns_;
  Offsets pixels_, taps_;
  Scratch<T> panels_;
  bool started_ = false;
};

// The panels take up to half of the level-2 cache, and a block of x and y up to a quarter.
template <class T>
Blocking blocking_for(const auto& job) {
  const Index room = level2_bytes() / Index{sizeof(T)};
  const Index depth = std::max<Index>(1, job.channels() * job.taps());
  const Index filters = std::clamp<Index>(room / 2 / depth, 32, 512);
  const Index pixel = job.channels() + std::min(filters, job.filters());
  return {.most_filters = filters,
          .usual_tiles = std::clamp<Index>(room / 4 / pixel, 96, 256),
          .least_tiles = 48,
          .layout = Layout::pixels,
          .store_cost = 0.4};
}

template <class T>
void compute(const Direct<Convolution<T>>& direct) {
  convolve_blocks<DirectKernel<T>>(direct.job, direct.cost, blocking_for<T>(direct.job));
}

template <class T>
void compute(const Direct<WeightGradient<T>>& direct) {
  sum_blocks<DirectKernel<T>>(direct.job, direct.cost, blocking_for<T>(direct.job));
}

}  // namespace

FASTCLS_CONVOLUTION_KERNEL(Direct, Convolution)
FASTCLS_CONVOLUTION_KERNEL(Direct, conv::WeightGradient)

}  // namespace fastcls
