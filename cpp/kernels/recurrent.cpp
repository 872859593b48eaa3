#include "kernels/recurrent.h"

#include "core/kernel.h"
#include "kernels/linear.h"
#include "kernels/recurrent_cells.h"
#include "kernels/recurrent_schedule.h"

namespace fastcls {
namespace {

// Sets the states of some sequences, on the thread that will work on them.
template <class T>
auto starter(State<T> h, State<T> c) {
  return [=](Range sequences) {
    for (const State<T>& state : {h, c}) {
      if (!state.now) continue;
      const Matrix<const T> first = state.first.slice(sequences);
      const Matrix<T> now = state.now.slice(sequences);
      Elements<T>(1, now, first).each([=](Index row, auto at) {
        at.store(now[row], first ? at.load(first[row]) : Vec<T>(0));
      });
    }
  };
}

// Calls body(range) on blocks of a step's rows that stay in the level-1 cache between its passes.
template <class T, class Body>
void for_blocks(Matrix<T> gates, Nanoseconds per_row, const Body& body) {
  constexpr Index kBlockBytes = 4096;
  const Index size = ceil_div(kBlockBytes / sizeof(T), std::max<Index>(1, gates.cols));
  parallel_for(gates.rows, per_row, [&](Range rows) {
    for (Index row = rows.begin; row < rows.end; row += size) {
      body(Range{row, std::min(rows.end, row + size)});
    }
  });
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
    if (input_weight) {
      for (const auto& written : {job.out, trace.previous, trace.inner}) {
        prefetch_for_writing(written.slice(rows));
      }
      from_inputs(*input_weight, rows);
    }
    const Scratch<T> scratch(rows.size(), trace.gates.cols);
    const Matrix<T> hidden = scratch.matrix();
    hidden_weight.multiply(job.h.now.slice(sequences), hidden, job.bias_hh, false);
    const Step<T> own{trace.gates.slice(rows),    hidden,
                      job.h.now.slice(sequences), job.c.now.slice(sequences),
                      job.out.slice(rows),        trace.previous.slice(rows),
                      trace.inner.slice(rows)};
    for_blocks(own.gates, schedule.per_cell(),
               [&](Range block) { step_forward(layer.cell, own, block); });
  };
  schedule.for_steps(layer.weight_ih.transposed(), layer.weight_hh.transposed(), layer.reverse,
                     false, starter(job.h, job.c), step,
                     [&](const Weight<T>& weight) { from_inputs(weight, {0, layer.x.rows}); });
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
  const Schedule<T> schedule(layer, job.grad_h.now.rows);

  const auto to_inputs = [&](const Weight<T>& weight, Range rows) {
    weight.multiply(grad_gates.slice(rows), job.grad_x.slice(rows), nullptr, layer.reverse);
  };
  const auto step = [&](const Weight<T>* input_weight, const Weight<T>& hidden_weight,
                        Range sequences, Range rows) {
    const StepBackward<T> own{trace.gates.slice(rows),         trace.previous.slice(rows),
                              trace.inner.slice(rows),         job.grad_out.slice(rows),
                              job.grad_h.now.slice(sequences), job.grad_c.now.slice(sequences),
                              grad_gates.slice(rows),          grad_hidden.slice(rows)};
    for_blocks(own.gates, schedule.per_cell() / 2, [&](Range block) {
      // The weights' gradients left these lines on other cores.
      const Range next{block.end, std::min(rows.size(), block.end + block.size())};
      prefetch_for_writing(own.grad_gates.slice(next));
      if (gru) prefetch_for_writing(own.grad_hidden.slice(next));
      step_backward(layer.cell, own, block);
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
