#include "kernels/gemm.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

// The first matrix of an array of two to four axes, and the steps along two axes before it.
template <class T>
std::pair<Strided<T>, std::array<Index, 2>> stack_of(Array& array) {
  const Strided<T> first = array.stack<T>().first;
  const auto step = [&](int axis) {
    return axis < 0 ? 0 : array.byte_stride(axis) / static_cast<Index>(sizeof(T));
  };
  return {first, {step(array.ndim() - 4), step(array.ndim() - 3)}};
}

// (..., M, K) by (..., K, N), with the same leading axes, at most two.
Array matmul(Array a, Array b) {
  constexpr Check check("matmul");
  const int ndim = a.ndim(), row = ndim - 2;
  if (ndim < 2 || ndim > 4 || b.ndim() != ndim || a.cols() != b.dim(row) ||
      (ndim > 2 && a.dim(0) != b.dim(0)) || (ndim > 3 && a.dim(1) != b.dim(1))) {
    check.fail("shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied");
  }
  return check.floating("input", a, [&]<class T>(T) {
    const auto [first_a, a_steps] = stack_of<T>(a);
    const auto [first_b, b_steps] = stack_of<T>(b);
    Array c = Array::empty<T>(a.shape().leading().plus(b.cols()));
    const Gemm<T> product{first_a, first_b, c.out<T>().slice({0, a.dim(row)})};
    const Index outer = ndim > 3 ? a.dim(0) : 1, inner = ndim > 2 ? a.dim(row - 1) : 1;
    if (c.size() > 0) launch(BatchedGemm<T>{product, outer, inner, a_steps, b_steps});
    return c;
  });
}

const Bindings bindings([](py::module_& m) { m.def("matmul", &matmul, "a"_a, "b"_a); });

}  // namespace
}  // namespace fastcls
