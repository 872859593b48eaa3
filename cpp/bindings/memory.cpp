#include <pybind11/typing.h>

#include "bindings/call.h"
#include "bindings/channels_last.h"
#include "kernels/one_hot.h"

namespace fastcls {
namespace {

// A new array from the buffer cache, with the dtype of `like`.
template <bool channels_last>
Array allocate_like(const std::vector<npy_intp>& dims, const Array& like, bool zeroed) {
  Array out = Layout{channels_last}.empty(Check("a new tensor").sizes(dims), like.type());
  if (zeroed)
    launch(OneHot{nullptr, {}, {out.data<std::byte>(), out.size() * out.item_bytes(), 1, 1}});
  return out;
}

// A new array with the dtype of `value`, which is broadcast to fill it.
Array full(const std::vector<npy_intp>& dims, const Array& value) {
  Array out = allocate_like<false>(dims, value, false);
  out.assign(value);
  return out;
}

void assign(const Array& to, const Array& from) {
  Check("assignment").writable("the tensor", to);
  to.assign(from);
}

// A C-contiguous copy with the dtype of `like`.
Array copy(const Array& x, const Array& like) { return x.copy(like.type()); }

// The same, but channels last if `x` has its channels innermost.
Array clone(const Array& x, const Array& like) {
  return has_channels_innermost(x) ? x.copy_channels_last(like.type()) : x.copy(like.type());
}

// Every view of a tensor asks this, so it goes without pybind11, which would triple its time.
PyMethodDef is_private_method{
    "is_private",
    [](PyObject* /*module*/, PyObject* x) { return PyBool_FromLong(is_private(x) ? 1 : 0); },
    METH_O, "is_private(x: object) -> bool\n"};

// numpy.broadcast_to, in a twentieth of its time.
Array broadcast(Array x, const std::vector<npy_intp>& shape) {
  constexpr Check check("expand");
  check.broadcast("the tensor", x, check.sizes(shape));
  return x;
}

// A view of the windows of `size` that start `step` apart along `dim`. A new last axis runs through
// each window. The view is read-only if windows overlap.
Array window_view(const Array& x, int dim, Index size, Index step) {
  constexpr Check check("unfold");
  const int axis = check.axis(dim, x);
  if (size < 0 || size > x.dim(axis) || step < 1) {
    check.fail("size is ", size, " and step is ", step, ", but size must be from 0 to ",
               x.dim(axis), " and step positive");
  }
  const Index count = (x.dim(axis) - size) / step + 1;
  Shape shape = x.shape().plus(size);
  shape[axis] = count;
  std::array<npy_intp, NPY_MAXDIMS> strides{};
  std::copy_n(PyArray_STRIDES(x.get()), x.ndim(), strides.begin());
  strides.at(x.ndim()) = x.byte_stride(axis);
  if (count > 1) strides.at(axis) *= step;
  Array windows = x.view(shape, strides.data());
  if (PyArray_ISWRITEABLE(x.get()) && (step >= size || count == 1))
    PyArray_ENABLEFLAGS(windows.get(), NPY_ARRAY_WRITEABLE);
  return windows;
}

// The address of an array's first element, of its lowest byte, and of the byte past its highest.
std::tuple<Index, Index, Index> addresses(const Array& x) {
  const Range extent = x.extent();
  return {reinterpret_cast<std::intptr_t>(x.data<void>()), extent.begin, extent.end};
}

void collect_types(PyObject* data, int depth, std::vector<PyTypeObject*>& types) {
  if (PyList_Check(data) || PyTuple_Check(data)) {
    if (depth == NPY_MAXDIMS) throw py::value_error("a tensor has at most 64 dimensions");
    PyTypeObject* known = nullptr;  // the type of the last number, so that a run of them is quick
    for (PyObject* item : std::span(PySequence_Fast_ITEMS(data), PySequence_Fast_GET_SIZE(data))) {
      if (Py_TYPE(item) == known) continue;
      collect_types(item, depth + 1, types);
      if (PyFloat_Check(item) || PyLong_Check(item)) known = Py_TYPE(item);
    }
    return;
  }
  PyTypeObject* type = PyArray_Check(data)
                           ? PyArray_DESCR(reinterpret_cast<PyArrayObject*>(data))->typeobj
                           : Py_TYPE(data);
  if (std::ranges::find(types, type) == types.end()) types.push_back(type);
}

// The distinct types of the elements of nested lists and tuples. An array counts as its scalars.
py::typing::Tuple<py::object, py::ellipsis> element_types(const py::object& data) {
  std::vector<PyTypeObject*> types;
  collect_types(data.ptr(), 0, types);
  py::tuple result(types.size());
  for (std::size_t i = 0; i < types.size(); ++i)
    result[i] = py::handle(reinterpret_cast<PyObject*>(types[i]));
  return result;
}

void collect_arrays(PyObject* data, int depth, py::list& arrays) {
  constexpr int kDeepest = 64;
  if (PyArray_Check(data)) return arrays.append(py::handle(data));
  if (!PyList_Check(data) && !PyTuple_Check(data)) return;
  if (depth == kDeepest) throw py::value_error("lists and tuples are nested more than 64 deep");
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(data); ++i)
    collect_arrays(PySequence_Fast_GET_ITEM(data, i), depth + 1, arrays);
}

// The arrays among nested lists and tuples. The tape asks this of all that its nodes have saved.
py::typing::List<Array> arrays_in(const py::object& data) {
  py::list arrays;
  collect_arrays(data.ptr(), 0, arrays);
  return arrays;
}

const Bindings bindings([](py::module_& m) {
  m.def("allocate", &allocate_like<false>, "shape"_a, "like"_a, "zeroed"_a);
  m.def("allocate_channels_last", &allocate_like<true>, "shape"_a, "like"_a, "zeroed"_a);
  m.def("has_channels_innermost", &has_channels_innermost, "x"_a);
  m.add_object("is_private",
               owned(PyCFunction_NewEx(&is_private_method, nullptr, m.attr("__name__").ptr())));
  m.def("clone", &clone, "x"_a, "like"_a);
  m.def("full", &full, "shape"_a, "value"_a);
  m.def("assign", &assign, "to"_a, "values"_a);
  m.def("copy", &copy, "x"_a, "like"_a);
  m.def("broadcast", &broadcast, "x"_a, "shape"_a);
  m.def("window_view", &window_view, "x"_a, "dim"_a, "size"_a, "step"_a);
  m.def("addresses", &addresses, "x"_a);
  m.def("element_types", &element_types, "data"_a);
  m.def("arrays_in", &arrays_in, "data"_a);
});

}  // namespace
}  // namespace fastcls
