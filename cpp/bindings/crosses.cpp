#include "kernels/crosses.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

Matrix<const Index> as_matrix(const Array& array, Ids elements) {
  return {elements.data(), array.rows(), array.cols(), array.cols()};
}

Crosses read_crosses(Check check, Array& crosses, Index columns) {
  check.ndim("crosses", crosses, 2);
  return as_matrix(crosses, check.indices("crosses", crosses, {"there are", columns, "codes"}, -1));
}

Array cross_codes(Array numbers, Array ids, Array columns, Array edges, Array levels) {
  constexpr Check check("cross_codes");
  check.ndim("numbers", numbers, 2);
  check.ndim("columns", columns, 1);
  check.ndim("edges", edges, 2);
  check.shape("ids", ids, {numbers.rows(), ids.cols()});
  if (ids.type() != NPY_INT32) check.wrong_type("ids", ids, "int32");
  ids.convert(NPY_INT32, true);
  const Matrix<const std::int32_t> all_ids = ids.out<std::int32_t>();
  const Ids chosen = check.integers("columns", columns), level = check.integers("levels", levels);
  if (edges.rows() > columns.size()) check.fail("there are more rows of edges than columns");
  for (Index j = 0; j < columns.size(); ++j) {
    if (chosen[j] < 0 || chosen[j] >= (j < edges.rows() ? numbers : ids).cols())
      check.fail<py::index_error>("columns[", j, "] is ", chosen[j], ", which the table lacks");
  }
  for (const std::int32_t id : std::span(all_ids.data, all_ids.size())) {
    if (id < 0 || id >= levels.size()) check.fail<py::index_error>("the id ", id, " has no level");
  }
  Array codes = Array::empty<Index>({numbers.rows(), columns.size()});
  if (codes.size() == 0) return codes;
  launch(CrossCodes{numbers.matrix<float>(), all_ids, chosen, edges.matrix<float>(), level.data(),
                    codes.out<Index>()});
  return codes;
}

// Without `keys` and `bounds`, returns the cells' keys.
Array cross_cells(Array codes, Array crosses, MaybeArray keys, MaybeArray bounds) {
  constexpr Check check("cross_cells");
  check.ndim("codes", codes, 2);
  CrossCells job{as_matrix(codes, check.integers("codes", codes)),
                 read_crosses(check, crosses, codes.cols()),
                 {},
                 {},
                 {}};
  if (keys && bounds) {
    check.shape("bounds", *bounds, {crosses.rows() + 1});
    job.keys = check.integers("keys", *keys);
    job.bounds = check.integers("bounds", *bounds);
    if (job.bounds.front() != 0 || job.bounds.back() != keys->size() ||
        !std::ranges::is_sorted(job.bounds)) {
      check.fail("bounds must rise from 0 to ", keys->size(), ", the number of keys");
    }
  }
  Array out = Array::empty<Index>({codes.rows(), crosses.rows()});
  job.out = out.out<Index>();
  if (out.size() > 0) launch(job);
  return out;
}

Array cell_statistics(Array cells, Array counts, Array shares) {
  constexpr Check check("cell_statistics");
  check.ndim("cells", cells, 2);
  check.ndim("counts", counts, 2);
  check.shape("shares", shares, {counts.cols() - 1});
  const Ids places = check.indices("cells", cells, {"counts has", counts.rows(), "rows"}, -1);
  Array out = Array::empty<float>({cells.rows(), cells.cols() * counts.cols()});
  if (out.size() == 0) return out;
  launch(CellStatistics{as_matrix(cells, places), counts.matrix<float>(), shares.dense<float>(),
                        out.out<float>()});
  return out;
}

Array cross_scores(Array codes, Array crosses, Array residuals) {
  constexpr Check check("cross_scores");
  check.ndim("residuals", residuals, 2);
  check.shape("codes", codes, {codes.rows(), residuals.rows()});
  if (residuals.size() == 0) check.fail("there are no residuals");
  const Matrix<const Index> columns =
      as_matrix(codes, check.indices("codes", codes, {"a column may have", INT32_MAX, "levels"}));
  std::vector<Index> sizes(columns.rows);
  for (Index j = 0; j < columns.rows; ++j)
    sizes[j] = 1 + static_cast<Index>(greatest_id(Ids(columns[j], columns.cols)));
  const Crosses candidates = read_crosses(check, crosses, columns.rows);
  Array scores = Array::empty<double>({candidates.rows});
  launch(CrossScores{columns, sizes.data(), candidates, residuals.matrix<float>(),
                     scores.data<double>()});
  return scores;
}

const Bindings bindings([](py::module_& m) {
  m.def("cross_codes", &cross_codes, "numbers"_a, "ids"_a, "columns"_a, "edges"_a, "levels"_a);
  m.def("cross_cells", &cross_cells, "codes"_a, "crosses"_a, "keys"_a = py::none(),
        "bounds"_a = py::none());
  m.def("cell_statistics", &cell_statistics, "cells"_a, "counts"_a, "shares"_a);
  m.def("cross_scores", &cross_scores, "codes"_a, "crosses"_a, "residuals"_a);
});

}  // namespace
}  // namespace fastcls
