#include "kernels/order.h"

#include "bindings/call.h"
#include "kernels/mode.h"

namespace fastcls {
namespace {

// The result keeps `dim`, with size 1.
Array argmax(Array x, int dim, bool least) {
  const Check check(least ? "argmin" : "argmax");
  const int axis = check.axis(dim, x);
  if (x.dim(axis) == 0 || x.dim(axis) > ArgMax<float>::kMostCols) {
    check.fail("dimension ", axis, " of shape ", x.shape(), " is empty or too long");
  }
  Shape shape = x.shape();
  shape[axis] = 1;
  return check.floating("input", x, [&]<class T>(T) {
    Array out = Array::empty<Index>(shape);
    if (out.size() > 0)
      launch(ArgMax<T>{x.along<T>(axis), x.inner(axis), least, out.data<Index>()});
    return out;
  });
}

// The positions along `dim` of `count` values from rank `first` on. Integers and booleans are
// compared as int64.
Array order(Array x, int dim, Index first, Index count, bool descending) {
  const int axis = Check("sort").axis(dim, x);
  const Index n = x.dim(axis), inner = x.inner(axis);
  if (first < 0 || count < 0 || count > n - first)
    Check("topk").fail("k is ", count, ", but that dimension has ", n, " elements");
  Shape shape = x.shape();
  shape[axis] = count;
  Array out = Array::empty<Index>(shape);
  const auto sort = [&]<class T>(T) {
    if (out.size() == 0) return;
    launch(Order<T>{x.dense<T>(),
                    x.size() / n / inner,
                    n,
                    inner,
                    descending,
                    {first, first + count},
                    out.data<Index>()});
  };
  if (PyTypeNum_ISFLOAT(x.type())) {
    Check("sort").floating("input", x, sort);
  } else {
    if (!PyTypeNum_ISBOOL(x.type())) Check("sort").integers("input", x);
    sort(Index{});
  }
  return out;
}

// Where along `dim`, which is kept with size 1, the commonest value last occurs.
Array mode(Array x, int dim) {
  constexpr Check check("mode");
  const int axis = check.axis(dim, x);
  const Index n = x.dim(axis), inner = x.inner(axis);
  if (n == 0) check.fail("dimension ", axis, " of shape ", x.shape(), " is empty");
  const Array sorted = order(x, axis, 0, n, false);
  Shape shape = x.shape();
  shape[axis] = 1;
  Array out = Array::empty<Index>(shape);
  const auto find = [&]<class T>(T) {
    if (out.size() == 0) return;
    launch(Mode<T>{x.dense<T>(), sorted.data<Index>(), out.size() / inner, n, inner,
                   out.data<Index>()});
  };
  PyTypeNum_ISFLOAT(x.type()) ? check.floating("input", x, find) : find(Index{});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.attr("most_argmax_columns") = ArgMax<float>::kMostCols;
  m.def("argmax", &argmax, "x"_a, "dim"_a, "least"_a);
  m.def("mode", &mode, "x"_a, "dim"_a);
  m.def("order", &order, "x"_a, "dim"_a, "first"_a, "count"_a, "descending"_a);
});

}  // namespace
}  // namespace fastcls
