// Scaled dot-product attention: output = dropout(softmax(scale query key' + mask)) value, for each
// head of each sequence. Scores exist only a block at a time, so memory is linear in the length.
#pragma once

#include <cstdint>

#include "core/view.h"
#include "kernels/precision.h"

namespace fastcls {

// An array of shape (sequences, heads, rows, cols) with contiguous rows. Null data means "absent".
template <class T>
struct Heads {
  Matrix<T> first;
  Index sequence_step = 0, head_step = 0;
  Index group = 1;  // how many adjacent heads of the queries share each of these heads

  Matrix<T> at(Index sequence, Index head) const {
    Matrix<T> own = first;
    if (group > 1) head /= group;
    own.data = advance(own.data, sequence * sequence_step + head * head_step);
    return own;
  }
};

// For L queries and S keys of width D, and values of width V. A query that sees no key gives zeros.
template <class T>
struct Attention {
  Index sequences, heads;
  Heads<const T> query, key, value;  // (L, D), (S, D) and (S, V)
  Heads<const T> mask;               // (L, S), added to the scores; may be absent
  Heads<const T> key_mask;           // (1, S), added to every query's scores too; may be absent
  // If not null, the sequences are packed end to end, and have no masks: the queries and keys of
  // sequence i are the rows from starts[i] to starts[i + 1].
  const Index* starts;
  bool causal;  // query i sees only the keys up to i
  T scale;
  double dropout;
  std::uint64_t seed;
  Heads<T> output;  // (L, V)
  // Each (L, 1): the log-sum-exp of a query's scores, and what rounding took from it. That matters
  // where a mask such as -1e9 lies on every key of a query.
  Heads<T> log_sum, log_sum_error;
  Precision precision = Precision::full;
};

// The gradients of `forward`, whose results are read here; its log_sum_error may be absent.
// There is a gradient for each head of the queries, even where heads share a key or a mask.
template <class T>
struct AttentionBackward {
  Attention<T> forward;
  Heads<const T> grad_output;
  Heads<T> grad_query, grad_key, grad_value;
  Heads<T> grad_mask;  // may be absent
};

}  // namespace fastcls
