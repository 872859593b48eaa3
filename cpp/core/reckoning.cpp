#include "core/reckoning.h"

#include <ctime>
#include <numeric>
#include <utility>

#include "core/team.h"

namespace fastcls {
namespace {

Nanoseconds read(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return 1e9 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec);
}

}  // namespace

// Reading the CPU clock is a system call, as long as a short task. So a lap is timed by the wall
// clock, and only one that is long enough to have waited for a core is corrected.
Nanoseconds Reckoning::lap() {
  constexpr Nanoseconds kShortestWait = 20e3;
  const Nanoseconds start = std::exchange(lap_start_, read(CLOCK_MONOTONIC));
  const Nanoseconds wall = lap_start_ - start;
  if (wall < kShortestWait) return wall;
  const Nanoseconds cpu = read(CLOCK_THREAD_CPUTIME_ID);
  lap_start_ = read(CLOCK_MONOTONIC);
  const Nanoseconds before = std::exchange(waited_, lap_start_ - cpu);
  return std::clamp(lap_start_ - start - (waited_ - before), 0.0, wall);
}

const Reckoning::Totals& Reckoning::totals() {
  if (tasks_.empty()) totals_.serial += lap();
  return totals_;
}

void Reckoning::begin_region(int team) {
  totals_.overhead += region_cost(team);
  if (team_ > 0) totals_.overhead += TeamSize::kChange * std::abs(team - team_);
  team_ = team;
  tasks_ = {0};
  queued_.clear();
  totals_.serial += lap();
}

void Reckoning::take(bool got_items) {
  (in_items_ ? queued_ : tasks_).back() += lap();
  if (got_items) queued_.push_back(0);
  in_items_ = got_items;
}

void Reckoning::end_task() {
  take(false);
  tasks_.push_back(0);
}

void Reckoning::end_region() {
  tasks_.pop_back();
  // Here the first task has emptied the queue. In a team, the thread that is free takes the next.
  for (const Nanoseconds items : queued_) *std::ranges::min_element(tasks_) += items;
  const Nanoseconds mean = std::accumulate(tasks_.begin(), tasks_.end(), 0.0) / thread_count();
  ++totals_.regions;
  totals_.shared += mean;
  totals_.uneven += std::ranges::max(tasks_) - mean;
  tasks_.clear();
  lap();
}

}  // namespace fastcls
