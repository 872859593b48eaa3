#include "kernels/grouped.h"

#include <cmath>

#include "core/kernel.h"
#include "core/members.h"
#include "kernels/gemm.h"

namespace fastcls {
namespace {

// Calls body(inputs, rows of the weight, outputs) for each group.
template <class Body>
void for_groups(Index groups, Index rows, Index x_cols, Index in, Index out, const Body& body) {
  const auto group = [&](Index g) {
    const Range own{g * in, (g + 1) * in};
    body(x_cols == in ? Range{0, in} : own, own, Range{g * out, (g + 1) * out});
  };
  const Nanoseconds cost = 200 + 0.15 * vectors_in<float>(out) * static_cast<double>(rows * in);
  constexpr double kRegions = 3;
  parallel_members(groups, {cost, 0, kRegions}, group);
}

void compute(const GroupedLinear& job) {
  const Index rows = job.x.rows;
  const auto group = [&](Range inputs, Range weights, Range outputs) {
    const auto seed = job.seed + (static_cast<std::uint64_t>(outputs.begin) << 40);
    const Epilogue<float> dropout{{}, {job.dropout, seed}, {}};
    run(Gemm<float>{.a = job.x.columns(inputs),
                    .b = job.weight.slice(weights),
                    .c = job.y.columns(outputs),
                    .bias = job.bias + outputs.begin,
                    .activation = {job.relu ? Activation::relu : Activation::identity},
                    .epilogue = job.dropout > 0 ? &dropout : nullptr});
  };
  for_groups(job.groups, rows, job.x.cols, job.weight.rows / job.groups, job.weight.cols, group);
}

// out = grad * scale where y is above 0, and 0 elsewhere. `sums` gets the sums of its columns.
void pass_back(Matrix<const float> y, Matrix<const float> grad, float scale, Matrix<float> out,
               float* sums) {
  constexpr Index kBlock = 32;  // rows, which are summed while they are in the level-1 cache
  const Index blocks = ceil_div(out.rows, kBlock);
  const Scratch<float> partials(blocks, out.cols);
  parallel_each(blocks, 1.5 * kBlock * vectors_in<float>(out.cols), [&](Index block) {
    const Range rows = block_of(out.rows, kBlock, block);
    float* sum = partials.matrix()[block];
    fill(sum, out.cols, 0.F);
    for (Index r = rows.begin; r < rows.end; ++r) {
      for_vectors<float>(out.cols, [=, y = y[r], grad = grad[r], out = out[r]](auto at) {
        const Vec<float> own = select(at.load(y) > 0.F, at.load(grad) * scale, Vec<float>(0));
        at.store(out, own);
        at.store(sum, at.load(sum) + own);
      });
    }
  });
  sum_columns<float>(partials.matrix(), sums);
}

void add_lasso(Matrix<const float> weight, float strength, Matrix<float> grad) {
  parallel_each(weight.rows, 10 + 2 * vectors_in<float>(weight.cols), [=](Index i) {
    const auto square = [row = weight[i]](auto at) { return at.load(row) * at.load(row); };
    const float squares = reduce_add(sum_vectors<float>({0, weight.cols}, square));
    const Vec<float> pull(strength / std::sqrt(squares + 1e-12F));
    for_vectors<float>(weight.cols, [=, row = weight[i], out = grad[i]](auto at) {
      at.store(out, fma(at.load(row), pull, at.load(out)));
    });
  });
}

void compute(const GroupedLinearBackward& job) {
  using View = Strided<float>;
  const Index rows = job.x.rows;
  const auto group = [&](Range inputs, Range weights, Range outputs) {
    const Matrix<const float> weight = job.weight.slice(weights);
    Matrix<const float> grad = job.grad_y.columns(outputs);
    const Scratch<float> before_relu(job.y ? rows : 0, grad.cols);
    float* const grad_bias = job.grad_bias + outputs.begin;
    if (job.y) {
      const auto scale = static_cast<float>(1 / (1 - job.dropout));
      pass_back(job.y.columns(outputs), grad, scale, before_relu.matrix(), grad_bias);
      grad = before_relu.matrix();
    } else {
      sum_columns(grad, grad_bias);
    }
    if (job.grad_x) run(Gemm<float>{grad, View(weight).transposed(), job.grad_x.columns(inputs)});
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
