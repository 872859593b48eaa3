// Estimating on one core how long a program would take on many. See bench/scaling.py.
#pragma once

#include <optional>
#include <vector>

#include "core/parallel.h"

namespace fastcls {

// Times the tasks of each parallel region, which run one after another, and the serial work between
// the regions. Time in which the thread had no core does not count.
class Reckoning {
 public:
  struct Totals {
    Index regions = 0;
    Nanoseconds serial = 0;
    Nanoseconds shared = 0;    // each region's work, divided evenly among all threads
    Nanoseconds uneven = 0;    // how much more than that its busiest thread has
    Nanoseconds overhead = 0;  // starting and ending regions, and changing the team's size
  };

  Reckoning() { lap(); }

  // Up to now, or up to the start of the running region.
  const Totals& totals();

  void begin_region(int team);
  // The running task has come to a Queue, and got some items or none.
  void take(bool got_items);
  void end_task();
  void end_region();

 private:
  // The thread's CPU time since the last call.
  Nanoseconds lap();

  Totals totals_;
  Nanoseconds lap_start_ = 0;
  Nanoseconds waited_ = 0;  // the wall clock less the thread's CPU clock
  int team_ = 0;
  std::vector<Nanoseconds> tasks_;   // the work of each task, apart from queued items
  std::vector<Nanoseconds> queued_;  // the work of each take from a Queue
  bool in_items_ = false;
};

// While this has a value, the calling thread's regions are reckoned and start no threads. Defined
// in parallel.cpp.
std::optional<Reckoning>& reckoning();

}  // namespace fastcls
