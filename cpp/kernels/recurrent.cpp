#include "kernels/recurrent.h"

#include "core/kernel.h"
#include "kernels/linear.h"
#include "kernels/recurrent_cells.h"
#include "kernels/recurrent_schedule.h"

namespace fastcls {
namespace {

template <class T>
T* row_of(Matrix<T> matrix, Index row) {
  return matrix ? matrix[row] : nullptr;
}

// Sets the states of some sequences, on the thread that will work on them.
template <class T>
auto starter(State<T> h, State<T> c) {
  return [=](Range sequences) {
    parallel_each(sequences.size(), vectors_in<T>(h.now.cols), [&](Index i) {
      for (const auto& [first, now] : {h, c}) {
        const Index s = sequences.begin + i;
        if (now) first ? copy(first[s], now.cols, now[s]) : fill(now[s], now.cols, T(0));
      }
    });
  };
}

template <class T>
void compute(const Recurrent<T>& job) {
  const Layer<T>& layer = job.layer;
  const Trace<T>& trace = job.trace;
  const Schedule<T> schedule(layer, job.h.now.rows);

  const auto from_inputs = [&](const Weight<T>& weight, Range rows) {
    weight.multiply(layer.x.slice(rows), trace.gates.slice(rows), job.bias_ih, false);
  };
  const auto step = [&](const Weight<T>* input_weight, const Weight<T>& hidden_weight,
                        Range sequences, Range rows) {
    for (Index row = rows.begin; input_weight && row < rows.end; ++row) {
      for (const auto& written : {job.out, trace.previous, trace.inner})
        prefetch_for_writing(row_of(written, row), job.h.now.cols);
    }
    if (input_weight) from_inputs(*input_weight, rows);
    const Scratch<T> scratch(rows.size(), trace.gates.cols);
    const Matrix<T> hidden = scratch.matrix();
    hidden_weight.multiply(job.h.now.slice(sequences), hidden, job.bias_hh, false);
    with_cell(layer.cell, [&](auto cell) {
      parallel_each(rows.size(), schedule.per_cell(), [&](Index i) {
        const Index s = sequences.begin + i, row = rows.begin + i;
        step_forward<cell(), T>({job.h.now.cols, trace.gates[row], hidden[i], job.h.now[s],
                                 row_of(job.c.now, s), job.out[row], row_of(trace.previous, row),
                                 row_of(trace.inner, row)});
      });
    });
  };
  schedule.for_steps(layer.weight_ih.transposed(), layer.weight_hh.transposed(), layer.reverse,
                     false, starter(job.h, job.c), step,
                     [&](const Weight<T>& weight) { from_inputs(weight, {0, layer.x.rows}); });
}

template <class T>
void compute(const RecurrentBackward<T>& job) {
  const Layer<T>& layer = job.layer;
  const Trace<const T>& trace = job.trace;
  constexpr Index kAhead = 2;
  const bool gru = layer.cell == Cell::gru;
  const Scratch<T> input_side(trace.gates.rows, trace.gates.cols);
  const Scratch<T> hidden_side(gru ? trace.gates.rows : 0, trace.gates.cols);
  const Matrix<T> grad_gates = input_side.matrix();
  const Matrix<T> grad_hidden = gru ? hidden_side.matrix() : grad_gates;
  const Schedule<T> schedule(layer, job.grad_h.now.rows);

  const auto to_inputs = [&](const Weight<T>& weight, Range rows) {
    weight.multiply(grad_gates.slice(rows), job.grad_x.slice(rows), nullptr, layer.reverse);
  };
  const auto step = [&](const Weight<T>* input_weight, const Weight<T>& hidden_weight,
                        Range sequences, Range rows) {
    with_cell(layer.cell, [&](auto cell) {
      parallel_each(rows.size(), schedule.per_cell() / 2, [&](Index i) {
        const Index s = sequences.begin + i, row = rows.begin + i;
        if (i + kAhead < rows.size()) {  // the weights' gradients left these lines on other cores
          prefetch_for_writing(grad_gates[row + kAhead], grad_gates.cols);
          if (gru) prefetch_for_writing(grad_hidden[row + kAhead], grad_gates.cols);
        }
        step_backward<cell(), T>({job.grad_h.now.cols, trace.gates[row], trace.previous[row],
                                  row_of(trace.inner, row), row_of(job.grad_out, row),
                                  job.grad_h.now[s], row_of(job.grad_c.now, s), grad_gates[row],
                                  grad_hidden[row]});
      });
    });
    if (input_weight) to_inputs(*input_weight, rows);
    const bool first_step =
        layer.reverse ? rows.begin >= layer.starts.rbegin()[1] : rows.begin < layer.starts[1];
    if (job.need_grad_h || !first_step) {
      hidden_weight.multiply(grad_hidden.slice(rows), job.grad_h.now.slice(sequences), nullptr,
                             gru);
    }
  };
  schedule.for_steps(job.grad_x ? layer.weight_ih : Strided<T>(), layer.weight_hh, layer.reverse,
                     true, starter(job.grad_h, job.grad_c), step,
                     [&](const Weight<T>& weight) { to_inputs(weight, {0, layer.x.rows}); });

  // For the parameters, both sides are linear layers over all rows at once.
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
