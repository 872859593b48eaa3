// The processor's floating-point control register, which belongs to each thread.
#pragma once

#include "core/parallel.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace fastcls {

#ifdef __x86_64__
inline FloatFlags float_flags() { return _mm_getcsr(); }
inline void set_float_flags(FloatFlags flags) { _mm_setcsr(static_cast<unsigned>(flags)); }
constexpr FloatFlags flags_for(Flush flush) {
  return (flush != Flush::nothing ? _MM_FLUSH_ZERO_ON : 0) |
         (flush == Flush::results_and_operands ? _MM_DENORMALS_ZERO_ON : 0);
}
#else
inline FloatFlags float_flags() {
  FloatFlags flags = 0;
  asm volatile("mrs %0, fpcr" : "=r"(flags));
  return flags;
}
inline void set_float_flags(FloatFlags flags) { asm volatile("msr fpcr, %0" : : "r"(flags)); }
constexpr FloatFlags flags_for(Flush flush) {
  return flush != Flush::nothing ? 1U << 24 : 0;  // FPCR.FZ
}
#endif

// Gives this thread the flags until the end of the scope.
class ScopedFloatFlags {
 public:
  explicit ScopedFloatFlags(FloatFlags flags) : before_(float_flags()) { set_float_flags(flags); }
  ~ScopedFloatFlags() { set_float_flags(before_); }
  ScopedFloatFlags(const ScopedFloatFlags&) = delete;
  ScopedFloatFlags& operator=(const ScopedFloatFlags&) = delete;

 private:
  FloatFlags before_;
};

}  // namespace fastcls
