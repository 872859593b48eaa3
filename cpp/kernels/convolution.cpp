// Puts a convolution in its simplest form, and gives it to the algorithm that costs least.
#include "kernels/convolution.h"

#include "kernels/convolution_cost.h"

namespace fastcls {
namespace {

using namespace conv;

// An axis of size 1 may have any stride. Gives it the one that it would have in a channels-last
// array, so that tests of the layout need no special case.
template <class T>
void settle_strides(Images<T>& images) {
  const Sizes& size = images.size;
  Sizes& stride = images.stride;
  if (size[kChannel] <= 1) stride[kChannel] = 1;
  if (size[kCol] == 1) {
    stride[kCol] = size[kRow] > 1     ? stride[kRow]
                   : size[kImage] > 1 ? stride[kImage]
                                      : size[kChannel];
  }
  if (size[kRow] == 1) stride[kRow] = size[kCol] * stride[kCol];
  if (size[kImage] == 1) stride[kImage] = size[kRow] * stride[kRow];
}

// Leaves out the taps that only ever meet padding, as most do on a tiny image.
template <class Job>
void trim_taps(Job& job) {
  for (const int axis : {kRow, kCol}) {
    Sliding& own = job.sliding[axis - kRow];
    const Index before = own.padding - (job.y.size[axis] - 1) * own.stride;
    const Index taps = job.weight.size[axis];
    const Index first = std::clamp<Index>(ceil_div(before, own.dilation), 0, taps - 1);
    const Index end =
        std::clamp(ceil_div(job.x.size[axis] + own.padding, own.dilation), first + 1, taps);
    job.weight = job.weight.slice(axis, {first, end});
    own.padding -= first * own.dilation;
  }
}

template <class T>
Images<T> contiguous(T* data, const Sizes& size) {
  const Index plane = size[kRow] * size[kCol];
  return {data, size, {size[kChannel] * plane, plane, size[kCol], 1}};
}

// Views the same arrays in the form that the algorithms are best at.
template <class X, class W, class Y>
void simplify(Operands<X, W, Y>& job) {
  auto& [x, weight, y, sliding, groups, group_stride, precision] = job;
  // A filter as wide as an image of one channel, as over word vectors: its columns are channels.
  if (x.size[kChannel] == 1 && weight.size[kCol] == x.size[kCol] && y.size[kCol] == 1 &&
      sliding[1].padding == 0 && sliding[1].dilation == 1) {
    x = x.swapped(kChannel, kCol);
    weight = weight.swapped(kChannel, kCol);
  }
  // An image of one column is treated as a sequence, which is an image of one row.
  if (x.size[kCol] == 1 && y.size[kCol] == 1 && weight.size[kCol] == 1) {
    x = x.swapped(kRow, kCol);
    weight = weight.swapped(kRow, kCol);
    y = y.swapped(kRow, kCol);
    std::swap(sliding[0], sliding[1]);
  }
  for (const int axis : {kRow, kCol}) {
    Sliding& own = sliding[axis - kRow];
    if (weight.size[axis] == 1) own.dilation = 1;
    if (y.size[axis] == 1) own.stride = 1;
    // A single tap reads only every so many positions, so the others need not be staged.
    if (std::is_const_v<X> && weight.size[axis] == 1 && own.padding == 0) {
      x = x.every(axis, 0, own.stride, ceil_div(x.size[axis], own.stride));
      own.stride = 1;
    }
  }
  settle_strides(x);
  settle_strides(y);
}

// For a Convolution or a WeightGradient.
template <class T, class Job>
void run_dense(const Job& job, Choice choice) {
  if (choice.algorithm == Algorithm::direct) return run(Direct<Job>{job, choice.cost});
  if (choice.algorithm == Algorithm::depthwise) return run(Depthwise<Job>{job, choice.cost});
  if constexpr (std::is_same_v<T, float>) {
    if (choice.algorithm == Algorithm::bfloat16) return run(DirectPairs<Job>{job, choice.cost});
  }
  std::atomic<bool> finite = true;
  if (choice.algorithm == Algorithm::planar) {
    run(Planar<Job>{job, choice.cost, finite});
  } else {
    run(Winograd<Job>{job, choice.cost, points_of(choice.algorithm), finite});
  }
  // These two can spread a NaN or an infinity to other results. The direct algorithm does not.
  if (!finite) run(Direct<Job>{job, Costs<T>(job).direct()});
}

// Runs a gradient's sparse algorithm if that is wanted or cheaper, and returns whether it did.
template <class T, class Job>
bool try_sparse(const Job& job, Nanoseconds dense_cost, Algorithm wanted) {
  const Costs<T> costs(job);
  if (wanted != Algorithm::sparse && wanted != Algorithm::fastest) return false;
  const Nanoseconds limit = wanted == Algorithm::sparse ? Costs<T>::kNever : dense_cost;
  if (2 * costs.sparse(0) >= limit) return false;
  const double break_even = (limit - costs.sparse(0)) / (costs.sparse(1) - costs.sparse(0));
  const double density = sample_density(job.y, break_even);
  if (costs.sparse(density) >= limit) return false;
  run(Sparse<Job>{job, costs.sparse(density), density});
  return true;
}

template <class T>
void compute(Convolution<T> job) {
  if (job.y.empty()) return;
  trim_taps(job);
  simplify(job);
  run_dense<T>(job, Costs<T>(job).dense(job.algorithm));
}

// The input's gradient is the output's gradient convolved with the mirrored filters. Under a
// stride, positions of x whose distance is a multiple of it meet the same taps. Each such phase is
// a convolution of stride 1, which this narrows `job` to along one axis.
template <class T>
void select_phase(Convolution<T>& job, int axis, const Sliding& forward, Index phase) {
  const auto [stride, dilation, padding] = forward;
  const Index common = std::gcd(stride, dilation), step = stride / common;
  const Index taps = job.weight.size[axis];
  Index last = taps - 1;
  while (last >= 0 && (phase + padding - last * dilation) % stride != 0) --last;
  job.y = job.y.every(axis, phase, stride, ceil_div(job.y.size[axis] - phase, stride));
  job.weight = job.weight.every(axis, last, -step, last < 0 ? 0 : last / step + 1);
  job.sliding[axis - kRow] = {1, dilation / common, (last * dilation - phase - padding) / stride};
}

// Calls body(convolution) for each phase.
template <class T, class Body>
void for_phases(const InputGradient<T>& job, const Body& body) {
  const Convolution<T> mirrored{{job.y,
                                 job.weight.swapped(kFilter, kChannel),
                                 job.x,
                                 {},
                                 job.groups,
                                 job.group_stride,
                                 job.precision}};
  for (Index i = 0; i < std::min(job.sliding[0].stride, job.x.size[kRow]); ++i) {
    for (Index j = 0; j < std::min(job.sliding[1].stride, job.x.size[kCol]); ++j) {
      Convolution<T> phase = mirrored;
      select_phase(phase, kRow, job.sliding[0], i);
      select_phase(phase, kCol, job.sliding[1], j);
      if (!phase.weight.empty()) trim_taps(phase);
      if (i + j > 0) check_interrupt();
      body(phase);
    }
  }
}

template <class T>
void clear(const Images<T>& images) {
  const Index each = images.size[kChannel] * images.size[kRow] * images.size[kCol];
  parallel_for(images.size[kImage], 2 * vectors_in<T>(each),
               [&](Range own) { set_to_zero(images.slice(kImage, own)); });
}

template <class T>
void input_gradient(InputGradient<T> job, Algorithm wanted) {
  if (job.x.empty()) return;
  if (job.y.empty()) return clear(job.x);
  simplify(job);
  Nanoseconds dense_cost = 0;
  bool skips = false;  // whether the stride steps over some positions
  for_phases(job, [&](const Convolution<T>& phase) {
    skips = skips || phase.weight.empty();
    if (!phase.weight.empty()) dense_cost += Costs<T>(phase).dense(wanted).cost;
  });
  if (try_sparse<T>(job, dense_cost, wanted)) return;
  if (skips) clear(job.x);
  for_phases(job, [&](Convolution<T> phase) {
    phase.algorithm = wanted;
    if (!phase.weight.empty()) compute(phase);
  });
}

template <class T>
void weight_gradient(WeightGradient<T> job, Algorithm wanted) {
  simplify(job);
  const Choice dense = Costs<T>(job).dense(wanted);
  if (!try_sparse<T>(job, dense.cost, wanted)) run_dense<T>(job, dense);
}

template <class T>
void parameter_gradients(const ConvolutionBackward<T>& job) {
  // The bias's gradient alone is that of filters without channels.
  const Index outputs = job.y.size[kChannel], channels = job.grad_weight ? job.channels() : 0;
  const Images<T> all = contiguous(
      job.grad_weight, {outputs, channels, job.weight.size[kRow], job.weight.size[kCol]});
  if (job.y.empty()) {
    if (!all.empty()) clear(all);
    if (job.grad_bias) fill(job.grad_bias, outputs, T(0));
    return;
  }
  WeightGradient<T> task{{job.x.slice(kChannel, {0, job.groups * channels}), all, job.y,
                          job.sliding, job.groups, 0, job.precision},
                         job.grad_bias};
  trim_taps(task);
  // If taps were left out, the others are summed in an array of their own.
  const Images<T> used = task.weight;
  const bool trimmed = used.size != all.size;
  const Scratch<T> own(trimmed ? outputs : 0, channels * task.taps());
  const Images<T> sums = contiguous(trimmed ? own.data() : all.data, used.size);
  task.weight = sums.slice(kFilter, {0, job.filters()});
  task.group_stride = job.filters() * sums.stride[kFilter];
  weight_gradient(task, job.algorithm);
  if (!trimmed) return;
  parallel_each(outputs, static_cast<double>(all.stride[kFilter]) / 4, [&](Index f) {
    fill(all.data + f * all.stride[kFilter], all.stride[kFilter], T(0));
    run(CopyImages<T>{sums.slice(kFilter, {f, f + 1}), used.slice(kFilter, {f, f + 1})});
  });
}

template <class T>
void compute(const ConvolutionBackward<T>& job) {
  if (job.grad_weight || job.grad_bias) parameter_gradients(job);
  if (job.grad_x.data) {
    input_gradient<T>(
        {job.grad_x, job.weight, job.y, job.sliding, job.groups, job.group_stride, job.precision},
        job.algorithm);
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Convolution)
FASTCLS_FLOAT_KERNEL(ConvolutionBackward)

}  // namespace fastcls
