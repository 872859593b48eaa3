#include <memory>

#include "core/kernel.h"
#include "kernels/ngrams.h"
#include "kernels/ngrams_tokenizer.h"

namespace fastcls {
namespace {

// An n-gram's amount in one text, and how often the text uses it.
struct Tally {
  float amount, uses;
};

// KeyTable needs keys that are not 0, and whose high bits are spread.
Key key_of_id(std::int32_t id) { return (static_cast<Key>(id) + 1) * 0x9e3779b97f4a7c15; }

void spread(const SpreadNgrams& job, Index t, BasicNgramReader<true>& reader) {
  const Text& text = job.texts[t];
  const Index words = job.bounds[t + 1] - job.bounds[t];
  if (words == 0) return;
  const Index* starts = job.starts.data() + job.bounds[t];
  double* out = job.out + job.bounds[t];
  std::fill_n(out, words, 0.0);
  const Scratch<Index> word_at(text.length);
  for (Index i = 0, word = 0; i < text.length; ++i) {
    while (word + 1 < words && starts[word + 1] <= i) ++word;
    word_at.data()[i] = word;
  }

  const Range entries = job.amounts[t];
  KeyTable<Tally> tallies(std::max<Index>(0, entries.end - entries.begin));
  for (Index i = entries.begin; i < entries.end; ++i) {
    auto& slot = tallies.find(key_of_id(job.amounts.ids[i]));
    slot.key = key_of_id(job.amounts.ids[i]);
    slot.value.amount += job.amounts.values[i];
  }
  // Reading the text twice takes less memory than keeping its uses.
  const auto for_uses = [&](const auto& body) {
    const auto visit = [&](const Key* keys, Index count) {
      for (Index i = 0; i < count; ++i) {
        const auto& known = job.index->table.find(keys[i] | job.index->dropped_bits);
        if (known.key != 0) body(tallies.find(key_of_id(known.value.id)).value, reader.extent(i));
      }
    };
    reader.read(text, visit, [] {});
  };
  for_uses([](Tally& tally, auto) { ++tally.uses; });
  for_uses([&](const Tally& tally, auto extent) {
    const Index first = word_at.data()[extent.first], last = word_at.data()[extent.last];
    const double share = tally.amount / (tally.uses * static_cast<double>(last - first + 1));
    for (Index word = first; word <= last; ++word) out[word] += share;
  });
}

void compute(const SpreadNgrams& job) {
  constexpr Nanoseconds kPerWord = 400;
  const Index texts = std::ssize(job.texts);
  const double mean_words =
      static_cast<double>(job.starts.size()) / static_cast<double>(std::max<Index>(1, texts));
  parallel_for(texts, kPerWord * mean_words, [&](Range own) {
    const auto reader = std::make_unique<BasicNgramReader<true>>(job.index->rules);
    for (Index t = own.begin; t < own.end; ++t) spread(job, t, *reader);
  });
}

}  // namespace

FASTCLS_KERNEL(SpreadNgrams)

}  // namespace fastcls
