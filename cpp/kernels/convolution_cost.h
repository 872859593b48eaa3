// What each algorithm would take for a convolution, on one core. The estimates depend on the
// shapes and on how much of a gradient is zero, never on the threads. The constants were measured
// on an AMD Zen 3 with AVX2. On a Zen 5 with AVX-512 every algorithm takes about 0.7 of them.
#pragma once

#include "kernels/convolution_staging.h"
#include "kernels/gemm_pairs.h"

namespace fastcls::conv::inline FASTCLS_ISA {

struct Choice {
  Algorithm algorithm;
  Nanoseconds cost;
};

constexpr std::array<Index, 2> points_of(Algorithm winograd) {
  if (winograd == Algorithm::winograd_8) return {1, 8};
  return winograd == Algorithm::winograd_4x4 ? std::array<Index, 2>{4, 4}
                                             : std::array<Index, 2>{6, 6};
}

template <class T>
class Costs {
 public:
  explicit Costs(const auto& job)
      : y_(job.y.size),
        weight_(job.weight.size),
        groups_(static_cast<double>(job.groups)),
        channels_(static_cast<double>(job.channels())),
        filters_(static_cast<double>(job.filters())),
        taps_(static_cast<double>(job.taps())),
        pixels_(static_cast<double>(job.y.pixels())),
        channel_vectors_(vectors_in<T>(job.channels())),
        filter_vectors_(vectors_in<T>(job.filters())),
        preparations_((few_pixels(job) && job.filters() >= 64) || job.groups > 1 ? 1 : 2),
        sliding_(job.sliding),
        x_in_planes_(job.x.stride[kChannel] != 1 || job.x.size[kChannel] == 1),
        y_in_planes_(job.y.stride[kChannel] != 1 || job.y.size[kChannel] == 1),
        allows_bfloat16_(std::is_same_v<T, float> && job.precision == Precision::bfloat16),
        sums_pixels_(!std::is_const_v<std::remove_pointer_t<decltype(job.weight.data)>>) {}

  // The cheapest algorithm that reads every element, or the wanted one if it applies.
  Choice dense(Algorithm wanted) const {
    Choice best{Algorithm::direct, direct()};
    const auto consider = [&](Algorithm algorithm, Nanoseconds cost) {
      if (best.algorithm != wanted && cost < kNever && (algorithm == wanted || cost < best.cost)) {
        best = {algorithm, cost};
      }
    };
    consider(Algorithm::depthwise, depthwise());
    consider(Algorithm::planar, planar());
    for (const auto kind :
         {Algorithm::winograd_8, Algorithm::winograd_4x4, Algorithm::winograd_6x6}) {
      consider(kind, winograd(points_of(kind)));
    }
    // With fewer channels the pairs of a pixel are mostly padding, which the estimate leaves out.
    constexpr double kFewestPairedChannels = 6;
    if (channels_ >= kFewestPairedChannels || wanted == Algorithm::bfloat16)
      consider(Algorithm::bfloat16, bfloat16() / kMostBfloat16Share);
    return best;
  }

  Nanoseconds direct() const {
    const double depth = channels_ * taps_;
    return groups_ *
           (product(pixels_, depth) + staging() + kMove * depth * filter_vectors_ * preparations_);
  }

  // The cost of either gradient, if this share of the output's gradient is not zero.
  Nanoseconds sparse(double density) const {
    constexpr Nanoseconds kPerEntry = 4, kPerVector = 0.26, kScan = 0.5;
    constexpr Index kMostFilters = 1 << 20;
    if (groups_ > 1 || channels_ == 0 || weight_[kFilter] > kMostFilters) return kNever;
    const double patch = taps_ * channel_vectors_;
    double window = static_cast<double>(y_[kImage]);  // the pixels of x with their margins
    for (const int axis : {kRow, kCol}) {
      const Sliding& own = sliding_[axis - kRow];
      window *=
          static_cast<double>(own.span(y_[axis], weight_[axis]) + own.span(1, weight_[axis]) - 1);
    }
    const double far = patch * filters_ * sizeof(Vec<T>) > 7e5 ? 2 : 1;  // beyond the level-2 cache
    return kSetup +
           pixels_ * (density * filters_ * (kPerEntry + kPerVector * far * patch) +
                      kScan * (filter_vectors_ + 4)) +
           kScan * window * channel_vectors_ + 2 * kMove * patch * filters_ * preparations_;
  }

  static constexpr Nanoseconds kNever = kInfinity<double>;

 private:
  static constexpr Nanoseconds kFma = 0.17;    // one vector's multiplication and addition
  static constexpr Nanoseconds kMove = 1.2;    // moving one vector to another layout
  static constexpr Nanoseconds kSetup = 2000;  // what others take to start, beyond the direct one

  bool strided() const { return sliding_[0].stride > 1 || sliding_[1].stride > 1; }
  bool dilated() const { return sliding_[0].dilation > 1 || sliding_[1].dilation > 1; }

  // The cost of moving y through a channels-last buffer, where it cannot be written in place.
  Nanoseconds staging() const {
    const double moves = y_in_planes_ ? 2 : weight_[kFilter] % kLanes<T> != 0 ? 1 : 0;
    return moves * kMove * pixels_ * filter_vectors_;
  }

  Nanoseconds planar() const {
    constexpr double kMostWeights = 4096;  // their gradients take a vector each
    if (strided() || channels_ * taps_ * filters_ > kMostWeights) return kNever;
    const auto width = static_cast<double>(sliding_[1].span(y_[kCol], weight_[kCol]));
    const double vectors =
        static_cast<double>(y_[kImage]) * (static_cast<double>(y_[kRow]) * width / kLanes<T> + 3);
    // Most loads cross a cache line, which sets the pace with few filters.
    const double arithmetic = kFma * vectors * (channels_ * taps_ + 3) * std::max(2.5, filters_);
    const auto copy = [&](bool in_planes, double channels, double channel_vectors) {
      return in_planes ? kMove * vectors * channels / 2 : kMove * pixels_ * channel_vectors;
    };
    return kSetup + groups_ * (arithmetic + copy(x_in_planes_, channels_, channel_vectors_) +
                               copy(y_in_planes_, filters_, filter_vectors_));
  }

  Nanoseconds product(double rows, double depth) const {
    // A tile that is one vector wide waits for its loads.
    return kFma * rows * (depth + 3) * std::max(1.25, filter_vectors_);
  }

  // Winograd's algorithm has no such form, since its transforms would magnify the rounding.
  Nanoseconds bfloat16() const {
    if (!allows_bfloat16_ || channels_ == 0) return kNever;
    // A weight's gradient pairs the pixels of a row, and the other products pair channels.
    const Index paired = sums_pixels_ ? y_[kCol] : weight_[kChannel];
    const double share = static_cast<double>(stored_depth(paired)) / static_cast<double>(paired);
    const double depth = channels_ * taps_;
    // A tile that is one vector wide also waits for its sums, which take longer than an FMA's.
    const double arithmetic = product(pixels_, depth * share) * (filter_vectors_ < 2 ? 1.2 : 1);
    // Every pixel of x is converted, with a block's margins, after any change of layout.
    const double inputs = 1.5 * pixels_ * static_cast<double>(sliding_[0].stride) *
                          static_cast<double>(sliding_[1].stride);
    const double converted = inputs * channel_vectors_ * (x_in_planes_ ? 2 : 1) +
                             (sums_pixels_ ? pixels_ * filter_vectors_ : 0);
    return kSetup + groups_ * (arithmetic + staging() +
                               kMove * (converted + 3 * depth * filter_vectors_ * preparations_));
  }

  Nanoseconds depthwise() const {
    if (channels_ != 1 || filters_ != 1) return kNever;
    return 2 * kFma * (pixels_ + 8) * (taps_ + 4) * std::ceil(groups_ / kLanes<T>);
  }

  Nanoseconds winograd(std::array<Index, 2> points) const {
    constexpr Nanoseconds kPerTile = 0.9, kPerFilter = 1.2;  // of a transform, per point and vector
    const Index height = points[0] + 1 - weight_[kRow], width = points[1] + 1 - weight_[kCol];
    if (strided() || dilated() || channels_ == 0 || height < 1 || width < 2 || taps_ == 1)
      return kNever;
    const auto tiles =
        static_cast<double>(y_[kImage] * ceil_div(y_[kRow], height) * ceil_div(y_[kCol], width));
    const double inputs = channel_vectors_ * std::ceil(filters_ / 128);
    const double per_point =
        product(tiles, channels_) * 1.1 + kPerTile * tiles * (inputs + filter_vectors_);
    const auto count = static_cast<double>(points[0] * points[1]);
    const double per_filter = (kPerFilter * count + kMove * taps_) * preparations_;
    return kSetup +
           groups_ * (count * per_point + staging() + per_filter * channels_ * filter_vectors_);
  }

  Sizes y_, weight_;
  double groups_, channels_, filters_, taps_, pixels_, channel_vectors_, filter_vectors_;
  double preparations_;  // how many threads typically prepare each filter
  std::array<Sliding, 2> sliding_;
  bool x_in_planes_, y_in_planes_, allows_bfloat16_;
  bool sums_pixels_;  // whether the job is a weight's gradient
};

// The share of elements that are not zero, from a fixed sample of them. It is never 0. Most
// samples miss the cache, so the count stops once the share is sure to be over `enough`.
template <class T>
double sample_density(const Images<const T>& images, double enough) {
  constexpr int kSamples = 512, kAtOnce = 32;
  int found = 1;
  std::uint64_t state = 1;
  for (int i = 0; i < kSamples; ++i) {
    if (i % kAtOnce == 0 && found > enough * kSamples) break;
    state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's generator
    Index offset = 0;
    for (int axis = 0; axis < 4; ++axis) {
      const double fraction = static_cast<double>(state >> (52 - 12 * axis) & 4095) / 4096;
      offset += static_cast<Index>(fraction * static_cast<double>(images.size[axis])) *
                images.stride[axis];
    }
    found += images.data[offset] != 0;
  }
  return static_cast<double>(found) / kSamples;
}

}  // namespace fastcls::conv::inline FASTCLS_ISA
