#include "kernels/recurrent.h"

#include <ranges>

#include "core/kernel.h"
#include "kernels/gemm.h"
#include "kernels/linear.h"
#include "kernels/recurrent_cells.h"

namespace fastcls {
namespace {

// The right-hand side of the product in every step: packed once, if there is more than one step.
template <class T>
class StepWeight {
 public:
  StepWeight(Strided<T> b, Index steps)
      : b_(b), packed_(steps > 1 ? b.rows : 0, packed_cols(b.cols)) {
    if (packed()) run(Pack<T>{b, packed_.data()});
  }

  bool packed() const { return packed_.matrix().rows > 0; }

  void multiply(Matrix<const T> a, Matrix<T> c, const T* bias, bool accumulate) const {
    run(Gemm<T>{a, b_, c, bias, accumulate, {}, packed() ? packed_.data() : nullptr});
  }

 private:
  Strided<T> b_;
  Scratch<T> packed_;
};

template <class T>
Index step_count(const Layer<T>& layer) {
  return std::ssize(layer.starts) - 1;
}

template <class T>
Nanoseconds cell_cost(const Layer<T>& layer) {
  return 3 * vectors_in<T>(layer.weight_hh.rows);
}

// Calls step(sequences, rows) through time. Sequences do not meet, so a thread takes some through
// all of their steps with no barrier. Where each thread would have too few to pay for reading all
// the weights, the steps are taken in turn and each is threaded by itself.
template <class T, class Step>
void for_steps(const Layer<T>& layer, Index batch, bool backwards, const Step& step) {
  constexpr Index kFewSequences = 6, kCachedWeightBytes = 512 << 10;
  constexpr Index kGroup = 96;  // sequences whose states stay in cache from one step to the next
  const Index steps = step_count(layer), rows = layer.x.rows;
  const Index weights = layer.weight_hh.rows * layer.weight_hh.cols;
  const auto running = [&](Index t) { return layer.starts[t + 1] - layer.starts[t]; };

  const Nanoseconds per_row = cell_cost(layer) + 0.15 * vectors_in<T>(weights);
  int tasks = plan_tasks(per_row * static_cast<double>(rows), kMaxThreads);
  const bool large = weights * static_cast<Index>(sizeof(T)) > kCachedWeightBytes;
  if (steps == 1 || (large && batch < kFewSequences * tasks)) tasks = 1;
  tasks = static_cast<int>(std::clamp<Index>(batch, 1, tasks));

  // Longer sequences come first, so shares are cut by rows.
  const auto first_sequence = [&](int task) {
    if (task == 0 || task == tasks) return task == 0 ? 0 : batch;
    return *std::ranges::partition_point(std::views::iota(Index{0}, batch + 1), [&](Index count) {
      Index covered = 0;
      for (Index t = 0; t < steps; ++t) covered += std::min(count, running(t));
      return covered * tasks < rows * task;
    });
  };
  run_tasks(tasks, [&](int task) {
    const Range share{first_sequence(task), first_sequence(task + 1)};
    const Index groups = steps == 1 ? 1 : ceil_div(share.size(), kGroup);
    Nanoseconds unchecked = 0;
    for (Index g = 0; g < groups; ++g) {
      const Range group = share_of(share.size(), groups, g);
      for (Index i = 0; i < steps; ++i) {
        const Index t = backwards ? steps - 1 - i : i;
        const Range own{share.begin + group.begin, std::min(share.begin + group.end, running(t))};
        if (own.size() <= 0) continue;
        step(own, Range{layer.starts[t] + own.begin, layer.starts[t] + own.end});
        unchecked += per_row * static_cast<double>(own.size());
        if (unchecked > 1e6) check_interrupt(), unchecked = 0;
      }
    }
  });
}

template <class T>
T* row_of(Matrix<T> matrix, Index row) {
  return matrix ? matrix[row] : nullptr;
}

template <class T>
void compute(const Recurrent<T>& job) {
  const Layer<T>& layer = job.layer;
  const Trace<T>& trace = job.trace;
  run(Gemm<T>{layer.x, layer.weight_ih.transposed(), trace.gates, job.bias_ih});
  const StepWeight<T> weight(layer.weight_hh.transposed(), step_count(layer));
  const Scratch<T> scratch(job.h.rows, trace.gates.cols);
  const Matrix<T> hidden = scratch.matrix();

  for_steps(layer, job.h.rows, layer.reverse, [&](Range sequences, Range rows) {
    weight.multiply(job.h.slice(sequences), hidden.slice(sequences), job.bias_hh, false);
    with_cell(layer.cell, [&](auto cell) {
      parallel_each(rows.size(), cell_cost(layer), [&](Index i) {
        const Index s = sequences.begin + i, row = rows.begin + i;
        step_forward<cell(), T>({job.h.cols, trace.gates[row], hidden[s], job.h[s],
                                 row_of(job.c, s), job.out[row], row_of(trace.previous, row),
                                 row_of(trace.inner, row)});
      });
    });
  });
}

template <class T>
void compute(const RecurrentBackward<T>& job) {
  const Layer<T>& layer = job.layer;
  const Trace<const T>& trace = job.trace;
  const bool gru = layer.cell == Cell::gru;
  const Scratch<T> input_side(trace.gates.rows, trace.gates.cols);
  const Scratch<T> hidden_side(gru ? trace.gates.rows : 0, trace.gates.cols);
  const Matrix<T> grad_gates = input_side.matrix();
  const Matrix<T> grad_hidden = gru ? hidden_side.matrix() : grad_gates;
  const StepWeight<T> weight(layer.weight_hh, step_count(layer));

  for_steps(layer, job.grad_h.rows, !layer.reverse, [&](Range sequences, Range rows) {
    with_cell(layer.cell, [&](auto cell) {
      parallel_each(rows.size(), cell_cost(layer) / 2, [&](Index i) {
        const Index s = sequences.begin + i, row = rows.begin + i;
        step_backward<cell(), T>({job.grad_h.cols, trace.gates[row], trace.previous[row],
                                  row_of(trace.inner, row), row_of(job.grad_out, row),
                                  job.grad_h[s], row_of(job.grad_c, s), grad_gates[row],
                                  grad_hidden[row]});
      });
    });
    const bool first_step = layer.reverse ? rows.begin >= layer.starts[step_count(layer) - 1]
                                          : rows.begin < layer.starts[1];
    if (job.need_grad_h || !first_step) {
      weight.multiply(grad_hidden.slice(rows), job.grad_h.slice(sequences), nullptr, gru);
    }
  });

  // Both sides are linear layers over all rows at once.
  if (job.grad_x) run(Gemm<T>{grad_gates, layer.weight_ih, job.grad_x, nullptr, layer.reverse});
  const bool same_biases = !gru && job.grad_bias_ih && job.grad_bias_hh;
  run(LinearBackward<T>{layer.x, {}, grad_gates, {}, job.grad_weight_ih, job.grad_bias_ih});
  run(LinearBackward<T>{trace.previous,
                        {},
                        grad_hidden,
                        {},
                        job.grad_weight_hh,
                        same_biases ? nullptr : job.grad_bias_hh});
  if (same_biases) copy(job.grad_bias_ih, grad_gates.cols, job.grad_bias_hh);
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Recurrent)
FASTCLS_FLOAT_KERNEL(RecurrentBackward)

}  // namespace fastcls
