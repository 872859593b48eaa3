#include "kernels/cross_entropy.h"

#include "core/kernel.h"
#include "kernels/gemm.h"
#include "kernels/linear.h"
#include "kernels/softmax_row.h"

namespace fastcls {
namespace {

template <class T>
T label_weight(const Targets<T>& targets, Index row) {
  const Index label = targets.labels[row];
  if (label == targets.ignore_index) return 0;
  return targets.class_weight ? targets.class_weight[label] : 1;
}

template <class T>
Index counted_rows(const Targets<T>& targets, Index rows) {
  if (!targets.labels) return rows;
  Index count = 0;
#pragma omp simd reduction(+ : count)
  for (Index row = 0; row < rows; ++row) count += targets.labels[row] != targets.ignore_index;
  return count;
}

template <class T>
void compute(const TargetWeight<T>& job) {
  constexpr Index kBlock = 4096;
  const Targets<T> targets = job.targets;
  *job.total = !targets.labels
                   ? static_cast<double>(job.rows)
                   : parallel_sum(ceil_div(job.rows, kBlock), 0.3 * kBlock, [&](Index i) -> double {
                       const Range rows = block_of(job.rows, kBlock, i);
                       if (!targets.class_weight) {
                         return counted_rows(targets.slice(rows), rows.size());
                       }
                       double sum = 0;
                       for (Index row = rows.begin; row < rows.end; ++row)
                         sum += label_weight(targets, row);
                       return sum;
                     });
}

// With q the weighted, smoothed target and Q its sum over the row,
//   loss = sum of q (log_sum + most - x),   grad = Q p - q.
// q has a part on the label and a part spread over all classes; either can be absent.
template <class T, class Strip>
FASTCLS_INLINE Vec<T> strip_loss(const CrossEntropy<T>& job, Strip strip) {
  using V = Vec<T>;

  const Index* labels = job.targets.labels;
  const T* class_weight = job.targets.class_weight;

  const T sharp = 1 - job.targets.smoothing, uniform = job.targets.smoothing / strip.cols;

  BufferOf<Strip> buffer, soft_buffer;
  const T* x = strip.input(job.logits, buffer);
  const T* soft = labels ? nullptr : strip.input(job.targets.probabilities, soft_buffer);
  T* grad = job.grad ? strip.output(job.grad, buffer) : nullptr;
  const V most = strip.maximum(values_of(x));

  const bool spread = soft || uniform != 0;
  const auto q_spread = [=](auto at) {
    const V q = soft ? fma(at.load(soft), V(sharp), V(uniform)) : V(uniform);
    return class_weight ? q * strip.per_column(class_weight, at) : q;
  };
  V q_total(0), loss(0);
  if (spread) {
    q_total = strip.sum(q_spread);
    loss = strip.sum([=](auto at) { return weighted(q_spread(at), most - at.load(x)); });
  }

  V weight(1), x_label = most;  // of the label
  typename Strip::Choice label{{}, xsimd::batch_bool<T>(false)};
  if (labels) {
    label = strip.choose(labels, job.targets.ignore_index);
    if (class_weight)
      weight = strip.pick(label, [=](auto at) { return strip.per_column(class_weight, at); });
    x_label = strip.pick(label, values_of(x));
    q_total += weight * sharp;
    loss += weighted(weight * sharp, most - x_label);
  }

  const V rest = sum_exps_but_one(strip, x, most, grad, job.logits.stride);
  loss = select(label.skipped, V(0), fma(q_total, log1p_nonnegative(rest), loss));
  if (job.losses) strip.store_rows(job.losses, loss);
  if (!grad) return loss;

  V scale = job.row_scale ? strip.per_row(job.row_scale) * job.scale : V(job.scale);
  const auto silent = label.skipped || scale == T(0);
  scale /= rest + T(1);
  // Q p - q over the denominator 1 + rest. Where p is nearly 1, Q e - q cancels exactly.
  const auto gradient = [=](V e, V q) {
    return select(silent, V(0), scale * fnma(q, rest, fms(q_total, e, q)));
  };
  const auto write = [=](auto term) {
    if (!labels) return strip.each([=](auto at) { at.store(grad, term(at)); });
    strip.write(grad, label, gradient(exp_nonpositive(x_label - most), weight * (sharp + uniform)),
                term);
  };
  if (spread) {
    write([=](auto at) { return gradient(at.load(grad), q_spread(at)); });
  } else {
    const V factor = scale * q_total;
    write([=](auto at) { return select(silent, V(0), factor * at.load(grad)); });
  }
  strip.commit(job.grad, buffer);
  return loss;
}

template <class T>
void compute(const CrossEntropy<T>& job) {
  *job.total += sum_strips<T>(job.logits.rows, job.logits.cols, job.inner, 3.5,
                              [&](auto strip) { return strip_loss(job, strip); });
}

template <class T>
void compute(const LinearCrossEntropy<T>& job) {
  // Every slab reads the whole weight and its gradient, so a slab needs enough rows to hide that.
  constexpr Index kSlabBytes = Index{64} << 20, kFewestRows = 32;
  const Index rows = job.x.rows, classes = job.weight.rows;
  // An odd number of cache lines between long rows keeps a column from falling into one cache set.
  constexpr Index kLine = 64 / sizeof(T);
  const Index stride = classes < 8 * kLine ? classes : (ceil_div(classes, kLine) | 1) * kLine;
  const Index most_rows = std::max<Index>(kFewestRows, kSlabBytes / sizeof(T) / classes);
  const Index slabs = std::max<Index>(1, ceil_div(rows, most_rows));
  const Scratch<T> scratch(ceil_div(rows, slabs), stride);
  const bool backward = job.grad_x || job.grad_weight || job.grad_bias;

  for (Index i = 0; i < slabs; ++i) {
    check_interrupt();
    const Range own = share_of(rows, slabs, i);
    const Matrix<T> slab = scratch.matrix().slice({0, own.size()}).columns({0, classes});
    run(Gemm<T>{.a = job.x.slice(own),
                .b = job.weight.transposed(),
                .c = slab,
                .bias = job.bias,
                .precision = job.precision});
    CrossEntropy<T> loss = job.loss;
    loss.logits = slab;
    loss.targets = loss.targets.slice(own);
    loss.losses = advance(loss.losses, own.begin);
    loss.row_scale = advance(loss.row_scale, own.begin);
    if (backward) loss.grad = slab;
    compute(loss);
    // An ignored row has a zero gradient, but zero times a NaN in its x would reach the weight's.
    Strided<T> x = job.x.slice(own);
    const bool ignoring = job.grad_weight && counted_rows(loss.targets, x.rows) < x.rows;
    const Scratch<T> counted(ignoring ? x.rows : 0, x.cols);
    for (Index row = 0; ignoring && row < x.rows; ++row) {
      const bool ignored = loss.targets.labels[row] == loss.targets.ignore_index;
      for (Index c = 0; c < x.cols; ++c) counted.matrix()[row][c] = ignored ? 0 : *x.at(row, c);
    }
    if (ignoring) x = counted.matrix();
    run(LinearBackward<T>{.x = x,
                          .weight = job.weight,
                          .grad_y = slab,
                          .grad_x = job.grad_x.slice(own),
                          .grad_weight = job.grad_weight,
                          .grad_bias = job.grad_bias,
                          .accumulate = i > 0,
                          .precision = job.precision});
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(TargetWeight)
FASTCLS_FLOAT_KERNEL(CrossEntropy)
FASTCLS_FLOAT_KERNEL(LinearCrossEntropy)

}  // namespace fastcls
