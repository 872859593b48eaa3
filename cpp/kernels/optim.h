// One optimizer step for all parameters of a group, with PyTorch's formulas.
#pragma once

#include <array>
#include <variant>

#include "core/view.h"

namespace fastcls {

// Each rule names the state that it keeps per parameter, in order; the options say which is used.
struct Sgd {  // momentum_buffer
  double momentum, dampening;
  bool nesterov;
};
struct Adam {  // exp_avg, exp_avg_sq, and max_exp_avg_sq for AMSGrad
  double beta1, beta2, eps;
  bool decoupled_decay;
  bool lazy;  // SparseAdam: rows without a gradient are left alone, state and all
};
struct RAdam {  // exp_avg, exp_avg_sq
  double beta1, beta2, eps;
  double decoupled_decay;  // in place of the rule's weight decay
};
struct Adamax {  // exp_avg, exp_inf
  double beta1, beta2, eps;
};
struct Adadelta {  // square_avg, acc_delta
  double rho, eps;
};
struct Adagrad {  // sum
  double lr_decay, eps;
};
struct RmsProp {  // square_avg, then momentum_buffer and grad_avg as far as they are used
  double alpha, eps, momentum;
  bool centered;
};

// A parameter as dense rows, with its state in the same shape.
template <class T>
struct Slot {
  Index rows, cols;
  T* parameter;
  std::array<T*, 3> state;
  const T* grad;
  bool by_rows;  // grad holds only the rows `ids`, which ascend; the others are zero
  Ids ids;
  double step;  // 1 at the parameter's first update
};

struct Rule {
  double lr, weight_decay;
  bool maximize;
  std::variant<Sgd, Adam, RAdam, Adamax, Adadelta, Adagrad, RmsProp> method;
};

template <class T>
struct Update {
  Rule rule;
  std::span<const Slot<T>> slots;
};

}  // namespace fastcls
