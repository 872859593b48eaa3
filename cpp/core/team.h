// How many threads to keep in an OpenMP team, and how many of them to give a task.
#pragma once

#include <array>
#include <bit>
#include <limits>

#include "core/parallel.h"

namespace fastcls {

// The least work that is worth a task.
inline constexpr Nanoseconds kLeastPerTask = 2'500;

// Starting and ending a parallel region. Two threads take 0.5 us on cores that share a cache, and
// 2.5 us on others. libgomp wakes the whole team however few tasks there are, and each thread
// counts itself in at two barriers, so each further one is taken to cost two cache misses.
constexpr Nanoseconds region_cost(int team) { return 2'000 + 250.0 * team; }

// Into how many tasks a team should cut work of this cost, which has at most `pieces`.
constexpr int tasks_for(Nanoseconds cost, Index pieces, int team) {
  const int tasks =
      static_cast<int>(std::min({cost / kLeastPerTask, static_cast<double>(pieces), 1.0 * team}));
  return tasks > 1 && cost - cost / tasks >= region_cost(team) ? tasks : 1;
}

// Halves the team while the work is too small for all of it, and restores it for larger work.
//
// No region can have a team of just its own size, since libgomp ends the threads that a region
// leaves out, and starts them again for the next. So this adds up the time that each other size
// would have saved, and changes to it once that is more than the change costs.
class TeamSize {
 public:
  // The team for this work, which comes `idle` after the last, with `most` threads allowed.
  int choose(Nanoseconds cost, Index pieces, Nanoseconds idle, int most) {
    if (most != most_) reset(most, most);
    const auto time_with = [&](int team) {
      const int tasks = tasks_for(cost, pieces, team);
      // Another library on the same OpenMP, such as PyTorch, may have needed the ended threads.
      const bool may_have_restarted = idle > kQuickestStart * (most - team);
      return cost / tasks + (tasks > 1 ? region_cost(team) : 0) +
             (may_have_restarted ? std::min(idle, kChange * (most - team)) : 0);
    };
    const Nanoseconds present = time_with(size_);
    int best = size_;
    Nanoseconds best_gain = 0;
    for (int halvings = 0; most >> halvings >= 2; ++halvings) {
      const int team = most >> halvings;
      Nanoseconds& saved = saved_.at(halvings);
      saved = std::max(0.0, saved + present - time_with(team));
      const Nanoseconds gain = saved - kChange * std::abs(team - size_);
      if (gain <= best_gain) continue;
      best = team;
      best_gain = gain;
    }
    if (best != size_) reset(most, best);
    return size_;
  }

  // Ending or starting one thread, which then has to fill its caches and its scratch memory.
  static constexpr Nanoseconds kChange = 100e3;

 private:
  static constexpr Nanoseconds kQuickestStart = 10e3;  // of a thread

  void reset(int most, int size) {
    most_ = most;
    size_ = size;
    saved_ = {};
  }

  int most_ = 1, size_ = 1;
  std::array<Nanoseconds, std::bit_width(unsigned{kMaxThreads})> saved_{};
};

// Halves the team while other programs hold the cores. OpenMP's threads wait for each other, so if
// one of them has no core, every parallel region lasts a scheduler time slice.
//
// A region that runs well adds the time it saved to a credit, and a stalled one subtracts the time
// it lost. When the credit turns negative the team is halved. After a rest, which is twice as long
// each time, it is doubled on trial, and doubled again as soon as it has earned the full credit.
class Backoff {
 public:
  // How many of `threads` to use at this time.
  int allowed(int threads, Nanoseconds time) {
    if (most_ < threads && time >= retry_at_) begin_trial(2 * most_);
    return std::min(most_, threads);
  }

  // The same for a team that must not change its size: all of `threads`, or one.
  int all_or_one(int threads, Nanoseconds time) {
    if (most_ >= threads) return threads;
    if (time < retry_at_ && retry_at_ != kOnTrial) return 1;
    begin_trial(threads);
    return threads;
  }

  // A region of `team` threads ended at `time`. It took `wall`, where one thread would have taken
  // about `serial`. That estimate comes from the calling thread's share, and is too large if that
  // thread was the one held up. So the saving is taken from `wall` instead, and capped.
  void record(int team, Nanoseconds time, Nanoseconds wall, Nanoseconds serial) {
    const bool stalled = wall > 2 * serial + kStall;
    credit_ =
        std::min(kMostCredit, credit_ + (stalled ? serial - wall : std::min(wall / 2, kStall)));
    if (credit_ == kMostCredit && retry_at_ == kOnTrial) {
      rest_ = kShortestRest;
      retry_at_ = time;
    }
    if (credit_ >= 0) return;
    most_ = team / 2;
    retry_at_ = time + rest_;
    rest_ = std::min(kLongestRest, 2 * rest_);
    credit_ = 0;
  }

 private:
  static constexpr Nanoseconds kStall = 300e3;      // well above waking a sleeping thread
  static constexpr Nanoseconds kMostCredit = 10e6;  // absorbs a stray time slice or two
  static constexpr Nanoseconds kShortestRest = 40e6;
  static constexpr Nanoseconds kLongestRest = 640e6;  // a failed retry then costs about 1%
  static constexpr Nanoseconds kOnTrial = std::numeric_limits<Nanoseconds>::infinity();

  void begin_trial(int threads) {
    most_ = threads;
    credit_ = 0;
    retry_at_ = kOnTrial;
  }

  int most_ = kMaxThreads;
  Nanoseconds credit_ = kMostCredit;
  Nanoseconds rest_ = kShortestRest;
  Nanoseconds retry_at_ = 0;
};

}  // namespace fastcls
