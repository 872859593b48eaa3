#include "kernels/ngrams.h"

#include <cmath>

#include "core/kernel.h"

namespace fastcls {
namespace {

using Key = std::uint64_t;

constexpr Index kLongestRun = 5;  // of characters
constexpr Index kAhead = 16;      // keys in flight, to hide a miss of the cache

enum class Kind : std::uint8_t { space, letter, alone };

// Punctuation, symbols, and scripts that are written without spaces. Fixed ranges, so that a newer
// Unicode cannot change a saved model's tokens.
constexpr std::array<std::array<std::uint32_t, 2>, 14> kAlone{{
    {0x00A1, 0x00BF},    // Latin-1 signs
    {0x060C, 0x061F},    // Arabic punctuation
    {0x06D4, 0x06D4},    // Urdu full stop
    {0x0964, 0x0965},    // danda
    {0x0E00, 0x109F},    // Thai, Lao, Tibetan, Myanmar
    {0x1360, 0x1368},    // Ethiopic punctuation
    {0x1780, 0x17FF},    // Khmer
    {0x2010, 0x2BFF},    // punctuation, currencies, arrows, symbols
    {0x2E00, 0xA4CF},    // Chinese, kana, Yi
    {0xF900, 0xFAFF},    // more Chinese
    {0xFE00, 0xFE6F},    // variation selectors, vertical and small forms
    {0xFF00, 0xFFFF},    // full-width forms
    {0x1F000, 0x1FBFF},  // emoji
    {0x20000, 0x3FFFF},  // rare Chinese
}};

FASTCLS_INLINE Kind kind_of(std::uint32_t c) {
  if ((c | 0x20) - 'a' < 26 || c - '0' < 10) return Kind::letter;
  if (c <= ' ' || c - 0x7F <= 0xA0 - 0x7F) return Kind::space;
  if (c < 0x7F) return Kind::alone;
  const bool alone = std::ranges::any_of(kAlone, [=](auto r) { return r[0] <= c && c <= r[1]; });
  return alone ? Kind::alone : Kind::letter;
}

FASTCLS_INLINE Key extend(Key hash, Key next) {
  hash = (hash ^ next) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

// The keys of one text at a time: first those of tokens, then those of characters.
class Reader {
 public:
  Reader(const Texts& texts, Range share)
      : texts_(texts),
        longest_(longest(texts, share)),
        line_(longest_ + 2),
        keys_(6 * longest_ + kAhead) {}

  void read(Index text) {
    std::uint32_t* line = line_.data();  // the text between single spaces
    Index length = 0;
    line[length++] = ' ';
    Key* out = keys_.data();
    Key token = 0, previous = 0;
    const auto end_token = [&] {
      if (token == 0) return;
      *out++ = token | 1;
      if (previous) *out++ = extend(std::rotl(previous, 23), token) | 1;
      previous = std::exchange(token, 0);
    };
    for (Index i = texts_.bounds[text]; i < texts_.bounds[text + 1]; ++i) {
      const std::uint32_t c = texts_.points[i];
      const Kind kind = kind_of(c);
      if (kind != Kind::letter) end_token();
      if (kind != Kind::space) token = extend(token ? token : kTokenSeed, c);
      if (kind == Kind::alone) end_token();
      if (kind != Kind::space || line[length - 1] != ' ')
        line[length++] = kind == Kind::space ? ' ' : c;
    }
    end_token();
    if (line[length - 1] != ' ') line[length++] = ' ';
    tokens_ = out - keys_.data();

    for (Index i = 0; i + 1 < length; ++i) {
      Key run = extend(kRunSeed, line[i]);
      for (Index j = i + 1; j < std::min(length, i + kLongestRun); ++j) {
        run = extend(run, line[j]);
        *out++ = run | 1;
      }
    }
    all_ = out - keys_.data();
    std::fill_n(out, kAhead, 0);
  }

  const Key* keys() const { return keys_.data(); }
  Range tokens() const { return {0, tokens_}; }
  Range characters() const { return {tokens_, all_}; }
  Index size() const { return all_; }
  Index most() const { return 6 * longest_; }

 private:
  static constexpr Key kTokenSeed = 0x243f6a8885a308d3, kRunSeed = 0x13198a2e03707344;

  static Index longest(const Texts& texts, Range share) {
    Index most = 0;
    for (Index i = share.begin; i < share.end; ++i) most = std::max(most, texts.length({i, i + 1}));
    return most;
  }

  Texts texts_;
  Index longest_, tokens_ = 0, all_ = 0;
  Scratch<std::uint32_t> line_;
  Scratch<Key> keys_;
};

void compute(const CountNgrams& job) {
  struct Seen {
    std::int32_t last_text, count;
  };
  const Index texts = job.texts.size(), characters = job.texts.length({0, texts});
  plan_tasks(20.0 * static_cast<double>(characters), 1);  // lets go of the GIL
  // Natural text has a new n-gram for every few characters at first, and fewer later.
  KeyTable<Seen> table(std::min<Index>(characters / 4, 1 << 20));
  std::vector<Key> distinct;
  Reader reader(job.texts, {0, texts});
  for (std::int32_t text = 0; text < texts; ++text) {
    if (text % 64 == 0) check_interrupt();
    reader.read(text);
    if (const Index most = std::ssize(distinct) + reader.size(); most > table.capacity()) {
      KeyTable<Seen> larger(most);
      for (const auto& slot : table.slots()) {
        if (slot.key) larger.find(slot.key) = slot;
      }
      table = std::move(larger);
    }
    const Key* keys = reader.keys();
    for (Index i = 0; i < reader.size(); ++i) {
      __builtin_prefetch(table.home(keys[i + kAhead]));
      auto& slot = table.find(keys[i]);
      if (slot.key == 0) distinct.push_back(slot.key = keys[i]);
      slot.value.count += std::exchange(slot.value.last_text, text + 1) != text + 1;
    }
  }
  for (const Key key : distinct) {
    const Index count = table.find(key).value.count;
    if (count < job.least) continue;
    job.keys->push_back(key);
    job.counts->push_back(count);
  }
}

// Writes the distinct known n-grams among `keys`, and returns how many. `places` is scratch.
Index weigh(const NgramIndex& index, const Key* keys, Index count, std::int32_t* places,
            float* uses, std::int32_t* ids, float* values) {
  // A small hash table finds the place of an id that this text has used before.
  const auto mask = static_cast<std::uint32_t>(std::bit_ceil<std::uint64_t>(4 * count) - 1);
  std::fill_n(places, mask + 1, -1);
  std::int32_t written = 0;
  for (Index i = 0; i < count; ++i) {
    __builtin_prefetch(index.home(keys[i + kAhead]));
    const auto& slot = index.find(keys[i]);
    if (slot.key == 0) continue;
    auto at = static_cast<std::uint32_t>(slot.key >> 8) & mask;
    while (places[at] >= 0 && ids[places[at]] != slot.value.id) at = (at + 1) & mask;
    if (places[at] >= 0) {
      ++uses[places[at]];
      continue;
    }
    ids[written] = slot.value.id;
    values[written] = slot.value.weight;
    uses[written] = 1;
    places[at] = written++;
  }
  double squares = 0;
  for (Index i = 0; i < written; ++i) {
    if (uses[i] > 1) values[i] *= 1 + std::log(uses[i]);
    squares += values[i] * values[i];
  }
  const auto scale = static_cast<float>(squares > 0 ? 1 / std::sqrt(squares) : 0);
  for (Index i = 0; i < written; ++i) values[i] *= scale;
  return written;
}

void compute(const WeighNgrams& job) {
  const Index texts = job.texts.size();
  const auto length = static_cast<double>(job.texts.length({0, texts}));
  parallel_for(texts, 20 * length / static_cast<double>(std::max<Index>(1, texts)), [&](Range own) {
    Reader reader(job.texts, own);
    const Scratch<std::int32_t> places(8 * reader.most() + 1);
    const Scratch<float> uses(reader.most());
    Index end = job.texts.most_ngrams({0, own.begin});
    for (Index text = own.begin; text < own.end; ++text) {
      if (text % 64 == 63) check_interrupt();
      reader.read(text);
      job.spans[text][0] = end;
      for (const Range group : {reader.tokens(), reader.characters()}) {
        end += weigh(*job.index, reader.keys() + group.begin, group.size(), places.data(),
                     uses.data(), job.ids + end, job.values + end);
      }
      job.spans[text][1] = end;
    }
  });
}

}  // namespace

FASTCLS_KERNEL(CountNgrams)
FASTCLS_KERNEL(WeighNgrams)

}  // namespace fastcls
