// Each direction makes two passes: one for sums per channel, and one that writes. The array is cut
// into parts with statistics of their own, so that the second pass finds a part still in the cache.
#include "kernels/channel_norm.h"

#include "kernels/channel_walk.h"
#include "kernels/moments.h"

namespace fastcls {
namespace {

// Whole groups of channels, of one sample for group norm and of all samples for batch norm. There
// each channel counts as a group.
struct Part {
  Range samples, channels;
  Index group_size;  // in channels
  Index statistics;  // the place of its first group's
  double count;      // the values in each group

  Index groups() const { return channels.size() / group_size; }

  // Calls body(group, its channels), both counted from the start of the part.
  template <class Body>
  FASTCLS_INLINE void for_groups(const Body& body) const {
    const Index number = groups(), size = group_size;
    if (size == 1) {  // a loop of its own, which the compiler can vectorise
      for (Index group = 0; group < number; ++group) body(group, Range{group, group + 1});
    } else {
      for (Index group = 0; group < number; ++group)
        body(group, Range{group * size, (group + 1) * size});
    }
  }

  // Gives each channel its group's value.
  template <class T>
  void spread(const T* per_group, T* per_channel) const {
    for_groups([=](Index group, Range own) {
      std::fill_n(per_channel + own.begin, own.size(), per_group[group]);
    });
  }
};

// Calls body(part, walk) for parts that cover the array.
template <class T, class Body>
void for_parts(const ChannelNormInputs<T>& inputs, const Body& body) {
  constexpr Index kLeastElements = 8192, kColumns = 1024;
  const ChannelShape& shape = inputs.shape;
  const Index samples = inputs.groups > 0 ? 1 : shape.samples;
  const Index groups = inputs.groups > 0 ? inputs.groups : shape.channels;
  const Index size = shape.channels / groups, count = samples * size * shape.pixels;
  // Small planes of many samples are far apart, and are better read a sample at a time.
  const bool by_column =
      shape.channels_last || shape.pixels < kLanes<T> || (shape.pixels < 256 && samples >= 16);
  const Index wanted =
      by_column ? ceil_div(kColumns, size * shape.pixels) : ceil_div(kLeastElements, count);
  const bool one_part = shape.channels_last || !(inputs.training || by_column);
  const Index together = one_part ? groups : std::min(groups, wanted);
  const Index across = ceil_div(groups, together), parts = shape.samples / samples * across;
  const auto visit = [&](Index i) {
    const Range own = block_of(groups, together, i % across);
    const Part part{block_of(shape.samples, samples, i / across),
                    {own.begin * size, own.end * size},
                    size,
                    i / across * groups + own.begin,
                    static_cast<double>(count)};
    if (by_column) return body(part, ColumnWalk<T>(shape, part.samples, part.channels));
    body(part, PlaneWalk<T>(shape, part.samples, part.channels));
  };
  // Threads take whole parts if that keeps them all busy. Otherwise they share each part.
  if (parts % thread_count() == 0 || parts >= 4 * thread_count())
    return parallel_each(parts, 200 + 1.5 * vectors_in<T>(together * count), visit);
  for (Index i = 0; i < parts; ++i) visit(i);
}

// The values per channel that turn x into y.
template <class T>
class Affine {
 public:
  Affine(const ChannelNormInputs<T>& inputs, const Part& part, const T* mean, const T* inverse)
      : values_(3, part.channels.size()) {
    const Matrix<T> values = values_.matrix();
    const T* weight = advance(inputs.weight, part.channels.begin);
    const T* bias = advance(inputs.bias, part.channels.begin);
    part.spread(mean, values[0]);
    part.spread(inverse, values[1]);
    for_vectors<T>(values.cols, [=](auto at) {
      if (weight) at.store(values[1], at.load(values[1]) * at.load(weight));
      at.store(values[2], bias ? at.load(bias) : Vec<T>(0));
    });
  }

  const T* mean() const { return values_.matrix()[0]; }
  const T* scale() const { return values_.matrix()[1]; }
  const T* bias() const { return values_.matrix()[2]; }

 private:
  Scratch<T> values_;
};

// Calls body with a flag as a constant.
template <class Body>
void with_constant(bool flag, const Body& body) {
  flag ? body(std::true_type{}) : body(std::false_type{});
}

// Writes the mean and the biased variance of each group of a part.
template <class T>
void measure(const T* x, const ChannelShape& shape, const Part& part, const auto& walk, T* mean,
             T* variance) {
  const T* first = x + (part.samples.begin * shape.channels + part.channels.begin) * shape.pixels;
  const Index step = shape.channels_last ? 1 : shape.pixels, groups = part.groups();
  part.for_groups([=](Index group, Range own) { mean[group] = first[own.begin * step]; });
  const Scratch<T> shifts(part.channels.size());
  const Scratch<double> scratch(2, part.channels.size());
  double *sums = scratch.matrix()[0], *squares = scratch.matrix()[1];
  const double share = 1 / part.count;
  for (int pass = 0; pass < 2; ++pass) {
    part.spread(mean, shifts.data());
    walk.sum(PerChannel<T, 1>{shifts.data()},
             [x](Index start, auto at, const auto& shift) {
               const Vec<T> d = at.load(x + start) - shift[0];
               return Pair<Vec<T>>{d, d * d};
             },
             {sums, squares});
    part.for_groups([=](Index group, Range own) {
      double sum = sums[own.begin], square = squares[own.begin];
      for (Index c = own.begin + 1; c < own.end; ++c) {
        sum += sums[c];
        square += squares[c];
      }
      sums[group] = sum;
      squares[group] = square;
    });
    Index cancelled = 0;
#pragma omp simd reduction(+ : cancelled)
    for (Index group = 0; group < groups; ++group) {
      const Moments<double> moments(sums[group] * share, squares[group] * share);
      cancelled += moments.cancelled() ? 1 : 0;
      mean[group] = static_cast<T>(mean[group] + moments.offset);
      variance[group] = static_cast<T>(moments.variance < 0 ? 0 : moments.variance);
    }
    if (cancelled == 0) break;
  }
}

template <class T>
void measure(const ChannelNormInputs<T>& inputs, const Part& part, const auto& walk, T* mean,
             T* variance) {
  const ChannelShape& shape = inputs.shape;
  const Index size = part.group_size, run = size * shape.pixels;
  if (shape.channels_last || size == 1 || run < kLanes<T>)
    return measure(inputs.x, shape, part, walk, mean, variance);
  // A row-major group is one run of memory, so it is measured as one channel.
  const ChannelShape joined{shape.samples, inputs.groups, run, false};
  const Range groups{part.channels.begin / size, part.channels.end / size};
  measure(inputs.x, joined, {part.samples, groups, 1, part.statistics, part.count},
          PlaneWalk<T>(joined, part.samples, groups), mean, variance);
}

template <class T>
void compute(const ChannelNorm<T>& job) {
  for_parts(job.inputs, [&](const Part& part, const auto& walk) {
    T *mean = job.mean + part.statistics, *inverse = job.inverse_deviation + part.statistics;
    T* running_mean = advance(job.running_mean, part.statistics);
    T* running_variance = advance(job.running_variance, part.statistics);
    // `inverse` holds the variances until the loop below.
    if (job.inputs.training) measure(job.inputs, part, walk, mean, inverse);
    const auto unbiased = static_cast<T>(part.count / (part.count - 1));
    for_vectors<T>(part.groups(), [&](auto at) {
      const Vec<T> variance = at.load(job.inputs.training ? inverse : running_variance);
      at.store(inverse, T(1) / sqrt(variance + job.eps));
      const auto track = [&](T* running, Vec<T> value) {
        at.store(running, at.load(running) * (1 - job.momentum) + value * job.momentum);
      };
      if (!job.inputs.training) {
        at.store(mean, at.load(running_mean));
      } else if (running_mean) {
        track(running_mean, at.load(mean));
        track(running_variance, variance * unbiased);
      }
    });
    const Affine<T> affine(job.inputs, part, mean, inverse);
    // Without a ReLU the floor is -inf. Either way `max` keeps a NaN.
    const T floor = job.inputs.relu ? 0 : -kInfinity<T>;
    walk.each(PerChannel<T, 3>{affine.mean(), affine.scale(), affine.bias()},
              [x = job.inputs.x, y = job.y, floor](Index start, auto at, const auto& values) {
                const auto& [centre, scale, bias] = values;
                at.store(y + start,
                         max(fma(at.load(x + start) - centre, scale, bias), Vec<T>(floor)));
              });
  });
}

// With g the gradient before the ReLU, d = x - mean, and means taken over a group:
// grad_x = inverse (weight g - mean(weight g) - d inverse^2 mean(weight g d)).
// `grad_weight` and `grad_bias` get this part's sums for its channels.
template <class T>
void part_backward(const ChannelNormBackward<T>& job, const Part& part, const auto& walk,
                   auto has_relu, T* grad_weight, T* grad_bias) {
  const Index channels = part.channels.size();
  const T *inverse = job.inverse_deviation + part.statistics, *x = job.inputs.x;
  const Affine<T> affine(job.inputs, part, job.mean + part.statistics, inverse);
  const auto gradient_and_d = [x, grad_y = job.grad_y](Index start, auto at, const auto& values) {
    const Vec<T> g = at.load(grad_y + start), d = at.load(x + start) - values[0];
    if constexpr (!decltype(has_relu)::value) return Pair<Vec<T>>{g, d};
    return Pair<Vec<T>>{select(fma(d, values[1], values[2]) <= T(0), Vec<T>(0), g), d};
  };
  const Scratch<double> scratch(2, channels);
  const Pair<double*> sums{scratch.matrix()[0], scratch.matrix()[1]};
  if (job.inputs.training || grad_weight || grad_bias) {
    walk.sum(
        PerChannel<T, 3>{affine.mean(), affine.scale(), affine.bias()},
        [=](Index start, auto at, const auto& values) {
          const auto [g, d] = gradient_and_d(start, at, values);
          return Pair<Vec<T>>{g, g * d};
        },
        sums);
  }
  if (grad_bias) std::copy_n(sums.first, channels, grad_bias);
  if (grad_weight) {
    part.for_groups([=](Index group, Range own) {
      const double own_inverse = inverse[group];
      for (Index c = own.begin; c < own.end; ++c)
        grad_weight[c] = static_cast<T>(sums.second[c] * own_inverse);
    });
  }
  T* grad_x = job.grad_x;
  if (!grad_x) return;
  if (!job.inputs.training) {
    return walk.each(PerChannel<T, 3>{affine.mean(), affine.scale(), affine.bias()},
                     [=](Index start, auto at, const auto& values) {
                       at.store(grad_x + start,
                                gradient_and_d(start, at, values).first * values[1]);
                     });
  }
  const Scratch<T> terms(2, channels);
  T *constant = terms.matrix()[0], *slope = terms.matrix()[1];
  const T* scale = affine.scale();
  const double share = -1 / part.count;
  part.for_groups([=](Index group, Range own) {
    Pair<double> total{};
    for (Index c = own.begin; c < own.end; ++c) {
      total.first += scale[c] * sums.first[c];
      total.second += scale[c] * sums.second[c];
    }
    std::fill_n(constant + own.begin, own.size(), static_cast<T>(total.first * share));
    std::fill_n(slope + own.begin, own.size(),
                static_cast<T>(total.second * share * inverse[group] * inverse[group]));
  });
  walk.each(PerChannel<T, 5>{affine.mean(), scale, affine.bias(), slope, constant},
            [=](Index start, auto at, const auto& values) {
              const auto [g, d] = gradient_and_d(start, at, values);
              at.store(grad_x + start, fma(g, values[1], fma(d, values[3], values[4])));
            });
}

template <class T>
void compute(const ChannelNormBackward<T>& job) {
  // Group norm's parts give a row of sums for each sample, which are added at the end.
  const bool by_sample = job.inputs.groups > 0;
  const Index channels = job.inputs.shape.channels, samples = job.inputs.shape.samples;
  const Scratch<T> weight_rows(by_sample && job.grad_weight ? samples : 0, channels);
  const Scratch<T> bias_rows(by_sample && job.grad_bias ? samples : 0, channels);
  for_parts(job.inputs, [&](const Part& part, const auto& walk) {
    const auto place = [&](T* grad, const Scratch<T>& rows) {
      return advance(grad && by_sample ? rows.matrix()[part.samples.begin] : grad,
                     part.channels.begin);
    };
    with_constant(job.inputs.relu, [&](auto has_relu) {
      part_backward(job, part, walk, has_relu, place(job.grad_weight, weight_rows),
                    place(job.grad_bias, bias_rows));
    });
  });
  if (by_sample && job.grad_weight) sum_columns<T>(weight_rows.matrix(), job.grad_weight);
  if (by_sample && job.grad_bias) sum_columns<T>(bias_rows.matrix(), job.grad_bias);
}

}  // namespace

FASTCLS_FLOAT_KERNEL(ChannelNorm)
FASTCLS_FLOAT_KERNEL(ChannelNormBackward)

}  // namespace fastcls
