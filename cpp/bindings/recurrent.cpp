#include "bindings/recurrent.h"

#include "bindings/precision.h"
#include "core/allocator.h"

namespace fastcls {

Cell parse_cell(const Check& check, std::string_view name) {
  static constexpr auto kCells =
      std::to_array<std::string_view>({"RNN_TANH", "RNN_RELU", "GRU", "LSTM"});
  return check.choice<Cell>("the cell", name, kCells);
}

std::vector<Index> step_starts(const Check& check, Array& batch_sizes, Index rows) {
  const Ids sizes = check.integers("batch_sizes", batch_sizes);
  std::vector<Index> starts;
  starts.reserve(sizes.size() + 1);
  starts.push_back(0);
  for (Index t = 0; t < std::ssize(sizes); ++t) {
    if (sizes[t] < 1 || sizes[t] > (t > 0 ? sizes[t - 1] : rows)) {
      check.fail(describe_element("batch_sizes", batch_sizes, t),
                 ", but they must be positive, never rise, and add up to the ", rows, " rows");
    }
    starts.push_back(starts.back() + sizes[t]);
  }
  if (starts.back() != rows) {
    check.fail("batch_sizes add up to ", starts.back(), ", but input has ", rows, " rows");
  }
  return starts;
}

namespace {

// For each direction: weight_ih, weight_hh, bias_ih, bias_hh. The biases may be None.
using Parameters = std::vector<MaybeArray>;
constexpr Index kPerDirection = 4;

// The checked sizes of a call. x is one step (B, I), whole sequences (T, B, I), or packed rows
// (R, I) with batch_sizes. States are (B, H) for one step, and otherwise (directions, B, H).
class Problem {
 public:
  Problem(Name cell_name, Array& x, MaybeArray& batch_sizes, Parameters& parameters)
      : check(cell_name), x_(x), parameters_(parameters) {
    cell = parse_cell(check, cell_name);
    directions = std::ssize(parameters) / kPerDirection;
    if (parameters.size() != kPerDirection && parameters.size() != 2 * kPerDirection) {
      check.fail("each of one or two directions takes four parameters");
    }
    check.ndim("weight_hh", weight(1), 2);
    check.ndim("weight_ih", weight(0), 2);
    hidden = weight(1).cols();
    if (hidden == 0) check.fail("hidden_size must be positive");
    const Index inputs = weight(0).cols();
    for (Index i = 0; i < std::ssize(parameters); i += kPerDirection) {
      check.shape("weight_ih", weight(i), {gates(), inputs});
      check.shape("weight_hh", weight(i + 1), {gates(), hidden});
      check.shape("bias_ih", parameters[i + 2], {gates()});
      check.shape("bias_hh", parameters[i + 3], {gates()});
    }
    if (batch_sizes || x.ndim() != 3) check.ndim("input", x, 2);
    if (x.cols() != inputs)
      check.fail("input has ", x.cols(), " features, but input_size is ", inputs);
    one_step = !batch_sizes && x.ndim() == 2;
    if (one_step && directions > 1) check.fail("a single step has one direction");
    if (batch_sizes) {
      starts_ = step_starts(check, *batch_sizes, x.rows());
    } else {
      read_padded();
    }
    if (starts_.size() < 2) check.fail("the sequences are empty, but need at least one step");
  }

  Index gates() const { return gate_count(cell) * hidden; }
  Index batch() const { return starts_[1]; }
  Shape state_shape() const {
    return one_step ? Shape{batch(), hidden} : Shape{directions, batch(), hidden};
  }
  Shape out_shape() const { return x_.shape().leading().plus(directions * hidden); }
  Shape trace_shape() const {
    const Index states = gate_count(cell) > 1 ? 2 : 1;
    return {directions, (gate_count(cell) + states) * x_.rows() * hidden};
  }

  Array& weight(Index i) const {
    MaybeArray& parameter = parameters_[i];
    if (!parameter) check.fail("a weight is None");
    return *parameter;
  }

  // Room for a state or its gradient, which starts from `given`.
  template <class T>
  Array new_state(const char* name, const MaybeArray& given) const {
    check.shape(name, given, state_shape());
    return Array::empty<T>(state_shape());
  }

  // One direction's part of each argument.
  template <class T>
  Layer<T> layer(Index d, bool bfloat16) const {
    return {cell,
            starts_,
            d == 1,
            x_.strided<T>(),
            weight(d * kPerDirection).strided<T>(),
            weight(d * kPerDirection + 1).strided<T>(),
            precision_for(bfloat16)};
  }
  template <class T>
  State<T> state(MaybeArray& first, const MaybeArray& now, Index d) const {
    const Range rows{d * batch(), (d + 1) * batch()};
    return {first && now ? first->matrix<T>().slice(rows) : Matrix<const T>{},
            out<T>(now).slice(rows)};
  }
  Range columns(Index d) const { return {d * hidden, (d + 1) * hidden}; }
  template <class T>
  Trace<T> trace(T* memory, Index d) const {
    const Index rows = x_.rows();
    memory += d * trace_shape().data()[1];
    const Matrix<T> previous{memory + rows * gates(), rows, hidden, hidden};
    const Matrix<T> inner{previous.data + previous.size(), rows, hidden, hidden};
    return {{memory, rows, gates(), gates()}, previous, gate_count(cell) > 1 ? inner : Matrix<T>{}};
  }

  Check check;
  Cell cell;
  Index directions, hidden;
  bool one_step;

 private:
  void read_padded() {
    const Index steps = one_step ? 1 : x_.dim(0);
    check_size(sizeof(float) * static_cast<double>(steps) *
               (2 + static_cast<double>(x_.dim(x_.ndim() - 2)) * static_cast<double>(gates())));
    starts_.resize(steps + 1);
    for (Index t = 0; t <= steps; ++t) starts_[t] = t * x_.dim(x_.ndim() - 2);
  }

  Array& x_;
  Parameters& parameters_;
  std::vector<Index> starts_;
};

// Returns the outputs, the last hidden and cell states, and the backward pass's trace if it is
// kept.
std::tuple<Array, Array, MaybeArray, MaybeArray> recurrent(Name cell, Array x,
                                                           MaybeArray batch_sizes, MaybeArray h0,
                                                           MaybeArray c0, Parameters parameters,
                                                           bool keep_trace, bool bfloat16) {
  const Problem problem(cell, x, batch_sizes, parameters);
  return problem.check.floating("weight_ih", problem.weight(0), [&]<class T>(T) {
    const Array h = problem.new_state<T>("the hidden state", h0);
    MaybeArray c;
    if (problem.cell == Cell::lstm) c = problem.new_state<T>("the cell state", c0);
    const Array y = problem.one_step ? h : Array::empty<T>(problem.out_shape());
    const MaybeArray trace = Array::empty_if<T>(keep_trace, problem.trace_shape());
    std::array<Direction<T>, 2> directions;
    for (Index d = 0; d < problem.directions; ++d) {
      directions[d] = {problem.layer<T>(d, bfloat16),
                       dense<T>(parameters[d * kPerDirection + 2]),
                       dense<T>(parameters[d * kPerDirection + 3]),
                       problem.state<T>(h0, h, d),
                       problem.state<T>(c0, c, d),
                       y.out<T>().columns(problem.columns(d)),
                       trace ? problem.trace(trace->data<T>(), d) : Trace<T>{}};
    }
    if (problem.batch() > 0) launch(Recurrent<T>{std::span(directions).first(problem.directions)});
    return std::tuple(y, h, c, trace);
  });
}

// Returns the gradients of x, h0, c0 and the parameters; None where `needs` says so.
std::vector<MaybeArray> recurrent_backward(Name cell, Array x, MaybeArray batch_sizes,
                                           Parameters parameters, Array trace, MaybeArray grad_y,
                                           MaybeArray grad_h, MaybeArray grad_c, Needs needs,
                                           bool bfloat16) {
  constexpr Index kFirstParameter = 3;
  const Problem problem(cell, x, batch_sizes, parameters);
  problem.check.shape("the trace", trace, problem.trace_shape());
  problem.check.shape("the output's gradient", grad_y, problem.out_shape());
  return problem.check.floating("weight_ih", problem.weight(0), [&]<class T>(T) {
    std::vector<MaybeArray> grads(kFirstParameter + parameters.size());
    grads[0] = Array::empty_if<T>(needs[0], x.shape());
    grads[1] = problem.new_state<T>("the hidden state's gradient", grad_h);
    if (problem.cell == Cell::lstm)
      grads[2] = problem.new_state<T>("the cell state's gradient", grad_c);
    for (Index i = 0; i < std::ssize(parameters); ++i) {
      const MaybeArray& parameter = parameters[i];
      if (parameter && needs[kFirstParameter + i])
        grads[kFirstParameter + i] = Array::empty<T>(parameter->shape());
    }
    const Matrix<const T> grad_out = grad_y ? grad_y->matrix<T>() : Matrix<const T>{};
    std::array<DirectionBackward<T>, 2> directions;
    for (Index d = 0; d < problem.directions; ++d) {
      const MaybeArray* own = &grads[kFirstParameter + d * kPerDirection];
      directions[d] = {problem.layer<T>(d, bfloat16),
                       problem.trace(trace.dense<T>(), d),
                       grad_out.columns(problem.columns(d)),
                       problem.state<T>(grad_h, grads[1], d),
                       problem.state<T>(grad_c, grads[2], d),
                       needs[1],
                       out<T>(grads[0]),
                       out<T>(own[0]),
                       out<T>(own[1]),
                       data<T>(own[2]),
                       data<T>(own[3])};
    }
    launch(RecurrentBackward<T>{std::span(directions).first(problem.directions)});
    if (!needs[1]) grads[1].reset();
    return grads;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("recurrent", &recurrent, "cell"_a, "x"_a, "batch_sizes"_a, "h0"_a, "c0"_a, "parameters"_a,
        "keep_trace"_a, "bfloat16"_a = false);
  m.def("recurrent_backward", &recurrent_backward, "cell"_a, "x"_a, "batch_sizes"_a, "parameters"_a,
        "trace"_a, "grad_y"_a, "grad_h"_a, "grad_c"_a, "needs"_a, "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
