// The n-grams of texts: runs of tokens, and runs of characters. Each is known by a 64-bit hash, its
// key. Saved models hold keys and the version of their tokenizer, so neither the hash nor the rules
// of a released version can ever change: better rules get a new version.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "core/view.h"
#include "kernels/sparse.h"

namespace fastcls {

inline constexpr int kNewestTokenizer = 2;
inline constexpr int kLongestNgram = 8;

// The lengths of the n-grams of one kind. Both are 0 if that kind is not used.
struct NgramLengths {
  int shortest, longest;

  bool operator==(const NgramLengths&) const = default;
  int count() const { return longest == 0 ? 0 : longest - shortest + 1; }
};

// Which n-grams a text has.
struct NgramRules {
  int tokenizer;
  NgramLengths tokens, characters;
};

// `length` code points of `width` bytes each: 1, 2 or 4. A text that is not ASCII must have been
// through `folded` of ops/ngrams.py.
struct Text {
  const void* points;
  Index length;
  int width;
};

// Unicode 14's default ignorable code points: the soft hyphen, spaces and joiners of no width,
// direction marks, variation selectors and the like. From version 2 on, the tokenizer drops them.
constexpr bool is_invisible(char32_t c) {
  if (c < 0x115F) return c == 0x00AD || c == 0x034F || c == 0x061C;
  if (c < 0x200B) return c <= 0x1160 || c - 0x17B4 < 2 || c - 0x180B < 5;
  if (c < 0x2070) return c <= 0x200F || c - 0x202A < 5 || c >= 0x2060;
  if (c < 0xFE00) return c == 0x3164;
  return c <= 0xFE0F || c == 0xFEFF || c == 0xFFA0 || c - 0xFFF0 < 9 || c - 0x1BCA0 < 4 ||
         c - 0x1D173 < 8 || c - 0xE0000 < 0x1000;
}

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
  void clear() { std::ranges::fill(slots_, Slot{}); }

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

// A vocabulary of `size` n-grams, whose ids count from 0.
struct NgramIndex {
  KeyTable<Ngram> table;
  NgramRules rules;
  float unknown_weight;  // of each use of an n-gram that the table lacks
  float pivot;  // unless 0, a row of n entries is multiplied by the fourth root of n / pivot
  std::uint64_t dropped_bits;  // the low bits that are set in every key, to make a file smaller
  std::int32_t size = 0;

  // A bound on the entries in the row of `text`. A character starts at most one n-gram of each kind
  // and length, a syllable is one more, and the spaces around the text add one. An id comes at most
  // once in each group.
  Index most_entries(const Text& text) const {
    const int each = rules.tokens.count() + rules.characters.count() + (text.width > 1 ? 1 : 0);
    return std::min(each * text.length + 1, Index{2} * size);
  }
};

// The n-grams that `index` lacks and at least `least` texts have, with that count. At most `most`
// are returned: the most frequent first, and equally frequent ones in the order of their first use.
struct CountNgrams {
  std::span<const Text> texts;
  const NgramIndex* index;
  Index least, most;
  std::vector<std::uint64_t>* keys;
  std::vector<Index>* counts;
};

// Sparse rows (see sparse.h) of the n-grams that `index` knows. A value is the n-gram's weight
// times 1 + log(uses), and those of tokens and of characters each have length 1. Unknown n-grams
// get no entry, but count in that length.
struct WeighNgrams {
  std::span<const Text> texts;
  const NgramIndex* index;
  std::int32_t* ids;  // room for each text's most_entries, as has `values`; only spans are written
  float* values;
  Matrix<Index> spans;  // (texts, 2)
};

// Gives the amounts of a text's n-grams to its words. An amount is shared equally among the uses of
// its n-gram, and the share of a use equally among the words that it touches.
struct SpreadNgrams {
  std::span<const Text> texts;
  const NgramIndex* index;
  SparseRows amounts;  // a row for each text, with the ids that WeighNgrams gives
  Ids starts;          // the place of each word in its text, where the word before it ends
  Ids bounds;          // text t has the words from bounds[t] up to bounds[t + 1]
  double* out;         // for each word
};

}  // namespace fastcls
