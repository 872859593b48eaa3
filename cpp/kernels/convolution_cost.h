// What each algorithm would take for a convolution, on one core.
#pragma once

#include "kernels/convolution_staging.h"

namespace fastcls::conv::inline FASTCLS_ISA {

template <class T>
Nanoseconds direct_cost(const auto& job) {
  return 0.17 * static_cast<double>(job.y.pixels() + 16) * static_cast<double>(job.groups) *
         vectors_in<T>(job.filters()) * static_cast<double>(job.channels() * job.taps() + 4);
}

}  // namespace fastcls::conv::inline FASTCLS_ISA
