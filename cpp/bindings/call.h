// What every binding shares: registering, checking arguments, and launching a kernel.
#pragma once

#include <sstream>
#include <string_view>

#include "bindings/array.h"
#include "bindings/gil.h"
#include "core/dispatch.h"
#include "core/parallel.h"
#include "kernels/subnormals.h"

namespace fastcls {

using namespace py::literals;

// `const Bindings bindings([](py::module_& m) { m.def(...); });` adds functions to the module. Such
// objects link themselves into a list when the library loads, and module.cpp walks it at import.
struct Bindings {
  using Define = void (*)(py::module_&);

  explicit Bindings(Define define) noexcept : define(define), next(std::exchange(first, this)) {}

  static inline const Bindings* first = nullptr;
  Define define;
  const Bindings* next;
};

// A string argument. Unlike pybind11's conversion to std::string_view, it allocates nothing.
struct Name : std::string_view {};

// For each input of an operation, whether its gradient is wanted.
class Needs {
 public:
  Needs() = default;
  explicit Needs(py::handle list_or_tuple) : items_(list_or_tuple) {}

  bool operator[](Index i) const {
    if (i >= PySequence_Fast_GET_SIZE(items_.ptr())) return false;
    const int truth = PyObject_IsTrue(PySequence_Fast_GET_ITEM(items_.ptr(), i));
    if (truth < 0) throw py::error_already_set();
    return truth > 0;
  }

 private:
  py::handle items_;
};

std::ostream& operator<<(std::ostream& stream, const Shape& shape);

// Argument checks for one operation, whose name starts each message.
class Check {
 public:
  constexpr explicit Check(std::string_view operation) : operation_(operation) {}

  template <class Error = py::value_error, class... Parts>
  [[noreturn, gnu::cold]] void fail(const Parts&... parts) const {
    std::ostringstream message;
    ((message << operation_ << ": ") << ... << parts);
    throw Error(message.str());
  }

  void ndim(const char* name, const Array& array, int ndim) const;
  void shape(const char* name, const Array& array, const Shape& shape) const;
  void shape(const char* name, const MaybeArray& array, const Shape& shape) const {
    if (array) this->shape(name, *array, shape);
  }
  // Replaces the array by a view of this shape.
  void broadcast(const char* name, Array& array, const Shape& shape) const;
  void writable(const char* name, const Array& array) const;
  // The axis that `dim` names, where a negative `dim` counts from the last axis.
  int axis(int dim, const Array& array) const;
  // The shape with these sizes, none of which may be negative.
  Shape sizes(const std::vector<npy_intp>& dims) const;
  void probability(const char* name, double value) const;

  // The elements as int64. Fails for a float array, and for a uint64 value that does not fit.
  Ids integers(const char* name, Array& array) const;

  // The bound on an index, and the words for it in a message: {"the table has", 10, "rows"}.
  struct Limit {
    const char* owner;
    Index size;
    const char* unit;
  };
  // Like `integers`, but each must also be in [0, limit.size) or equal to `ignored`.
  Ids indices(const char* name, Array& array, Limit limit, std::optional<Index> ignored = {}) const;

  // The position of `name` among `names`, as an enumerator.
  template <class Enum, std::size_t N>
  Enum choice(const char* what, std::string_view name,
              const std::array<std::string_view, N>& names) const {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) unknown(what, name, names);
    return static_cast<Enum>(found - names.begin());
  }

  // Calls body(T{}) with the array's type, which must be float32 or float64.
  template <class Body>
  auto floating(const char* name, const Array& array, const Body& body) const {
    if (array.type() == NPY_FLOAT32) return body(float{});
    if (array.type() != NPY_FLOAT64) wrong_type(name, array, "float32 or float64");
    return body(double{});
  }

  [[noreturn]] void wrong_type(const char* name, const Array& array, const char* allowed) const;

 private:
  [[noreturn]] void unknown(const char* what, std::string_view name,
                            std::span<const std::string_view> names) const;

  std::string_view operation_;
};

// The array's dtype as NumPy prints it.
std::string describe_dtype(const Array& array);

// "name[i, j] is value", for the element at a position in C order.
std::string describe_element(const char* name, const Array& array, Index position);

// The greatest id that is not `ignored`. Ids are compared as unsigned numbers, so a negative one is
// greater than any valid one, and one comparison checks both bounds.
std::uint64_t greatest_id(Ids ids, Index ignored = 0);

// Runs a kernel from Python.
template <class Job>
void launch(const Job& job) {
  try {
    PythonCaller caller(flush_for(job));
    run(job);
  } catch (const Interrupted&) {
    throw py::error_already_set();  // the exception that the signal's handler raised
  }
}

}  // namespace fastcls

template <>
struct pybind11::detail::type_caster<fastcls::Needs> {
  PYBIND11_TYPE_CASTER(fastcls::Needs, const_name("collections.abc.Sequence[object]"));

  bool load(handle source, bool /*convert*/) {
    value = fastcls::Needs(source);
    return PyList_Check(source.ptr()) || PyTuple_Check(source.ptr());
  }
};

template <>
struct pybind11::detail::type_caster<fastcls::Name> {
  PYBIND11_TYPE_CASTER(fastcls::Name, const_name("str"));

  bool load(handle source, bool /*convert*/) {
    if (!PyUnicode_Check(source.ptr())) return false;
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(source.ptr(), &size);
    if (!text) throw error_already_set();
    value = {{text, static_cast<std::size_t>(size)}};
    return true;
  }
};
