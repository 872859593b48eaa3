// The n-grams of texts: 1 and 2 tokens, and 2 to 5 characters. Each is known by a 64-bit hash, its
// key. Saved models hold keys, so the hash and the rules for tokens can never change.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "core/view.h"

namespace fastcls {

// Text i is the code points from bounds[i] up to bounds[i + 1].
struct Texts {
  const std::uint32_t* points;
  Ids bounds;

  Index size() const { return std::ssize(bounds) - 1; }
  Index length(Range texts) const { return bounds[texts.end] - bounds[texts.begin]; }
  // Each character starts at most two n-grams of tokens and four of characters.
  Index most_ngrams(Range texts) const { return 6 * length(texts); }
};

// A hash table from keys, which are never 0, to values. It is at most half full.
template <class Value>
class KeyTable {
 public:
  struct Slot {
    std::uint64_t key;
    Value value;
  };

  explicit KeyTable(Index capacity)
      : slots_(std::bit_ceil<std::uint64_t>(2 * capacity + 2)),
        shift_(std::countl_zero(slots_.size()) + 1) {}

  Index capacity() const { return std::ssize(slots_) / 2; }
  std::span<const Slot> slots() const { return slots_; }
  const Slot* home(std::uint64_t key) const { return &slots_[key >> shift_]; }
  // The slot that has `key`, or the empty one where it belongs.
  const Slot& find(std::uint64_t key) const { return slots_[position(key)]; }
  Slot& find(std::uint64_t key) { return slots_[position(key)]; }

 private:
  std::size_t position(std::uint64_t key) const {
    std::size_t i = key >> shift_;
    while (std::min(slots_[i].key, slots_[i].key ^ key) != 0) i = (i + 1) & (slots_.size() - 1);
    return i;
  }

  std::vector<Slot> slots_;
  int shift_;
};

struct Ngram {
  std::int32_t id;
  float weight;
};
using NgramIndex = KeyTable<Ngram>;

// The n-grams that at least `least` texts have, in the order of their first use, with that count.
struct CountNgrams {
  Texts texts;
  Index least;
  std::vector<std::uint64_t>* keys;
  std::vector<Index>* counts;
};

// Sparse rows (see sparse.h) of the n-grams that `index` knows. A value is the n-gram's weight
// times 1 + log(uses), and those of tokens and of characters each have length 1.
struct WeighNgrams {
  Texts texts;
  const NgramIndex* index;
  std::int32_t* ids;  // room for texts.most_ngrams, as has `values`; only the spans are written
  float* values;
  Matrix<Index> spans;  // (texts, 2)
};

}  // namespace fastcls
