#include "kernels/recurrent.h"

#include "core/kernel.h"
#include "kernels/distinct_rows.h"
#include "kernels/linear.h"
#include "kernels/recurrent_cells.h"
#include "kernels/recurrent_schedule.h"

namespace fastcls {
namespace {

// Scratch whose rows are never a multiple of 1 KB apart. Such rows would share a few sets of the
// level-1 cache, and a product that reads down them would evict its own operands.
template <class T>
class PaddedScratch {
 public:
  PaddedScratch(Index rows, Index cols)
      : scratch_(rows, cols + (cols * sizeof(T) % 1024 == 0 ? 64 / sizeof(T) : 0)), cols_(cols) {}

  Matrix<T> matrix() const { return scratch_.matrix().columns({0, cols_}); }

 private:
  Scratch<T> scratch_;
  Index cols_;
};

// Sets the states of some sequences, on the thread that will work on them.
template <class T>
void start_states(State<T> h, State<T> c, Range sequences) {
  for (const State<T>& state : {h, c}) {
    if (!state.now) continue;
    const Matrix<const T> first = state.first.slice(sequences);
    const Matrix<T> now = state.now.slice(sequences);
    Elements<T>(1, now, first).each([=](Index row, auto at) {
      at.store(now[row], first ? at.load(first[row]) : Vec<T>(0));
    });
  }
}

// A cell reads several short runs of each row in turn, which the processor does not foresee.
template <class T>
FASTCLS_INLINE void prefetch_rows(Matrix<const T> matrix) {
  for (Index row = 0; matrix && row < matrix.rows; ++row) {
    for (Index i = 0; i < matrix.cols; i += 64 / sizeof(T))
      __builtin_prefetch(matrix[row] + i, 0, 2);
  }
}

// Calls body(block, the next block) on blocks of a step's rows that stay in the level-1 cache
// between its passes.
template <class T, class Body>
void for_blocks(Matrix<const T> gates, Nanoseconds per_vector, const Body& body) {
  constexpr Index kBlockBytes = 4096;
  const Index size = ceil_div(kBlockBytes / sizeof(T), std::max<Index>(1, gates.cols));
  parallel_for(gates.rows, per_vector * vectors_in<T>(gates.cols), [&](Range rows) {
    const auto from = [&](Index row) { return Range{row, std::min(rows.end, row + size)}; };
    for (Range block = from(rows.begin); block.size() > 0; block = from(block.end))
      body(block, from(block.end));
  });
}

// Fills `distinct` if so many of these input rows repeat that a product should skip them.
template <class T>
void find_distinct(const Layer<T>& layer, Range rows, std::optional<DistinctRows<T>>& distinct) {
  // Copying or adding up a row of gates costs about as much as multiplying this many inputs.
  constexpr Index kCopyInInputs = 24;
  constexpr Index kFewestGates = 64;  // with fewer, the search costs as much as the product
  const Strided<T> given = layer.x.slice(rows);
  const Matrix<const T> x{given.data, given.rows, given.cols, given.row_stride};
  if (given.col_stride != 1 || x.cols <= kCopyInInputs || layer.weight_ih.rows < kFewestGates ||
      !DistinctRows<T>::likely_to_repeat(x)) {
    return;
  }
  const Index repeats = x.rows - distinct.emplace(x).values().rows;
  if (repeats * x.cols < x.rows * kCopyInInputs) distinct.reset();
}

// One direction of the forward pass over one segment. Schedule::run describes the interface.
template <class T>
class ForwardPass {
 public:
  static constexpr bool kBackward = false;

  static Strided<T> input_weight(const Direction<T>& job) {
    return job.layer.weight_ih.transposed();
  }
  static Strided<T> hidden_weight(const Direction<T>& job) {
    return job.layer.weight_hh.transposed();
  }

  ForwardPass(const Direction<T>& job, const Segment& segment, const Weight<T>* shared_input)
      : job_(job),
        segment_(segment),
        untraced_(job.trace.gates ? 0 : segment.rows.size(), job.layer.weight_hh.rows),
        gates_(job.trace.gates ? job.trace.gates.slice(segment.rows) : untraced_.matrix()) {
    find_distinct(job.layer, segment.rows, distinct_);
    if (distinct_) {
      const Matrix<T> products = products_.emplace(distinct_->values().rows, gates_.cols).matrix();
      const auto multiply = [&](const Weight<T>& weight) {
        weight.multiply(distinct_->values(), products, job.bias_ih, false);
      };
      // Packed like the weight that the steps would use, so a row gets the same bits either way.
      shared_input ? multiply(*shared_input)
                   : multiply(Weight<T>(input_weight(job), true, job.layer.precision));
    } else if (shared_input) {
      shared_input->multiply(job.layer.x.slice(segment.rows), gates_, job.bias_ih, false);
    }
  }

  bool steps_use_input_weight() const { return !distinct_; }

  void start(Range sequences) const { start_states(job_.h, job_.c, sequences); }

  void step(const Weight<T>* own_input, const Weight<T>& hidden_weight, Range sequences,
            Range rows) const {
    const Trace<T>& trace = job_.trace;
    const Range within = segment_.within(rows);
    const Matrix<T> gates = gates_.slice(within), h = job_.h.now.slice(sequences);
    if (own_input || distinct_) {
      for (const auto& written : {job_.out, trace.previous, trace.inner}) {
        prefetch_for_writing(written.slice(rows));
      }
    }
    if (distinct_ && products_) {
      for (Index row = within.begin; row < within.end; ++row) {
        copy<T>(products_->matrix()[distinct_->group(row)], gates.cols, gates_[row]);
      }
    } else if (own_input) {
      own_input->multiply(job_.layer.x.slice(rows), gates, job_.bias_ih, false);
    }
    const PaddedScratch<T> scratch(rows.size(), gates.cols);
    const Matrix<T> hidden = scratch.matrix();
    hidden_weight.multiply(h, hidden, job_.bias_hh, false);
    const Step<T> own{gates,
                      hidden,
                      h,
                      job_.c.now.slice(sequences),
                      job_.out.slice(rows),
                      trace.previous.slice(rows),
                      trace.inner.slice(rows)};
    for_blocks<T>(gates, kPerGateVector, [&](Range block, Range next) {
      if (!own_input && !distinct_) {
        for (const auto& written : {gates, own.out, own.previous, own.inner})
          prefetch_rows<T>(written.slice(next));
      }
      step_forward(job_.layer.cell, own, block);
    });
  }

  void finish(const Weight<T>* /*shared_input*/) const {}

 private:
  const Direction<T>& job_;
  Segment segment_;
  PaddedScratch<T> untraced_;  // the gates, where no trace is kept
  Matrix<T> gates_;
  std::optional<DistinctRows<T>> distinct_;
  std::optional<Scratch<T>> products_;  // W_ih x + b_ih for each distinct x
};

// The same for the backward pass.
template <class T>
class BackwardPass {
 public:
  static constexpr bool kBackward = true;

  static Strided<T> input_weight(const DirectionBackward<T>& job) {
    return job.grad_x ? job.layer.weight_ih : Strided<T>();
  }
  static Strided<T> hidden_weight(const DirectionBackward<T>& job) { return job.layer.weight_hh; }

  BackwardPass(const DirectionBackward<T>& job, const Segment& segment,
               const Weight<T>* /*shared_input*/)
      : job_(job),
        segment_(segment),
        gru_(job.layer.cell == Cell::gru),
        input_side_(segment.rows.size(), job.trace.gates.cols),
        hidden_side_(gru_ ? segment.rows.size() : 0, job.trace.gates.cols),
        grad_gates_(input_side_.matrix()),
        grad_hidden_(gru_ ? hidden_side_.matrix() : grad_gates_) {}

  bool steps_use_input_weight() const { return true; }

  void start(Range sequences) const { start_states(job_.grad_h, job_.grad_c, sequences); }

  void step(const Weight<T>* own_input, const Weight<T>& hidden_weight, Range sequences,
            Range rows) const {
    const Layer<T>& layer = job_.layer;
    const Trace<const T>& trace = job_.trace;
    const Range within = segment_.within(rows);
    const StepBackward<T> own{trace.gates.slice(rows),          trace.previous.slice(rows),
                              trace.inner.slice(rows),          job_.grad_out.slice(rows),
                              job_.grad_h.now.slice(sequences), job_.grad_c.now.slice(sequences),
                              grad_gates_.slice(within),        grad_hidden_.slice(within)};
    for_blocks(own.gates, kPerGateVector / 2, [&](Range block, Range next) {
      for (const auto& read : {own.gates, own.inner, own.grad_out}) prefetch_rows(read.slice(next));
      // The weights' gradients left these lines on other cores.
      prefetch_for_writing(own.grad_gates.slice(next));
      if (gru_) prefetch_for_writing(own.grad_hidden.slice(next));
      step_backward(layer.cell, own, block);
    });
    if (own_input) to_inputs(*own_input, rows);
    const bool first_step =
        layer.reverse ? rows.begin >= layer.starts.rbegin()[1] : rows.begin < layer.starts[1];
    if (job_.need_grad_h || !first_step) {
      hidden_weight.multiply(own.grad_hidden, own.grad_h, nullptr, gru_);
    }
  }

  // For the parameters, both sides are linear layers over all of the segment's rows at once.
  void finish(const Weight<T>* shared_input) const {
    if (shared_input) to_inputs(*shared_input, segment_.rows);
    std::optional<DistinctRows<T>> distinct;
    if (job_.grad_weight_ih) find_distinct(job_.layer, segment_.rows, distinct);
    if (distinct) {
      const Scratch<T> sums(distinct->values().rows, grad_gates_.cols);
      distinct->sum_groups(grad_gates_, sums.matrix());
      to_parameters(distinct->values(), sums.matrix(), job_.grad_weight_ih, job_.grad_bias_ih);
    } else {
      to_parameters(job_.layer.x.slice(segment_.rows), grad_gates_, job_.grad_weight_ih,
                    job_.grad_bias_ih);
    }
    const bool same_biases = !gru_ && job_.grad_bias_ih && job_.grad_bias_hh;
    to_parameters(job_.trace.previous.slice(segment_.rows), grad_hidden_, job_.grad_weight_hh,
                  same_biases ? nullptr : job_.grad_bias_hh);
    if (same_biases) copy(job_.grad_bias_ih, grad_gates_.cols, job_.grad_bias_hh);
  }

 private:
  void to_inputs(const Weight<T>& weight, Range rows) const {
    weight.multiply(grad_gates_.slice(segment_.within(rows)), job_.grad_x.slice(rows), nullptr,
                    segment_.visited);
  }

  void to_parameters(Strided<T> x, Matrix<const T> grad, Matrix<T> weight, T* bias) const {
    run(LinearBackward<T>{.x = x,
                          .weight = {},
                          .grad_y = grad,
                          .grad_x = {},
                          .grad_weight = weight,
                          .grad_bias = bias,
                          .accumulate = !segment_.first,
                          .precision = job_.layer.precision});
  }

  const DirectionBackward<T>& job_;
  Segment segment_;
  bool gru_;
  PaddedScratch<T> input_side_, hidden_side_;
  Matrix<T> grad_gates_, grad_hidden_;
};

template <class T>
void compute(const Recurrent<T>& job) {
  const Schedule<T> schedule(job.directions[0].layer, std::ssize(job.directions));
  schedule.template run<ForwardPass<T>>(job.directions);
}

template <class T>
void compute(const RecurrentBackward<T>& job) {
  const Schedule<T> schedule(job.directions[0].layer, std::ssize(job.directions));
  schedule.template run<BackwardPass<T>>(job.directions);
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Recurrent)
FASTCLS_FLOAT_KERNEL(RecurrentBackward)

}  // namespace fastcls
