#include "kernels/attention.h"

#include "kernels/attention_blocks.h"

namespace fastcls {
namespace {

// One value for each query of a block.
template <class T>
struct alignas(64) PerQuery : std::array<T, kBlockQueries> {};

// Softmax over keys that arrive a block at a time. Weights are relative to the greatest score so
// far, and are not yet divided by their sum.
template <class T>
struct OnlineSoftmax {
  PerQuery<T> most, sum;
  PerQuery<T> correction;  // what the last block's new maximum does to all earlier weights

  OnlineSoftmax() {
    most.fill(std::numeric_limits<T>::lowest());  // finite, so that a score of -inf gives weight 0
    sum.fill(0);
  }

  // Replaces a block's scores by their weights.
  FASTCLS_FLATTEN void add(Matrix<T> scores) {
    for (Index col = 0; col < scores.cols; col += kLanes<T>) {
      const Whole<T> at{col};
      const Vec<T> before = at.load(most.data());
      Vec<T> even = before, odd = at.load(scores[scores.rows - 1]);  // two chains hide the latency
      for (Index k = 0; k + 1 < scores.rows; k += 2) {
        even = max(even, at.load(scores[k]));
        odd = max(odd, at.load(scores[k + 1]));
      }
      const Vec<T> greatest = max(even, odd), factor = exp_nonpositive(before - greatest);
      Vec<T> total(0);
      for (Index k = 0; k < scores.rows; ++k) {
        const Vec<T> weight = exp_nonpositive(at.load(scores[k]) - greatest);
        at.store(scores[k], weight);
        total += weight;
      }
      at.store(most.data(), greatest);
      at.store(correction.data(), factor);
      at.store(sum.data(), fma(at.load(sum.data()), factor, total));
    }
  }

  // Writes the log-sum-exp of `count` queries, and returns the inverses of their sums. As in
  // PyTorch, both are 0 for a query that saw no key.
  FASTCLS_FLATTEN PerQuery<T> finish(Index count, T* log_sum, T* error) const {
    PerQuery<T> inverse;
    for_vectors<T>(count, [&](auto at) {
      const Vec<T> total = at.load(sum.data(), 1), greatest = at.load(most.data());
      const auto unless_empty = [=](Vec<T> v) { return select(total == T(0), Vec<T>(0), v); };
      const Vec<T> logarithm = log1p_nonnegative(total - T(1)), rounded = greatest + logarithm;
      at.store(log_sum, unless_empty(rounded));
      at.store(error, unless_empty(logarithm - (rounded - greatest)));
      at.store(inverse.data(), unless_empty(T(1) / total));
    });
    return inverse;
  }
};

// A thread's memory for either pass.
template <class T>
struct Workspace {
  Compact<T> key, value, query;
  Scratch<T> query_columns, scores;

  Workspace(const Attention<T>& job, const AttentionTasks<T>& tasks)
      : key(tasks.most_keys, job.key.first.cols),
        value(tasks.most_keys, job.value.first.cols),
        query(kBlockQueries, job.key.first.cols),
        query_columns(job.key.first.cols, kBlockQueries),
        scores(kBlockKeys, kBlockQueries) {}
};

template <class T>
class Forward {
 public:
  Forward(const Attention<T>& job, const AttentionTasks<T>& tasks)
      : job_(job),
        tasks_(tasks),
        space_(job, tasks),
        multiply_(job),
        sums_(kBlockQueries, job.value.first.cols) {}

  void operator()(Index number, Index part) {
    if (number + 1 < tasks_.heads) {
      const HeadOf<T> next(job_, number + 1);
      multiply_.prefetch_later(
          {next(job_.output), next(job_.query), next(job_.value), next(job_.key)});
    }
    const Head<T> head(job_, number);
    const Matrix<T> key = space_.key.load(head.of(job_.key).slice({0, head.keys()}));
    const Matrix<T> value = space_.value.load(head.of(job_.value).slice({0, head.keys()}));
    tasks_.for_query_blocks(head, part, [&](Range queries) {
      const Matrix<T> query = space_.query.load(head.of(job_.query).slice(queries), job_.scale);
      const auto query_columns = as_columns<T>(query, space_.query_columns.data());
      const Matrix<T> sums = sums_.padded(queries.size());
      OnlineSoftmax<T> softmax;
      if (head.keys() == 0) zero_rows(sums);
      tasks_.for_key_blocks(head.keys_seen_by(queries), [&](Range keys) {
        const Matrix<T> block =
            head.scores(key, keys, query_columns, queries, space_.scores.data(), multiply_);
        softmax.add(block);
        head.dropped(block, keys, queries, block.data);
        if (keys.begin > 0)
          scale_rows<T>(sums, sums, [&](Index q) { return softmax.correction[q]; });
        const Strided<T> weights = block.columns({0, queries.size()});
        multiply_(weights.transposed(), value.slice(keys), sums, keys.begin > 0);
      });
      const PerQuery<T> inverse =
          softmax.finish(queries.size(), head.of(job_.log_sum)[queries.begin],
                         head.of(job_.log_sum_error)[queries.begin]);
      scale_rows<T>(sums, head.of(job_.output).slice(queries), [&](Index q) { return inverse[q]; });
    });
  }

 private:
  const Attention<T>& job_;
  const AttentionTasks<T>& tasks_;
  Workspace<T> space_;
  Multiplier<T> multiply_;
  Compact<T> sums_;  // the weighted values of a block of queries
};

template <class T>
void compute(const Attention<T>& job) {
  AttentionTasks<T>(job, 2).template run_with<Forward<T>>(job);
}

// Where heads are cut into parts, each part has gradients of its own for the keys and the values.
template <class T>
class PartialGradients {
 public:
  PartialGradients(const AttentionBackward<T>& job, const AttentionTasks<T>& tasks)
      : job_(job),
        tasks_(tasks),
        keys_(count() * job.grad_key.first.rows, job.grad_key.first.cols),
        values_(count() * job.grad_value.first.rows, job.grad_value.first.cols) {}

  // Where a task writes the gradients of the keys, and of the values.
  std::array<Matrix<T>, 2> of(Index number, Index part) const {
    const HeadOf<T> head(job_.forward, number);
    if (part == 0) return {head(job_.grad_key), head(job_.grad_value)};
    const Attention<T>& job = job_.forward;
    const Index sequence = number / job.heads, rows = job.key.first.rows;
    const Index slot = (part - 1) * slots() + (job.starts ? number % job.heads : number);
    const Index first = slot * rows + (job.starts ? job.starts[sequence] : 0);
    const Range own{first, first + head(job.key).rows};
    return {keys_.matrix().slice(own), values_.matrix().slice(own)};
  }

  // Adds the later parts to the first.
  void add_up() const {
    if (tasks_.parts == 1) return;
    const Nanoseconds cost = vectors_in<T>(keys_.matrix().size() + values_.matrix().size());
    parallel_each(2 * tasks_.heads, cost / static_cast<double>(2 * tasks_.heads), [&](Index i) {
      const Matrix<T> sum = of(i / 2, 0)[i % 2];
      for (Index part = 1; sum.cols > 0 && part < tasks_.parts; ++part) {
        const Matrix<T> term = of(i / 2, part)[i % 2];
        for (Index r = 0; r < sum.rows; ++r) {
          for_vectors<T>(sum.cols,
                         [=](auto at) { at.store(sum[r], at.load(sum[r]) + at.load(term[r])); });
        }
      }
    });
  }

 private:
  // Packed sequences share the rows of one slot.
  Index slots() const { return job_.forward.starts ? job_.forward.heads : tasks_.heads; }
  Index count() const { return (tasks_.parts - 1) * slots(); }

  const AttentionBackward<T>& job_;
  const AttentionTasks<T>& tasks_;
  Scratch<T> keys_, values_;
};

// With p the weights, d the weights after dropout and g the gradient of d, the gradient of the
// scores is d g - p sum(d g). That sum over the keys equals the output times its gradient.
template <class T>
class Backward {
 public:
  Backward(const AttentionBackward<T>& job, const AttentionTasks<T>& tasks,
           const PartialGradients<T>& partials)
      : job_(job),
        tasks_(tasks),
        partials_(partials),
        space_(job.forward, tasks),
        multiply_(job.forward),
        grad_(kBlockQueries, job.grad_value.first.cols),
        grad_query_(kBlockQueries, job.grad_key.first.cols),
        grad_key_(tasks.most_keys, job.grad_key.first.cols),
        grad_value_(tasks.most_keys, job.grad_value.first.cols),
        grad_columns_(job.grad_value.first.cols, kBlockQueries),
        dropped_(kBlockKeys, kBlockQueries),
        grad_scores_(kBlockKeys, kBlockQueries) {}

  void operator()(Index number, Index part) {
    if (number + 1 < tasks_.heads) {
      const Attention<T>& job = job_.forward;
      const HeadOf<T> next(job, number + 1);
      multiply_.prefetch_later({next(job_.grad_query), next(job_.grad_key), next(job_.grad_value),
                                next(job.output), next(job_.grad_output), next(job.query),
                                next(job.value), next(job.key)});
    }
    const Head<T> head(job_.forward, number);
    const Range seen{0, head.keys()};
    space_.key.load(head.of(job_.forward.key).slice(seen));
    space_.value.load(head.of(job_.forward.value).slice(seen));
    const auto [grad_key, grad_value] = partials_.of(number, part);
    if (head.queries() > part * kBlockQueries && head.queries() <= kBlockQueries) {
      // With one block of queries there is nothing to add up.
      add_queries(head, {0, head.queries()}, grad_key, grad_value, false);
    } else {
      const Matrix<T> key_sums = grad_key_.padded(seen.end);
      const Matrix<T> value_sums = grad_value_.padded(seen.end);
      zero_rows(key_sums);
      zero_rows(value_sums);
      tasks_.for_query_blocks(head, part, [&](Range queries) {
        add_queries(head, queries, key_sums, value_sums, true);
      });
      const auto one = [](Index) { return T(1); };
      scale_rows<T>(key_sums, grad_key.slice(seen), one);
      scale_rows<T>(value_sums, grad_value.slice(seen), one);
    }
    zero_rows(grad_key.slice({seen.end, grad_key.rows}));
    zero_rows(grad_value.slice({seen.end, grad_value.rows}));
  }

 private:
  // Writes the gradients of a block of queries, and their share of the keys' and the values'.
  void add_queries(const Head<T>& head, Range queries, Matrix<T> grad_key, Matrix<T> grad_value,
                   bool accumulate) {
    const Attention<T>& job = job_.forward;
    const Index count = queries.size(), seen = head.keys_seen_by(queries);
    const Matrix<T> key = space_.key.rows(seen), value = space_.value.rows(seen);
    const Matrix<T> query = space_.query.load(head.of(job.query).slice(queries), job.scale);
    const Matrix<T> grad = grad_.load(head.of(job_.grad_output).slice(queries));
    const auto query_columns = as_columns<T>(query, space_.query_columns.data());
    const auto grad_columns = as_columns<T>(grad, grad_columns_.data());
    const Matrix<T> grad_query = grad_query_.padded(count);
    const Matrix<T> grad_mask = head.of(job_.grad_mask).slice(queries);

    PerQuery<T> log_sum{}, error{}, sums{};
    copy<T>(head.of(job.log_sum)[queries.begin], count, log_sum.data());
    if (job.log_sum_error.first)
      copy<T>(head.of(job.log_sum_error)[queries.begin], count, error.data());
    const Matrix<T> output = head.of(job.output).slice(queries);
    for (Index q = 0; q < count; ++q) sums[q] = dot<T>(output[q], grad[q], grad.cols);

    if (seen == 0) zero_rows(grad_query);
    tasks_.for_key_blocks(seen, [&](Range keys) {
      const Matrix<T> weights =
          head.scores(key, keys, query_columns, queries, space_.scores.data(), multiply_);
      for_cells(weights, [=, &log_sum, &error](Index k, Whole<T> at) {
        const Vec<T> shifted = at.load(weights[k]) - at.load(log_sum.data());
        at.store(weights[k], exp_nonpositive(shifted - at.load(error.data())));
      });
      const Matrix<T> dropped = head.dropped(weights, keys, queries, dropped_.data());
      multiply_(dropped.columns({0, count}), grad, grad_value.slice(keys), accumulate);

      const Matrix<T> grads{grad_scores_.data(), weights.rows, weights.cols, weights.stride};
      multiply_(value.slice(keys), grad_columns, grads, false);
      for_cells(grads, [=, &sums](Index k, Whole<T> at) {
        at.store(grads[k], fnma(at.load(weights[k]), at.load(sums.data()),
                                at.load(dropped[k]) * at.load(grads[k])));
      });
      const Matrix<T> grad_scores = grads.columns({0, count});
      multiply_(grad_scores, query, grad_key.slice(keys), accumulate);
      multiply_(Strided<T>(grad_scores).transposed(), key.slice(keys), grad_query, keys.begin > 0);
      if (grad_mask) transpose<T>(grad_scores, grad_mask.columns(keys));
    });
    zero_rows(grad_mask.columns({seen, grad_mask.cols}));
    scale_rows<T>(grad_query, head.of(job_.grad_query).slice(queries),
                  [scale = job.scale](Index) { return scale; });
  }

  // Calls body(row, at) for each vector of a block.
  FASTCLS_FLATTEN static void for_cells(Matrix<T> block, auto body) {
    for (Index col = 0; col < block.cols; col += kLanes<T>) {
      for (Index k = 0; k < block.rows; ++k) body(k, Whole<T>{col});
    }
  }

  const AttentionBackward<T>& job_;
  const AttentionTasks<T>& tasks_;
  const PartialGradients<T>& partials_;
  Workspace<T> space_;
  Multiplier<T> multiply_;
  Compact<T> grad_, grad_query_, grad_key_, grad_value_;
  Scratch<T> grad_columns_, dropped_, grad_scores_;
};

template <class T>
void compute(const AttentionBackward<T>& job) {
  const AttentionTasks<T> tasks(job.forward, 5);
  const PartialGradients<T> partials(job, tasks);
  tasks.template run_with<Backward<T>>(job, partials);
  partials.add_up();
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Attention)
FASTCLS_FLOAT_KERNEL(AttentionBackward)

}  // namespace fastcls
