#include "kernels/attention.h"

#include "bindings/call.h"
#include "bindings/channels_last.h"
#include "bindings/precision.h"

namespace fastcls {
namespace {

constexpr Check check("attention");

// The heads of a 4-D array from `first` on, as it lies in memory. T may be const.
template <class T>
Heads<T> heads_of(const Array& array, Index first = 0) {
  const auto step = [&](int axis) { return array.byte_stride(axis) / array.item_bytes(); };
  const Index rows = array.dim(2), head_step = array.size() > 0 ? step(1) : 0;
  if (array.size() == 0) return {{array.data<T>(), rows, array.cols(), 0}};
  return {{array.data<T>() + first * head_step, rows, array.cols(), rows > 1 ? step(2) : 0},
          step(0),
          head_step};
}

// Gives a 4-D array the type T and contiguous rows. Axes that repeat one slice stay that way.
template <class T>
Array& with_contiguous_rows(Array& array) {
  const bool contiguous = array.cols() <= 1 || array.byte_stride(3) == sizeof(T);
  if (contiguous && array.type() == kTypeNumber<T> && PyArray_ISBEHAVED_RO(array.get()))
    return array;
  const Shape shape = array.shape();
  Shape distinct = shape;
  for (int axis = 0; axis < 3; ++axis) {
    if (array.byte_stride(axis) == 0) distinct[axis] = std::min<Index>(1, array.dim(axis));
  }
  array = array.view(distinct, PyArray_STRIDES(array.get())).copy(kTypeNumber<T>);
  check.broadcast("an array", array, shape);
  return array;
}

// A (sequences, heads, L) array as heads of one column.
template <class T>
Heads<T> per_query(MaybeArray& array) {
  if (!array) return {};
  array->convert(kTypeNumber<T>, true);
  const Index queries = array->dim(2);
  return {{array->data<T>(), queries, 1, 1}, array->dim(1) * queries, queries};
}

// A new 4-D array whose first three axes lie in memory in the order that they have in `model`. So
// heads that were cut from the rows of a matrix give results that are such rows too.
template <class T>
Array empty_in_order_of(const Array& model, Shape shape) {
  std::array<int, 3> order{0, 1, 2};
  const bool repeats = std::ranges::any_of(
      order, [&](int axis) { return model.dim(axis) > 1 && model.byte_stride(axis) == 0; });
  // An array with a private layout looks row-major to users, so its result must be row-major.
  if (!repeats && !is_private(model.object().ptr())) {
    std::ranges::sort(
        order, {}, [&](int axis) { return std::pair(-std::abs(model.byte_stride(axis)), axis); });
  }
  if (std::ranges::is_sorted(order)) return Array::empty<T>(shape);
  const Array memory =
      Array::empty<T>({shape[order[0]], shape[order[1]], shape[order[2]], shape[3]});
  std::array<npy_intp, 4> axes{0, 0, 0, 3};
  for (int i = 0; i < 3; ++i) axes.at(order.at(i)) = i;
  PyArray_Dims permutation{axes.data(), 4};
  return steal(PyArray_Transpose(memory.get(), &permutation));
}

// The arguments of both passes. Each array is (sequences, heads, length, width). Without a key and
// a value, the heads of `query` are the queries, then the keys, then the values.
class Inputs {
 public:
  Inputs(Array query, MaybeArray key, MaybeArray value, MaybeArray mask, MaybeArray key_mask,
         MaybeArray lengths)
      : query_(std::move(query)),
        key_(std::move(key)),
        value_(std::move(value)),
        mask_(std::move(mask)),
        key_mask_(std::move(key_mask)) {
    check.ndim("query", query_, 4);
    if (key_.has_value() != value_.has_value()) check.fail("give both key and value, or neither");
    if (joint() && query_.dim(1) % 3 != 0) {
      check.fail("query has ", query_.dim(1),
                 " heads, but must have a multiple of 3 to hold the keys and values too");
    }
    if (key_ && value_) {
      check_heads("key", *key_);
      check_heads("value", *value_);
      check.shape("key", key_, {query_.dim(0), key_->dim(1), key_->dim(2), query_.cols()});
      check.shape("value", value_, {query_.dim(0), value_->dim(1), key_->dim(2), value_->cols()});
    }
    if (mask_) broadcast_mask("mask", *mask_, scores_shape());
    if (key_mask_) broadcast_mask("key_mask", *key_mask_, shape(1, this->key().dim(2)));
    if (lengths) find_starts(*lengths);
  }

  bool joint() const { return !key_; }
  const Array& query() const { return query_; }
  const Array& key() const { return key_ ? *key_ : query_; }
  const Array& value() const { return value_ ? *value_ : query_; }
  Index heads() const { return query_.dim(1) / (joint() ? 3 : 1); }

  Shape shape(Index rows, Index cols) const { return {query_.dim(0), heads(), rows, cols}; }
  Shape output_shape() const { return shape(query_.dim(2), value().cols()); }
  Shape scores_shape() const { return shape(query_.dim(2), key().dim(2)); }

  // The job, without its results.
  template <class T>
  Attention<T> describe(bool causal, double scale, double dropout, std::uint64_t seed) {
    check.probability("dropout_p", dropout);
    const auto read = [&](MaybeArray& array, Index place) {
      if (!array) return heads_of<const T>(query_, place * heads());
      Heads<const T> own = heads_of<const T>(with_contiguous_rows<T>(*array));
      if (heads() > 0) own.group = heads() / array->dim(1);
      return own;
    };
    return {starts_.empty() ? query_.dim(0) : std::ssize(starts_) - 1,
            heads(),
            heads_of<const T>(with_contiguous_rows<T>(query_)),
            read(key_, 1),
            read(value_, 2),
            mask_ ? read(mask_, 0) : Heads<const T>{},
            key_mask_ ? read(key_mask_, 0) : Heads<const T>{},
            starts_.empty() ? nullptr : starts_.data(),
            causal,
            static_cast<T>(scale),
            dropout,
            seed,
            {},
            {},
            {}};
  }

 private:
  static void broadcast_mask(const char* name, Array& mask, const Shape& shape) {
    if (!PyTypeNum_ISFLOAT(mask.type())) check.wrong_type(name, mask, "a float type");
    check.broadcast(name, mask, shape);
  }

  void check_heads(const char* name, const Array& array) const {
    check.ndim(name, array, 4);
    const Index own = array.dim(1);
    if (own != heads() && (own == 0 || heads() % own != 0))
      check.fail(name, " has ", own, " heads, which does not divide the query's ", heads());
  }

  void find_starts(Array& lengths) {
    const Index rows = query_.dim(2);
    check.ndim("lengths", lengths, 1);
    if (query_.dim(0) != 1 || key().dim(2) != rows || mask_ || key_mask_) {
      check.fail(
          "with lengths, the queries and keys must be the same rows of one packed sequence, ",
          "without a mask; query has shape ", query_.shape(), " and key ", key().shape());
    }
    starts_.push_back(0);
    for (const Index length : check.integers("lengths", lengths)) {
      if (length < 0 || length > rows - starts_.back()) {
        check.fail(describe_element("lengths", lengths, std::ssize(starts_) - 1), ", but must be ",
                   "from 0 to ", rows - starts_.back(), ", the rows that are left");
      }
      starts_.push_back(starts_.back() + length);
    }
    if (starts_.back() != rows)
      check.fail("the lengths add up to ", starts_.back(), ", but there are ", rows, " rows");
  }

  Array query_;
  MaybeArray key_, value_, mask_, key_mask_;
  std::vector<Index> starts_;
};

// Returns the output, the log-sum-exp of each query's scores, and that number's rounding error.
std::tuple<Array, Array, Array> attention(const Array& query, const MaybeArray& key,
                                          const MaybeArray& value, const MaybeArray& mask,
                                          const MaybeArray& lengths, bool causal, double scale,
                                          double dropout, std::uint64_t seed,
                                          const MaybeArray& key_mask, bool bfloat16) {
  Inputs inputs(query, key, value, mask, key_mask, lengths);
  return check.floating("query", query, [&]<class T>(T) {
    const Array output = empty_in_order_of<T>(query, inputs.output_shape());
    MaybeArray log_sum = Array::empty<T>(output.shape().leading());
    MaybeArray error = Array::empty<T>(log_sum->shape());
    Attention<T> job = inputs.describe<T>(causal, scale, dropout, seed);
    job.precision = precision_for(bfloat16);
    job.output = heads_of<T>(output);
    job.log_sum = per_query<T>(log_sum);
    job.log_sum_error = per_query<T>(error);
    if (log_sum->size() > 0) launch(job);
    return std::tuple(output, *log_sum, *error);
  });
}

// Returns the gradients of the query, the key, the value and, if it is wanted, the mask. Each has
// as many heads and sequences as the output, except that a joint query's has the query's shape.
std::tuple<Array, MaybeArray, MaybeArray, MaybeArray> attention_backward(
    Array grad, Array output, const Array& log_sum, MaybeArray error, bool mask_needs_grad,
    const Array& query, const MaybeArray& key, const MaybeArray& value, const MaybeArray& mask,
    const MaybeArray& lengths, bool causal, double scale, double dropout, std::uint64_t seed,
    const MaybeArray& key_mask, bool bfloat16) {
  Inputs inputs(query, key, value, mask, key_mask, lengths);
  check.shape("the gradient", grad, inputs.output_shape());
  check.shape("the output", output, inputs.output_shape());
  check.shape("log_sum", log_sum, output.shape().leading());
  check.shape("log_sum_error", error, log_sum.shape());
  return check.floating("query", query, [&]<class T>(T) {
    const auto gradient_of = [&](const MaybeArray& array) -> MaybeArray {
      if (!array) return {};
      return empty_in_order_of<T>(*array, inputs.shape(array->dim(2), array->cols()));
    };
    const Array grad_query = empty_in_order_of<T>(query, query.shape());
    const MaybeArray grad_key = gradient_of(key), grad_value = gradient_of(value);
    const MaybeArray grad_mask = Array::empty_if<T>(mask && mask_needs_grad, inputs.scores_shape());
    const auto written = [&](const MaybeArray& array, Index place) {
      return array ? heads_of<T>(*array) : heads_of<T>(grad_query, place * inputs.heads());
    };
    AttentionBackward<T> job{inputs.describe<T>(causal, scale, dropout, seed),
                             heads_of<const T>(with_contiguous_rows<T>(grad)),
                             heads_of<T>(grad_query),
                             written(grad_key, 1),
                             written(grad_value, 2),
                             grad_mask ? heads_of<T>(*grad_mask) : Heads<T>{}};
    MaybeArray sums = log_sum;
    job.forward.precision = precision_for(bfloat16);
    job.forward.output = heads_of<T>(with_contiguous_rows<T>(output));
    job.forward.log_sum = per_query<T>(sums);
    job.forward.log_sum_error = per_query<T>(error);
    if (log_sum.size() > 0) {
      launch(job);
    } else {  // there is no query
      for (const MaybeArray& array : {grad_key, grad_value}) {
        if (array) std::fill_n(array->data<T>(), array->size(), T(0));
      }
    }
    return std::tuple(grad_query, grad_key, grad_value, grad_mask);
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("attention", &attention, "query"_a, "key"_a, "value"_a, "mask"_a, "lengths"_a, "causal"_a,
        "scale"_a, "dropout"_a, "seed"_a, "key_mask"_a = py::none(), "bfloat16"_a = false);
  m.def("attention_backward", &attention_backward, "grad"_a, "output"_a, "log_sum"_a,
        "log_sum_error"_a, "mask_needs_grad"_a, "query"_a, "key"_a, "value"_a, "mask"_a,
        "lengths"_a, "causal"_a, "scale"_a, "dropout"_a, "seed"_a, "key_mask"_a = py::none(),
        "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
