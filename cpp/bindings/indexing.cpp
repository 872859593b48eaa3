#include "kernels/indexing.h"

#include "bindings/call.h"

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
  Array out = Array::empty(shape, first.type());
  if (out.size() == 0) return out;

  // Each part is a block of columns, with a row for each position before the axis.
  const Index step = out.byte_stride(axis), row = length * step,
              rows = out.size() * out.item_bytes() / row;
  std::vector<CopyRows> copies;
  copies.reserve(parts.size());
  auto* to = out.data<std::byte>();
  for (Array& part : parts) {
    const bool last_axis = axis == first.ndim() - 1;
    const Index bytes = part.dim(axis) * step;
    part.convert(first.type(), !last_axis);
    copies.push_back({last_axis
                          ? part.bytes()
                          : Matrix<const std::byte>{part.data<std::byte>(), rows, bytes, bytes},
                      nullptr,
                      {to, rows, bytes, row}});
    to += bytes;
  }
  launch(CopyMany{copies});
  return out;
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

void assign(const Array& to, const Array& from) {
  Check("assignment").writable("the tensor", to);
  to.assign(from);
}

// A C-contiguous copy with the dtype of `like`.
Array copy(const Array& x, const Array& like) { return x.copy(like.type()); }

void check_indices(Name operation, Array index, Index size) {
  Check(operation).indices("index", index, {"that dimension has", size, "places"});
}

const Bindings bindings([](py::module_& m) {
  m.def("take_rows", &take_rows, "operation"_a, "table"_a, "ids"_a);
  m.def("put_rows", &put_rows, "table"_a, "ids"_a, "rows"_a);
  m.def("concatenate", &concatenate, "parts"_a, "dim"_a);
  m.def("assign", &assign, "to"_a, "values"_a);
  m.def("copy", &copy, "x"_a, "like"_a);
  m.def("check_indices", &check_indices, "operation"_a, "index"_a, "size"_a);
});

}  // namespace
}  // namespace fastcls
