// NumPy arrays as arguments and results, on NumPy's C API: pybind11's own array type costs more
// per call than a small kernel does.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL fastcls_numpy_api
#ifndef FASTCLS_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <array>
#include <optional>
#include <string>

#include "core/view.h"

namespace fastcls {

namespace py = pybind11;

template <class T>
inline constexpr int kTypeNumber = std::is_same_v<T, float>    ? NPY_FLOAT32
                                   : std::is_same_v<T, double> ? NPY_FLOAT64
                                                               : NPY_INT64;

class Shape {
 public:
  // Most shapes have at most two axes, which are copied and compared sooner than a call is made.
  Shape(const npy_intp* dims, int ndim) : ndim_(ndim) {
    if (ndim > 0) dims_[0] = dims[0];
    if (ndim > 1) dims_[1] = dims[1];
    if (ndim > 2) std::copy_n(dims, ndim, dims_.begin());
  }
  Shape(std::initializer_list<npy_intp> dims)
      : Shape(dims.begin(), static_cast<int>(dims.size())) {}
  Shape(const Shape& other) : Shape(other.data(), other.ndim_) {}
  Shape& operator=(const Shape&) = delete;
  ~Shape() = default;

  int ndim() const { return ndim_; }
  const npy_intp* data() const { return dims_.data(); }
  npy_intp& operator[](int axis) { return dims_.at(axis); }
  // Without the last axis, and with one more.
  Shape leading() const { return {data(), std::max(0, ndim_ - 1)}; }
  Shape plus(Index size) const;
  bool operator==(const Shape& other) const {
    return std::ranges::equal(data(), data() + ndim_, other.data(), other.data() + other.ndim_,
                              std::equal_to<npy_intp>());
  }

 private:
  int ndim_;
  std::array<npy_intp, NPY_MAXDIMS> dims_;
};

// An array of real numbers. The accessors for reading give the view that a kernel asks for, and
// replace the array by a converted copy only if its dtype, byte order or layout rules that out.
class Array {
 public:
  Array() = default;
  explicit Array(py::object array) : object_(std::move(array)) {}

  // Uninitialised and C-contiguous. Large ones come from the buffer cache.
  static Array empty(const Shape& shape, int type);
  template <class T>
  static Array empty(const Shape& shape) {
    return empty(shape, kTypeNumber<T>);
  }
  template <class T>
  static std::optional<Array> empty_if(bool wanted, const Shape& shape) {
    return wanted ? std::optional(empty<T>(shape)) : std::nullopt;
  }

  // Uninitialised, with axis 1 innermost: a shape of (N, C, H, W) lies in memory as (N, H, W, C).
  // Its base is a capsule named kChannelsLast, which tells it from a view or a user's own array.
  static Array empty_channels_last(const Shape& shape, int type);
  static constexpr const char* kChannelsLast = "fastcls.channels_last";
  // Uninitialised, of this array's shape, and channels last if this one is.
  Array empty_like(int type) const {
    return prefers_channels_last() ? empty_channels_last(shape(), type) : empty(shape(), type);
  }
  // Whether the elements are adjacent, in the order of `empty_channels_last`.
  bool is_channels_last() const;
  // The same, unless C order describes them too, as it does with one channel or one pixel.
  bool prefers_channels_last() const {
    return !PyArray_IS_C_CONTIGUOUS(get()) && is_channels_last();
  }

  const py::object& object() const { return object_; }
  PyArrayObject* get() const { return reinterpret_cast<PyArrayObject*>(object_.ptr()); }
  int type() const { return PyArray_TYPE(get()); }
  Index item_bytes() const { return PyArray_ITEMSIZE(get()); }
  int ndim() const { return PyArray_NDIM(get()); }
  Shape shape() const { return {PyArray_DIMS(get()), ndim()}; }
  Index dim(int axis) const { return PyArray_DIM(get(), axis); }
  Index byte_stride(int axis) const { return PyArray_STRIDE(get(), axis); }
  // As a matrix, the last axis is the columns and all others are the rows.
  Index cols() const { return ndim() > 0 ? dim(ndim() - 1) : 1; }
  Index rows() const {
    Index rows = 1;
    for (int axis = 0; axis + 1 < ndim(); ++axis) rows *= dim(axis);
    return rows;
  }
  Index size() const { return rows() * cols(); }

  // For writing to an array from `empty`.
  template <class T>
  T* data() const {
    return static_cast<T*>(PyArray_DATA(get()));
  }
  template <class T>
  Matrix<T> out() const {
    return {data<T>(), rows(), cols(), cols()};
  }

  // For reading.
  template <class T>
  const T* dense() {
    if (!is(kTypeNumber<T>) || !PyArray_IS_C_CONTIGUOUS(get())) convert(kTypeNumber<T>, true);
    return data<T>();
  }
  template <class T>
  const T* channels_last() {
    if (!is(kTypeNumber<T>) || !is_channels_last()) *this = copy_channels_last(kTypeNumber<T>);
    return data<T>();
  }
  template <class T>
  std::span<const T> span() {
    return {dense<T>(), static_cast<std::size_t>(size())};
  }
  template <class T>
  Strided<T> strided() {
    const auto [row, col] = strides(kTypeNumber<T>, false);
    return {data<T>(), rows(), cols(), row, col};
  }
  template <class T>
  Matrix<const T> matrix() {
    const Index stride = strides(kTypeNumber<T>, true)[0];
    return {data<T>(), rows(), cols(), stride};
  }
  // The same for element-wise kernels, which are faster on a dense copy of very short rows.
  template <class T>
  Matrix<const T> elements() {
    if (cols() < 8) dense<T>();
    return matrix<T>();
  }
  // The first matrix of a 2-D or 3-D array, and the step to the next.
  template <class T>
  std::pair<Strided<T>, Index> stack() {
    convert(kTypeNumber<T>, false);
    const auto step = [&](int axis) { return byte_stride(axis) / static_cast<Index>(sizeof(T)); };
    const int row = ndim() - 2;
    return {{data<T>(), dim(row), cols(), step(row), step(row + 1)}, step(0)};
  }
  // For a reduction along an axis: one row per line along it, and the size of the axes after it.
  // Unless that is 1, the rows are dense and interleaved, as `for_strips` describes.
  Index inner(int axis) const {
    Index size = 1;
    while (++axis < ndim()) size *= dim(axis);
    return size;
  }
  template <class T>
  Matrix<const T> along(int axis) {
    if (axis >= ndim() - 1) return matrix<T>();
    return {dense<T>(), size() / dim(axis), dim(axis), dim(axis)};
  }
  // Rows of whatever dtype the array has.
  Matrix<const std::byte> bytes();

  // Makes the array aligned, of this type in native byte order and, if asked, C-contiguous.
  void convert(int type, bool contiguous);
  Array copy(int type) const;
  Array copy_channels_last(int type) const;
  // A read-only view from the first element on, with strides in bytes.
  Array view(const Shape& shape, const npy_intp* strides) const;
  // `this[...] = values`, on several threads where both are made of contiguous rows.
  void assign(const Array& values) const;
  // The addresses from its lowest byte to past its highest.
  Range extent() const;
  // Whether the two could have any memory in common.
  bool may_overlap(const Array& other) const;

 private:
  bool is(int type) const { return this->type() == type && PyArray_ISBEHAVED_RO(get()); }
  std::array<Index, 2> strides(int type, bool contiguous_rows) {
    if (is(type) && PyArray_IS_C_CONTIGUOUS(get())) return {cols(), 1};
    return odd_strides(type, contiguous_rows);
  }
  std::array<Index, 2> odd_strides(int type, bool contiguous_rows);

  py::object object_;
};

using MaybeArray = std::optional<Array>;

// The same accessors for optional arrays: None gives an absent view.
template <class T>
const T* dense(MaybeArray& array) {
  return array ? array->dense<T>() : nullptr;
}
template <class T>
Matrix<const T> elements(MaybeArray& array) {
  return array ? array->elements<T>() : Matrix<const T>{};
}
template <class T>
T* data(const MaybeArray& array) {
  return array ? array->data<T>() : nullptr;
}
template <class T>
Matrix<T> out(const MaybeArray& array) {
  return array ? array->out<T>() : Matrix<T>{};
}

// Takes a new reference from Python, or raises the error that it set.
py::object owned(PyObject* object);
inline Array steal(PyObject* array) { return Array(owned(array)); }

}  // namespace fastcls

template <>
struct pybind11::detail::type_caster<fastcls::Array> {
  PYBIND11_TYPE_CASTER(fastcls::Array, const_name("numpy.typing.NDArray[typing.Any]"));

  bool load(handle source, bool /*convert*/) {
    if (!PyArray_Check(source.ptr())) return false;
    value = fastcls::Array(reinterpret_borrow<object>(source));
    const int type = value.type();
    return PyTypeNum_ISFLOAT(type) || PyTypeNum_ISINTEGER(type) || PyTypeNum_ISBOOL(type);
  }
  static handle cast(const fastcls::Array& array, return_value_policy /*policy*/,
                     handle /*parent*/) {
    return array.object().inc_ref();
  }
};
