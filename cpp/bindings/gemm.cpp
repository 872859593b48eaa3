#include "kernels/gemm.h"

#include "bindings/call.h"
#include "bindings/precision.h"

namespace fastcls {
namespace {

// The first matrix of an array of up to four axes, and the steps along two axes before it. A vector
// is one row.
template <class T>
std::pair<Strided<T>, std::array<Index, 2>> stack_of(Array& array) {
  array.convert(kTypeNumber<T>, false);
  const int last = array.ndim() - 1;
  const auto step = [&](int axis) {
    return axis < 0 ? 0 : array.byte_stride(axis) / static_cast<Index>(sizeof(T));
  };
  const Index rows = last > 0 ? array.dim(last - 1) : 1;
  return {{array.data<T>(), rows, array.cols(), step(last - 1), step(last)},
          {step(last - 3), step(last - 2)}};
}

// (..., M, K) by (..., K, N), with at most two leading axes. They must be the same, unless one
// operand is a vector (K), whose axis of the result is then left out.
Array matmul(Array a, Array b, bool bfloat16) {
  constexpr Check check("matmul");
  const Array& stack = a.ndim() >= b.ndim() ? a : b;
  const int ndim = stack.ndim(), least = std::min(a.ndim(), b.ndim());
  const bool alike =
      least == ndim && (ndim < 3 || a.dim(0) == b.dim(0)) && (ndim < 4 || a.dim(1) == b.dim(1));
  if (least == 0 || ndim > 4 || (least > 1 && !alike) ||
      a.cols() != b.dim(std::max(0, b.ndim() - 2)))
    check.fail("shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied");
  const Index outer = ndim > 3 ? stack.dim(0) : 1, inner = ndim > 2 ? stack.dim(ndim - 3) : 1;
  Shape shape = least > 1 ? a.shape() : stack.shape().leading();
  if (b.ndim() > 1) shape[shape.ndim() - 1] = b.cols();
  return check.floating("input", a, [&]<class T>(T) {
    const auto [left, a_steps] = stack_of<T>(a);
    const auto [given, b_steps] = stack_of<T>(b);
    const Strided<T> right = b.ndim() > 1 ? given : given.transposed();
    Array c = Array::empty<T>(shape);
    const Gemm<T> product{.a = left,
                          .b = right,
                          .c = {c.data<T>(), left.rows, right.cols, right.cols},
                          .precision = precision_for(bfloat16)};
    if (c.size() > 0) launch(BatchedGemm<T>{product, outer, inner, a_steps, b_steps});
    return c;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("matmul", &matmul, "a"_a, "b"_a, "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
