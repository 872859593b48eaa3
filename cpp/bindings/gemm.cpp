#include "kernels/gemm.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

// (M, K) by (K, N), or (B, M, K) by (B, K, N).
Array matmul(Array a, Array b) {
  constexpr Check check("matmul");
  const int ndim = a.ndim(), row = ndim - 2;
  if ((ndim != 2 && ndim != 3) || b.ndim() != ndim || a.cols() != b.dim(row) ||
      (ndim == 3 && a.dim(0) != b.dim(0))) {
    check.fail("shapes ", a.shape(), " and ", b.shape(), " cannot be multiplied");
  }
  return check.floating("input", a, [&]<class T>(T) {
    const auto [first_a, a_step] = a.stack<T>();
    const auto [first_b, b_step] = b.stack<T>();
    Array c = Array::empty<T>(a.shape().leading().plus(b.cols()));
    const Gemm<T> product{first_a, first_b, c.out<T>().slice({0, a.dim(row)})};
    const Index count = ndim == 3 ? a.dim(0) : 1;
    if (c.size() > 0) launch(BatchedGemm<T>{product, count, a_step, b_step});
    return c;
  });
}

const Bindings bindings([](py::module_& m) { m.def("matmul", &matmul, "a"_a, "b"_a); });

}  // namespace
}  // namespace fastcls
