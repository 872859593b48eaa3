#include "kernels/one_hot.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

// `one` is a scalar array: the value to mark with, in the dtype of the result.
Array one_hot(Array labels, Index classes, Array one) {
  constexpr Check check("one_hot");
  check.ndim("one", one, 0);
  if (classes == -1) {
    if (labels.size() == 0) check.fail("num_classes cannot be inferred from no labels");
    const Ids ids = check.integers("labels", labels);
    // Only a bad label is above this; the check below then names it.
    constexpr Index kMost = std::numeric_limits<Index>::max() - 1;
    const std::uint64_t greatest = greatest_id(ids);
    classes =
        1 + (std::cmp_less(greatest, kMost) ? static_cast<Index>(greatest)
                                            : std::clamp<Index>(std::ranges::max(ids), 0, kMost));
  } else if (classes < 1) {
    check.fail("num_classes is ", classes, ", but must be positive, or -1 to infer it");
  }
  const Ids ids = check.indices("labels", labels, {"there are", classes, "classes"});
  Array out = Array::empty(labels.shape().plus(classes), one.type());
  const Index item = one.item_bytes(), row = out.size() > 0 ? classes * item : 0;
  launch(OneHot{ids.data(),
                {one.bytes().data, static_cast<std::size_t>(item)},
                {out.data<std::byte>(), std::ssize(ids), row, row}});
  return out;
}

// Checks `index` against the table and the values, which may be one number, and runs the job.
void move_along(const Check& check, Scatter::Mode mode, const Array& table, int dim, Array index,
                const Array& values) {
  const int ndim = table.ndim();
  dim = check.axis(dim, table);
  if (index.size() == 0) return;
  check.ndim("index", index, ndim);
  const bool scalar = values.ndim() == 0;
  if (!scalar) check.ndim("src", values, ndim);
  for (int axis = 0; axis < ndim; ++axis) {
    if (axis != dim && index.dim(axis) > table.dim(axis)) {
      check.fail("index of shape ", index.shape(), " does not fit in a tensor of shape ",
                 table.shape());
    }
    if (!scalar && index.dim(axis) > values.dim(axis)) {
      check.fail("index of shape ", index.shape(), " does not fit in src of shape ",
                 values.shape());
    }
  }
  check.indices("index", index, {"that dimension has", table.dim(dim), "places"});
  if (index.may_overlap(table)) index = index.copy(index.type());  // a write must not change it

  Scatter job{mode,
              table.data<std::byte>(),
              index.data<Index>(),
              values.data<std::byte>(),
              table.item_bytes(),
              {},
              {{1, 0, 0, 0}},
              table.dim(dim)};
  for (int axis = 0; axis < ndim; ++axis) {
    const Scatter::Axis steps{index.dim(axis), table.byte_stride(axis),
                              index.byte_stride(axis) / index.item_bytes(),
                              scalar ? 0 : values.byte_stride(axis)};
    if (axis == dim) {
      job.along = steps;
    } else if (steps.size > 1) {
      job.across.push_back(steps);
    }
  }
  launch(job);
}

void scatter(const Array& out, int dim, const Array& index, Array source, bool add) {
  const Check check(add ? "scatter_add" : "scatter_");
  check.writable("the tensor", out);
  if (!PyArray_ISNOTSWAPPED(out.get())) check.wrong_type("the tensor", out, "in native byte order");
  if (add && !PyArray_ISALIGNED(out.get())) check.fail("the tensor is not aligned");
  if (add) check.floating("the tensor", out, [](auto) {});
  source.convert(out.type(), false);
  if (source.may_overlap(out)) source = source.copy(source.type());
  move_along(check, add ? Scatter::add : Scatter::write, out, dim, index, source);
}

Array gather(Array x, int dim, const Array& index) {
  x.convert(x.type(), false);
  Array out = Array::empty(index.shape(), x.type());
  move_along(Check("gather"), Scatter::read, x, dim, index, out);
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.attr("longest_float32_sum") = Scatter::kLongestSum;
  m.def("one_hot", &one_hot, "labels"_a, "classes"_a, "one"_a);
  m.def("scatter", &scatter, "out"_a, "dim"_a, "index"_a, "source"_a, "add"_a);
  m.def("gather", &gather, "x"_a, "dim"_a, "index"_a);
});

}  // namespace
}  // namespace fastcls
