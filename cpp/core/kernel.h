// What every kernel source includes: SIMD, loops, threads, scratch memory and the export macros.
#pragma once

#include "core/allocator.h"
#include "core/dispatch.h"
#include "core/loops.h"
#include "core/math.h"
#include "core/parallel.h"
#include "core/simd.h"
#include "core/view.h"

// Exports the `compute(const Job&)` of this source for the instruction set being compiled.
#define FASTCLS_KERNEL(Job)                            \
  template <>                                          \
  void run_on<Isa::FASTCLS_ISA, Job>(const Job& job) { \
    compute(job);                                      \
  }

// The same for a job that is a template over float32 and float64.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a template's name
#define FASTCLS_FLOAT_KERNEL(Job) \
  FASTCLS_KERNEL(Job<float>)      \
  FASTCLS_KERNEL(Job<double>)
// NOLINTEND(bugprone-macro-parentheses)
