#include "kernels/ngrams.h"

#include <cmath>
#include <numeric>

#include "core/kernel.h"
#include "kernels/ngrams_tokenizer.h"

namespace fastcls {
namespace {

constexpr Nanoseconds kPerCharacter = 20;
constexpr Index kAhead = 16;  // slots of a table that are being fetched, to hide cache misses

Index total_length(std::span<const Text> texts) {
  Index length = 0;
  for (const Text& text : texts) length += text.length;
  return length;
}

// Calls body(i, slot) with the slot of key_of(i), for each i in [0, count).
template <class Table, class KeyOf, class Body>
FASTCLS_INLINE void look_up(Table& table, Index count, const KeyOf& key_of, const Body& body) {
  for (Index i = 0; i < std::min(count, kAhead); ++i) __builtin_prefetch(table.home(key_of(i)));
  for (Index i = 0; i < count; ++i) {
    __builtin_prefetch(table.home(key_of(std::min(i + kAhead, count - 1))));
    body(i, table.find(key_of(i)));
  }
}

// Counts the texts that have each n-gram, exactly and in bounded memory. When the table may grow no
// more, half of its keys are put off to a further pass over the texts. Between passes, only the
// n-grams that can still be among the most frequent are kept.
class NgramCounter {
 public:
  explicit NgramCounter(const CountNgrams& job)
      : job_(job),
        characters_(total_length(job.texts)),
        // Natural text has a new n-gram for every few characters at first, and fewer later.
        table_(std::min<Index>(characters_ / 4, 1 << 20)) {}

  void run() {
    plan_tasks(kPerCharacter * static_cast<double>(characters_), 1);  // releases the GIL
    while (!pending_.empty()) {
      part_ = pending_.back();
      pending_.pop_back();
      count_part();
      keep_most_frequent();
    }
    job_.keys->resize(kept_.size());
    job_.counts->resize(kept_.size());
    for_ranks([&](const Counted& ngram, Index rank) {
      (*job_.keys)[rank] = ngram.key;
      (*job_.counts)[rank] = ngram.count;
    });
  }

 private:
  struct Seen {
    std::int32_t last_text, count;
  };
  using Table = KeyTable<Seen>;

  struct FirstUse {
    Key key;
    Index position;  // among all n-grams of all texts
  };
  struct Counted : FirstUse {
    Index count;
  };

  // The keys of one pass: those whose low bits, as far as `mask` covers them, are `bits`.
  struct Part {
    Key mask = 1, bits = 1;

    bool has(Key key) const { return (key & mask) == bits; }
  };

  void count_part() {
    NgramReader reader(job_.index->rules);
    Index position = 0;
    std::int32_t number = 0;  // of the text, from 1
    const auto count_batch = [&](const Key* keys, Index count) {
      while (std::ssize(distinct_) + count >= table_.capacity()) make_room();
      // The places in the batch of this pass's keys, found without a branch.
      std::array<std::int16_t, NgramReader::kMostKeys> own;
      const Part part = part_;
      Index size = 0;
      for (Index i = 0; i < count; ++i) {
        own[size] = static_cast<std::int16_t>(i);
        size += part.has(keys[i]);
      }
      const auto key_of = [&](Index i) { return keys[own[i]]; };
      look_up(table_, size, key_of, [&](Index i, Table::Slot& slot) {
        if (slot.key == 0) distinct_.push_back({slot.key = key_of(i), position + own[i]});
        slot.value.count += std::exchange(slot.value.last_text, number) != number;
      });
      position += count;
    };
    for (const Text& text : job_.texts) {
      ++number;
      reader.read(text, count_batch, [] {});
    }
  }

  void make_room() {
    // The limit grows with the texts, so that the number of passes is bounded.
    const bool may_grow = table_.capacity() < std::max<Index>(1 << 21, characters_ / 6);
    if (!may_grow) {
      const Key next_bit = part_.mask + 1;
      part_.mask |= next_bit;
      pending_.push_back({part_.mask, part_.bits | next_bit});
      std::erase_if(distinct_, [&](const FirstUse& use) { return !part_.has(use.key); });
    }
    std::vector<Table::Slot> staying;
    staying.reserve(distinct_.size());
    for (const Table::Slot& slot : table_.slots()) {
      if (part_.has(slot.key)) staying.push_back(slot);
    }
    if (may_grow) {
      table_ = Table(table_.capacity());  // which has room for twice as many
    } else {
      table_.clear();
    }
    for (const Table::Slot& slot : staying) table_.find(slot.key) = slot;
    distinct_.reserve(table_.capacity());
  }

  // Merges this pass's n-grams into `kept_`, which stays in the order of first use.
  void keep_most_frequent() {
    const std::vector<Counted> earlier = std::exchange(kept_, {});
    kept_.reserve(earlier.size() + distinct_.size());
    auto next = earlier.begin();
    const auto key_of = [&](Index i) { return distinct_[i].key; };
    look_up(table_, std::ssize(distinct_), key_of, [&](Index i, const Table::Slot& slot) {
      if (slot.value.count < job_.least || job_.index->table.find(slot.key).key != 0) return;
      while (next != earlier.end() && next->position < distinct_[i].position)
        kept_.push_back(*next++);
      kept_.push_back({distinct_[i], slot.value.count});
    });
    kept_.insert(kept_.end(), next, earlier.end());
    distinct_.clear();
    if (!pending_.empty()) table_.clear();
    if (std::ssize(kept_) <= job_.most) return;
    Index size = 0;
    for_ranks([&](const Counted& ngram, Index rank) {
      if (rank < job_.most) kept_[size++] = ngram;
    });
    kept_.resize(size);
    kept_.shrink_to_fit();
  }

  // Calls body(ngram, rank) on `kept_` in order. Ranks are by falling count: a counting sort, in
  // which all counts from 2^15 up are equal.
  template <class Body>
  void for_ranks(const Body& body) {
    const Index top = std::min<Index>(std::ssize(job_.texts), 1 << 15);
    const auto bin = [=](const Counted& ngram) { return top - std::min(ngram.count, top); };
    std::vector<Index> next(top + 2);
    for (const Counted& ngram : kept_) ++next[bin(ngram) + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    for (const Counted& ngram : kept_) body(ngram, next[bin(ngram)]++);
  }

  const CountNgrams& job_;
  Index characters_;
  Table table_;
  Part part_;
  std::vector<Part> pending_{Part{}};
  std::vector<FirstUse> distinct_;  // the keys in `table_`
  std::vector<Counted> kept_;
};

void compute(const CountNgrams& job) { NgramCounter(job).run(); }

// The slots of a small hash table for a row of so many entries.
Index slots_for(Index entries) {
  return static_cast<Index>(std::bit_ceil<std::uint64_t>(2 * entries + 1));
}

// Turns the weights of one group of n-grams into its values. `squares` is the unknown n-grams'
// part of the squared length.
void scale_to_unit_length(float* values, const float* uses, Index count, double squares) {
  for (Index i = 0; i < count; ++i) {
    if (uses[i] > 1) values[i] *= 1 + std::log(uses[i]);
    squares += values[i] * values[i];
  }
  const auto scale = static_cast<float>(squares > 0 ? 1 / std::sqrt(squares) : 0);
  for (Index i = 0; i < count; ++i) values[i] *= scale;
}

// Writes the row of `text` and returns its length. `places` and `uses` are scratch.
Index weigh(const NgramIndex& index, const Text& text, NgramReader& reader, std::int32_t* places,
            float* uses, std::int32_t* ids, float* values) {
  // `places` is a hash table that finds where in the row an n-gram has been written.
  const Index mask = slots_for(index.most_entries(text)) - 1;
  std::fill_n(places, mask + 1, -1);
  std::int32_t group = 0, written = 0;  // where the current group starts and ends in the row
  Index unknown = 0;                    // uses in the current group of n-grams that the index lacks
  const auto add_batch = [&](const Key* keys, Index count) {
    const std::int32_t begin = group;
    std::int32_t end = written;
    const auto key_of = [keys, dropped = index.dropped_bits](Index i) { return keys[i] | dropped; };
    look_up(index.table, count, key_of, [&](Index, const KeyTable<Ngram>::Slot& slot) {
      if (slot.key == 0) {
        ++unknown;
        return;
      }
      // Places in the earlier group count as empty.
      Index at = static_cast<Index>(slot.key >> 32) & mask;
      while (places[at] >= begin && ids[places[at]] != slot.value.id) at = (at + 1) & mask;
      if (places[at] >= begin) {
        ++uses[places[at]];
        return;
      }
      ids[end] = slot.value.id;
      values[end] = slot.value.weight;
      uses[end] = 1;
      places[at] = end++;
    });
    written = end;
  };
  reader.read(text, add_batch, [&] {
    const double weight = index.unknown_weight;
    scale_to_unit_length(values + group, uses + group, written - group,
                         static_cast<double>(std::exchange(unknown, 0)) * weight * weight);
    group = written;
  });
  if (index.pivot > 0) {
    const float scale = std::sqrt(std::sqrt(static_cast<float>(written) / index.pivot));
    for (Index i = 0; i < written; ++i) values[i] *= scale;
  }
  return written;
}

void compute(const WeighNgrams& job) {
  const NgramIndex& index = *job.index;
  const Index texts = std::ssize(job.texts);
  const double mean_length =
      static_cast<double>(total_length(job.texts)) / static_cast<double>(std::max<Index>(1, texts));
  parallel_for(texts, kPerCharacter * mean_length, [&](Range own) {
    Index end = 0, longest_row = 0;
    for (Index i = 0; i < own.begin; ++i) end += index.most_entries(job.texts[i]);
    for (Index i = own.begin; i < own.end; ++i)
      longest_row = std::max(longest_row, index.most_entries(job.texts[i]));
    const Scratch<std::int32_t> places(slots_for(longest_row));
    const Scratch<float> uses(longest_row);
    NgramReader reader(index.rules);
    for (Index i = own.begin; i < own.end; ++i) {
      job.spans[i][0] = end;
      end += weigh(index, job.texts[i], reader, places.data(), uses.data(), job.ids + end,
                   job.values + end);
      job.spans[i][1] = end;
    }
  });
}

}  // namespace

FASTCLS_KERNEL(CountNgrams)
FASTCLS_KERNEL(WeighNgrams)

}  // namespace fastcls
