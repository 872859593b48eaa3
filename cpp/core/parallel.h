// Threads. Kernels state what their work costs; this file decides how many threads share it.
// No result may depend on that number: it changes with the setting, the size and the load.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

#include "core/view.h"

namespace fastcls {

// A rough time on one core. Within a factor of two is close enough.
using Nanoseconds = double;

inline constexpr int kMaxThreads = 1024;

int thread_count();
void set_thread_count(int count);

// While it lives, this thread flushes subnormal results to zero: most processors are many times
// slower on them, and decaying optimizer moments reach them.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

  // Switches between the caller's flags and ours.
  void toggle();

 private:
  std::uint64_t other_flags_;
};

// The program that called a kernel. One lives on the stack for the length of each call.
class Caller {
 public:
  Caller();
  virtual ~Caller();
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  // Both are called on the caller's own thread: the first when the work turns out to be long, the
  // second now and then after that.
  virtual void expect_long_work() = 0;
  virtual bool wants_to_stop() = 0;

 private:
  friend void check_interrupt();

  Caller* outer_;
  FlushSubnormals flush_;
  std::atomic<bool> stopped_ = false;
  Nanoseconds next_poll_ = 0;
};

struct Interrupted : std::exception {};

// Throws Interrupted once the caller wants to stop. For long kernels that write only new outputs.
void check_interrupt();

// How many threads should share `cost`, cut into at most `pieces`. One inside a parallel region.
int plan_tasks(Nanoseconds cost, Index pieces);

void run_team(int tasks, void (*call)(const void*, int), const void* body);

// Calls body(task) for each task, on a thread of its own. Task i goes to the same thread in every
// kernel, so that it finds in its cache what task i of the last kernel wrote.
template <class Body>
void run_tasks(int tasks, const Body& body) {
  if (tasks == 1) return body(0);
  run_team(tasks, [](const void* b, int task) { (*static_cast<const Body*>(b))(task); }, &body);
}

// Calls body(range) on ranges that cover [0, n).
template <class Body>
void parallel_for(Index n, Nanoseconds cost_each, const Body& body) {
  if (n == 0) return;
  const int tasks = plan_tasks(static_cast<double>(n) * cost_each, n);
  run_tasks(tasks, [&](int task) { body(share_of(n, tasks, task)); });
}

// Calls body(i) for each i in [0, n).
template <class Body>
void parallel_each(Index n, Nanoseconds cost_each, const Body& body) {
  parallel_for(n, cost_each, [&](Range range) {
    for (Index i = range.begin; i < range.end; ++i) body(i);
  });
}

}  // namespace fastcls
