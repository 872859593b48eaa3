// Convolution with its lanes along the width, for filters that are too few to fill a vector.
//
// Each channel of x and y is a plane, and their rows are equally long: those of y end in a gap. A
// tap is then one offset for the whole plane, which is treated as a single row.
#include "kernels/convolution_blocks.h"

namespace fastcls {
namespace {

using namespace conv;

// The vectors of x in a tile: as many as the registers hold beside their sums and one factor.
constexpr int vectors_for(int filters) {
  return static_cast<int>(
      std::clamp<Index>((kVectorRegisters - 1) / (filters + 1), kTileVectors, kPlanePadding));
}

// Plane f = bias[f] + the sum over k of weights[k][f] times the elements from x + taps[k] on.
template <class T, int Filters>
[[gnu::flatten, gnu::noinline]] void multiply_planes(const T* x, const Offsets& taps,
                                                     const Matrix<const T>& weights, const T* bias,
                                                     const Matrix<T>& planes) {
  const Matrix<T> y = planes;  // a copy that the stores cannot alias
  constexpr int kVectors = vectors_for(Filters);
  const std::span<const Index> offsets(taps.data(), taps.size());
  for (Index first = 0; first < y.cols; first += kVectors * kLanes<T>) {
    const auto at = [=](Index v) { return Whole<T>{first + v * kLanes<T>}; };
    Vec<T> sums[Filters][kVectors];
    unroll<Filters>(
        [&](auto f) { unroll<kVectors>([&](auto v) { sums[f][v] = Vec<T>(bias[f]); }); });
    const T* weight = weights.data;
    for (const Index offset : offsets) {
      std::array<Vec<T>, kVectors> pixels;
      unroll<kVectors>([&](auto v) { pixels[v] = at(v).load(x + offset); });
      unroll<Filters>([&](auto f) {
        const Vec<T> factor(weight[f]);
        unroll<kVectors>([&](auto v) { sums[f][v] = fma(factor, pixels[v], sums[f][v]); });
      });
      weight += weights.stride;
    }
    unroll<Filters>(
        [&](auto f) { unroll<kVectors>([&](auto v) { at(v).store(y[f], sums[f][v]); }); });
  }
}

// Vector f of row k of `totals` += the lane-wise sum of row f of `gradients` times x + taps[k].
template <class T, int Filters>
[[gnu::flatten, gnu::noinline]] void add_planes(const T* x, const Offsets& taps,
                                                const Matrix<const T>& gradients,
                                                const Matrix<T>& totals) {
  const Matrix<const T> grad = gradients;  // a copy that can stay in registers
  constexpr int kTaps = vectors_for(Filters);
  for (Index first = 0; first < taps.size(); first += kTaps) {
    std::array<const T*, kTaps> planes;  // past the end, the last tap again
    unroll<kTaps>([&](auto k) { planes[k] = x + taps[std::min(first + k, taps.size() - 1)]; });
    Vec<T> sums[Filters][kTaps];
    unroll<Filters>([&](auto f) { unroll<kTaps>([&](auto k) { sums[f][k] = Vec<T>(0); }); });
    for (Whole<T> at{0}; at.index < grad.cols; at.index += kLanes<T>) {
      std::array<Vec<T>, kTaps> pixels;
      unroll<kTaps>([&](auto k) { pixels[k] = at.load(planes[k]); });
      unroll<Filters>([&](auto f) {
        const Vec<T> factor = at.load(grad[f]);
        std::atomic_signal_fence(std::memory_order_acq_rel);  // or GCC loads it again for each tap
        unroll<kTaps>([&](auto k) { sums[f][k] = fma(factor, pixels[k], sums[f][k]); });
      });
    }
    unroll<kTaps>([&](auto k) {
      if (first + k >= taps.size()) return;
      unroll<Filters>([&](auto f) {
        const Whole<T> at{f * kLanes<T>};
        at.store(totals[first + k], at.load(totals[first + k]) + sums[f][k]);
      });
    });
  }
}

template <class T>
class PlanarKernel {
 public:
  template <class Job>
  PlanarKernel(const Job& job, const BlockShape& shape, std::atomic<bool>& finite)
      : columns_(job.weight),
        taps_(columns_.offsets(shape.x_stride, job.sliding)),
        filters_(taps_.size(), whole_vectors<T>(shape.filters)),
        totals_(std::is_same_v<Job, WeightGradient<T>> ? taps_.size() : 0,
                shape.filters * kLanes<T>),
        finite_(finite) {}

  void load(const Images<const T>& weight) {
    run(CopyImages<T>{weight, columns_.view(filters_.matrix(), weight.size[kFilter]), true});
  }

  void multiply(const Images<const T>& x, const T* bias, const Images<T>& y, Prefetcher& /*next*/) {
    for_tiles(y, [&](Index n, Range own, auto filters) {
      multiply_planes<T, filters>(x.data + n * x.stride[kImage], taps_,
                                  filters_.matrix().columns(own), bias + own.begin,
                                  planes_of(y, n).slice(own));
    });
  }

  void clear() { fill(totals_.data(), totals_.matrix().size(), T(0)); }

  void add(const Images<const T>& x, const Images<const T>& grad, Prefetcher& /*next*/) {
    for_tiles(grad, [&](Index n, Range own, auto filters) {
      add_planes<T, filters>(
          x.data + n * x.stride[kImage], taps_, planes_of(grad, n).slice(own),
          totals_.matrix().columns({own.begin * kLanes<T>, own.end * kLanes<T>}));
    });
  }

  void store(const Images<T>& weight) const {
    for (Index k = 0; k < taps_.size(); ++k) {
      for (Index f = 0; f < weight.size[kFilter]; ++f) {
        const T sum = reduce_add(Whole<T>{f * kLanes<T>}.load(totals_.matrix()[k]));
        filters_.matrix()[k][f] = sum;
        if (std::isnan(sum)) finite_ = false;  // it may come from an infinity times a gap's zero
      }
    }
    run(CopyImages<T>{columns_.view(filters_.matrix(), weight.size[kFilter]), weight});
  }

 private:
  // Calls body(image, filters, their count as a constant) for each image and each tile of filters.
  static void for_tiles(const auto& y, const auto& body) {
    const Index tiles = ceil_div(y.size[kChannel], kTileRows);
    for (Index n = 0; n < y.size[kImage]; ++n) {
      for (Index tile = 0; tile < tiles; ++tile) {
        const Range own = share_of(y.size[kChannel], tiles, tile);
        unroll<kTileRows>([&](auto i) {
          if (own.size() == i + 1) body(n, own, std::integral_constant<int, i + 1>{});
        });
      }
    }
  }

  FilterColumns<T> columns_;
  Offsets taps_;
  Scratch<T> filters_, totals_;
  std::atomic<bool>& finite_;
};

template <class T>
Blocking blocking_for(const auto& job) {
  constexpr Index kLevel1 = (32 << 10) / sizeof(T);
  return {.most_filters = job.filters(),
          .usual_tiles = std::clamp<Index>(kLevel1 / (job.channels() + kTileRows), 512, 1024),
          .least_tiles = 512,
          .layout = Layout::padded_planes,
          .store_cost = 3};
}

template <class T>
void compute(const Planar<Convolution<T>>& planar) {
  convolve_blocks<PlanarKernel<T>>(planar.job, planar.cost, blocking_for<T>(planar.job),
                                   planar.finite);
}

template <class T>
void compute(const Planar<WeightGradient<T>>& planar) {
  sum_blocks<PlanarKernel<T>>(planar.job, planar.cost, blocking_for<T>(planar.job), planar.finite);
}

}  // namespace

FASTCLS_CONVOLUTION_KERNEL(Planar, Convolution)
FASTCLS_CONVOLUTION_KERNEL(Planar, conv::WeightGradient)

}  // namespace fastcls
