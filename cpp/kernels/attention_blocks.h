// What attention's two passes share: the division of the work, and the scores of one block.
//
// A block of scores has a row for each key and a column for each query. So each lane of a vector
// follows one query, and softmax never has to add across lanes.
#pragma once

#include "core/kernel.h"
#include "core/queue.h"
#include "kernels/attention.h"
#include "kernels/dropout_mask.h"
#include "kernels/gemm_block.h"

namespace fastcls::inline FASTCLS_ISA {

// A block of scores fits in the level-1 cache. Its size and its stride decide dropout's mask, so
// they are the same for every instruction set.
inline constexpr Index kBlockQueries = 64, kBlockKeys = 72;
constexpr Index scores_stride(Index queries) { return round_up(queries, 16); }

// Whether a job multiplies in bfloat16. All of its products do or none, and both passes agree, so
// the backward pass finds the same scores again.
template <class T>
bool uses_bfloat16(const Attention<T>& job) {
  if (!std::is_same_v<T, float> || job.precision == Precision::full) return false;
  const Index sharing = job.starts ? job.sequences : 1;  // packed ones count at their mean length
  const Index queries = std::min(kBlockQueries, job.query.first.rows / sharing);
  const Index keys = std::min(kBlockKeys, job.key.first.rows / sharing);
  return bfloat16_gains(keys, queries, job.key.first.cols, kConversionInCache) &&
         bfloat16_gains(queries, job.value.first.cols, keys, kConversionInCache);
}

// Multiplies blocks that are in the cache, and meanwhile prefetches the arrays of the next head.
// Those are short pieces of distant rows, which the processor does not foresee. Without this, a
// short sequence waits for memory longer than it computes.
template <class T>
class Multiplier {
 public:
  explicit Multiplier(const Attention<T>& job) : bfloat16_(uses_bfloat16(job)) {}

  void prefetch_later(std::initializer_list<Matrix<const T>> arrays) {
    constexpr Index kMostElements = (32 << 10) / sizeof(T);  // or they would evict this head's
    count_ = 0;
    for (const Matrix<const T>& array : arrays) {
      if (array.size() > 0 && array.size() <= kMostElements) pending_.at(count_++) = array;
    }
  }

  // c = a b [+ c]. The rows of b are padded to whole vectors.
  void operator()(Strided<T> a, Matrix<const T> b, Matrix<T> c, bool accumulate) {
    if constexpr (std::is_same_v<T, float>) {
      if (bfloat16_) {
        const Scratch<T> left(paired_size(a.rows, a.cols));
        const Scratch<T> right(stored_depth(b.rows), round_up(b.cols, kLanes<T>));
        pack_pairs(b, right.matrix());
        return multiply<Precision::bfloat16>(pair_columns(a, left.data()), right.matrix(), c,
                                             accumulate);
      }
    }
    multiply<Precision::full>(a, b, c, accumulate);
  }

 private:
  // A few lines are asked for at a time, and no faster than memory can bring them.
  static constexpr Index kRowsPerBurst = 2 * kTileRows, kFmasPerLine = 28;

  template <Precision P>
  void multiply(Strided<T> a, Matrix<const T> b, Matrix<T> c, bool accumulate) {
    for (Index col = 0; col < c.cols; col += kTileCols<T>) {
      const Range cols{col, std::min(c.cols, col + kTileCols<T>)};
      for (Range rows; rows.end < c.rows;) {
        const bool split = count_ > 0 && c.rows - rows.end >= kRowsPerBurst + kTileRows;
        rows = {rows.end, split ? rows.end + kRowsPerBurst : c.rows};
        prefetch_lines(rows.size() * ceil_div(cols.size(), kLanes<T>) * a.cols / kFmasPerLine);
        multiply_panel<T, P>(a.slice(rows), b.columns(cols), c.slice(rows).columns(cols), nullptr,
                             accumulate);
      }
    }
  }

  void prefetch_lines(Index lines) {
    while (count_ > 0 && lines > 0) {
      Matrix<const T> array = pending_[count_ - 1];
      for (; array.rows > 0 && lines > 0; --array.rows, array.data += array.stride) {
        for (Index i = 0; i < array.cols; i += kLine<T>, --lines)
          __builtin_prefetch(array.data + i, 0, 2);
      }
      pending_[count_ - 1] = array;
      if (array.rows == 0) --count_;
    }
  }

  bool bfloat16_;
  std::array<Matrix<const T>, 8> pending_;
  Index count_ = 0;
};

// Scratch memory for a matrix whose rows are adjacent and padded to whole vectors. The rows of a
// head lie far apart in the arrays, where they would compete for a few sets of the cache.
template <class T>
class Compact {
 public:
  Compact(Index rows, Index cols) : cols_(cols), memory_(rows, round_up(cols, kLanes<T>)) {}

  // The first rows, with and without their padding.
  Matrix<T> padded(Index rows) const { return memory_.matrix().slice({0, rows}); }
  Matrix<T> rows(Index rows) const { return padded(rows).columns({0, cols_}); }

  // Copies factor * from, and returns the copy.
  FASTCLS_FLATTEN Matrix<T> load(Matrix<const T> from, T factor = 1) const {
    const Matrix<T> to = rows(from.rows);
    for (Index r = 0; to.cols > 0 && r < to.rows; ++r) {
      for_vectors<T>(to.cols, [factor, in = from[r], out = to[r]](auto at) {
        Whole<T>{at.index}.store(out, at.load(in) * factor);
      });
    }
    return to;
  }

 private:
  Index cols_;
  Scratch<T> memory_;
};

// to[r] = factor(r) * from[r], for each row of `to`.
template <class T>
FASTCLS_FLATTEN void scale_rows(Matrix<const T> from, Matrix<T> to, auto factor) {
  for (Index r = 0; to.cols > 0 && r < to.rows; ++r) {
    for_vectors<T>(to.cols, [by = Vec<T>(factor(r)), in = from[r], out = to[r]](auto at) {
      at.store(out, at.load(in) * by);
    });
  }
}

template <class T>
void zero_rows(Matrix<T> matrix) {
  for (Index r = 0; matrix.cols > 0 && r < matrix.rows; ++r) fill(matrix[r], matrix.cols, T(0));
}

// The transpose of a block of queries' rows, in `memory`, with zeros up to a whole vector.
template <class T>
Matrix<const T> as_columns(Matrix<const T> rows, T* memory) {
  const Index width = round_up(rows.rows, kLanes<T>);
  const Matrix<T> columns{memory, rows.cols, width, width};
  transpose<T>(rows, columns);
  return columns;
}

// Picks one head of one sequence out of any of a job's arrays.
template <class T>
class HeadOf {
 public:
  HeadOf(const Attention<T>& job, Index number)
      : starts_(job.starts), sequence_(number / job.heads), head_(number % job.heads) {}

  template <class U>
  Matrix<U> operator()(const Heads<U>& array) const {
    if (!starts_) return array.at(sequence_, head_);
    return array.at(0, head_).slice({starts_[sequence_], starts_[sequence_ + 1]});
  }

 private:
  const Index* starts_;
  Index sequence_, head_;
};

// One head of one sequence.
template <class T>
class Head {
 public:
  const HeadOf<T> of;

  Head(const Attention<T>& job, Index number)
      : of(job, number),
        job_(job),
        number_(number),
        queries_(of(job.query).rows),
        keys_(of(job.key).rows),
        mask_(of(job.mask)),
        key_mask_(of(job.key_mask).data) {
    if (!key_mask_ && mask_.stride == 0) key_mask_ = std::exchange(mask_, {}).data;
    if (!key_mask_) return;
    // Padding hides the last keys from every query. They are left out, and often no mask remains.
    while (keys_ > 0 && key_mask_[keys_ - 1] == -kInfinity<T>) --keys_;
    if (std::all_of(key_mask_, key_mask_ + keys_, [](T bias) { return bias == 0; }))
      key_mask_ = nullptr;
  }

  Index queries() const { return queries_; }
  // No query sees a key past this many.
  Index keys() const { return keys_seen_by({0, queries_}); }
  Index keys_seen_by(Range queries) const {
    return job_.causal ? std::min(keys_, queries.end) : keys_;
  }

  // The masked scores of a block, in `memory`, from all of `key` and the block's scaled queries.
  Matrix<T> scores(Matrix<const T> key, Range keys, Matrix<const T> query_columns, Range queries,
                   T* memory, Multiplier<T>& multiply) const {
    const Matrix<T> block{memory, keys.size(), query_columns.cols, scores_stride(queries.size())};
    if (mask_) transpose<T>(mask_.slice(queries).columns(keys), block);
    for (Index k = 0; key_mask_ && k < block.rows; ++k) {
      const Vec<T> bias(key_mask_[keys.begin + k]);
      for_vectors<T>(block.cols, [bias, row = block[k], add = static_cast<bool>(mask_)](auto at) {
        at.store(row, add ? at.load(row) + bias : bias);
      });
    }
    multiply(key.slice(keys), query_columns, block, mask_ || key_mask_);
    for (Index k = std::max(keys.begin, queries.begin + 1); job_.causal && k < keys.end; ++k) {
      fill(block[k - keys.begin], k - queries.begin, -kInfinity<T>);
    }
    return block;
  }

  // Writes a block's weights after dropout to `memory`, which may be their own, and returns them.
  // Without dropout it returns `weights`.
  Matrix<T> dropped(Matrix<T> weights, Range keys, Range queries, T* memory) const {
    if (job_.dropout == 0) return weights;
    std::uint64_t seed = job_.seed;  // each block gets its own
    for (const Index part : {number_, queries.begin, keys.begin}) {
      seed = (seed ^ seed >> 32) * 0xd6e8feb86659fd93 + static_cast<std::uint64_t>(part);
    }
    DropoutMask<T>(job_.dropout, seed, 1)
        .each(0, weights.rows * weights.stride,
              [=](Index i, T factor) { memory[i] = weights.data[i] * factor; });
    return {memory, weights.rows, weights.cols, weights.stride};
  }

 private:
  const Attention<T>& job_;
  Index number_, queries_, keys_;
  Matrix<const T> mask_;
  const T* key_mask_;
};

// The division of a job into tasks. A task is a head or, where there are few heads, one of `parts`
// parts of it: part i takes blocks of queries i, i + parts, and so on. The shapes alone decide.
template <class T>
struct AttentionTasks {
  Index heads, parts;
  Index most_queries = 0, most_keys = 0;
  Nanoseconds cost = 0;
  bool are_alike;  // the tasks are the whole heads of one sequence

  // `products` is how many products each score takes part in.
  AttentionTasks(const Attention<T>& job, int products) : heads(job.sequences * job.heads) {
    constexpr Index kEnoughTasks = 32;
    constexpr Nanoseconds kPerFma = 0.15, kSoftmaxPerVector = 4, kPerHead = 200;
    const double widths =
        static_cast<double>(job.key.first.cols) + static_cast<double>(job.value.first.cols);
    const Nanoseconds per_vector = kPerFma * products * widths / 2 + kSoftmaxPerVector;
    for (Index i = 0; i < (job.starts ? job.sequences : 1); ++i) {
      const Index queries = job.starts ? job.starts[i + 1] - job.starts[i] : job.query.first.rows;
      const Index keys = job.starts ? queries : job.key.first.rows;
      most_queries = std::max(most_queries, queries);
      most_keys = std::max(most_keys, keys);
      cost += kPerHead + per_vector * vectors_in<T>(queries) * static_cast<double>(keys);
    }
    cost *= static_cast<double>(job.starts ? job.heads : heads);
    const Index most_parts = std::max<Index>(1, most_queries / (2 * kBlockQueries));
    parts = std::min(most_parts, ceil_div(kEnoughTasks, heads));
    are_alike = job.sequences == 1 && parts == 1;
  }

  // Each thread makes a Worker(job, *this), and calls it with the head and the part of each task
  // that it takes. Tasks differ in length, so threads take a few at a time until none is left.
  // If they are alike, each thread takes adjacent heads, and so prefetches only what it will read.
  template <class Worker, class Job, class... Shared>
  void run_with(const Job& job, const Shared&... shared) const {
    const Index count = heads * parts;
    const int threads = plan_tasks(cost, count);
    Queue queue(count, threads);
    run_tasks(threads, [&](int thread) {
      Worker worker(job, *this, shared...);
      if (!are_alike) return queue.each([&](Index i) { worker(i / parts, i % parts); });
      const Range own = share_of(heads, threads, thread);
      for (Index i = own.begin; i < own.end; ++i) worker(i, 0);
    });
  }

  void for_query_blocks(const Head<T>& head, Index part, const auto& body) const {
    for (Index i = part; i * kBlockQueries < head.queries(); i += parts) {
      body(block_of(head.queries(), kBlockQueries, i));
    }
  }

  void for_key_blocks(Index keys, const auto& body) const {
    constexpr Nanoseconds kLongWork = 20e6;
    for (Index i = 0; i * kBlockKeys < keys; ++i) {
      if (cost > kLongWork) check_interrupt();
      body(block_of(keys, kBlockKeys, i));
    }
  }
};

}  // namespace fastcls::inline FASTCLS_ISA
