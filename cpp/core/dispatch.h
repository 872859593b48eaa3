// Runs a job on the instruction set that was chosen at import.
//
// A kernel's header declares a job: a struct of views and options. Its source, compiled once per
// instruction set, defines `compute(job)` and exports it with FASTCLS_KERNEL (see kernel.h).
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fastcls {

// The baseline is SSE2 on x86-64 and NEON on Arm.
enum class Isa : std::uint8_t { baseline, avx2, avx512 };

extern Isa active_isa;

// The instruction sets that both this build and this processor have, narrowest first.
std::vector<std::string> available_isas();
std::string isa_name();
void select_isa(std::string_view name);

// The size of one core's level-2 cache.
std::int64_t level2_bytes();

template <Isa isa, class Job>
void run_on(const Job& job);

template <class Job>
void run(const Job& job) {
#ifdef FASTCLS_WIDE_X86
  if (active_isa == Isa::avx512) return run_on<Isa::avx512>(job);
  if (active_isa == Isa::avx2) return run_on<Isa::avx2>(job);
#endif
  run_on<Isa::baseline>(job);
}

}  // namespace fastcls
