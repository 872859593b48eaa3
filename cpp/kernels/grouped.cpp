#include "kernels/grouped.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

// Calls body(inputs, rows of the weight, outputs) for each group.
template <class Body>
void for_groups(Index groups, Index rows, Index x_cols, Index in, Index out, const Body& body) {
  const auto group = [&](Index g) {
    const Range own{g * in, (g + 1) * in};
    body(x_cols == in ? Range{0, in} : own, own, Range{g * out, (g + 1) * out});
  };
  if (groups == 1) return group(0);  // the products share the threads themselves
  const Nanoseconds cost = 200 + 0.15 * vectors_in<float>(out) * static_cast<double>(rows * in);
  parallel_each(groups, cost, group);
}

void compute(const GroupedLinear& job) {
  const Gemm<float>& all = job.all;
  for_groups(job.groups, all.a.rows, all.a.cols, all.b.rows / job.groups, all.b.cols,
             [&](Range inputs, Range weights, Range outputs) {
               run(Gemm<float>{.a = all.a.columns(inputs),
                               .b = all.b.slice(weights),
                               .c = all.c.columns(outputs),
                               .bias = all.bias + outputs.begin,
                               .activation = all.activation});
             });
}

void compute(const GroupedLinearBackward& job) {
  using View = Strided<float>;
  const Index rows = job.x.rows;
  for_groups(job.groups, 2 * rows, job.x.cols, job.weight.rows / job.groups, job.weight.cols,
             [&](Range inputs, Range weights, Range outputs) {
               Matrix<const float> grad = job.grad_y.columns(outputs);
               const bool activated = job.activation.kind != Activation::identity;
               const Scratch<float> before_activation(activated ? rows : 0, grad.cols);
               if (activated) {
                 run(ActivateBackward<float>{job.activation, job.y.columns(outputs), grad,
                                             before_activation.matrix()});
                 grad = before_activation.matrix();
               }
               sum_columns(grad, job.grad_bias + outputs.begin);
               run(Gemm<float>{View(job.x.columns(inputs)).transposed(), grad,
                               job.grad_weight.slice(weights)});
               if (job.grad_x) {
                 run(Gemm<float>{grad, View(job.weight.slice(weights)).transposed(),
                                 job.grad_x.columns(inputs)});
               }
             });
}

}  // namespace

FASTCLS_KERNEL(GroupedLinear)
FASTCLS_KERNEL(GroupedLinearBackward)

}  // namespace fastcls
