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

// Returns the cells' counts and sizes, and the rows' statistics.
std::tuple<Array, Array, Array> out_of_fold_statistics(Array cells, Array bounds, Array folds,
                                                       Index fold_count, Index least, Array columns,
                                                       MaybeArray weights, Array shares) {
  constexpr Check check("out_of_fold_statistics");
  constexpr Index kMostFolds = 100;
  check.ndim("cells", cells, 2);
  check.ndim("shares", shares, 1);
  const Index crosses = cells.rows(), rows = cells.cols(), width = 1 + shares.size();
  if (cells.size() == 0) check.fail("there are no cells");
  if (cells.type() != NPY_INT32) check.wrong_type("cells", cells, "int32");
  if (fold_count < 1 || fold_count > kMostFolds)
    check.fail("fold_count is ", fold_count, ", but must be from 1 to ", kMostFolds);
  check.shape("bounds", bounds, {crosses + 1});
  check.shape("folds", folds, {rows});
  check.shape("columns", columns, {rows});
  check.shape("weights", weights, {rows});
  cells.convert(NPY_INT32, true);
  const Matrix<const std::int32_t> places = cells.out<std::int32_t>();
  const Ids ends =
      check.indices("bounds", bounds, {"there are at most", cells.size() + 1, "bounds"});
  if (ends.front() != 0) check.fail("bounds must start at 0");
  for (Index k = 0; k < crosses; ++k) {
    std::uint32_t greatest = 0;  // a negative cell is greater than any other
    for (const std::uint32_t cell : std::span(places[k], rows)) greatest = std::max(greatest, cell);
    if (greatest > INT32_MAX || greatest >= ends[k + 1] - ends[k])
      check.fail<py::index_error>("a cell of cross ", k, " is outside its bounds");
  }
  const Array counts = Array::empty<float>({ends.back(), width});
  const Array sizes = Array::empty<Index>({ends.back()});
  const Array out = Array::empty<float>({rows, crosses * width});
  launch(OutOfFoldStatistics{
      places, ends, check.indices("folds", folds, {"there are", fold_count, "folds"}), fold_count,
      least, check.indices("columns", columns, {"the counts have", width, "columns"}),
      weights ? weights->dense<double>() : nullptr, shares.dense<float>(), counts.out<float>(),
      sizes.data<Index>(), out.out<float>()});
  return {counts, sizes, out};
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
  m.def("out_of_fold_statistics", &out_of_fold_statistics, "cells"_a, "bounds"_a, "folds"_a,
        "fold_count"_a, "least"_a, "columns"_a, "weights"_a, "shares"_a);
  m.def("cross_scores", &cross_scores, "codes"_a, "crosses"_a, "residuals"_a);
});

}  // namespace
}  // namespace fastcls
