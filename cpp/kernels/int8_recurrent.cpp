#include "kernels/int8_recurrent.h"

#include <optional>

#include "core/kernel.h"
#include "kernels/distinct_rows.h"
#include "kernels/recurrent_cells.h"

namespace fastcls {
namespace {

constexpr Index kMostSequences = 24;  // that go through time together, within the level-1 cache

void multiply(Matrix<const float> x, const int8::Weights& weights, Matrix<float> y) {
  run(Int8Linear{x, nullptr, nullptr, weights, {}, {}, y});
}

// The inputs' share of the gates. Where few rows are distinct, as with an embedding of characters,
// each of those is multiplied only once.
class InputGates {
 public:
  InputGates(const Int8Recurrent& job, Index gates) : job_(job), gates_(gates) {
    constexpr Index kLeastUses = 4;
    if (!DistinctRows<float>::likely_to_repeat(job.x)) return;
    const Matrix<const float> values = distinct_.emplace(job.x).values();
    if (values.rows * kLeastUses > job.x.rows) return;
    const Matrix<float> all = products_.emplace(values.rows, job.input.groups * gates).matrix();
    for (Index d = 0; d < job.input.groups; ++d)
      multiply(values, weights(d), all.columns(block_of(all.cols, gates, d)));
  }

  void write(Index direction, Range rows, Matrix<float> gates) const {
    if (!distinct_ || !products_) return multiply(job_.x.slice(rows), weights(direction), gates);
    for (Index r = 0; r < gates.rows; ++r) {
      const float* products = products_->matrix()[distinct_->group(rows.begin + r)];
      copy(products + direction * gates_, gates_, gates[r]);
    }
  }

 private:
  int8::Weights weights(Index direction) const {
    return job_.input.group(direction, job_.x.cols, gates_);
  }

  const Int8Recurrent& job_;
  Index gates_;
  std::optional<DistinctRows<float>> distinct_;
  std::optional<Scratch<float>> products_;
};

// Takes some sequences through all their steps in one direction.
void walk(const Int8Recurrent& job, const InputGates& inputs, Index direction, Range sequences) {
  const Index units = job.out.cols / job.hidden.groups, width = gate_count(job.cell) * units;
  const Index steps = std::ssize(job.starts) - 1, most = sequences.size();
  const int8::Weights weights = job.hidden.group(direction, units, width);
  const Matrix<float> out = job.out.columns(block_of(job.out.cols, units, direction));
  const Scratch<float> gates(most, width), hidden(most, width), h(most, units), c(most, units);
  fill(h.data(), most * units, 0.0F);
  fill(c.data(), most * units, 0.0F);
  for (Index i = 0; i < steps; ++i) {
    const Index t = direction == 0 ? i : steps - 1 - i, first = job.starts[t] + sequences.begin;
    const Range rows{first, std::min(first + most, job.starts[t + 1])}, own{0, rows.size()};
    if (own.size() <= 0) continue;
    if (i % 256 == 255) check_interrupt();
    prefetch_for_writing(out.slice(rows));
    inputs.write(direction, rows, gates.matrix().slice(own));
    multiply(h.matrix().slice(own), weights, hidden.matrix().slice(own));
    const Step<float> step{
        gates.matrix(), hidden.matrix(), h.matrix(), c.matrix(), out.slice(rows), {}, {}};
    step_rows(job.cell, step, own);
  }
}

void compute(const Int8Recurrent& job) {
  const Index directions = job.hidden.groups, units = job.out.cols / directions;
  const Index gates = gate_count(job.cell) * units, sequences = job.starts[1];
  const InputGates inputs(job, gates);
  const Index pieces = directions * ceil_div(sequences, kMostSequences);
  const Nanoseconds cost = vectors_in<float>(gates) * static_cast<double>(directions * job.x.rows) *
                           (3 + 0.06 * static_cast<double>(units + job.x.cols));
  const int tasks = plan_tasks(cost, pieces);
  run_tasks(tasks, [&](int task) {  // The longest sequences come first, so threads take turns.
    for (Index i = task; i < pieces; i += tasks) {
      if (i > task) check_interrupt();
      walk(job, inputs, i % directions, block_of(sequences, kMostSequences, i / directions));
    }
  });
}

}  // namespace

FASTCLS_KERNEL(Int8Recurrent)

}  // namespace fastcls
