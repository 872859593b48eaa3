// Threads. A kernel estimates what its work costs, and this file decides how many threads share it.
// No result may depend on that number, which changes with the setting, the size and the load.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <optional>
#include <vector>

#include "core/view.h"

namespace fastcls {

// A rough time on one core. Within a factor of two is close enough.
using Nanoseconds = double;

inline constexpr int kMaxThreads = 1024;

int thread_count();
void set_thread_count(int count);

// The logical CPUs that OpenMP binds threads to, as under OMP_PROC_BIND or OMP_PLACES. Empty if it
// does not bind them.
std::vector<int> bound_cpus();

// Which subnormal numbers (below 1.2e-38 in float32) count as zero during a call, on all of its
// threads. Arm has one switch for results and operands. kernels/subnormals.h chooses for each job.
enum class Flush : std::uint8_t { nothing, results, results_and_operands };

// The contents of the processor's floating-point control register.
using FloatFlags = std::uint64_t;

// A kernel's link to the program that called it. One lives on the stack during each call.
class Caller {
 public:
  explicit Caller(Flush flush = Flush::nothing);
  virtual ~Caller();
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;

  // Called, on the calling thread, when the kernel's estimate shows that the work will be long.
  virtual void expect_long_work() = 0;
  // Called, on the calling thread, every 50 ms by kernels that use check_interrupt.
  virtual bool wants_to_stop() = 0;

 private:
  friend void check_interrupt();

  Caller* outer_;  // the call that was interrupted, if a signal handler made this one
  std::optional<FloatFlags> program_flags_;  // the flags before the call, if it changed them
  std::atomic<bool> stopped_ = false;
  Nanoseconds next_poll_ = 0;
};

struct Interrupted : std::exception {};

// Throws Interrupted once the caller wants to stop. Only kernels that write to new arrays may use
// it, since an update in place would be left half done.
void check_interrupt();

// How many threads should share work of this total cost, which can be cut into at most `pieces`.
// Inside a parallel region the answer is 1. Also tells the Caller if the work is long.
int plan_tasks(Nanoseconds cost, Index pieces);

// run_tasks without the template: calls call(body, task) for each task.
void run_team(int tasks, void (*call)(const void*, int), const void* body);

// Calls body(task) for each task, on a thread of its own. Task i goes to the same thread in every
// kernel, so what task i of the previous kernel wrote is still in that core's cache.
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
