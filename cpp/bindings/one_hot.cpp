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

void scatter(const Array& out, int dim, Array index, Array source) {
  constexpr Check check("scatter_");
  check.writable("the tensor", out);
  const int ndim = out.ndim();
  dim = check.axis(dim, out);
  if (index.size() == 0) return;
  check.ndim("index", index, ndim);
  const bool scalar = source.ndim() == 0;
  if (!scalar) check.ndim("src", source, ndim);
  for (int axis = 0; axis < ndim; ++axis) {
    if (axis != dim && index.dim(axis) > out.dim(axis)) {
      check.fail("index of shape ", index.shape(), " does not fit in a tensor of shape ",
                 out.shape());
    }
    if (!scalar && index.dim(axis) > source.dim(axis)) {
      check.fail("index of shape ", index.shape(), " does not fit in src of shape ",
                 source.shape());
    }
  }
  if (!PyArray_ISNOTSWAPPED(out.get())) check.wrong_type("the tensor", out, "in native byte order");
  check.indices("index", index, {"that dimension has", out.dim(dim), "places"});
  source.convert(out.type(), false);
  for (Array* input : {&index, &source}) {  // the writes must not change what is still to be read
    if (input->may_overlap(out)) *input = input->copy(input->type());
  }

  Scatter job{
      out.data<std::byte>(), index.data<Index>(), source.data<std::byte>(), out.item_bytes(), {},
      {{1, 0, 0, 0}}};
  for (int axis = 0; axis < ndim; ++axis) {
    const Scatter::Axis steps{index.dim(axis), out.byte_stride(axis),
                              index.byte_stride(axis) / index.item_bytes(),
                              scalar ? 0 : source.byte_stride(axis)};
    if (axis == dim) {
      job.along = steps;
    } else {
      job.across.push_back(steps);
    }
  }
  launch(job);
}

// A new array from the buffer cache, with the dtype of `like`.
Array allocate_like(const std::vector<npy_intp>& dims, const Array& like, bool zeroed) {
  Array out = Array::empty(Check("a new tensor").sizes(dims), like.type());
  if (zeroed)
    launch(OneHot{nullptr, {}, {out.data<std::byte>(), out.size() * out.item_bytes(), 1, 1}});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.def("one_hot", &one_hot, "labels"_a, "classes"_a, "one"_a);
  m.def("scatter", &scatter, "out"_a, "dim"_a, "index"_a, "source"_a);
  m.def("allocate", &allocate_like, "shape"_a, "like"_a, "zeroed"_a);
});

}  // namespace
}  // namespace fastcls
