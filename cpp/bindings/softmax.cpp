#include "kernels/softmax.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

// A 0-d array counts as one row.
int axis_of(const Check& check, int dim, const Array& x) {
  return x.ndim() == 0 && (dim == 0 || dim == -1) ? 0 : check.axis(dim, x);
}

// A new array, seen as the kernel sees `rows`.
template <class T>
Matrix<T> like(Matrix<const T> rows, const Array& out) {
  return {out.data<T>(), rows.rows, rows.cols, rows.cols};
}

Array softmax(Array x, int dim, bool log) {
  const Check check(log ? "log_softmax" : "softmax");
  const int axis = axis_of(check, dim, x);
  return check.floating("input", x, [&]<class T>(T) {
    Array y = Array::empty<T>(x.shape());
    if (y.size() == 0) return y;
    const Matrix<const T> rows = x.along<T>(axis);
    launch(Softmax<T>{rows, like(rows, y), x.inner(axis), log});
    return y;
  });
}

Array softmax_backward(Array grad, Array y, int dim, bool log) {
  const Check check(log ? "log_softmax" : "softmax");
  const int axis = axis_of(check, dim, y);
  check.shape("the gradient", grad, y.shape());
  return check.floating("the output", y, [&]<class T>(T) {
    Array grad_x = Array::empty<T>(y.shape());
    if (y.size() == 0) return grad_x;
    const Matrix<const T> rows = y.along<T>(axis);
    launch(SoftmaxBackward<T>{rows, grad.along<T>(axis), like(rows, grad_x), y.inner(axis), log});
    return grad_x;
  });
}

// The result keeps `dim`, with size 1.
Array logsumexp(Array x, int dim) {
  constexpr Check check("logsumexp");
  const int axis = check.axis(dim, x);
  Shape shape = x.shape();
  shape[axis] = 1;
  return check.floating("input", x, [&]<class T>(T) {
    Array out = Array::empty<T>(shape);
    if (x.size() == 0) {
      std::fill_n(out.data<T>(), out.size(), -std::numeric_limits<T>::infinity());
    } else {
      launch(LogSumExp<T>{x.along<T>(axis), x.inner(axis), out.data<T>()});
    }
    return out;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("softmax", &softmax, "x"_a, "dim"_a, "log"_a);
  m.def("softmax_backward", &softmax_backward, "grad"_a, "y"_a, "dim"_a, "log"_a);
  m.def("logsumexp", &logsumexp, "x"_a, "dim"_a);
});

}  // namespace
}  // namespace fastcls
