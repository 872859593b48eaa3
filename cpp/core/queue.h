// Sharing out work whose pieces differ in length.
#pragma once

#include <atomic>

#include "core/view.h"

namespace fastcls {

// The items [0, count), which the tasks of one run_tasks take a few at a time until none is left.
class Queue {
 public:
  Queue(Index count, int tasks)
      : count_(count), few_(ceil_div(count, Index{16} * tasks)), shared_(tasks > 1) {}

  // Calls body(i) for each item that this task gets.
  template <class Body>
  void each(const Body& body) {
    for (Range items = take(); items.size() > 0; items = take()) {
      for (Index i = items.begin; i < items.end; ++i) body(i);
    }
  }

 private:
  Range take();  // defined in parallel.cpp

  Index count_, few_;
  bool shared_;
  std::atomic<Index> next_ = 0;
};

}  // namespace fastcls
