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

Array expand_table(Array numbers, Array ids, Array places, Index hot, MaybeArray shapes,
                   MaybeArray bounds) {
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
  Array out = Array::empty<float>({numbers.rows(), numbers.cols() + ramps.shapes.cols + hot});
  launch(ExpandTable{numbers.matrix<float>(), codes, place.data(), ramps, out.out<float>()});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.def("expand_table", &expand_table, "numbers"_a, "ids"_a, "places"_a, "hot"_a,
        "ramps"_a = py::none(), "bounds"_a = py::none());
});

}  // namespace
}  // namespace fastcls
