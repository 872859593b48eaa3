#include "kernels/nll_loss.h"

#include <cmath>
#include <cstring>

#include "core/kernel.h"
#include "kernels/walk.h"

namespace fastcls {
namespace {

// Calls body(i, sample, place, label, weight) for the labels i in `range` that are not ignored.
template <class T, class Body>
FASTCLS_INLINE void for_labels(const Labels<T> labels, Range range, const Body& body) {
  with_constant<1>(labels.inner, [&](auto inner) __attribute__((always_inline)) {
    Index sample = range.begin / inner, place = range.begin % inner;
    for (Index i = range.begin; i < range.end; ++i) {
      if (const Index label = labels.data[i]; label != labels.ignore_index)
        body(i, sample, place, label, labels.class_weight ? labels.class_weight[label] : T(1));
      if (++place < inner) continue;
      place = 0;
      ++sample;
    }
  });
}

struct Sums {
  double loss, weight;
};

template <class T>
FASTCLS_FLATTEN Sums add_losses(const NllLoss<T> job, Range range) {
  const auto by_sample = job.strides[0], by_class = job.strides[1], by_place = job.strides[2];
  if (job.losses) fill(job.losses + range.begin, range.size(), T(0));
  Sums sums{0, 0};
  for_labels(job.labels, range, [&](Index i, Index sample, Index place, Index label, T weight) {
    const T log_p = job.log_p[sample * by_sample + label * by_class + place * by_place];
    if (weight == 0 && !std::isnan(log_p)) return;  // even if log_p is infinite
    const T loss = -weight * log_p;
    sums = {sums.loss + loss, sums.weight + weight};
    if (job.losses) job.losses[i] = loss;
  });
  return sums;
}

template <class T>
void compute(const NllLoss<T>& job) {
  constexpr Index kBlock = 1024;
  const Index count = job.labels.samples * job.labels.inner, blocks = ceil_div(count, kBlock);
  const Scratch<Sums> sums(blocks);
  parallel_each(blocks, 1.5 * kBlock,
                [&](Index i) { sums.data()[i] = add_losses(job, block_of(count, kBlock, i)); });
  *job.total = *job.weight = 0;
  for (const Sums& own : std::span(sums.data(), blocks)) {
    *job.total += own.loss;
    *job.weight += own.weight;
  }
}

template <class T>
void compute(const NllLossBackward<T>& job) {
  // A block of samples is cleared and then marked while it is still in the cache.
  constexpr Index kBlock = 16384;
  const Index inner = job.labels.inner, size = job.labels.classes * inner;
  const Index height = ceil_div(kBlock, size);
  const Nanoseconds cost = static_cast<double>(height) * (1.0 * inner + 0.5 * vectors_in<T>(size));
  parallel_each(ceil_div(job.labels.samples, height), cost, [&](Index block) {
    const Range own = block_of(job.labels.samples, height, block);
    std::memset(job.grad_log_p + own.begin * size, 0, own.size() * size * sizeof(T));
    for_labels(job.labels, {own.begin * inner, own.end * inner},
               [job, size, inner](Index i, Index sample, Index place, Index label, T weight) {
                 if (const T grad = job.grad[i * job.grad_step]; grad != 0)
                   job.grad_log_p[sample * size + label * inner + place] =
                       -weight * job.scale * grad;
               });
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(NllLoss)
FASTCLS_FLOAT_KERNEL(NllLossBackward)

}  // namespace fastcls
