#include "bindings/sparse.h"

namespace fastcls {

SparseRows read_sparse_rows(const Check& check, Index height, Array& ids, Array& values,
                            Array& spans) {
  if (ids.type() != NPY_INT32) check.wrong_type("ids", ids, "int32");
  check.shape("values", values, {ids.size()});
  check.shape("spans", spans, {spans.rows(), 2});
  ids.convert(NPY_INT32, true);
  const Ids bounds = check.indices("spans", spans, {"the ids have", ids.size() + 1, "bounds"});
  const SparseRows rows{
      ids.data<std::int32_t>(), values.dense<float>(), {bounds.data(), spans.rows(), 2, 2}};
  const auto last = static_cast<std::int32_t>(std::min<Index>(height - 1, INT32_MAX));
  for (Index r = 0; r < rows.size(); ++r) {
    constexpr Index kAhead = 16;  // A batch's rows lie anywhere, so each starts with a cache miss.
    const Index later = rows[std::min(r + kAhead, rows.size() - 1)].begin;
    __builtin_prefetch(rows.ids + later);
    __builtin_prefetch(rows.values + later);
    const Range span = rows[r];
    std::int32_t signs = 0;  // negative once an id is below 0 or above the last
    for (Index i = span.begin; i < span.end; ++i)
      signs |= rows.ids[i] | static_cast<std::int32_t>(0U + last - rows.ids[i]);
    if (signs < 0)
      check.fail<py::index_error>("row ", r, " has an id outside the table's ", height, " rows");
  }
  return rows;
}

namespace {

constexpr Check check("sparse_linear");

SparseRows read_rows(const Array& table, Array& ids, Array& values, Array& spans) {
  check.ndim("table", table, 2);
  if (table.type() != NPY_FLOAT32) check.wrong_type("table", table, "float32");
  return read_sparse_rows(check, table.dim(0), ids, values, spans);
}

Array sparse_product(Array table, Array ids, Array values, Array spans) {
  const SparseRows rows = read_rows(table, ids, values, spans);
  Array out = Array::empty<float>({rows.size(), table.cols()});
  launch(SparseProduct{rows, table.matrix<float>(), out.out<float>()});
  return out;
}

void sparse_descent(const Array& table, Array ids, Array values, Array spans, Array grad,
                    float rate, float gain) {
  const SparseRows rows = read_rows(table, ids, values, spans);
  check.writable("table", table);
  if (!PyArray_ISCARRAY(table.get())) check.fail("table must be C-contiguous and aligned");
  if (table.may_overlap(ids) || table.may_overlap(spans))
    check.fail("table must be apart from ids and spans");
  check.shape("the gradient", grad, {rows.size(), table.cols()});
  launch(SparseDescent{rows, grad.matrix<float>(), rate, gain, table.out<float>()});
}

const Bindings bindings([](py::module_& m) {
  m.def("sparse_product", &sparse_product, "table"_a, "ids"_a, "values"_a, "spans"_a);
  m.def("sparse_descent", &sparse_descent, "table"_a, "ids"_a, "values"_a, "spans"_a, "grad"_a,
        "rate"_a, "gain"_a = 0);
});

}  // namespace
}  // namespace fastcls
