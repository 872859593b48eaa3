#include "bindings/activation.h"
#include "bindings/call.h"
#include "bindings/recurrent.h"
#include "bindings/sparse.h"
#include "kernels/int8_linear.h"
#include "kernels/int8_recurrent.h"
#include "kernels/int8_tables.h"

namespace fastcls {
namespace {

Matrix<const std::int8_t> read_bytes(const Check& check, const char* name, Array& array) {
  if (array.type() != NPY_INT8) check.wrong_type(name, array, "int8");
  array.convert(NPY_INT8, true);
  return array.out<std::int8_t>();
}

Shape packed_shape(const Check& check, Index groups, Index outputs, Index inputs) {
  if (groups < 1 || outputs < 1) check.fail("there are no outputs");
  if (inputs < 1 || inputs > int8::kMostInputs)
    check.fail("there are ", inputs, " inputs, but must be from 1 to ", int8::kMostInputs);
  return {groups, ceil_div(outputs, int8::kPanel), int8::panel_lines(inputs), int8::kPanel};
}

// Lays out weights (groups, outputs, inputs) for int8_linear.
Array pack_int8(Array weight) {
  constexpr Check check("pack_int8");
  check.ndim("weight", weight, 3);
  const Index groups = weight.dim(0), outputs = weight.dim(1);
  Array packed = Array::empty(packed_shape(check, groups, outputs, weight.cols()), NPY_INT32);
  const Matrix<const std::int8_t> all = read_bytes(check, "weight", weight);
  for (Index group = 0; group < groups; ++group) {
    bool within_limits = false;
    launch(PackInt8{all.slice({group * outputs, (group + 1) * outputs}),
                    packed.data<int8::Word>() + group * (packed.size() / groups), &within_limits});
    if (!within_limits) check.fail("the weights are too large for exact sums");
  }
  return packed;
}

// `scales` and `bias` are (groups, outputs), and each group has so many inputs.
int8::Weights read_weights(const Check& check, Array& packed, Array& scales, Array& bias,
                           Index inputs) {
  check.ndim("scales", scales, 2);
  if (packed.type() != NPY_INT32) check.wrong_type("packed", packed, "int32");
  check.shape("packed", packed, packed_shape(check, scales.rows(), scales.cols(), inputs));
  check.shape("bias", bias, scales.shape());
  packed.convert(NPY_INT32, true);
  return {packed.data<int8::Word>(), scales.dense<float>(), bias.dense<float>(), scales.rows()};
}

// `smoothing` is the centers above the gains. With `norm`, a layer norm follows, whose weight is
// above its bias.
Array int8_linear(Array x, Array packed, Array scales, Array bias, MaybeArray smoothing,
                  Name activation, MaybeArray residual, MaybeArray norm, double eps) {
  constexpr Check check("int8_linear");
  check.ndim("input", x, 2);
  const Index groups = scales.rows();
  if (groups < 1 || x.cols() % groups != 0)
    check.fail("the input's ", x.cols(), " columns do not go into ", groups, " groups");
  const int8::Weights weights = read_weights(check, packed, scales, bias, x.cols() / groups);
  check.shape("smoothing", smoothing, {2, x.cols()});
  check.shape("residual", residual, {x.rows(), scales.size()});
  check.shape("norm", norm, {2, scales.size()});
  if (!(eps >= 0)) check.fail("eps is ", eps, ", but cannot be negative");
  const Activation kind = parse_activation(check, activation);
  Array y = Array::empty<float>({x.rows(), scales.size()});
  if (y.size() == 0) return y;
  const auto* centers = dense<float>(smoothing);
  Int8Linear job{x.matrix<float>(), centers, advance(centers, x.cols()),
                 weights,           kind,    elements<float>(residual),
                 y.out<float>()};
  const Array result = norm ? Array::empty<float>(y.shape()) : y;
  if (const auto* both = dense<float>(norm))
    job.norm = {both, both + y.cols(), static_cast<float>(eps), result.out<float>()};
  launch(job);
  return result;
}

// Each weight is as for int8_linear, with a group for each direction.
Array int8_recurrent(Name cell_name, Array x, Array batch_sizes, Array packed_ih, Array scales_ih,
                     Array bias_ih, Array packed_hh, Array scales_hh, Array bias_hh) {
  constexpr Check check("int8_recurrent");
  const Cell cell = parse_cell(check, cell_name);
  check.ndim("input", x, 2);
  check.shape("scales_hh", scales_hh, scales_ih.shape());
  const Index units = scales_hh.cols() / gate_count(cell);
  if (scales_hh.rows() > 2 || units * gate_count(cell) != scales_hh.cols())
    check.fail("scales have shape ", scales_hh.shape(), ", but must be (directions, gates)");
  const int8::Weights input = read_weights(check, packed_ih, scales_ih, bias_ih, x.cols());
  const int8::Weights hidden = read_weights(check, packed_hh, scales_hh, bias_hh, units);
  const std::vector<Index> starts = step_starts(check, batch_sizes, x.rows());
  Array y = Array::empty<float>({x.rows(), hidden.groups * units});
  if (y.size() > 0)
    launch(Int8Recurrent{cell, starts, x.matrix<float>(), input, hidden, y.out<float>()});
  return y;
}

Matrix<const std::int8_t> read_table(const Check& check, Array& table, Index width) {
  check.ndim("table", table, 2);
  if (width < 1 || width > table.cols() || table.cols() != round_up(width, kTableUnit))
    check.fail("table has ", table.cols(), " columns, which is not ", width,
               " rounded up to a multiple of ", kTableUnit);
  return read_bytes(check, "table", table);
}

Array int8_sparse_linear(Array table, Array scales, Array bias, Array ids, Array values,
                         Array spans) {
  constexpr Check check("int8_sparse_linear");
  check.ndim("bias", bias, 1);
  check.shape("scales", scales, bias.shape());
  const Matrix<const std::int8_t> bytes = read_table(check, table, bias.size());
  const SparseRows rows = read_sparse_rows(check, bytes.rows, ids, values, spans);
  Array out = Array::empty<float>({rows.size(), bias.size()});
  if (out.size() == 0) return out;
  launch(
      Int8SparseLinear{rows, bytes, scales.dense<float>(), bias.dense<float>(), out.out<float>()});
  return out;
}

// `ids` is (N, K), and `scales` has one for each row of the table.
Array int8_lookup(Array table, Array scales, Array ids, Index width) {
  constexpr Check check("int8_lookup");
  const Matrix<const std::int8_t> bytes = read_table(check, table, width);
  check.shape("scales", scales, {bytes.rows});
  check.ndim("ids", ids, 2);
  const Ids rows = check.indices("ids", ids, {"the table has", bytes.rows, "rows"});
  Array out = Array::empty<float>({ids.rows(), width});
  launch(Int8Lookup{{rows.data(), ids.rows(), ids.cols(), ids.cols()},
                    bytes,
                    scales.dense<float>(),
                    out.out<float>()});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.def("pack_int8", &pack_int8, "weight"_a);
  m.def("int8_linear", &int8_linear, "x"_a, "packed"_a, "scales"_a, "bias"_a, "smoothing"_a,
        "activation"_a, "residual"_a, "norm"_a, "eps"_a);
  m.def("int8_recurrent", &int8_recurrent, "cell"_a, "x"_a, "batch_sizes"_a, "packed_ih"_a,
        "scales_ih"_a, "bias_ih"_a, "packed_hh"_a, "scales_hh"_a, "bias_hh"_a);
  m.def("int8_sparse_linear", &int8_sparse_linear, "table"_a, "scales"_a, "bias"_a, "ids"_a,
        "values"_a, "spans"_a);
  m.def("int8_lookup", &int8_lookup, "table"_a, "scales"_a, "ids"_a, "width"_a);
});

}  // namespace
}  // namespace fastcls
