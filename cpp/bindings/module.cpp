// The extension module, its settings and its allocator. Each kernel family adds its own functions.
#define FASTCLS_IMPORTS_NUMPY
#include "bindings/call.h"
#include "core/allocator.h"
#include "core/reckoning.h"

// threadpoolctl recognises a library by a symbol that it exports. See fastcls/threadpools.py.
extern "C" [[gnu::visibility("default")]] int fastcls_get_num_threads() {
  return fastcls::thread_count();
}

PYBIND11_MODULE(_core, m) {
  using namespace fastcls;
  if (_import_array() < 0) throw py::error_already_set();
  m.doc() = "The native kernels of fastcls, over NumPy arrays. Private: use fastcls.ops.";
  m.attr("version") = FASTCLS_VERSION;
  m.attr("compiler") = FASTCLS_COMPILER;

  m.def("available_isas", &available_isas);
  m.def("isa", &isa_name);
  m.def("select_isa", &select_isa, "name"_a);
  m.def("get_num_threads", &thread_count);
  m.def(
      "set_num_threads",
      [](Index count) {
        if (count < 1 || count > kMaxThreads) {
          Check("set_num_threads")
              .fail("the count is ", count, ", but must be from 1 to ", kMaxThreads);
        }
        set_thread_count(static_cast<int>(count));
      },
      "count"_a);
  m.def("empty_cache", &empty_cache);
  // For fastcls.runtime, which fits the settings to the machine at import.
  m.def("_bound_cpus", &bound_cpus);
  m.def("_set_memory_limit", &set_memory_limit, "bytes"_a);
  // For bench/scaling.py. The totals are in the order of Reckoning::Totals.
  m.def(
      "_reckon", [](bool on) { reckoning() = on ? std::optional(Reckoning()) : std::nullopt; },
      "on"_a);
  m.def("_reckoned", [] {
    std::optional<Reckoning>& own = reckoning();
    const Reckoning::Totals totals = own ? own->totals() : Reckoning::Totals{};
    return std::tuple(totals.regions, totals.serial, totals.shared, totals.uneven, totals.overhead);
  });

  for (const Bindings* family = Bindings::first; family; family = family->next) family->define(m);
}
