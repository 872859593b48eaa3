#include "kernels/search.h"

#include <cmath>

#include "bindings/call.h"

namespace fastcls {
namespace {

// edges (..., N), values (..., M) -> (..., M), compared in the dtype of `edges`, or as int64.
Array search_sorted(Array edges, Array values, bool right) {
  constexpr Check check("bucketize");
  if (edges.ndim() == 0 || values.ndim() == 0 ||
      edges.shape().leading() != values.shape().leading())
    check.fail("the rows of ", edges.shape(), " and ", values.shape(), " do not pair up");
  Array out = Array::empty<Index>(values.shape());
  const auto find = [&]<class T>(T) {
    if (out.size() > 0)
      launch(Search<T>{edges.matrix<T>(), values.matrix<T>(), right, out.out<Index>()});
  };
  if (PyTypeNum_ISFLOAT(edges.type())) {
    check.floating("boundaries", edges, find);
  } else {
    if (!PyTypeNum_ISBOOL(edges.type())) check.integers("boundaries", edges);
    if (!PyTypeNum_ISBOOL(values.type())) check.integers("input", values);
    find(Index{});
  }
  return out;
}

// Fails unless each row has weights to draw from, of which at least `least` are above zero.
void check_weights(Array weights, Index samples, Index least) {
  constexpr Check check("multinomial");
  const char* const rule = "weights must be 1-D or 2-D, finite and not negative";
  if (weights.ndim() != 1 && weights.ndim() != 2)
    check.fail(rule, ", but have shape ", weights.shape());
  const double* data = weights.dense<double>();
  const Index rows = weights.rows(), cols = weights.cols();
  bool enough = samples > 0 && (cols > 0 || rows == 0);
  for (Index row = 0; row < rows && cols > 0; ++row) {
    Index positive = 0;
    for (Index i = row * cols; i < (row + 1) * cols; ++i) {
      if (!std::isfinite(data[i]) || data[i] < 0)
        check.fail(rule, ", but ", describe_element("input", weights, i));
      positive += data[i] > 0 ? 1 : 0;
    }
    enough = enough && positive >= least;
  }
  if (!enough) check.fail("cannot draw ", samples, " samples from these weights");
}

const Bindings bindings([](py::module_& m) {
  m.def("search_sorted", &search_sorted, "edges"_a, "values"_a, "right"_a);
  m.def("check_weights", &check_weights, "weights"_a, "samples"_a, "least"_a);
});

}  // namespace
}  // namespace fastcls
