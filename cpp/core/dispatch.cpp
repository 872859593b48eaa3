#include "core/dispatch.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <xsimd/config/xsimd_cpuid.hpp>

namespace fastcls {
namespace {

constexpr std::array kNames{"baseline", "avx2", "avx512"};

}  // namespace

Isa active_isa = Isa::baseline;

std::vector<std::string> available_isas() {
  Isa widest = Isa::baseline;
#ifdef FASTCLS_WIDE_X86
  const auto cpu = xsimd::available_architectures();
  if (cpu.fma3_avx2) widest = Isa::avx2;
  if (cpu.fma3_avx2 && cpu.avx512dq && cpu.avx512bw) widest = Isa::avx512;
#endif
  return {kNames.begin(), kNames.begin() + static_cast<int>(widest) + 1};
}

std::int64_t level2_bytes() {
  constexpr std::int64_t kUsual = 512 << 10;
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const std::int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (bytes > 0) return bytes;
#endif
  return kUsual;
}

std::string isa_name() { return kNames.at(static_cast<std::size_t>(active_isa)); }

void select_isa(std::string_view name) {
  const auto names = available_isas();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    std::string message = "instruction set '" + std::string(name) + "' is not available; choose";
    for (const auto& known : names) message += (known == names.front() ? " " : " or ") + known;
    throw std::invalid_argument(message);
  }
  active_isa = static_cast<Isa>(found - names.begin());
}

}  // namespace fastcls
