#include "kernels/trees.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

constexpr Index kMostFeatures = UINT16_MAX + 1;

// The elements of an array that must have this integer type, as a matrix of `rows` rows.
template <class T>
Matrix<const T> exactly(const Check& check, const char* name, Array& array, Index rows) {
  const int type = sizeof(T) == 1 ? NPY_UINT8 : NPY_UINT16;
  if (array.type() != type) check.wrong_type(name, array, sizeof(T) == 1 ? "uint8" : "uint16");
  array.convert(type, true);
  return {array.data<T>(), rows, array.size() / rows, array.size() / rows};
}

void check_range(const Check& check, const char* name, double value, double least, double most) {
  if (!(least <= value && value <= most))
    check.fail(name, " is ", value, ", but must be from ", least, " to ", most);
}

void check_count(const Check& check, const char* name, Index value, Index most) {
  check_range(check, name, static_cast<double>(value), 1, static_cast<double>(most));
}

// Checks the shapes of the trees, and that of the rows `x` that they test.
FittedTrees read_trees(const Check& check, const Array& x, Array& features, Array& thresholds,
                       Array& children, Array& leaves, bool binary) {
  check.ndim("x", x, 2);
  check.ndim("features", features, 3);
  check.ndim("leaves", leaves, 4);
  const Index members = features.dim(0), splits = features.dim(2), outputs = leaves.cols();
  check_count(check, "the number of columns", x.cols(), kMostFeatures);
  check_count(check, "the number of trees", features.rows(), INT32_MAX);
  check_count(check, "the number of splits", splits, kMostSplits);
  check_count(check, "the number of outputs", outputs, binary ? 1 : INT32_MAX);
  check.shape("thresholds", thresholds, features.shape());
  check.shape("children", children, features.shape().plus(2));
  check.shape("leaves", leaves, {members, features.dim(1), splits + 1, outputs});
  const Index count = features.rows(), values = (splits + 1) * outputs;
  return {exactly<std::uint16_t>(check, "features", features, count),
          {thresholds.dense<float>(), count, splits, splits},
          exactly<std::uint8_t>(check, "children", children, count),
          {leaves.dense<float>(), count, values, values}};
}

Array predict_trees(Array x, Index numbers, Array features, Array thresholds, Array children,
                    Array leaves, bool binary) {
  constexpr Check check("predict_trees");
  const FittedTrees trees = read_trees(check, x, features, thresholds, children, leaves, binary);
  const Index members = features.dim(0);
  Array out = Array::empty<float>({x.rows(), members * (binary ? 2 : trees.outputs())});
  launch(PredictTrees{x.matrix<float>(), numbers, trees, members, out.out<float>()});
  return out;
}

Array tree_shapley(Array x, Array references, Index numbers, Array features, Array thresholds,
                   Array children, Array leaves, Array directions) {
  constexpr Check check("tree_shapley");
  const FittedTrees trees = read_trees(check, x, features, thresholds, children, leaves, false);
  check.shape("references", references, {references.rows(), x.cols()});
  check_count(check, "the number of references", references.rows(), INT32_MAX);
  check.shape("directions", directions, {x.rows(), trees.outputs()});
  Array out = Array::empty<float>(x.shape());
  launch(TreeShapley{x.matrix<float>(), references.matrix<float>(), numbers, trees,
                     directions.matrix<float>(), out.out<float>()});
  return out;
}

Array bin_columns(Array x, Array edges) {
  constexpr Check check("bin_columns");
  check.ndim("x", x, 2);
  check_count(check, "the number of columns", x.cols(), kMostFeatures);
  check.shape("edges", edges, {x.cols(), kEdges});
  Array bins = Array::empty({x.cols(), x.rows()}, NPY_UINT8);
  launch(BinColumns{x.matrix<float>(), edges.matrix<float>(), bins.out<std::uint8_t>()});
  return bins;
}

// Returns the new logits, and the features, thresholds, children and leaves of the new trees.
std::tuple<Array, Array, Array, Array, Array> boost_trees(Array bins, Index numbers, Array targets,
                                                          bool softmax, Array weights, Array logits,
                                                          Index trees, Index splits, float rate,
                                                          float l2, float sample, Index columns,
                                                          int coarsening, float noise,
                                                          std::uint64_t seed) {
  constexpr Check check("boost_trees");
  check.ndim("bins", bins, 2);
  const Index rows = bins.cols(), members = weights.rows(), outputs = targets.rows();
  check_count(check, "the number of rows", rows, INT32_MAX);
  check_count(check, "the number of columns", bins.rows(), kMostFeatures);
  check_count(check, "the number of members", members, UINT16_MAX);
  check_count(check, "the number of outputs", outputs, UINT16_MAX);
  check.shape("targets", targets, {outputs, rows});
  check.shape("weights", weights, {members, rows});
  check.shape("logits", logits, {members, outputs, rows});
  check_count(check, "trees", trees, INT32_MAX);
  check_count(check, "splits", splits, kMostSplits);
  check_count(check, "columns", columns, std::min(bins.rows(), TreeOptions::kMostColumns));
  check_range(check, "coarsening", coarsening, 0, 7);
  check_range(check, "l2", l2, 1e-6, 1e30);
  check.probability("noise", noise);

  const Array after = Array::empty<float>(logits.shape());
  const Array features = Array::empty({members, trees, splits}, NPY_UINT16);
  const Array thresholds = Array::empty(features.shape(), NPY_UINT8);
  const Array children = Array::empty(features.shape().plus(2), NPY_UINT8);
  const Array leaves = Array::empty<float>({members, trees, splits + 1, outputs});
  const Index count = members * trees, values = (splits + 1) * outputs;
  launch(BoostTrees{exactly<std::uint8_t>(check, "bins", bins, bins.rows()),
                    numbers,
                    targets.matrix<float>(),
                    softmax,
                    weights.matrix<float>(),
                    logits.matrix<float>(),
                    {rate, l2, sample, columns, coarsening, noise},
                    seed,
                    after.out<float>(),
                    {features.out<std::uint16_t>(),
                     thresholds.out<std::uint8_t>(),
                     {children.data<std::uint8_t>(), count, 2 * splits, 2 * splits},
                     {leaves.data<float>(), count, values, values}}});
  return {after, features, thresholds, children, leaves};
}

const Bindings bindings([](py::module_& m) {
  m.def("predict_trees", &predict_trees, "x"_a, "numbers"_a, "features"_a, "thresholds"_a,
        "children"_a, "leaves"_a, "binary"_a);
  m.def("tree_shapley", &tree_shapley, "x"_a, "references"_a, "numbers"_a, "features"_a,
        "thresholds"_a, "children"_a, "leaves"_a, "directions"_a);
  m.def("bin_columns", &bin_columns, "x"_a, "edges"_a);
  m.def("boost_trees", &boost_trees, "bins"_a, "numbers"_a, "targets"_a, "softmax"_a, "weights"_a,
        "logits"_a, "trees"_a, "splits"_a, "rate"_a, "l2"_a, "sample"_a, "columns"_a,
        "coarsening"_a, "noise"_a, "seed"_a);
});

}  // namespace
}  // namespace fastcls
