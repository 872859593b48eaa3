// Bags of embedding rows, and gradients kept as merged rows. A plain lookup is CopyRows.
#pragma once

#include <bit>
#include <cstdint>

#include "core/view.h"

namespace fastcls {

enum class BagMode : std::uint8_t { sum, mean, max };

// Bag b holds ids[offsets[b]] up to the next offset, or the end, less any that equal `padding`.
struct Bags {
  Ids ids, offsets;
  Index padding;
  BagMode mode;

  Range operator[](Index bag) const {
    return {offsets[bag], bag + 1 < std::ssize(offsets) ? offsets[bag + 1] : std::ssize(ids)};
  }
};

// table (V, D), weights (one per id, or null) -> out (B, D). An empty bag gives zeros.
template <class T>
struct EmbeddingBag {
  Matrix<const T> table;
  Bags bags;
  const T* weights;
  Matrix<T> out;
};

// The positions of `ids` grouped by id, in order, less those of `padding`. A key is an id above
// position_bits(ids) bits of position. Ids are below `rows`.
struct GroupIds {
  Ids ids;
  Index rows, padding;
  std::uint64_t* keys;  // one per id; padding sorts last
  // The keys of distinct id i are from starts[i] up to starts[i + 1]. It has room for one per id
  // and one more.
  Index* starts;
  Index* distinct;
};

constexpr int position_bits(Ids ids) { return std::bit_width(ids.size()); }

// One row per distinct id: the sum over its positions p of weights[p] * grad[sources[p]].
// Without weights they are 1; without sources, p itself.
template <class T>
struct MergeRows {
  GroupIds groups;
  Matrix<const T> grad;
  const Index* sources;
  const T* weights;
  Index* ids;
  Matrix<T> rows;
};

// What MergeRows needs to turn the bags' gradient (B, D) into the table's: for sum and mean, each
// position's bag and (for mean) its weight; for max, which position won, a row of `spread` each.
// Also the gradient of the weights of a sum. Outputs that are not needed are absent.
template <class T>
struct EmbeddingBagBackward {
  Matrix<const T> table;
  Bags bags;
  Matrix<const T> grad;
  Index* sources;
  T* mean_weights;
  Matrix<T> spread;
  T* grad_weights;
};

}  // namespace fastcls
