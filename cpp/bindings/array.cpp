#include "bindings/array.h"

#include "bindings/call.h"
#include "core/allocator.h"
#include "kernels/indexing.h"

namespace fastcls {
namespace {

// Below this NumPy's own cache of small blocks is quicker, and alignment hardly matters.
constexpr double kLeastCachedBytes = 4096;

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

// Copies a matrix or a stack of them from column-major to row-major, moving elements as T.
template <class T>
void copy_transposed(const Array& to, const Array& from) {
  const int row = to.ndim() - 2;
  const auto step = [](const Array& array, int axis) {
    return array.byte_stride(axis) / array.item_bytes();
  };
  launch(Transpose<T>{{from.data<T>(), to.cols(), to.dim(row), step(from, row + 1)},
                      {to.data<T>(), to.dim(row), to.cols(), step(to, row)},
                      row > 0 ? to.dim(0) : 1,
                      step(from, 0),
                      step(to, 0)});
}

// Copies between arrays of one shape and type, and says whether their layouts let it.
bool copy_rows(const Array& to, const Array& from) {
  auto* target = to.data<std::byte>();
  const auto* source = from.data<std::byte>();
  const Index item = to.item_bytes(), row = to.cols() * item;
  if (PyArray_IS_C_CONTIGUOUS(to.get()) && PyArray_IS_C_CONTIGUOUS(from.get())) {
    launch(CopyRows{{source, to.rows(), row, row}, nullptr, {target, to.rows(), row, row}});
    return true;
  }
  constexpr Index kShortestRow = 32;  // NumPy does better on shorter ones, by looping across them
  const int last = to.ndim() - 1;
  if (last < 1 || last > 2 || to.byte_stride(last) != item) return false;
  if (from.byte_stride(last) != item) {
    constexpr Index kFewestRows = 8;  // with fewer, most of a square of vectors is empty
    if (item < 4 || from.byte_stride(last - 1) != item || to.dim(last - 1) < kFewestRows)
      return false;
    item == 4 ? copy_transposed<float>(to, from) : copy_transposed<double>(to, from);
    return true;
  }
  if (row < kShortestRow) return false;
  std::vector<CopyRows> slices(last == 2 ? to.dim(0) : 1);
  const Index rows = to.dim(last - 1);
  for (Index i = 0; i < std::ssize(slices); ++i) {
    slices[i] = {{source + i * from.byte_stride(0), rows, row, from.byte_stride(last - 1)},
                 nullptr,
                 {target + i * to.byte_stride(0), rows, row, to.byte_stride(last - 1)}};
  }
  launch(CopyMany{slices});
  return true;
}

}  // namespace

Shape Shape::plus(Index size) const {
  if (ndim_ == NPY_MAXDIMS) throw py::value_error("a tensor has at most 64 dimensions");
  Shape longer = *this;
  longer.dims_[longer.ndim_++] = size;
  return longer;
}

Array steal(PyObject* array) {
  if (!array) throw py::error_already_set();
  return Array(py::reinterpret_steal<py::object>(array));
}

Array Array::empty(const Shape& shape, int type) {
  const auto descr =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type)));
  auto* const dtype = reinterpret_cast<PyArray_Descr*>(descr.ptr());
  auto bytes = static_cast<double>(PyDataType_ELSIZE(dtype));
  for (int axis = 0; axis < shape.ndim(); ++axis) bytes *= static_cast<double>(shape.data()[axis]);
  const auto wrap = [&](void* memory) {
    descr.inc_ref();
    return steal(PyArray_NewFromDescr(&PyArray_Type, dtype, shape.ndim(), shape.data(), nullptr,
                                      memory, memory ? NPY_ARRAY_CARRAY : 0, nullptr));
  };
  if (bytes < kLeastCachedBytes) return wrap(nullptr);

  check_size(bytes);
  void* memory = allocate(static_cast<std::size_t>(bytes));
  py::capsule owner(memory, nullptr,
                    [](PyObject* self) { release(PyCapsule_GetPointer(self, nullptr)); });
  Array array = wrap(memory);
  if (PyArray_SetBaseObject(array.get(), owner.release().ptr()) < 0) throw py::error_already_set();
  return array;
}

Array Array::copy(int type) const {
  Array result = empty(shape(), type);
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
  if (is(type()) && values.is(type()) && shape() == values.shape() && size() > 0 &&
      !may_overlap(values) && copy_rows(*this, values))
    return;
  if (PyArray_CopyInto(get(), values.get()) < 0) throw py::error_already_set();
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
