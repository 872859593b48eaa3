#include "kernels/optim.h"

#include <cmath>

#include "core/kernel.h"

namespace fastcls {
namespace {

// An optimizer's `eps`, raised to the least normal number if it is subnormal. It would otherwise be
// flushed to zero, and a zero gradient would give 0 / 0.
template <class T>
T epsilon(double eps) {
  return eps > 0 ? std::max<double>(eps, std::numeric_limits<T>::min()) : eps;
}

// Each `formula` returns (parameter, gradient, at) -> new parameter, and updates the state.

template <class T>
auto formula(const Sgd& sgd, const Rule& rule, const Slot<T>& slot) {
  const T lr = rule.lr, momentum = sgd.momentum, keep = slot.step == 1 ? 1 : 1 - sgd.dampening;
  return [=, buffer = slot.state[0], nesterov = sgd.nesterov](Vec<T> p, Vec<T> g, auto at) {
    if (buffer) {
      const Vec<T> velocity = fma(at.load(buffer), Vec<T>(momentum), g * keep);
      at.store(buffer, velocity);
      g = nesterov ? fma(velocity, Vec<T>(momentum), g) : velocity;
    }
    return fnma(Vec<T>(lr), g, p);
  };
}

// Moves a running average a share of the way to `value`.
template <class T>
FASTCLS_INLINE Vec<T> average(T* state, Vec<T> value, T keep, T share, auto at) {
  const Vec<T> updated = fma(at.load(state), Vec<T>(keep), value * share);
  at.store(state, updated);
  return updated;
}

template <class T>
auto formula(const Adam& adam, const Rule& rule, const Slot<T>& slot) {
  // Both bias corrections are folded into the step size and epsilon.
  const double root = std::sqrt(1 - std::pow(adam.beta2, slot.step));
  const T size = rule.lr * root / (1 - std::pow(adam.beta1, slot.step));
  const T eps = epsilon<T>(adam.lazy ? adam.eps : adam.eps * root);
  const T shrink = adam.decoupled_decay ? 1 - rule.lr * rule.weight_decay : 1;
  const T beta1 = adam.beta1, share1 = 1 - adam.beta1, beta2 = adam.beta2, share2 = 1 - adam.beta2;
  return [=, state = slot.state](Vec<T> p, Vec<T> g, auto at) {
    const Vec<T> mean = average(state[0], g, beta1, share1, at);
    Vec<T> square = average(state[1], g * g, beta2, share2, at);
    if (state[2]) at.store(state[2], square = max(square, at.load(state[2])));
    return fnma(Vec<T>(size), mean / (sqrt(square) + eps), p * shrink);
  };
}

template <class T>
auto formula(const RAdam& radam, const Rule& rule, const Slot<T>& slot) {
  // The mean of grad^2 rests on about `rho` steps, `most` in the end. Up to 5 are too few to use.
  const double forgotten = std::pow(radam.beta2, slot.step), most = 2 / (1 - radam.beta2) - 1;
  const double rho = most - 2 * slot.step * forgotten / (1 - forgotten);
  const bool adaptive = rho > 5;
  const double rectifier =
      adaptive ? (rho - 4) * (rho - 2) * most / ((most - 4) * (most - 2) * rho) * (1 - forgotten)
               : 1;
  const T size = rule.lr * std::sqrt(rectifier) / (1 - std::pow(radam.beta1, slot.step));
  const T eps = epsilon<T>(radam.eps), shrink = 1 - rule.lr * radam.decoupled_decay;
  const T beta1 = radam.beta1, share1 = 1 - radam.beta1;
  const T beta2 = radam.beta2, share2 = 1 - radam.beta2;
  return [=, state = slot.state](Vec<T> p, Vec<T> g, auto at) {
    const Vec<T> mean = average(state[0], g, beta1, share1, at);
    const Vec<T> square = average(state[1], g * g, beta2, share2, at);
    return fnma(Vec<T>(size), adaptive ? mean / (sqrt(square) + eps) : mean, p * shrink);
  };
}

template <class T>
auto formula(const Adamax& adamax, const Rule& rule, const Slot<T>& slot) {
  const T size = rule.lr / (1 - std::pow(adamax.beta1, slot.step)), eps = epsilon<T>(adamax.eps);
  const T beta1 = adamax.beta1, share1 = 1 - adamax.beta1, beta2 = adamax.beta2;
  return [=, state = slot.state](Vec<T> p, Vec<T> g, auto at) {
    const Vec<T> peak = max(at.load(state[1]) * beta2, abs(g) + eps);
    at.store(state[1], peak);
    return fnma(Vec<T>(size), average(state[0], g, beta1, share1, at) / peak, p);
  };
}

template <class T>
auto formula(const Adadelta& adadelta, const Rule& rule, const Slot<T>& slot) {
  const T lr = rule.lr, rho = adadelta.rho, share = 1 - adadelta.rho,
          eps = epsilon<T>(adadelta.eps);
  return [=, state = slot.state](Vec<T> p, Vec<T> g, auto at) {
    const Vec<T> square = average(state[0], g * g, rho, share, at);
    const Vec<T> delta = g * sqrt((at.load(state[1]) + eps) / (square + eps));
    average(state[1], delta * delta, rho, share, at);
    return fnma(Vec<T>(lr), delta, p);
  };
}

template <class T>
auto formula(const Adagrad& adagrad, const Rule& rule, const Slot<T>& slot) {
  const T size = rule.lr / (1 + (slot.step - 1) * adagrad.lr_decay), eps = epsilon<T>(adagrad.eps);
  return [=, sums = slot.state[0]](Vec<T> p, Vec<T> g, auto at) {
    const Vec<T> sum = fma(g, g, at.load(sums));
    at.store(sums, sum);
    return fnma(Vec<T>(size), g / (sqrt(sum) + eps), p);
  };
}

template <class T>
auto formula(const RmsProp& rms, const Rule& rule, const Slot<T>& slot) {
  const T lr = rule.lr, alpha = rms.alpha, share = 1 - rms.alpha, eps = epsilon<T>(rms.eps),
          momentum = rms.momentum;
  T* buffer = rms.momentum > 0 ? slot.state[1] : nullptr;
  T* means = rms.centered ? slot.state[buffer ? 2 : 1] : nullptr;
  return [=, squares = slot.state[0]](Vec<T> p, Vec<T> g, auto at) {
    Vec<T> variance = average(squares, g * g, alpha, share, at);
    if (means) {
      const Vec<T> mean = average(means, g, alpha, share, at);
      variance = relu(fnma(mean, mean, variance));  // rounding can take it below zero
    }
    g /= sqrt(variance) + eps;
    return fnma(Vec<T>(lr), buffer ? average(buffer, g, momentum, T(1), at) : g, p);
  };
}

// Whether rows with no gradient need no visit.
bool skips_rows(const Rule& rule) {
  if (const auto* adam = std::get_if<Adam>(&rule.method)) return adam->lazy;
  if (const auto* sgd = std::get_if<Sgd>(&rule.method))
    return sgd->momentum == 0 && rule.weight_decay == 0;
  return std::holds_alternative<Adagrad>(rule.method) && rule.weight_decay == 0;
}

// The elements of a slot that a step visits.
template <class T>
Index visited(const Slot<T>& slot, bool skipping) {
  return (slot.by_rows && skipping ? std::ssize(slot.ids) : slot.rows) * slot.cols;
}

// Updates the part `share` of the visited elements.
template <class T, class Formula>
FASTCLS_FLATTEN void update(const Rule& rule, const Slot<T>& slot, Range share, Formula formula) {
  const auto* adam = std::get_if<Adam>(&rule.method);
  const T decay = adam && adam->decoupled_decay ? 0 : rule.weight_decay,
          sign = rule.maximize ? -1 : 1;
  // `grad` is that of the first of the elements, or null for zero.
  const auto apply = [=, parameter = slot.parameter](Range elements, const T* grad) {
    for_vectors<T>(elements, [=](auto at) {
      auto in_grad = at;
      in_grad.index -= elements.begin;
      const Vec<T> p = at.load(parameter);
      Vec<T> g = grad ? in_grad.load(grad) * sign : Vec<T>(0);
      if (decay != 0) g = fma(Vec<T>(decay), p, g);
      at.store(parameter, formula(p, g, at));
    });
  };
  if (!slot.by_rows) return apply(share, slot.grad + share.begin);

  const Index cols = slot.cols;
  const Ids ids = slot.ids;
  const Range rows{ceil_div(share.begin, cols), ceil_div(share.end, cols)};
  const auto apply_row = [&](Index i) {
    apply({ids[i] * cols, (ids[i] + 1) * cols}, slot.grad + i * cols);
  };
  if (skips_rows(rule)) {
    constexpr Index kAhead = 8;  // rows in flight, to hide a miss to memory
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (T* table : {slot.parameter, slot.state[0], slot.state[1]}) {
        if (table && i + kAhead < rows.end)
          prefetch_for_writing(table + ids[i + kAhead] * cols, cols);
      }
      apply_row(i);
    }
    return;
  }
  Index next = rows.begin;
  for (Index i = std::ranges::lower_bound(ids, next) - ids.begin();
       i < std::ssize(ids) && ids[i] < rows.end; ++i) {
    apply({next * cols, ids[i] * cols}, nullptr);
    apply_row(i);
    next = ids[i] + 1;
  }
  apply({next * cols, rows.end * cols}, nullptr);
}

// A large parameter is shared among the threads, each taking the part whose gradient it most
// likely wrote. Small ones are dealt out whole.
template <class T>
void compute(const Update<T>& job) {
  constexpr Index kLeastShare = 1024;
  const bool skipping = skips_rows(job.rule);
  Index elements = 0;
  for (const Slot<T>& slot : job.slots) elements += visited(slot, skipping);
  const Nanoseconds per_vector = std::holds_alternative<Sgd>(job.rule.method) ? 1 : 3;
  const int tasks = plan_tasks(per_vector * vectors_in<T>(elements), kMaxThreads);
  run_tasks(tasks, [&](int task) {
    for (Index i = 0; i < std::ssize(job.slots); ++i) {
      const Slot<T>& slot = job.slots[i];
      const Index size = visited(slot, skipping);
      const Range share = size >= kLeastShare * tasks ? share_of(size, tasks, task, kLanes<T>)
                                                      : Range{0, i % tasks == task ? size : 0};
      if (share.size() == 0) continue;
      std::visit(
          [&](const auto& method) {
            update(job.rule, slot, share, formula(method, job.rule, slot));
          },
          job.rule.method);
    }
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Update)

}  // namespace fastcls
