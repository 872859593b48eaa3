#include "bindings/precision.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

// For tests: products use bfloat16 even where it is slower. See kernels/bfloat16.h.
std::atomic<bool> forced = false;

const Bindings bindings([](py::module_& m) {
  m.def("has_fast_bfloat16", &has_fast_bfloat16);
  m.def("_force_bfloat16", [](bool on) { forced = on; }, "on"_a);
});

}  // namespace

bool has_fast_bfloat16() {
#ifdef FASTCLS_WIDE_X86
  // On AMD's processors the instruction takes the time of one FMA and does the work of two. On
  // Intel's it takes longer than two.
  if (active_isa == Isa::avx512)
    return __builtin_cpu_supports("avx512bf16") && (forced || __builtin_cpu_is("amd"));
#endif
  return forced;
}

}  // namespace fastcls
