#include "kernels/indexing.h"

#include "bindings/call.h"
#include "bindings/channels_last.h"

namespace fastcls {
namespace {

// table (V, D) of any dtype, ids (...) -> (..., D)
Array take_rows(Name operation, Array table, Array index) {
  const Check check(operation);
  check.ndim("weight", table, 2);
  const Ids ids = check.indices("input", index, {"the table has", table.dim(0), "rows"});
  const Matrix<const std::byte> from = table.bytes();
  Array out = Array::empty(index.shape().plus(table.cols()), table.type());
  launch(
      CopyRows{from, ids.data(), {out.data<std::byte>(), std::ssize(ids), from.cols, from.cols}});
  return out;
}

// Copies `part` into `out`, from the byte `to` on, whatever the layouts of the two.
void place(const Array& part, const Array& out, std::byte* to) {
  PyArray_Descr* dtype = PyArray_DESCR(out.get());
  Py_INCREF(dtype);
  steal(PyArray_NewFromDescr(&PyArray_Type, dtype, part.ndim(), PyArray_DIMS(part.get()),
                             PyArray_STRIDES(out.get()), to, NPY_ARRAY_WRITEABLE, nullptr))
      .assign(part);
}

Array concatenate(std::vector<Array> parts, int dim) {
  constexpr Check check("cat");
  if (parts.empty()) check.fail("there are no tensors to join");
  const Array first = parts[0];
  const int axis = check.axis(dim, first);
  Shape shape = first.shape();
  Index length = 0;
  for (const Array& part : parts) {
    shape[axis] = part.ndim() == first.ndim() ? part.dim(axis) : 0;
    if (part.shape() != shape) {
      check.fail("tensor ", &part - parts.data(), " has shape ", part.shape(),
                 " and the first has ", first.shape(), ", but only dimension ", axis,
                 " may differ");
    }
    if (__builtin_add_overflow(length, part.dim(axis), &length))
      check.fail("the result is too long");
  }
  shape[axis] = length;
  Array out = Layout{result_is_channels_last(parts)}.empty(shape, first.type());
  if (out.size() == 0) return out;
  const bool channels_last = out.prefers_channels_last();

  // Each part is a block of columns, with a row for each position outside the axis in memory.
  const Index step = out.byte_stride(axis), row = length * step,
              rows = out.size() * out.item_bytes() / row;
  std::vector<CopyRows> copies;
  copies.reserve(parts.size());
  auto* to = out.data<std::byte>();
  for (Array& part : parts) {
    const Index bytes = part.dim(axis) * step;
    if (channels_last ? part.is_channels_last() : PyArray_IS_C_CONTIGUOUS(part.get())) {
      if (channels_last) part = pixel_rows(part);
      part.convert(first.type(), true);
      copies.push_back(
          {{part.data<std::byte>(), rows, bytes, bytes}, nullptr, {to, rows, bytes, row}});
    } else {
      place(part, out, to);
    }
    to += bytes;
  }
  if (!copies.empty()) launch(CopyMany{copies});
  return out;
}

// Joins arrays of one shape along a new axis.
Array stack(std::vector<Array> parts, int dim) {
  constexpr Check check("stack");
  if (parts.empty()) check.fail("there are no tensors to join");
  const Shape shape = parts[0].shape();
  const int ndim = shape.ndim() + 1;
  if (dim < -ndim || dim >= ndim)
    check.fail<py::index_error>("dim is ", dim, ", but must be from ", -ndim, " to ", ndim - 1);
  const int axis = dim < 0 ? dim + ndim : dim;
  Shape longer = shape.plus(1);
  for (int own = 0; own < shape.ndim(); ++own)
    longer[own + (own >= axis ? 1 : 0)] = shape.data()[own];
  longer[axis] = 1;
  for (Array& part : parts) {
    if (part.shape() != shape)
      check.fail("tensor ", &part - parts.data(), " has shape ", part.shape(), ", the first ",
                 shape);
    std::array<npy_intp, NPY_MAXDIMS> strides{};
    for (int own = 0; own < shape.ndim(); ++own)
      strides.at(own + (own >= axis ? 1 : 0)) = part.byte_stride(own);
    part = part.view(longer, strides.data());
  }
  return concatenate(std::move(parts), axis);
}

// table[ids] = rows, for a dense table (V, D) and distinct ids (N).
void put_rows(const Array& table, Array index, Array rows) {
  constexpr Check check("put_rows");
  check.ndim("the table", table, 2);
  check.shape("rows", rows, {index.size(), table.cols()});
  if (!PyArray_ISCARRAY(table.get()) || table.may_overlap(index) || table.may_overlap(rows)) {
    check.fail("the table must be writable, contiguous and apart from the other arguments");
  }
  const Ids ids = check.indices("ids", index, {"the table has", table.dim(0), "rows"});
  rows.convert(table.type(), false);
  const Matrix<const std::byte> from = rows.bytes();
  launch(CopyRows{
      from, ids.data(), {table.data<std::byte>(), table.dim(0), from.cols, from.cols}, true});
}

// x (A, V, B) of any dtype, ids (N) -> (A, N, B)
Array take_slices(Array x, Array index) {
  constexpr Check check("indexing");
  check.ndim("input", x, 3);
  const Ids ids = check.indices("index", index, {"that dimension has", x.dim(1), "places"});
  Array out = Array::empty({x.dim(0), std::ssize(ids), x.dim(2)}, x.type());
  if (out.size() == 0) return out;
  x.convert(x.type(), true);
  const Index row = x.dim(2) * x.item_bytes();
  launch(TakeSlices{{{x.data<std::byte>(), x.dim(1), row, row},
                     ids.data(),
                     {out.data<std::byte>(), std::ssize(ids), row, row}},
                    x.dim(0)});
  return out;
}

// The gradient of `take_slices`: slices (A, N, B), ids (N) -> (A, size, B)
Array add_slices(Array slices, Array index, Index size) {
  constexpr Check check("indexing");
  check.ndim("slices", slices, 3);
  check.shape("index", index, {slices.dim(1)});
  const Ids ids = check.indices("index", index, {"that dimension has", size, "places"});
  return check.floating("slices", slices, [&]<class T>(T) {
    Array out = Array::empty<T>(check.sizes({slices.dim(0), size, slices.dim(2)}));
    if (out.size() > 0)
      launch(AddSlices<T>{slices.dense<T>(), ids, out.dim(0), size, out.dim(2), out.data<T>()});
    return out;
  });
}

// Zeroes what is above a diagonal of the last two axes if `lower`, and otherwise what is below it.
Array triangle(Array x, Index diagonal, bool lower) {
  if (x.ndim() < 2)
    Check(lower ? "tril" : "triu")
        .fail("the tensor has shape ", x.shape(), ", but must be at least 2-D");
  Array out = Array::empty(x.shape(), x.type());
  if (out.size() == 0) return out;
  x.convert(x.type(), true);
  const Index rows = x.dim(x.ndim() - 2);
  launch(Triangle{x.data<std::byte>(), x.rows() / rows, rows, x.cols(), x.item_bytes(),
                  std::clamp(diagonal, -rows, x.cols()), lower, out.data<std::byte>()});
  return out;
}

// The coordinates (N, ndim) of the elements that are true.
Array nonzero(Array mask) {
  if (mask.type() != NPY_BOOL) Check("nonzero").wrong_type("the mask", mask, "bool");
  mask.convert(NPY_BOOL, true);
  const std::span bytes(mask.data<const std::uint8_t>(), mask.size());
  std::vector<Index> ends(ceil_div(mask.size(), CountTrue::kBlock));
  launch(CountTrue{bytes, ends});
  Array out = Array::empty<Index>({ends.empty() ? 0 : ends.back(), mask.ndim()});
  const std::vector<Index> shape(PyArray_DIMS(mask.get()), PyArray_DIMS(mask.get()) + mask.ndim());
  if (out.size() > 0) launch(FindTrue{bytes, ends, shape, out.data<Index>()});
  return out;
}

// The indices as int64, with those that count from the end turned round.
Array from_the_front(Array index, Index size) {
  constexpr Check check("indexing");
  const Ids ids = check.integers("index", index);
  if (std::cmp_less(greatest_id(ids), size)) return index;
  Array out = Array::empty<Index>(index.shape());
  for (Index i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] >= size || size < 0 || ids[i] < -size) {
      check.fail<py::index_error>(describe_element("index", index, i), ", but that dimension has ",
                                  size, " places");
    }
    out.data<Index>()[i] = ids[i] < 0 ? ids[i] + size : ids[i];
  }
  return out;
}

void check_indices(Name operation, Array index, Index size) {
  Check(operation).indices("index", index, {"that dimension has", size, "places"});
}

const Bindings bindings([](py::module_& m) {
  m.def("take_rows", &take_rows, "operation"_a, "table"_a, "ids"_a);
  m.def("put_rows", &put_rows, "table"_a, "ids"_a, "rows"_a);
  m.def("concatenate", &concatenate, "parts"_a, "dim"_a);
  m.def("stack", &stack, "parts"_a, "dim"_a);
  m.def("take_slices", &take_slices, "x"_a, "ids"_a);
  m.def("add_slices", &add_slices, "slices"_a, "ids"_a, "size"_a);
  m.def("triangle", &triangle, "x"_a, "diagonal"_a, "lower"_a);
  m.def("nonzero", &nonzero, "mask"_a);
  m.def("from_the_front", &from_the_front, "index"_a, "size"_a);
  m.def("check_indices", &check_indices, "operation"_a, "index"_a, "size"_a);
});

}  // namespace
}  // namespace fastcls
