#include "kernels/loss.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

// A loss and its derivatives by the input and by the target.
template <class T>
struct Point {
  Vec<T> loss, by_input, by_target;
};

template <class T>
FASTCLS_INLINE Point<T> l1(Vec<T> x, Vec<T> t) {
  const Vec<T> slope = sign(x - t);
  return {abs(x - t), slope, -slope};
}

template <class T>
FASTCLS_INLINE Point<T> mse(Vec<T> x, Vec<T> t) {
  const Vec<T> error = x - t;
  return {error * error, error + error, -(error + error)};
}

// As in PyTorch, the logarithms stop at -100 and the gradient's denominator at 1e-12.
template <class T>
FASTCLS_INLINE Point<T> bce(Vec<T> p, Vec<T> t) {
  const Vec<T> floor(-100), q = T(1) - p;
  const Vec<T> log_p = max(log(p), floor), log_q = max(log1p(-p), floor);
  return {(t - T(1)) * log_q - t * log_p, (p - t) / max(p * q, Vec<T>(T(1e-12F))), log_q - log_p};
}

template <class T>
FASTCLS_INLINE Point<T> bce_with_logits(Vec<T> x, Vec<T> t, Vec<T> pos_weight) {
  const Logistic<T> s(x);
  const Vec<T> positive = pos_weight * t, negative = T(1) - t;
  // The weight of the class that x speaks against, and of the one that it speaks for.
  const Vec<T> opposed = select(x < T(0), positive, negative),
               favoured = select(x < T(0), negative, positive);
  return {fma(positive + negative, log1p_unit(s.decay),
              select(opposed == T(0), Vec<T>(0), opposed * abs(x))),
          select(x < T(0), -s.inverse(), s.inverse()) * fnma(favoured, s.decay, opposed),
          weighted(pos_weight, s.softminus()) - s.softplus()};
}

template <class T, class Formula>
void evaluate(const PointwiseLoss<T>& job, Nanoseconds cost, Formula formula) {
  const Elements<T> elements(cost, job.input, job.target, job.weight, job.pos_weight);
  // The usual training call has a loop of its own, with no test for what is absent.
  const auto sum = [&](auto usual) {
    return elements.sum([=](Index row, auto at) {
      const Vec<T> pos_weight = !usual && job.pos_weight ? at.load(job.pos_weight[row]) : Vec<T>(1);
      Point<T> p = formula(at.load(job.input[row]), at.load(job.target[row]), pos_weight);
      if (!usual && job.weight) {
        const Vec<T> w = at.load(job.weight[row]);
        p = {weighted(w, p.loss), weighted(w, p.by_input), weighted(w, p.by_target)};
      }
      if (!usual && job.losses) at.store(job.losses[row], p.loss);
      if (usual || job.grad_input) at.store(job.grad_input[row], p.by_input * job.scale);
      if (!usual && job.grad_target) at.store(job.grad_target[row], p.by_target * job.scale);
      return p.loss;
    });
  };
  const bool usual =
      job.grad_input && !(job.weight || job.pos_weight || job.losses || job.grad_target);
  *job.total = usual ? sum(std::true_type{}) : sum(std::false_type{});
}

template <class T>
void compute(const PointwiseLoss<T>& job) {
  using V = Vec<T>;
  const auto probability = [improbable = job.improbable](V p) {
    if (any(p < T(0) || p > T(1))) [[unlikely]]
      improbable->store(true, std::memory_order_relaxed);
    return p;
  };
  switch (job.kind) {
    case Loss::l1: return evaluate(job, 1.5, [](V x, V t, V) { return l1(x, t); });
    case Loss::mse: return evaluate(job, 1.5, [](V x, V t, V) { return mse(x, t); });
    case Loss::bce:
      return evaluate(job, 10, [=](V x, V t, V) { return bce(probability(x), probability(t)); });
    case Loss::bce_with_logits:
      return evaluate(job, 6, [=](V x, V t, V w) { return bce_with_logits(x, probability(t), w); });
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(PointwiseLoss)

}  // namespace fastcls
