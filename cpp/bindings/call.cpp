#include "bindings/call.h"

#include "kernels/indexing.h"

namespace fastcls {
namespace {

// Python's str(object).
std::string printed(const py::object& object) {
  return py::str(owned(park_at_exit([&] { return PyObject_Str(object.ptr()); })));
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '(';
  for (int axis = 0; axis < shape.ndim(); ++axis)
    stream << (axis ? ", " : "") << shape.data()[axis];
  return stream << (shape.ndim() == 1 ? ",)" : ")");
}

void Check::ndim(const char* name, const Array& array, int ndim) const {
  if (array.ndim() != ndim) fail(name, " has shape ", array.shape(), ", but must be ", ndim, "-D");
}

void Check::shape(const char* name, const Array& array, const Shape& shape) const {
  if (array.shape() != shape)
    fail(name, " has shape ", array.shape(), ", but must have shape ", shape);
}

void Check::broadcast(const char* name, Array& array, const Shape& shape) const {
  if (array.shape() == shape) return;
  std::array<npy_intp, NPY_MAXDIMS> strides{};
  const int added = shape.ndim() - array.ndim();
  for (int axis = 0; axis < array.ndim(); ++axis) {
    if (added < 0 || (array.dim(axis) != 1 && array.dim(axis) != shape.data()[added + axis])) {
      fail(name, " has shape ", array.shape(), ", which does not broadcast to ", shape);
    }
    if (array.dim(axis) != 1) strides.at(added + axis) = array.byte_stride(axis);
  }
  array = array.view(shape, strides.data());
}

void Check::writable(const char* name, const Array& array) const {
  if (!PyArray_ISWRITEABLE(array.get())) fail(name, " is read-only; clone it first");
}

int Check::axis(int dim, const Array& array) const {
  if (dim < -array.ndim() || dim >= array.ndim()) {
    fail<py::index_error>("dim is ", dim, ", but the tensor has shape ", array.shape());
  }
  return dim < 0 ? dim + array.ndim() : dim;
}

Shape Check::sizes(const std::vector<npy_intp>& dims) const {
  if (dims.size() > NPY_MAXDIMS) fail("a tensor has at most ", NPY_MAXDIMS, " dimensions");
  const Shape shape(dims.data(), static_cast<int>(dims.size()));
  if (std::ranges::any_of(dims, [](npy_intp size) { return size < 0; })) {
    fail("the shape is ", shape, ", but a size cannot be negative");
  }
  return shape;
}

void Check::probability(const char* name, double value) const {
  if (!(value >= 0 && value <= 1)) fail(name, " is ", value, ", but must be from 0 to 1");
}

void Check::wrong_type(const char* name, const Array& array, const char* allowed) const {
  fail<py::type_error>(name, " has dtype ", describe_dtype(array), ", but must be ", allowed);
}

void Check::unknown(const char* what, std::string_view name,
                    std::span<const std::string_view> names) const {
  std::string known;
  for (const auto option : names)
    known.append(known.empty() ? "'" : ", '").append(option).append("'");
  fail(what, " is ", std::string(py::repr(py::str(name))), ", but must be one of ", known);
}

Ids Check::integers(const char* name, Array& array) const {
  if (!PyTypeNum_ISINTEGER(array.type()) && array.size() > 0)
    wrong_type(name, array, "an integer type");
  if (!PyTypeNum_ISUNSIGNED(array.type()) || array.item_bytes() < 8) return array.span<Index>();
  // A uint64 past the range of int64 turns negative in the cast. The message shows the original.
  const Array original = array;
  const Ids ids = array.span<Index>();
  const auto wrapped = std::ranges::find_if(ids, [](Index id) { return id < 0; });
  if (wrapped == ids.end()) return ids;
  fail<py::index_error>(describe_element(name, original, wrapped - ids.begin()),
                        ", which is past int64");
}

Ids Check::indices(const char* name, Array& array, Limit limit,
                   std::optional<Index> ignored) const {
  const Ids ids = integers(name, array);
  const auto bad = [&](Index id) { return (id < 0 || id >= limit.size) && id != ignored; };
  constexpr std::size_t kFew = 64;  // up to here, a plain loop is faster than launching a kernel
  if (ids.size() > kFew && std::cmp_less(greatest_id(ids, ignored.value_or(0)), limit.size))
    return ids;
  const auto found = std::ranges::find_if(ids, bad);
  if (found == ids.end()) return ids;
  const std::string allowed =
      limit.size > 0 ? " (0 to " + std::to_string(limit.size - 1) + ")" : "";
  fail<py::index_error>(describe_element(name, array, found - ids.begin()), ", but ", limit.owner,
                        " ", limit.size, " ", limit.unit, allowed);
}

std::string describe_dtype(const Array& array) { return printed(array.object().attr("dtype")); }

std::string describe_element(const char* name, const Array& array, Index position) {
  const py::object take = array.object().attr("take"), index = py::int_(position);
  const std::string value =
      printed(owned(park_at_exit([&] { return PyObject_CallOneArg(take.ptr(), index.ptr()); })));
  std::string where;
  for (int axis = array.ndim() - 1; axis >= 0; position /= array.dim(axis--)) {
    where.insert(0, (axis ? ", " : "[") + std::to_string(position % array.dim(axis)));
  }
  return name + where + (where.empty() ? "" : "]") + " is " + value;
}

std::uint64_t greatest_id(Ids ids, Index ignored) {
  std::uint64_t greatest = 0;
  launch(GreatestId{ids, ignored, &greatest});
  return greatest;
}

}  // namespace fastcls
