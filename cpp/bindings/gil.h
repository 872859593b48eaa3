// Releasing the GIL and taking it back, safely even while the interpreter exits.
#pragma once

#include <Python.h>
#include <unistd.h>

#include "core/parallel.h"

namespace fastcls {

// Returns call(), which must throw nothing. Use it for each call into Python or NumPy that may wait
// for the GIL, as any that runs Python code may.
//
// Once the interpreter is exiting, Python before 3.14 ends a daemon thread that waits for the GIL
// with pthread_exit, which unwinds the C++ stack. That aborts the process at a destructor or a
// parallel region, and elsewhere frees Python objects without the GIL. This stops the unwinding at
// once, and leaves the thread asleep until the process ends, as Python 3.14 itself does.
//
// It is not inlined, because within a noexcept function the compiler may skip the destructor.
template <class Call>
[[gnu::noinline]] auto park_at_exit(const Call& call) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      if (returned) return;
      for (;;) pause();
    }
  } guard;
  const auto result = call();
  guard.returned = true;
  return result;
}

// Keeps the GIL for short work. Releases it for long work, and then takes it back now and then to
// run the handlers of signals such as Ctrl-C.
class PythonCaller final : public Caller {
 public:
  using Caller::Caller;
  ~PythonCaller() override {
    if (released_) take_gil();
  }
  void expect_long_work() override;
  bool wants_to_stop() override;

 private:
  void take_gil();

  PyThreadState* released_ = nullptr;  // null while this thread holds the GIL
};

}  // namespace fastcls
