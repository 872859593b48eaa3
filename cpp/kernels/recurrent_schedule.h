// The order in which a recurrent layer's steps and products run, and on which threads.
#pragma once

#include <ranges>

#include "core/kernel.h"
#include "kernels/gemm.h"
#include "kernels/recurrent.h"

namespace fastcls::inline FASTCLS_ISA {

// The right-hand side of a product that is taken many times.
template <class T>
class Weight {
 public:
  Weight(Strided<T> b, bool pack) : b_(b), packed_(pack ? b.rows : 0, packed_cols(b.cols)) {
    if (packed()) run(Pack<T>{b, packed_.data()});
  }

  void multiply(Strided<T> a, Matrix<T> c, const T* bias, bool accumulate) const {
    if (c) run(Gemm<T>{a, b_, c, bias, accumulate, {}, packed() ? packed_.data() : nullptr});
  }

 private:
  bool packed() const { return packed_.matrix().rows > 0; }

  Strided<T> b_;
  Scratch<T> packed_;
};

// How a layer's work is shared among threads.
//
// Sequences do not meet, so a thread takes some through all of their steps with no barrier. Where
// each thread would have too few to pay for reading large weights, the steps are taken in turn and
// each is threaded by itself.
template <class T>
class Schedule {
 public:
  Schedule(const Layer<T>& layer, Index batch)
      : starts_(layer.starts),
        steps_(std::ssize(starts_) - 1),
        batch_(batch),
        group_(std::max(kGroup, kGroupGates / layer.weight_hh.rows)),
        per_cell_(3 * vectors_in<T>(layer.weight_hh.rows)) {
    const Index weights = layer.weight_hh.rows * (layer.weight_hh.cols + layer.weight_ih.cols);
    const bool small = weights * static_cast<Index>(sizeof(T)) <= kSmallWeightBytes;
    packs_ = steps_ > 1 || (small && batch >= kFewSequences);
    per_row_ = per_cell_ + 0.15 * vectors_in<T>(weights);
    const int threads = plan_tasks(per_row_ * static_cast<double>(starts_.back()), kMaxThreads);
    const bool plenty = batch >= kFewSequences * threads;
    local_ = small && plenty && packs_;
    tasks_ = local_ || (steps_ > 1 && (small || plenty))
                 ? static_cast<int>(std::clamp<Index>(batch, 1, threads))
                 : 1;
    // Packing changes how some products are added up, so that may depend on the shapes alone.
    packs_inputs_ = packs_ && small;
  }

  // Calls start(sequences), then step(input_weight, hidden_weight, sequences, rows) through time.
  // Small weights are packed by each thread, which then takes its own input products too, step by
  // step: nothing that it writes has to cross to another core. Otherwise the step gets no input
  // weight, and all_rows(input_weight) runs once: first when going forward in time, else last.
  template <class Start, class Step, class AllRows>
  void for_steps(Strided<T> input_b, Strided<T> hidden_b, bool reverse, bool backward,
                 const Start& start, const Step& step, const AllRows& all_rows) const {
    if (local_) {
      return run_tasks(tasks_, [&](int task) {
        const Weight<T> input(input_b, true), hidden(hidden_b, true);
        walk(task, reverse != backward, start,
             [&](Range sequences, Range rows) { step(&input, hidden, sequences, rows); });
      });
    }
    if (!backward) all_rows(Weight<T>(input_b, packs_inputs_));
    const Weight<T> hidden(hidden_b, packs_);
    run_tasks(tasks_, [&](int task) {
      walk(task, reverse != backward, start, [&](Range sequences, Range rows) {
        step(static_cast<const Weight<T>*>(nullptr), hidden, sequences, rows);
      });
    });
    if (backward) all_rows(Weight<T>(input_b, packs_inputs_));
  }

  Nanoseconds per_cell() const { return per_cell_; }

 private:
  static constexpr Index kFewSequences = 6;              // one tile of the matrix product
  static constexpr Index kSmallWeightBytes = 640 << 10;  // stays in a level-2 cache
  // Sequences whose states stay in cache between steps: this many, or enough for this many gates.
  static constexpr Index kGroup = 96, kGroupGates = 2048;

  Index running(Index t) const { return starts_[t + 1] - starts_[t]; }

  // Longer sequences come first, so shares are cut by rows.
  Index first_sequence(int task) const {
    if (task == 0 || task == tasks_) return task == 0 ? 0 : batch_;
    return *std::ranges::partition_point(std::views::iota(Index{0}, batch_ + 1), [&](Index count) {
      Index covered = 0;
      for (Index t = 0; t < steps_; ++t) covered += std::min(count, running(t));
      return covered * tasks_ < starts_.back() * task;
    });
  }

  template <class Start, class Step>
  void walk(int task, bool last_first, const Start& start, const Step& step) const {
    const Range share{first_sequence(task), first_sequence(task + 1)};
    const Index groups = steps_ == 1 && !local_ ? 1 : ceil_div(share.size(), group_);
    Nanoseconds unchecked = 0;
    for (Index g = 0; g < groups; ++g) {
      const Range group = share_of(share.size(), groups, g);
      start(Range{share.begin + group.begin, share.begin + group.end});
      for (Index i = 0; i < steps_; ++i) {
        const Index t = last_first ? steps_ - 1 - i : i;
        const Range own{share.begin + group.begin, std::min(share.begin + group.end, running(t))};
        if (own.size() <= 0) continue;
        step(own, Range{starts_[t] + own.begin, starts_[t] + own.end});
        unchecked += per_row_ * static_cast<double>(own.size());
        if (unchecked < 1e6) continue;
        check_interrupt();
        unchecked = 0;
      }
    }
  }

  Ids starts_;
  Index steps_, batch_, group_;
  Nanoseconds per_cell_, per_row_;
  bool packs_, packs_inputs_, local_;
  int tasks_;
};

}  // namespace fastcls::inline FASTCLS_ISA
