#include "kernels/ngrams.h"

#include <cmath>
#include <memory>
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

struct FirstUse {
  Key key;
  Index position;  // grows along each text, and from one text to the next
};
struct Counted : FirstUse {
  Index count;
};

// Calls body(ngram, rank) on `ngrams` in order. Ranks are by falling count: a counting sort, in
// which all counts from 2^15 up are equal.
template <class Body>
void for_ranks(const CountNgrams& job, const std::vector<Counted>& ngrams, const Body& body) {
  const Index top = std::min<Index>(std::ssize(job.texts), 1 << 15);
  const auto bin = [=](const Counted& ngram) { return top - std::min(ngram.count, top); };
  std::vector<Index> next(top + 2);
  for (const Counted& ngram : ngrams) ++next[bin(ngram) + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (const Counted& ngram : ngrams) body(ngram, next[bin(ngram)]++);
}

// One text's use of an n-gram. Texts are numbered from 1.
struct Use : FirstUse {
  std::int32_t text;
};

// Counts the texts that have each n-gram, for one of `shards` parts of the keys, exactly and in
// bounded memory. When the table may grow no more, half of its keys are put off to a further pass
// over the texts. Between passes, only the n-grams that can still be among the most frequent are
// kept.
class alignas(64) NgramCounter {
 public:
  NgramCounter(const CountNgrams& job, Index characters, Index shards)
      : job_(job),
        // The limit grows with the texts, so that the number of passes is bounded.
        most_keys_(std::max<Index>(1 << 21, characters / 6) / shards),
        // Natural text has a new n-gram for every few characters at first, and fewer later.
        table_(std::min<Index>(characters / 4, 1 << 20) / shards) {}

  // Whether it needs the uses of all texts, in order, before `end_pass`.
  bool is_counting() const { return is_counting_; }
  // In the order of first use.
  std::vector<Counted>& kept() { return kept_; }

  // Counts use_at(i) for each i in [0, count), of which there are at most kMostKeys.
  FASTCLS_INLINE void add(Index count, const auto& use_at) {
    while (std::ssize(distinct_) + count >= table_.capacity()) make_room();
    // The places in the batch of this pass's keys, found without a branch.
    std::array<std::int16_t, NgramReader::kMostKeys> own;
    const Part part = part_;
    Index size = 0;
    for (Index i = 0; i < count; ++i) {
      own[size] = static_cast<std::int16_t>(i);
      size += part.has(use_at(i).key);
    }
    const auto key_of = [&](Index i) { return use_at(own[i]).key; };
    look_up(table_, size, key_of, [&](Index i, Table::Slot& slot) {
      const Use use = use_at(own[i]);
      if (slot.key == 0) distinct_.push_back({slot.key = use.key, use.position});
      slot.value.count += std::exchange(slot.value.last_text, use.text) != use.text;
    });
  }

  void end_pass() {
    keep_most_frequent();
    is_counting_ = !pending_.empty();
    if (!is_counting_) return;
    part_ = pending_.back();
    pending_.pop_back();
  }

 private:
  struct Seen {
    std::int32_t last_text, count;
  };
  using Table = KeyTable<Seen>;

  // The keys of one pass: those whose low bits, as far as `mask` covers them, are `bits`.
  struct Part {
    Key mask = 1, bits = 1;

    bool has(Key key) const { return (key & mask) == bits; }
  };

  void make_room() {
    const bool may_grow =
        table_.capacity() < std::max<Index>(most_keys_, 4 * NgramReader::kMostKeys);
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
    for_ranks(job_, kept_, [&](const Counted& ngram, Index rank) {
      if (rank < job_.most) kept_[size++] = ngram;
    });
    kept_.resize(size);
    kept_.shrink_to_fit();
  }

  const CountNgrams& job_;
  Index most_keys_;
  Table table_;
  bool is_counting_ = true;
  Part part_;
  std::vector<Part> pending_;
  std::vector<FirstUse> distinct_;  // the keys in `table_`
  std::vector<Counted> kept_;
};

// Calls body(count, use_at) for each batch of the uses in these texts. `before` is how many
// characters and texts precede them.
FASTCLS_INLINE void for_uses(const CountNgrams& job, Range texts, Index before, const auto& body) {
  constexpr Index kMostPerCharacter = 4 * Index{kLongestNgram};  // see NgramIndex::most_entries
  NgramReader reader(job.index->rules);
  for (Index t = texts.begin; t < texts.end; before += job.texts[t++].length + 1) {
    Index position = before * kMostPerCharacter;
    const auto batch = [&](const Key* keys, Index count) {
      body(count,
           [=](Index i) { return Use{{keys[i], position + i}, static_cast<std::int32_t>(t + 1)}; });
      position += count;
    };
    reader.read(job.texts[t], batch, [] {});
  }
}

// The counter that a key belongs to. The low bits choose its pass, and the high bits its slot.
Index shard_of(Key key, Index shards) {
  return static_cast<Index>((key >> 16 & 0xFFFF) * shards >> 16);
}

// Gives each counter the uses of its keys, in rounds that fit the caches. Each thread reads a run
// of texts and sorts their uses by shard, and then counts one shard's uses from all the runs.
void count_in_shards(const CountNgrams& job, std::span<std::unique_ptr<NgramCounter>> counters) {
  constexpr Index kRunCharacters = 8192;
  const int shards = static_cast<int>(counters.size());
  const Index texts = std::ssize(job.texts);
  std::vector<std::vector<std::vector<Use>>> uses(shards, std::vector<std::vector<Use>>(shards));
  std::vector<Index> starts(shards + 1), before(shards + 1);  // of each run
  while (starts.back() < texts) {
    check_interrupt();
    starts[0] = starts.back();
    before[0] = before.back();
    for (int run = 0; run < shards; ++run) {
      Index t = starts[run], end = before[run];
      while (t < texts && end < before[run] + kRunCharacters) end += job.texts[t++].length + 1;
      starts[run + 1] = t;
      before[run + 1] = end;
    }
    parallel_each(shards, kPerCharacter * kRunCharacters, [&](Index run) {
      for (std::vector<Use>& own : uses[run]) own.clear();
      for_uses(job, {starts[run], starts[run + 1]}, before[run],
               [&, own = uses[run].data()](Index count, const auto& use_at) {
                 for (Index i = 0; i < count; ++i)
                   own[shard_of(use_at(i).key, shards)].push_back(use_at(i));
               });
    });
    parallel_each(shards, kPerCharacter * kRunCharacters, [&](Index shard) {
      for (int run = 0; run < shards && counters[shard]->is_counting(); ++run) {
        const std::vector<Use>& own = uses[run][shard];
        for (Index first = 0; first < std::ssize(own); first += NgramReader::kMostKeys) {
          counters[shard]->add(std::min<Index>(NgramReader::kMostKeys, std::ssize(own) - first),
                               [batch = &own[first]](Index i) { return batch[i]; });
        }
      }
    });
  }
}

void compute(const CountNgrams& job) {
  const Index characters = total_length(job.texts), texts = std::ssize(job.texts);
  // All uses in a run of texts are held at once, so a very long text is counted as it is read.
  constexpr Index kLongestText = 1 << 17, kLeastPerShard = 1 << 16, kMostShards = 64;
  const bool any_long =
      std::ranges::any_of(job.texts, [](const Text& text) { return text.length > kLongestText; });
  const Nanoseconds cost = kPerCharacter * static_cast<double>(characters);
  const int shards =
      plan_tasks(cost, any_long ? 1 : std::min(kMostShards, characters / kLeastPerShard));
  const Nanoseconds per_shard = cost / shards / 4;  // for making a table, or reading it out

  std::vector<std::unique_ptr<NgramCounter>> counters(shards);
  parallel_each(shards, per_shard, [&](Index i) {
    counters[i] = std::make_unique<NgramCounter>(job, characters, shards);
  });
  while (
      std::ranges::any_of(counters, [](const auto& counter) { return counter->is_counting(); })) {
    if (shards > 1) {
      count_in_shards(job, counters);
    } else {
      for_uses(job, {0, texts}, 0, [&counter = *counters[0]](Index count, const auto& use_at) {
        counter.add(count, use_at);
      });
    }
    parallel_each(shards, per_shard, [&](Index i) {
      if (counters[i]->is_counting()) counters[i]->end_pass();
    });
  }

  for (Index apart = 1; apart < shards; apart *= 2) {
    parallel_each(ceil_div(shards - apart, 2 * apart), per_shard, [&](Index pair) {
      std::vector<Counted>& into = counters[2 * apart * pair]->kept();
      const std::vector<Counted> a = std::exchange(into, {});
      const std::vector<Counted> b = std::exchange(counters[2 * apart * pair + apart]->kept(), {});
      into.reserve(a.size() + b.size());
      std::ranges::merge(a, b, std::back_inserter(into), {}, &Counted::position,
                         &Counted::position);
    });
  }
  const std::vector<Counted>& kept = counters[0]->kept();
  const Index size = std::min(std::ssize(kept), job.most);
  job.keys->resize(size);
  job.counts->resize(size);
  for_ranks(job, kept, [&](const Counted& ngram, Index rank) {
    if (rank >= size) return;
    (*job.keys)[rank] = ngram.key;
    (*job.counts)[rank] = ngram.count;
  });
}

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
