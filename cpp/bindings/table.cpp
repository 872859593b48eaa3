#include "kernels/table.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

constexpr Check check("expand_table");

Ramps read_ramps(Index numbers, MaybeArray& shapes, MaybeArray& bounds) {
  if (!shapes || !bounds) return {};
  check.shape("ramps", *shapes, {3, shapes->cols()});
  check.shape("bounds", *bounds, {numbers + 1});
  const Ids ends = check.integers("bounds", *bounds);
  if (ends.front() != 0 || ends.back() != shapes->cols() || !std::ranges::is_sorted(ends))
    check.fail("bounds must rise from 0 to ", shapes->cols(), ", the number of ramps");
  return {shapes->matrix<float>(), ends};
}

Curves read_curves(Index numbers, MaybeArray& curved, MaybeArray& knots, MaybeArray& heights) {
  if (!curved || !knots || !heights) return {};
  check.ndim("knots", *knots, 2);
  check.shape("heights", *heights, {knots->rows(), knots->cols()});
  check.shape("curved", *curved, {knots->cols()});
  if (knots->rows() == 0) check.fail("a curve needs at least one knot");
  const Ids columns = check.integers("curved", *curved);
  for (const Index j : columns) {
    if (j < 0 || j >= numbers)
      check.fail<py::index_error>("curved has ", j, ", but there are ", numbers, " numbers");
  }
  return {columns, knots->matrix<float>(), heights->matrix<float>()};
}

Array expand_table(Array numbers, Array ids, Array places, Index hot, MaybeArray shapes,
                   MaybeArray bounds, MaybeArray curved, MaybeArray knots, MaybeArray heights,
                   float limit) {
  if (!(limit > 0)) check.fail("limit is ", limit, ", but must be above 0");
  check.ndim("numbers", numbers, 2);
  check.shape("ids", ids, {numbers.rows(), ids.cols()});
  if (ids.type() != NPY_INT32) check.wrong_type("ids", ids, "int32");
  if (hot < 0 || hot > INT32_MAX) check.fail("hot is ", hot, ", which is no number of columns");
  ids.convert(NPY_INT32, true);
  const Matrix<const std::int32_t> codes = ids.out<std::int32_t>();
  const Ids place = check.integers("places", places);
  for (const std::int32_t id : std::span(codes.data, codes.size())) {
    if (id < 0 || id >= std::ssize(place) || place[id] >= hot)
      check.fail<py::index_error>("the id ", id, " has no place among ", hot, " columns");
  }
  const Ramps ramps = read_ramps(numbers.cols(), shapes, bounds);
  const Curves curves = read_curves(numbers.cols(), curved, knots, heights);
  const Index width = numbers.cols() + ramps.shapes.cols + curves.knots.cols + hot;
  Array out = Array::empty<float>({numbers.rows(), width});
  launch(ExpandTable{numbers.matrix<float>(), codes, place.data(), ramps, curves, limit,
                     out.out<float>()});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.def("expand_table", &expand_table, "numbers"_a, "ids"_a, "places"_a, "hot"_a,
        "ramps"_a = py::none(), "bounds"_a = py::none(), "curved"_a = py::none(),
        "knots"_a = py::none(), "heights"_a = py::none(), "limit"_a = 3.0);
});

}  // namespace
}  // namespace fastcls
