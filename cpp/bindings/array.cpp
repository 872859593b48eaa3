#include "bindings/array.h"

#include "bindings/call.h"
#include "bindings/host.h"
#include "bindings/walk.h"
#include "core/allocator.h"
#include "kernels/indexing.h"
#include "kernels/memory.h"

namespace fastcls {
namespace {

// Below this NumPy's own cache of small blocks is quicker, and alignment hardly matters.
constexpr double kLeastCachedBytes = 4096;

// Not inlined, because GCC then keeps the running product in memory, which slows every small call.
[[gnu::noinline]] double bytes_in(const Shape& shape, Index item_bytes) {
  auto bytes = static_cast<double>(item_bytes);
  for (int axis = 0; axis < shape.ndim(); ++axis) bytes *= static_cast<double>(shape.data()[axis]);
  return bytes;
}

using Strides = std::array<npy_intp, NPY_MAXDIMS>;

// The shape has at least three axes, and its size fits in memory.
Strides channels_last_strides(const Shape& shape, Index item_bytes) {
  Strides strides{};
  strides[1] = item_bytes;
  Index step = item_bytes * shape.data()[1];
  for (int axis = shape.ndim() - 1; axis > 1; --axis) {
    strides.at(axis) = step;
    step *= shape.data()[axis];
  }
  strides[0] = step;
  return strides;
}

[[gnu::always_inline]] inline Array new_array(const Shape& shape, int type, bool channels_last) {
  const auto descr =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type)));
  auto* const dtype = reinterpret_cast<PyArray_Descr*>(descr.ptr());
  const double bytes = bytes_in(shape, PyDataType_ELSIZE(dtype));
  if (current_host) [[unlikely]] {
    if (!channels_last) return empty_in_host(shape, type, nullptr);
    check_size(bytes);
    return empty_in_host(shape, type,
                         channels_last_strides(shape, PyDataType_ELSIZE(dtype)).data());
  }
  const auto wrap = [&](void* memory, const npy_intp* strides) {
    descr.inc_ref();
    return steal(PyArray_NewFromDescr(&PyArray_Type, dtype, shape.ndim(), shape.data(), strides,
                                      memory, memory ? NPY_ARRAY_CARRAY : 0, nullptr));
  };
  if (bytes < (channels_last ? 1 : kLeastCachedBytes)) return wrap(nullptr, nullptr);

  check_size(bytes);
  void* memory = allocate(static_cast<std::size_t>(bytes));
  py::capsule owner(memory, channels_last ? Array::kChannelsLast : nullptr, [](PyObject* self) {
    release(PyCapsule_GetPointer(self, PyCapsule_GetName(self)));
  });
  Array array = channels_last
                    ? wrap(memory, channels_last_strides(shape, PyDataType_ELSIZE(dtype)).data())
                    : wrap(memory, nullptr);
  if (PyArray_SetBaseObject(array.get(), owner.release().ptr()) < 0) throw py::error_already_set();
  return array;
}

// The one stride that steps through all axes but the last, if there is one.
std::optional<Index> row_bytes(const Array& array) {
  std::optional<Index> stride;
  Index rows = 1;
  for (int axis = array.ndim() - 2; axis >= 0; --axis) {
    if (array.dim(axis) == 1) continue;
    if (!stride) stride = array.byte_stride(axis);
    if (array.byte_stride(axis) != *stride * rows) return std::nullopt;
    rows *= array.dim(axis);
  }
  return stride.value_or(0);
}

// Both take aligned arrays that are apart and not empty.
void copy_elements(const Array& to, const Array& from) {
  const Index item = to.item_bytes(), bytes = to.size() * item;
  const bool alike =
      PyArray_IS_C_CONTIGUOUS(to.get())
          ? PyArray_IS_C_CONTIGUOUS(from.get())
          : from.ndim() == to.ndim() && to.is_channels_last() && from.is_channels_last();
  if (alike && from.size() == to.size()) {
    return launch(CopyRows{{from.data<std::byte>(), 1, bytes, bytes},
                           nullptr,
                           {to.data<std::byte>(), 1, bytes, bytes}});
  }
  Walk walk = walk_over(to, {&from, 1});
  const std::span axes(walk.axes.data(), walk.ndim);
  const auto bring = [&](int place, int array) {
    const auto found = std::ranges::find(
        axes.subspan(place), item, [&](const Walk::Axis& axis) { return axis.steps.at(array); });
    if (found != axes.end()) std::rotate(axes.begin() + place, found, found + 1);
  };
  bring(0, 0);
  bring(1, 1);
  launch(Copy{item, walk});
}

Cast::Type type_of(const Array& array) {
  return {PyArray_DESCR(array.get())->kind, array.item_bytes()};
}

// NumPy keeps the floats that no tensor has, and the casts that need more than int64.
bool kernel_can_cast(const Array& to, const Array& from) {
  const auto odd = [](const Array& x) {
    return x.type() == NPY_HALF || x.type() == NPY_LONGDOUBLE;
  };
  const bool huge = PyTypeNum_ISUNSIGNED(to.type()) && to.item_bytes() == 8;
  return !odd(to) && !odd(from) && !(huge && PyTypeNum_ISFLOAT(from.type()));
}

void cast_elements(const Array& to, Array from) {
  if (to.prefers_channels_last()) return cast_elements(pixel_rows(to), pixel_rows(from));
  from.convert(from.type(), true);
  launch(Cast{type_of(from), type_of(to), from.data<void>(), to.data<void>(), to.size()});
}

}  // namespace

Shape Shape::plus(Index size) const {
  if (ndim_ == NPY_MAXDIMS) throw py::value_error("a tensor has at most 64 dimensions");
  Shape longer = *this;
  longer.dims_[longer.ndim_++] = size;
  return longer;
}

py::object owned(PyObject* object) {
  if (!object) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

Array Array::empty(const Shape& shape, int type) { return new_array(shape, type, false); }

Array Array::empty_channels_last(const Shape& shape, int type) {
  // With one channel or one pixel, the two layouts are the same.
  const std::span dims(shape.data(), shape.ndim());
  const auto several = [](npy_intp size) { return size > 1; };
  const bool differs =
      dims.size() > 2 && several(dims[1]) && std::ranges::any_of(dims.subspan(2), several);
  return new_array(shape, type, differs);
}

bool Array::is_channels_last() const {
  if (ndim() <= 2 || size() == 0) return PyArray_IS_C_CONTIGUOUS(get());
  const Strides strides = channels_last_strides(shape(), item_bytes());
  for (int axis = 0; axis < ndim(); ++axis) {
    if (dim(axis) > 1 && byte_stride(axis) != strides.at(axis)) return false;
  }
  return true;
}

Array Array::copy(int type) const {
  Array result = empty(shape(), type);
  result.assign(*this);
  return result;
}

Array Array::copy_channels_last(int type) const {
  Array result = empty_channels_last(shape(), type);
  result.assign(*this);
  return result;
}

Array Array::view(const Shape& shape, const npy_intp* strides) const {
  PyArray_Descr* dtype = PyArray_DESCR(get());
  Py_INCREF(dtype);
  Array result = steal(PyArray_NewFromDescr(&PyArray_Type, dtype, shape.ndim(), shape.data(),
                                            strides, data<void>(), 0, nullptr));
  if (PyArray_SetBaseObject(result.get(), object_.inc_ref().ptr()) < 0)
    throw py::error_already_set();
  return result;
}

void Array::assign(const Array& values) const {
  const bool apart = size() > 0 && is(type()) && !may_overlap(values);
  if (values.type() != type() && values.size() > 0 && kernel_can_cast(*this, values)) {
    const bool direct = apart && is_dense(*this) && shape() == values.shape();
    direct ? cast_elements(*this, values) : assign(values.copy(type()));
  } else if (apart && values.is(type()) && item_bytes() <= 8 && broadcasts_to(values, *this)) {
    copy_elements(*this, values);
  } else if (park_at_exit([&] { return PyArray_CopyInto(get(), values.get()); }) < 0) {
    throw py::error_already_set();
  }
}

void Array::convert(int type, bool contiguous) {
  if (!is(type) || (contiguous && !PyArray_IS_C_CONTIGUOUS(get()))) *this = copy(type);
}

std::array<Index, 2> Array::odd_strides(int type, bool contiguous_rows) {
  convert(type, false);
  const std::optional<Index> row = row_bytes(*this);
  const Index col = cols() > 1 ? byte_stride(ndim() - 1) / item_bytes() : 1;
  if (row && (col == 1 || !contiguous_rows)) return {*row / item_bytes(), col};
  if (row == 0 && rows() > 1) {  // one row, repeated: copy it once
    std::array<npy_intp, NPY_MAXDIMS> steps{col * item_bytes()};
    const Array first = view({cols()}, steps.data()).copy(type);
    steps[0] = 0;
    steps.at(ndim() - 1) = item_bytes();
    *this = first.view(shape(), steps.data());
    return {0, 1};
  }
  convert(type, true);
  return {cols(), 1};
}

Matrix<const std::byte> Array::bytes() {
  const Index stride = strides(type(), true)[0];
  return {data<std::byte>(), rows(), cols() * item_bytes(), stride * item_bytes()};
}

Range Array::extent() const {
  const auto start = reinterpret_cast<std::intptr_t>(data<void>());
  if (size() == 0) return {start, start};
  Range bytes{start, start + item_bytes()};
  for (int axis = 0; axis < ndim(); ++axis) {
    const Index reach = (dim(axis) - 1) * byte_stride(axis);
    (reach < 0 ? bytes.begin : bytes.end) += reach;
  }
  return bytes;
}

bool Array::may_overlap(const Array& other) const {
  const Range a = extent(), b = other.extent();
  return a.begin < b.end && b.begin < a.end;
}

}  // namespace fastcls
