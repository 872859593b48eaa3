// The order in which a recurrent layer's steps and products run, and on which threads.
#pragma once

#include <optional>
#include <ranges>

#include "core/kernel.h"
#include "core/team.h"
#include "kernels/gemm.h"
#include "kernels/recurrent.h"

namespace fastcls::inline FASTCLS_ISA {

// The right-hand side of a product that is taken many times.
template <class T>
class Weight {
 public:
  Weight(Strided<T> b, bool pack, Precision precision)
      : b_(b), precision_(precision), packed_(pack ? b.rows : 0, packed_cols(b.cols)) {
    if (packed()) run(Pack<T>{b, packed_.data(), precision});
  }

  void multiply(Strided<T> a, Matrix<T> c, const T* bias, bool accumulate) const {
    const T* packed_b = packed() ? packed_.data() : nullptr;
    if (c) run(Gemm<T>{a, b_, c, bias, accumulate, {}, packed_b, nullptr, precision_});
  }

 private:
  bool packed() const { return packed_.matrix().rows > 0; }

  Strided<T> b_;
  Precision precision_;
  Scratch<T> packed_;
};

// The element-wise work of a forward step, for one vector of gates.
inline constexpr Nanoseconds kPerGateVector = 3;

// Consecutive steps, few enough for their gates to stay in the last cache between the steps and
// the products over all of their rows.
struct Segment {
  Range steps, rows;
  bool first;    // of those that this direction takes
  bool visited;  // by the other direction, earlier

  // Some of the layer's rows, counted from the start of the segment.
  Range within(Range some) const { return {some.begin - rows.begin, some.end - rows.begin}; }
};

// How a layer's work is shared among threads.
//
// Sequences do not meet, nor do directions, so a thread takes some sequences of one direction
// through a whole segment with no barrier. Where each thread would have too few to pay for reading
// large weights, the steps are taken in turn and each is threaded by itself.
template <class T>
class Schedule {
 public:
  Schedule(const Layer<T>& layer, Index directions)
      : starts_(layer.starts),
        steps_(std::ssize(starts_) - 1),
        batch_(starts_[1]),
        group_(std::max(kGroup, kGroupGates / layer.weight_hh.rows)) {
    const Index gates = layer.weight_hh.rows, rows = starts_.back();
    const Index weights = gates * (layer.weight_hh.cols + layer.weight_ih.cols);
    const bool small = weights <= kSmallWeights;
    const Index segment_rows = std::max(kFewestSegmentRows, kSegmentGates / gates);
    segments_ = std::max<Index>(1, std::min(steps_ / kFewestSegmentSteps, rows / segment_rows));
    // Packing changes the order of some sums, so the choice to pack must not depend on the threads.
    packs_ = steps_ > 1 || (small && batch_ >= kFewSequences);
    packs_inputs_ = packs_ && (small || segments_ > 1);

    per_row_ = kPerGateVector * vectors_in<T>(gates) + 0.15 * vectors_in<T>(weights);
    const int threads = plan_tasks(per_row_ * static_cast<double>(rows), kMaxThreads);
    const auto plenty_for = [&](int tasks) { return batch_ >= kFewSequences * tasks; };
    const Index most_tasks = std::max<Index>(1, small ? batch_ : batch_ / kFewSequences);
    const auto by_sequences = [&](int tasks) {
      // Threads that would stay idle may lose less than the regions of each step would cost.
      const Nanoseconds step = per_row_ * static_cast<double>(batch_);
      const Nanoseconds lost = step / static_cast<double>(most_tasks) - step / tasks;
      const bool may_idle = most_tasks > 1 && lost < kRegionsPerStep * region_cost(tasks);
      return steps_ > 1 && (small || plenty_for(tasks) || may_idle);
    };
    local_ = small && packs_ && plenty_for(threads);
    // Each direction can take half of the threads. An odd number would leave one idle, which is
    // acceptable only if there are too few sequences for it anyway.
    const bool halves = threads > 1 && (threads % 2 == 0 || 2 * batch_ < threads);
    side_by_side_ = directions == 2 && !local_ && halves && by_sequences(threads / 2);
    const int each = side_by_side_ ? threads / 2 : threads;
    tasks_ = local_ || by_sequences(each) ? static_cast<int>(std::min<Index>(most_tasks, each)) : 1;
  }

  // Runs each direction's job. For each segment it constructs a Pass, calls start(sequences) if
  // that is the first, then step(input_weight, hidden_weight, sequences, rows) through time, and
  // then finish.
  //
  // Small weights are packed by each thread, which then takes its own input products too, step by
  // step: nothing that it writes has to cross to another core. Otherwise the steps get no input
  // weight. The constructor and finish get it instead, for one product over the whole segment.
  template <class Pass, class Job>
  void run(std::span<const Job> jobs) const {
    const int directions = static_cast<int>(jobs.size()), together = side_by_side_ ? 2 : 1;
    std::array<std::optional<Weights>, 2> shared;
    for (int d = 0; d < directions && !local_; ++d) {
      shared[d].emplace(Pass::input_weight(jobs[d]), packs_inputs_, Pass::hidden_weight(jobs[d]),
                        packs_, jobs[d].layer.precision);
    }
    const auto shared_input = [&](int d) { return shared[d] ? &shared[d]->input : nullptr; };
    const auto last_first = [&](int d) { return jobs[d].layer.reverse != Pass::kBackward; };

    // The directions take their segments in turn, whether or not they run side by side, so the
    // input's gradient is always added up in the same order.
    for (Index turn = 0; turn < segments_; ++turn) {
      const Index mirrored = segments_ - 1 - turn;
      const auto segment_of = [&](int d) {
        const Index i = last_first(d) ? mirrored : turn;
        const Range steps{first_step(i), first_step(i + 1)};
        const bool visited = directions == 2 && (mirrored < turn || (mirrored == turn && d == 1));
        return Segment{steps, {starts_[steps.begin], starts_[steps.end]}, turn == 0, visited};
      };
      for (int first = 0; first < directions; first += together) {
        std::array<std::optional<Pass>, 2> passes;
        for (int d = first; d < first + together; ++d) {
          passes[d].emplace(jobs[d], segment_of(d), shared_input(d));
        }
        run_tasks(together * tasks_, [&](int task) {
          const int d = first + task / tasks_;
          const Pass& pass = *passes[d];
          const auto walk_with = [&](const Weights& weights) {
            walk(pass, weights, segment_of(d), task % tasks_, last_first(d));
          };
          if (const std::optional<Weights>& weights = shared[d]) return walk_with(*weights);
          walk_with(Weights(Pass::input_weight(jobs[d]), pass.steps_use_input_weight(),
                            Pass::hidden_weight(jobs[d]), true, jobs[d].layer.precision));
        });
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): each was made above
        for (int d = first; d < first + together; ++d) passes[d]->finish(shared_input(d));
      }
    }
  }

 private:
  static constexpr Index kFewSequences = 6;     // one tile of the matrix product
  static constexpr double kRegionsPerStep = 4;  // with the serial work between them
  static constexpr Index kSmallWeights = (640 << 10) / sizeof(T);  // stay in a level-2 cache
  // Sequences whose states stay in cache between steps: this many, or enough for this many gates.
  static constexpr Index kGroup = 96, kGroupGates = 2048;
  // A segment has this many gates, but enough rows and steps to pay for reading weights and states.
  static constexpr Index kSegmentGates = (3 << 20) / sizeof(T);
  static constexpr Index kFewestSegmentRows = 2048, kFewestSegmentSteps = 8;

  struct Weights {
    Weights(Strided<T> input_b, bool pack_input, Strided<T> hidden_b, bool pack_hidden,
            Precision precision)
        : input(input_b, pack_input, precision), hidden(hidden_b, pack_hidden, precision) {}

    Weight<T> input, hidden;
  };

  Index running(Index t) const { return starts_[t + 1] - starts_[t]; }

  // Later steps may have fewer sequences, so segments are cut by rows. One may be empty.
  Index first_step(Index segment) const {
    if (segment == 0 || segment == segments_) return segment == 0 ? 0 : steps_;
    const Index row = starts_.back() / segments_ * segment;
    return std::ranges::lower_bound(starts_, row) - starts_.begin();
  }

  // Longer sequences come first, so shares are cut by rows too.
  Index first_sequence(const Segment& segment, int task) const {
    if (task == 0 || task == tasks_) return task == 0 ? 0 : batch_;
    return *std::ranges::partition_point(std::views::iota(Index{0}, batch_ + 1), [&](Index count) {
      Index covered = 0;
      for (Index t = segment.steps.begin; t < segment.steps.end; ++t) {
        covered += std::min(count, running(t));
      }
      return covered * tasks_ < segment.rows.size() * task;
    });
  }

  // Takes one task's sequences through a segment.
  template <class Pass>
  void walk(const Pass& pass, const Weights& weights, const Segment& segment, int task,
            bool last_first) const {
    const Range share{first_sequence(segment, task), first_sequence(segment, task + 1)};
    const Index groups = steps_ == 1 && !local_ ? 1 : ceil_div(share.size(), group_);
    Nanoseconds unchecked = 0;
    if (!segment.first) check_interrupt();
    for (Index g = 0; g < groups; ++g) {
      const Range group = share_of(share.size(), groups, g);
      if (segment.first) pass.start({share.begin + group.begin, share.begin + group.end});
      for (Index i = 0; i < segment.steps.size(); ++i) {
        const Index t = last_first ? segment.steps.end - 1 - i : segment.steps.begin + i;
        const Range own{share.begin + group.begin, std::min(share.begin + group.end, running(t))};
        if (own.size() <= 0) continue;
        pass.step(local_ ? &weights.input : nullptr, weights.hidden, own,
                  {starts_[t] + own.begin, starts_[t] + own.end});
        unchecked += per_row_ * static_cast<double>(own.size());
        if (unchecked < 1e6) continue;
        check_interrupt();
        unchecked = 0;
      }
    }
  }

  Ids starts_;
  Index steps_, batch_, group_, segments_;
  Nanoseconds per_row_;
  bool packs_, packs_inputs_, local_, side_by_side_;
  int tasks_;  // for each direction
};

}  // namespace fastcls::inline FASTCLS_ISA
