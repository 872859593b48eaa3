#include "kernels/grouped.h"

#include <cmath>

#include "core/kernel.h"
#include "kernels/gemm.h"
#include "kernels/linear.h"
#include "kernels/random.h"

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
  const Index rows = job.x.rows;
  const auto group = [&](Range inputs, Range weights, Range outputs) {
    const Matrix<float> y = job.y.columns(outputs);
    const bool detour = job.dropout > 0 && !y.dense();  // dropout takes a dense run
    const Scratch<float> scratch(detour ? rows : 0, y.cols);
    const Matrix<float> out = detour ? scratch.matrix() : y;
    run(Gemm<float>{.a = job.x.columns(inputs),
                    .b = job.weight.slice(weights),
                    .c = out,
                    .bias = job.bias + outputs.begin,
                    .activation = {job.relu ? Activation::relu : Activation::identity}});
    if (job.dropout == 0) return;
    const auto seed = job.seed + (static_cast<std::uint64_t>(outputs.begin) << 40);
    run(Dropout<float>{std::span(out.data, out.size()), out.data, job.dropout, seed});
    for (Index r = 0; detour && r < rows; ++r) copy<float>(out[r], y.cols, y[r]);
  };
  for_groups(job.groups, rows, job.x.cols, job.weight.rows / job.groups, job.weight.cols, group);
}

// out = grad * scale where y is above 0, and 0 elsewhere.
void pass_back(Matrix<const float> y, Matrix<const float> grad, float scale, Matrix<float> out) {
  Elements<float>(0.5, y, grad, out).each([=](Index row, auto at) {
    at.store(out[row], select(at.load(y[row]) > 0.F, at.load(grad[row]) * scale, Vec<float>(0)));
  });
}

void add_lasso(Matrix<const float> weight, float strength, Matrix<float> grad) {
  for (Index i = 0; i < weight.rows; ++i) {
    const auto square = [row = weight[i]](auto at) { return at.load(row) * at.load(row); };
    const float squares = reduce_add(sum_vectors<float>({0, weight.cols}, square));
    const Vec<float> pull(strength / std::sqrt(squares + 1e-12F));
    for_vectors<float>(weight.cols, [=, row = weight[i], out = grad[i]](auto at) {
      at.store(out, fma(at.load(row), pull, at.load(out)));
    });
  }
}

void compute(const GroupedLinearBackward& job) {
  using View = Strided<float>;
  const Index rows = job.x.rows;
  const auto group = [&](Range inputs, Range weights, Range outputs) {
    const Matrix<const float> weight = job.weight.slice(weights);
    Matrix<const float> grad = job.grad_y.columns(outputs);
    const Scratch<float> before_relu(job.y ? rows : 0, grad.cols);
    if (job.y) {
      const auto scale = static_cast<float>(1 / (1 - job.dropout));
      pass_back(job.y.columns(outputs), grad, scale, before_relu.matrix());
      grad = before_relu.matrix();
    }
    // A linear layer's gradients, but for the weight's, which is stored the other way round.
    run(LinearBackward<float>{.x = {},
                              .weight = View(weight).transposed(),
                              .grad_y = grad,
                              .grad_x = job.grad_x.columns(inputs),
                              .grad_weight = {},
                              .grad_bias = job.grad_bias + outputs.begin});
    run(Gemm<float>{View(job.x.columns(inputs)).transposed(), grad,
                    job.grad_weight.slice(weights)});
    if (job.lasso != 0) add_lasso(weight, job.lasso, job.grad_weight.slice(weights));
  };
  for_groups(job.groups, 2 * rows, job.x.cols, job.weight.rows / job.groups, job.weight.cols,
             group);
}

}  // namespace

FASTCLS_KERNEL(GroupedLinear)
FASTCLS_KERNEL(GroupedLinearBackward)

}  // namespace fastcls
