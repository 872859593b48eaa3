#include "bindings/gil.h"

#include <utility>

namespace fastcls {

void PythonCaller::expect_long_work() {
  if (!released_) released_ = PyEval_SaveThread();
}

bool PythonCaller::wants_to_stop() {
  const bool was_released = released_ != nullptr;
  if (was_released) take_gil();
  const bool raised = park_at_exit(PyErr_CheckSignals) != 0;
  if (was_released) released_ = PyEval_SaveThread();
  return raised;
}

void PythonCaller::take_gil() {
  park_at_exit([thread = std::exchange(released_, nullptr)] {
    PyEval_RestoreThread(thread);
    return true;
  });
}

}  // namespace fastcls
