#include "bindings/activation.h"
#include "bindings/call.h"
#include "bindings/sparse.h"
#include "kernels/int8_linear.h"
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

// `scales` and `bias` are (groups, outputs). `smoothing` is the centers above the gains.
Array int8_linear(Array x, Array packed, Array scales, Array bias, MaybeArray smoothing,
                  Name activation, MaybeArray residual) {
  constexpr Check check("int8_linear");
  check.ndim("input", x, 2);
  check.ndim("scales", scales, 2);
  const Index groups = scales.rows();
  if (groups < 1 || x.cols() % groups != 0)
    check.fail("the input's ", x.cols(), " columns do not go into ", groups, " groups");
  if (packed.type() != NPY_INT32) check.wrong_type("packed", packed, "int32");
  check.shape("packed", packed, packed_shape(check, groups, scales.cols(), x.cols() / groups));
  check.shape("bias", bias, scales.shape());
  check.shape("smoothing", smoothing, {2, x.cols()});
  check.shape("residual", residual, {x.rows(), scales.size()});
  const Activation kind = parse_activation(check, activation);
  Array y = Array::empty<float>({x.rows(), scales.size()});
  if (y.size() == 0) return y;
  packed.convert(NPY_INT32, true);
  const auto* centers = dense<float>(smoothing);
  launch(Int8Linear{x.matrix<float>(), centers, advance(centers, x.cols()),
                    packed.data<int8::Word>(), groups, scales.dense<float>(), bias.dense<float>(),
                    kind, elements<float>(residual), y.out<float>()});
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
        "activation"_a, "residual"_a);
  m.def("int8_sparse_linear", &int8_sparse_linear, "table"_a, "scales"_a, "bias"_a, "ids"_a,
        "values"_a, "spans"_a);
  m.def("int8_lookup", &int8_lookup, "table"_a, "scales"_a, "ids"_a, "width"_a);
});

}  // namespace
}  // namespace fastcls
