#include "kernels/linear.h"

#include "core/kernel.h"
#include "kernels/dropout_mask.h"
#include "kernels/gemm.h"

namespace fastcls {
namespace {

// Writes the gradient before the activation and dropout to `grad`, and unless `sums` is null, the
// sums of its columns. Each block of rows goes through all three steps while it is in the cache.
template <class T>
void undo_epilogue(const LinearBackward<T>& job, Matrix<T> grad, T* sums) {
  constexpr Index kBlock = 16 << 10, kFewestRows = 16;
  const Index height = std::max(kFewestRows, kBlock / (grad.cols + 1));
  const Index blocks = grad.cols == 0 || grad.rows <= height ? 1 : ceil_div(grad.rows, height);
  const Scratch<T> partials(sums && blocks > 1 ? blocks : 0, grad.cols);
  const Nanoseconds cost = 2 * vectors_in<T>(grad.cols) * static_cast<double>(height);
  const auto undo = [&](Index block) {
    const Range rows = share_of(grad.rows, blocks, block);
    const Matrix<T> to = grad.slice(rows);
    Matrix<const T> from = job.grad_y.slice(rows);
    if (job.activation.kind != Activation::identity) {
      run(ActivateBackward<T>{job.activation, job.y.slice(rows), from, to});
      from = to;
    }
    if (job.dropout.p > 0 && grad.cols > 0) {
      const DropoutMask<T> mask(job.dropout.p, job.dropout.seed, job.dropout.sample);
      for (Index r = 0; r < to.rows; ++r) {
        mask.each((rows.begin + r) * to.cols, to.cols,
                  [in = from[r], out = to[r]](Index j, T factor) { out[j] = in[j] * factor; });
      }
    }
    if (sums) sum_columns<T>(to, blocks > 1 ? partials.matrix()[block] : sums);
  };
  if (blocks == 1) return undo(0);
  parallel_each(blocks, cost, undo);
  if (sums) sum_columns<T>(partials.matrix(), sums);
}

template <class T>
void compute(const LinearBackward<T>& job) {
  Matrix<const T> grad = job.grad_y;
  const bool has_epilogue = job.activation.kind != Activation::identity || job.dropout.p > 0;
  const Scratch<T> before_epilogue(has_epilogue ? grad.rows : 0, grad.cols);
  const Scratch<T> own_sums(job.grad_bias && job.accumulate ? grad.cols : 0);
  T* const sums = job.grad_bias && job.accumulate ? own_sums.data() : job.grad_bias;
  if (has_epilogue) {
    undo_epilogue(job, before_epilogue.matrix(), sums);
    grad = before_epilogue.matrix();
  } else if (sums) {
    sum_columns(grad, sums);
  }
  for (Index i = 0; i < own_sums.matrix().rows; ++i) job.grad_bias[i] += sums[i];
  if (job.grad_x)
    run(Gemm<T>{.a = grad, .b = job.weight, .c = job.grad_x, .precision = job.precision});
  if (job.grad_weight) {
    run(Gemm<T>{.a = Strided<T>(grad).transposed(),
                .b = job.x,
                .c = job.grad_weight,
                .accumulate = job.accumulate,
                .precision = job.precision});
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(LinearBackward)

}  // namespace fastcls
