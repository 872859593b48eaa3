#include "core/parallel.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace fastcls {
namespace {

// A parallel region costs 0.5 us among cores that share a cache, and 2.5 us among those that do
// not.
constexpr Nanoseconds kLeastPerTask = 2'500;
// Taking the interpreter's lock back from a busy thread can cost milliseconds.
constexpr Nanoseconds kLongWork = 500'000;
constexpr Nanoseconds kPollInterval = 50e6;

std::atomic<int> threads = 1;

struct ThreadState {
  Caller* caller = nullptr;
  bool in_region = false;
  bool worker = false;
};
thread_local ThreadState state;

Nanoseconds now() {
  const auto time = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::nano>(time).count();
}

#ifdef __x86_64__
constexpr std::uint64_t kFlushToZero = _MM_FLUSH_ZERO_ON;
std::uint64_t float_flags() { return _mm_getcsr(); }
void set_float_flags(std::uint64_t flags) { _mm_setcsr(static_cast<unsigned>(flags)); }
#else
constexpr std::uint64_t kFlushToZero = 1U << 24;  // FPCR.FZ
std::uint64_t float_flags() {
  std::uint64_t flags = 0;
  asm volatile("mrs %0, fpcr" : "=r"(flags));
  return flags;
}
void set_float_flags(std::uint64_t flags) { asm volatile("msr fpcr, %0" : : "r"(flags)); }
#endif

// OpenMP's threads spin while they wait. When another program holds a core, every region then
// lasts a scheduler time slice. This keeps an account of the time that regions save and lose, and
// sends work to one thread for a while when it runs into debt.
class Backoff {
 public:
  bool resting() {
    if (rest_until_ == 0) return false;
    if (now() >= rest_until_) rest_until_ = 0;
    return rest_until_ != 0;
  }

  // A region took `wall`, where one thread would have taken about `serial`. If this thread was the
  // one held up, `serial` is too large, so only so much is believed to have been saved.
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

// A child process has none of its parent's threads, and libgomp would wait for them for ever.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

}  // namespace

int thread_count() { return threads; }
void set_thread_count(int count) {
  threads = count;
  backoff = {};
}

FlushSubnormals::FlushSubnormals() : other_flags_(float_flags()) {
  set_float_flags(other_flags_ | kFlushToZero);
}
FlushSubnormals::~FlushSubnormals() { set_float_flags(other_flags_); }
void FlushSubnormals::toggle() { set_float_flags(std::exchange(other_flags_, float_flags())); }

Caller::Caller() : outer_(std::exchange(state.caller, this)) {}
Caller::~Caller() { state.caller = outer_; }

void check_interrupt() {
  Caller& caller = *state.caller;
  if (!state.worker && !caller.stopped_) {
    const Nanoseconds time = now();
    if (caller.next_poll_ == 0) caller.next_poll_ = time + kPollInterval;
    if (time >= caller.next_poll_) {
      caller.next_poll_ = time + kPollInterval;
      caller.flush_.toggle();
      caller.stopped_ = caller.wants_to_stop();
      caller.flush_.toggle();
    }
  }
  if (caller.stopped_) throw Interrupted();
}

int plan_tasks(Nanoseconds cost, Index pieces) {
  if (cost < 2 * kLeastPerTask || state.in_region) return 1;
  if (cost > kLongWork) state.caller->expect_long_work();
  const double most = std::min({cost / kLeastPerTask, 1.0 * pieces, 1.0 * threads});
  return most < 2 || backoff.resting() ? 1 : static_cast<int>(most);
}

void run_team(int tasks, void (*call)(const void*, int), const void* body) {
  Caller* const caller = state.caller;
  std::exception_ptr error;
  Nanoseconds own_time = 0;
  const Nanoseconds start = now();
  // Always the whole team: libgomp ends the threads that a smaller team leaves out.
#pragma omp parallel num_threads(std::max<int>(tasks, threads)) \
    firstprivate(tasks, call, body, caller)

  {
    const int thread = omp_get_thread_num();
    const Nanoseconds own_start = thread == 0 ? now() : 0;
    const FlushSubnormals flush;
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
