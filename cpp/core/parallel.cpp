#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/float_flags.h"
#include "core/guest.h"
#include "core/queue.h"
#include "core/reckoning.h"
#include "core/team.h"

namespace fastcls {
namespace {

// Shorter work keeps the GIL, because taking it back from a busy thread can cost milliseconds.
constexpr Nanoseconds kLongWork = 500'000;
// While other threads call kernels too, they soon hand the GIL back, so less work is worth it.
constexpr Nanoseconds kLongWorkAmongOthers = 40'000;
constexpr Nanoseconds kPollInterval = 50e6;

std::atomic<int> threads = 1;

struct ThreadState {
  Caller* caller = nullptr;
  bool in_region = false;
  bool worker = false;
};
thread_local ThreadState state;
thread_local const Guest* guest = nullptr;

Nanoseconds now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::nano>(time).count();
}

// Counts the program's threads that are calling kernels. OpenMP gives each of them a team of its
// own, so they divide `threads` among themselves. A race only makes the count a little off.
class Census {
 public:
  // Counts the calling thread. Returns how many threads have called in this period or in the last,
  // or how many are in long calls, whichever is most.
  int count(Nanoseconds time) {
    const auto period = static_cast<std::int64_t>(time / kPeriod);
    if (std::int64_t last = period_;
        last < period && period_.compare_exchange_strong(last, period)) {
      const int callers = current_.exchange(0);
      previous_ = period == last + 1 ? callers : 0;
    }
    if (std::exchange(own_period_, period) != period) ++current_;
    return std::max({1, current_.load(), previous_.load(), in_long_calls_ + (own_call_ ? 0 : 1)});
  }

  void begin_long_call(const Caller* caller) {
    if (own_call_) return;
    own_call_ = caller;
    ++in_long_calls_;
  }

  void end_call(const Caller* caller) {
    if (own_call_ != caller) return;
    own_call_ = nullptr;
    --in_long_calls_;
  }

  // The child of a fork has only the thread that forked.
  void forget_others() { current_ = previous_ = in_long_calls_ = own_call_ ? 1 : 0; }

 private:
  static constexpr Nanoseconds kPeriod = 25e6;  // several of Python's turns with the GIL

  std::atomic<std::int64_t> period_ = 0;
  std::atomic<int> current_ = 0, previous_ = 0, in_long_calls_ = 0;
  static inline thread_local std::int64_t own_period_ = 0;       // in which this thread was counted
  static inline thread_local const Caller* own_call_ = nullptr;  // its long call, if it is in one
};
Census census;

// The calling thread's OpenMP team.
struct Team {
  int size = 1;
  bool started = false;
  TeamSize sizes;
  Backoff backoff;
  Nanoseconds last_active = 0;  // when it was last planned for, or ended a region

  // The next parallel region starts new threads.
  void end() {
    omp_pause_resource_all(omp_pause_soft);
    started = false;
  }
};
thread_local Team team;
thread_local std::optional<Reckoning> own_reckoning;

// The child of a fork would have none of OpenMP's threads, and libgomp would wait for them for
// ever.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { team.end(); }, nullptr, [] { census.forget_others(); });

// Calls the task, and keeps what it throws: an exception that leaves a region ends the process.
void run_task(void (*call)(const void*, int), const void* body, int task,
              std::exception_ptr& error) {
  try {
    call(body, task);
  } catch (...) {
#pragma omp critical(fastcls_error)
    error = std::current_exception();
  }
}

// run_team, with the calling thread standing in for each of the team in turn.
void reckon_team(Reckoning& reckoning, int tasks, void (*call)(const void*, int),
                 const void* body) {
  std::exception_ptr error;
  const ThreadState outside = state;
  reckoning.begin_region(std::max(tasks, team.size));
  for (int task = 0; task < tasks; ++task) {
    state = {outside.caller, true, true};  // as a worker: a signal's handler would be timed too
    run_task(call, body, task, error);
    reckoning.end_task();
  }
  reckoning.end_region();
  state = outside;
  team.last_active = reckoning.totals().serial;
  if (error) std::rethrow_exception(error);
}

}  // namespace

Guest::Guest(int threads, bool keep_subnormals)
    : threads(std::clamp(threads, 1, kMaxThreads)),
      keep_subnormals(keep_subnormals),
      outer_(std::exchange(guest, this)) {}
Guest::~Guest() { guest = outer_; }

int thread_count() { return guest ? guest->threads : threads.load(); }
void set_thread_count(int count) {
  threads = count;
  team.sizes = {};
  team.backoff = {};
}

std::vector<int> bound_cpus() {
  std::vector<int> cpus;
  const omp_proc_bind_t policy = omp_get_proc_bind();
  if (policy == omp_proc_bind_false) return cpus;
  // The policy "primary" puts every thread on the first place. OpenMP 5.1 renamed its constant.
  constexpr int kPrimary = 2;
  const int places = omp_get_num_places();
  for (int place = 0; place < (policy == kPrimary ? std::min(1, places) : places); ++place) {
    const std::size_t first = cpus.size();
    cpus.resize(first + omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data() + first);
  }
  return cpus;
}

Caller::Caller(Flush flush) : outer_(std::exchange(state.caller, this)) {
  if (flush == Flush::nothing) return;
  if (flush == Flush::results_and_operands && guest && guest->keep_subnormals) return;
  program_flags_ = float_flags();
  set_float_flags(*program_flags_ | flags_for(flush));
}

Caller::~Caller() {
  if (program_flags_) set_float_flags(*program_flags_);
  state.caller = outer_;
  census.end_call(this);
}

void check_interrupt() {
  Caller& caller = *state.caller;
  if (!state.worker && !caller.stopped_) {
    const Nanoseconds time = now();
    if (caller.next_poll_ == 0) caller.next_poll_ = time + kPollInterval;
    if (time >= caller.next_poll_) {
      caller.next_poll_ = time + kPollInterval;
      // A signal handler is the program's own code, so it runs with the program's flags.
      const ScopedFloatFlags flags(caller.program_flags_.value_or(float_flags()));
      caller.stopped_ = caller.wants_to_stop();
    }
  }
  if (caller.stopped_) throw Interrupted();
}

int plan_tasks(Nanoseconds cost, Index pieces) {
  if (cost < 2 * kLeastPerTask || state.in_region) return 1;
  const Nanoseconds time = now();
  const int callers = census.count(time);
  if (cost > (callers > 1 ? kLongWorkAmongOthers : kLongWork)) {
    census.begin_long_call(state.caller);
    state.caller->expect_long_work();
  }
  const int share = std::max(1, thread_count() / callers);
  if (share == 1 && team.started) team.end();
  // A guest shares its team with its host, which would start any thread that was ended again.
  team.size = guest ? team.backoff.all_or_one(share, time) : team.backoff.allowed(share, time);
  constexpr int kLeastToHalve = 4;
  if (team.size >= kLeastToHalve && !guest) {
    const Nanoseconds active = own_reckoning ? own_reckoning->totals().serial : time;
    const Nanoseconds idle = std::max(0.0, active - std::exchange(team.last_active, active));
    team.size = team.sizes.choose(cost, pieces, idle, team.size);
  }
  return tasks_for(cost, pieces, team.size);
}

std::optional<Reckoning>& reckoning() { return own_reckoning; }

Range Queue::take() {
  const Index first = std::min(count_, next_.fetch_add(few_, std::memory_order_relaxed));
  if (own_reckoning && shared_) own_reckoning->take(first < count_);
  return {first, std::min(count_, first + few_)};
}

void run_team(int tasks, void (*call)(const void*, int), const void* body) {
  if (own_reckoning) return reckon_team(*own_reckoning, tasks, call, body);
  const int size = std::max(tasks, team.size);
  Caller* const caller = state.caller;
  const FloatFlags caller_flags = float_flags();  // every thread must round and flush alike
  std::exception_ptr error;
  Nanoseconds own_time = 0;
  const Nanoseconds start = now();
  team.started = true;
  // A new thread inherits these flags for good, and other libraries share OpenMP's threads.
  const ScopedFloatFlags inherited(caller_flags & ~flags_for(Flush::results_and_operands));
#pragma omp parallel num_threads(size) firstprivate(tasks, call, body, caller, caller_flags)
  {
    const int thread = omp_get_thread_num();
    const Nanoseconds own_start = thread == 0 ? now() : 0;
    const ScopedFloatFlags flags(caller_flags);
    const ThreadState outside = std::exchange(state, {caller, true, thread != 0});
    for (int task = thread; task < tasks; task += omp_get_num_threads())
      run_task(call, body, task, error);
    state = outside;
    if (thread == 0) own_time = now() - own_start;
  }
  team.last_active = now();
  team.backoff.record(size, team.last_active, team.last_active - start, own_time * tasks);
  if (error) std::rethrow_exception(error);
}

}  // namespace fastcls
