#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/float_flags.h"
#include "core/guest.h"

namespace fastcls {
namespace {

// The least work that is worth a thread. Starting and ending a parallel region costs 0.5 us among
// cores that share a cache, and 2.5 us among those that do not.
constexpr Nanoseconds kLeastPerTask = 2'500;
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

// Falls back to one thread while other programs hold the cores. OpenMP's threads wait for each
// other, so if one of them has no core, every parallel region lasts a scheduler time slice.
//
// A region that runs well adds the time it saved to a credit, and a stalled one subtracts the time
// it lost. When the credit turns negative the team rests, for twice as long if it fails again.
class Backoff {
 public:
  bool resting() {
    if (rest_until_ == 0) return false;
    if (now() >= rest_until_) rest_until_ = 0;
    return rest_until_ != 0;
  }

  // A region took `wall`, where one thread would have taken about `serial`. That estimate comes
  // from the calling thread's share, and is too large if that thread was the one held up. So the
  // saving is taken from `wall` instead, and capped.
  void record(Nanoseconds wall, Nanoseconds serial) {
    const bool stalled = wall > 2 * serial + kStall;
    credit_ =
        std::min(kMostCredit, credit_ + (stalled ? serial - wall : std::min(wall / 2, kStall)));
    if (credit_ == kMostCredit) rest_ = kShortestRest;
    if (credit_ >= 0) return;
    rest_until_ = now() + rest_;
    rest_ = std::min(kLongestRest, 2 * rest_);
    credit_ = 0;
  }

 private:
  static constexpr Nanoseconds kStall = 300e3;      // well above waking a sleeping thread
  static constexpr Nanoseconds kMostCredit = 10e6;  // absorbs a stray time slice or two
  static constexpr Nanoseconds kShortestRest = 40e6;
  static constexpr Nanoseconds kLongestRest = 640e6;  // a failed retry then costs about 1%

  Nanoseconds credit_ = kMostCredit;
  Nanoseconds rest_ = kShortestRest;
  Nanoseconds rest_until_ = 0;
};
thread_local Backoff backoff;

// Counts the program's threads that are calling kernels. OpenMP gives each of them a team of its
// own, so they divide `threads` among themselves. A race only makes the count a little off.
class Census {
 public:
  // Counts the calling thread. Returns how many threads have called in this period or in the last,
  // or how many are in long calls, whichever is most.
  int count() {
    const auto period = static_cast<std::int64_t>(now() / kPeriod);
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
  int size = 1;  // this thread's share of `threads`
  bool started = false;

  // The next parallel region starts new threads.
  void end() {
    omp_pause_resource_all(omp_pause_soft);
    started = false;
  }
};
thread_local Team team;

// The child of a fork would have none of OpenMP's threads, and libgomp would wait for them for
// ever.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { team.end(); }, nullptr, [] { census.forget_others(); });

}  // namespace

Guest::Guest(int threads, bool keep_subnormals)
    : threads(std::clamp(threads, 1, kMaxThreads)),
      keep_subnormals(keep_subnormals),
      outer_(std::exchange(guest, this)) {}
Guest::~Guest() { guest = outer_; }

int thread_count() { return guest ? guest->threads : threads.load(); }
void set_thread_count(int count) {
  threads = count;
  backoff = {};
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
  const int callers = census.count();
  if (cost > (callers > 1 ? kLongWorkAmongOthers : kLongWork)) {
    census.begin_long_call(state.caller);
    state.caller->expect_long_work();
  }
  team.size = std::max(1, thread_count() / callers);
  if (team.size == 1 && team.started) team.end();
  const double most = std::min({cost / kLeastPerTask, 1.0 * pieces, 1.0 * team.size});
  return most < 2 || backoff.resting() ? 1 : static_cast<int>(most);
}

void run_team(int tasks, void (*call)(const void*, int), const void* body) {
  Caller* const caller = state.caller;
  const FloatFlags caller_flags = float_flags();  // every thread must round and flush alike
  std::exception_ptr error;
  Nanoseconds own_time = 0;
  const Nanoseconds start = now();
  team.started = true;
  // A new thread inherits these flags for good, and other libraries share OpenMP's threads.
  const ScopedFloatFlags inherited(caller_flags & ~flags_for(Flush::results_and_operands));
  // Starts the whole team even for fewer tasks. libgomp ends the threads that a smaller team leaves
  // out, and the next large region would have to create them again.
#pragma omp parallel num_threads(std::max(tasks, team.size)) \
    firstprivate(tasks, call, body, caller, caller_flags)
  {
    const int thread = omp_get_thread_num();
    const Nanoseconds own_start = thread == 0 ? now() : 0;
    const ScopedFloatFlags flags(caller_flags);
    const ThreadState outside = std::exchange(state, {caller, true, thread != 0});
    for (int task = thread; task < tasks; task += omp_get_num_threads()) {
      try {
        call(body, task);
      } catch (...) {  // an exception that leaves the region would end the process
#pragma omp critical(fastcls_error)
        error = std::current_exception();
      }
    }
    state = outside;
    if (thread == 0) own_time = now() - own_start;
  }
  backoff.record(now() - start, own_time * tasks);
  if (error) std::rethrow_exception(error);
}

}  // namespace fastcls
