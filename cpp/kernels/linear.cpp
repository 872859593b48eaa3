#include "kernels/linear.h"

#include "core/kernel.h"
#include "kernels/gemm.h"

namespace fastcls {
namespace {

template <class T>
void compute(const LinearBackward<T>& job) {
  Matrix<const T> grad = job.grad_y;
  const bool activated = job.activation.kind != Activation::identity;
  const Scratch<T> before_activation(activated ? grad.rows : 0, grad.cols);
  if (activated) {
    run(ActivateBackward<T>{job.activation, job.y, grad, before_activation.matrix()});
    grad = before_activation.matrix();
  }
  if (job.grad_bias) {
    const Scratch<T> sums(job.accumulate ? grad.cols : 0);
    sum_columns(grad, job.accumulate ? sums.data() : job.grad_bias);
    for (Index i = 0; i < sums.matrix().rows; ++i) job.grad_bias[i] += sums.data()[i];
  }
  if (job.grad_x) run(Gemm<T>{grad, job.weight, job.grad_x});
  if (job.grad_weight) {
    run(Gemm<T>{.a = Strided<T>(grad).transposed(),
                .b = job.x,
                .c = job.grad_weight,
                .accumulate = job.accumulate});
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(LinearBackward)

}  // namespace fastcls
