#include "kernels/embedding.h"

#include "bindings/call.h"
#include "core/allocator.h"

namespace fastcls {
namespace {

constexpr Check check("embedding_bag");

Bags read_bags(Index rows, Array& input, Array& starts, const MaybeArray& weights, Index padding,
               Name mode) {
  static constexpr auto kModes = std::to_array<std::string_view>({"sum", "mean", "max"});
  const auto bag_mode = check.choice<BagMode>("mode", mode, kModes);
  check.ndim("offsets", starts, 1);
  check.shape("per_sample_weights", weights, input.shape());
  if (weights && bag_mode != BagMode::sum)
    check.fail("per_sample_weights need mode 'sum', not '", mode, "'");
  const Ids ids = check.indices("input", input, {"the table has", rows, "rows"});
  const Ids offsets = check.integers("offsets", starts);
  if (offsets.empty() && !ids.empty())
    check.fail("offsets is empty, but input has ", ids.size(), " ids");
  for (Index i = 0; i < std::ssize(offsets); ++i) {
    const Index least = i > 0 ? offsets[i - 1] : 0, most = i > 0 ? std::ssize(ids) : 0;
    if (offsets[i] < least || offsets[i] > most) {
      check.fail(describe_element("offsets", starts, i),
                 ", but offsets must start at 0 and rise to at most ", ids.size(),
                 ", the number of ids");
    }
  }
  return {ids, offsets, padding, bag_mode};
}

// Returns the distinct ids in ascending order, and the summed row of each.
template <class T>
std::pair<Array, Array> merge(Ids ids, Index rows, Index padding, Matrix<const T> grad,
                              const Index* sources, const T* weights) {
  if (position_bits(ids) + std::bit_width<std::uint64_t>(rows) > 63) {
    Check("embedding")
        .fail(ids.size(), " ids in ", rows, " rows are past the limit, a product of 2^61");
  }
  const Scratch<std::uint64_t> keys(std::ssize(ids));
  const Scratch<Index> starts(std::ssize(ids) + 1);
  Index distinct = 0;
  const GroupIds groups{ids, rows, padding, keys.data(), starts.data(), &distinct};
  launch(groups);
  std::pair merged(Array::empty<Index>({distinct}), Array::empty<T>({distinct, grad.cols}));
  launch(MergeRows<T>{groups, grad, sources, weights, merged.first.template data<Index>(),
                      merged.second.template out<T>()});
  return merged;
}

// ids (...), grad (..., D)
std::pair<Array, Array> merge_rows(Array input, Array grad, Index rows, Index padding) {
  constexpr Check check("embedding");
  check.shape("the gradient", grad, input.shape().plus(grad.cols()));
  const Ids ids = check.indices("input", input, {"the table has", rows, "rows"});
  return check.floating("the gradient", grad, [&]<class T>(T) {
    return merge<T>(ids, rows, padding, grad.matrix<T>(), nullptr, nullptr);
  });
}

Array pool(Array table, Array input, Array offsets, MaybeArray weights, Index padding, Name mode) {
  check.ndim("weight", table, 2);
  const Bags bags = read_bags(table.dim(0), input, offsets, weights, padding, mode);
  return check.floating("weight", table, [&]<class T>(T) {
    Array out = Array::empty<T>({offsets.size(), table.cols()});
    launch(EmbeddingBag<T>{table.matrix<T>(), bags, dense<T>(weights), out.out<T>()});
    return out;
  });
}

// Returns the table's gradient as merged rows, and the gradient of the weights, where needed.
std::pair<std::optional<std::pair<Array, Array>>, MaybeArray> pool_backward(
    Array grad, MaybeArray table, Index rows, Array input, Array offsets, MaybeArray weights,
    Index padding, Name mode, bool need_table, bool need_weights) {
  const Bags bags = read_bags(rows, input, offsets, weights, padding, mode);
  const bool maximum = bags.mode == BagMode::max;
  check.shape("the gradient", grad, {offsets.size(), grad.cols()});
  check.shape("weight", table, {rows, grad.cols()});
  if (!table && (maximum || need_weights)) check.fail("this gradient needs the table");
  return check.floating("the gradient", table ? *table : grad, [&]<class T>(T) {
    const Index n = input.size();
    const MaybeArray sources = Array::empty_if<Index>(!maximum, {n});
    const MaybeArray mean_weights = Array::empty_if<T>(bags.mode == BagMode::mean, {n});
    const MaybeArray spread = Array::empty_if<T>(maximum, {n, grad.cols()});
    const MaybeArray grad_weights = Array::empty_if<T>(need_weights, input.shape());
    const Matrix<const T> grads = grad.matrix<T>();
    launch(EmbeddingBagBackward<T>{table ? table->matrix<T>() : Matrix<const T>{}, bags, grads,
                                   data<Index>(sources), data<T>(mean_weights), out<T>(spread),
                                   data<T>(grad_weights)});
    std::optional<std::pair<Array, Array>> merged;
    if (need_table) {
      merged =
          merge<T>(bags.ids, rows, padding, maximum ? out<T>(spread) : grads, data<Index>(sources),
                   mean_weights ? data<T>(mean_weights) : dense<T>(weights));
    }
    return std::pair(merged, grad_weights);
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("merge_rows", &merge_rows, "ids"_a, "grad"_a, "rows"_a, "padding"_a);
  m.def("pool", &pool, "table"_a, "ids"_a, "offsets"_a, "weights"_a, "padding"_a, "mode"_a);
  m.def("pool_backward", &pool_backward, "grad"_a, "table"_a, "rows"_a, "ids"_a, "offsets"_a,
        "weights"_a, "padding"_a, "mode"_a, "need_table"_a, "need_weights"_a);
});

}  // namespace
}  // namespace fastcls
