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
void compute(const TargetWeight<T>& job) {
  constexpr Index kBlock = 4096;
  const Targets<T> targets = job.targets;
  *job.total = !targets.labels
                   ? static_cast<double>(job.rows)
                   : parallel_sum(ceil_div(job.rows, kBlock), 0.3 * kBlock, [&](Index i) -> double {
                       const Range rows = block_of(job.rows, kBlock, i);
                       if (!targets.class_weight) {
                         const Index* labels = targets.labels;
                         return rows.size() - std::count(labels + rows.begin, labels + rows.end,
                                                         targets.ignore_index);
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
[[gnu::flatten]] double strip_loss(const CrossEntropy<T>& job, Strip strip) {
  using V = Vec<T>;
  const Matrix<const T> logits = job.logits;
  const Matrix<T> grads = job.grad;
  const Index* labels = job.targets.labels;
  const T* class_weight = job.targets.class_weight;
  const Index ignore_index = job.targets.ignore_index;
  const T sharp = 1 - job.targets.smoothing, uniform = job.targets.smoothing / logits.cols;

  BufferOf<Strip> buffer, soft_buffer;
  const T* x = strip.input(logits, buffer);
  const T* soft = labels ? nullptr : strip.input(job.targets.probabilities, soft_buffer);
  T* grad = grads ? strip.output(grads, buffer) : nullptr;
  const V most = strip.maximum(x);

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
  xsimd::batch_bool<T> ignored(false);
  const auto label_of = [=](Index row) { return labels[row] == ignore_index ? 0 : labels[row]; };
  if (labels) {
    const Range rows = strip.rows;
    Index ignored_rows = 0;
    for (Index row = rows.begin; row < rows.end; ++row) ignored_rows += labels[row] == ignore_index;
    if (ignored_rows > 0) {
      ignored = strip.per_row([=](Index row) { return T(labels[row] == ignore_index); }) != T(0);
    }
    if (class_weight)
      weight = strip.per_row([=](Index row) { return class_weight[label_of(row)]; });
    x_label = strip.per_row([=](Index row) { return logits[row][label_of(row)]; });
    q_total += weight * sharp;
    loss += weighted(weight * sharp, most - x_label);
  }

  const V rest = sum_exps_but_one(strip, x, most, grad);
  loss = select(ignored, V(0), fma(q_total, log1p(rest), loss));
  double total = 0;
  strip.for_rows(loss, [&, losses = job.losses](Index row, T value) {
    total += value;
    if (losses) losses[row] = value;
  });
  if (!grad) return total;

  V scale(job.scale);
  if (job.row_scale) scale *= strip.per_row([&](Index row) { return job.row_scale[row]; });
  const auto silent = ignored || scale == T(0);
  scale /= rest + T(1);
  // Q p - q over the denominator 1 + rest. Where p is nearly 1, Q e - q cancels exactly.
  const auto gradient = [=](V e, V q) {
    return select(silent, V(0), scale * fnma(q, rest, fms(q_total, e, q)));
  };
  if (spread) {
    strip.each([=](auto at) { at.store(grad, gradient(at.load(grad), q_spread(at))); });
  } else {
    const V factor = scale * q_total;
    strip.each([=](auto at) { at.store(grad, select(silent, V(0), factor * at.load(grad))); });
  }
  strip.commit(grads, buffer);
  if (labels) {
    strip.for_rows(gradient(exp_nonpositive(x_label - most), weight * (sharp + uniform)),
                   [=](Index row, T value) { grads[row][label_of(row)] = value; });
  }
  return total;
}

template <class T>
double negative_log_likelihood(const CrossEntropy<T>& job) {
  const Index rows = job.logits.rows, classes = job.logits.cols;
  const Index block_rows = ceil_div(4096, classes);
  const Nanoseconds cost = static_cast<double>(block_rows) * (1 + vectors_in<T>(job.grad.cols));
  return parallel_sum(ceil_div(rows, block_rows), cost, [&](Index i) {
    const Range block = block_of(rows, block_rows, i);
    if (job.grad) fill(job.grad[block.begin], block.size() * classes, T(0));
    double total = 0;
    for (Index row = block.begin; row < block.end; ++row) {
      const Index label = job.targets.labels[row];
      T loss = 0;
      if (label != job.targets.ignore_index) {
        const T weight = label_weight(job.targets, row), log_p = job.logits[row][label];
        if (weight != 0 || std::isnan(log_p)) loss = -weight * log_p;
        if (job.grad)
          job.grad[row][label] = -weight * job.scale * (job.row_scale ? job.row_scale[row] : 1);
      }
      total += loss;
      if (job.losses) job.losses[row] = loss;
    }
    return total;
  });
}

template <class T>
void compute(const CrossEntropy<T>& job) {
  *job.total += job.normalized ? negative_log_likelihood(job)
                               : sum_strips<T>(job.logits.rows, job.logits.cols, 3.5,
                                               [&](auto strip) { return strip_loss(job, strip); });
}

template <class T>
void compute(const LinearCrossEntropy<T>& job) {
  // Every slab reads the whole weight and its gradient, so a slab needs enough rows to hide that.
  constexpr Index kSlabBytes = Index{64} << 20, kFewestRows = 32;
  const Index rows = job.x.rows, classes = job.weight.rows;
  const Index most_rows = std::max<Index>(kFewestRows, kSlabBytes / (classes * sizeof(T)));
  const Index slabs = std::max<Index>(1, ceil_div(rows, most_rows));
  // An odd number of cache lines between rows keeps a column from falling into one cache set.
  constexpr Index kLine = 64 / sizeof(T);
  const Scratch<T> scratch(ceil_div(rows, slabs), (ceil_div(classes, kLine) | 1) * kLine);
  const bool backward = job.grad_x || job.grad_weight || job.grad_bias;

  for (Index i = 0; i < slabs; ++i) {
    const Range own = share_of(rows, slabs, i);
    const Matrix<T> slab = scratch.matrix().slice({0, own.size()}).columns({0, classes});
    run(Gemm<T>{job.x.slice(own), job.weight.transposed(), slab, job.bias});
    CrossEntropy<T> loss = job.loss;
    loss.logits = slab;
    loss.targets = loss.targets.slice(own);
    loss.losses = advance(loss.losses, own.begin);
    loss.row_scale = advance(loss.row_scale, own.begin);
    if (backward) loss.grad = slab;
    compute(loss);
    run(LinearBackward<T>{.x = job.x.slice(own),
                          .weight = job.weight,
                          .grad_y = slab,
                          .grad_x = job.grad_x.slice(own),
                          .grad_weight = job.grad_weight,
                          .grad_bias = job.grad_bias,
                          .accumulate = i > 0});
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(TargetWeight)
FASTCLS_FLOAT_KERNEL(CrossEntropy)
FASTCLS_FLOAT_KERNEL(LinearCrossEntropy)

}  // namespace fastcls
