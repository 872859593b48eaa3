// From a text to the keys of its n-grams. Characters are judged by fixed ranges, so that a newer
// Unicode cannot change a saved model's tokens.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "core/kernel.h"
#include "kernels/ngrams.h"

namespace fastcls::inline FASTCLS_ISA {

using Key = std::uint64_t;

// The part that a character has in tokens.
enum class Role : std::uint8_t {
  space,     // separates tokens
  letter,    // joins its neighbours in a word
  syllable,  // the same, and is also a feature by itself
  alone,     // is a whole token
};

struct CharacterRange {
  char32_t first, last;
  Role role;
  int since;  // the first version of the tokenizer that has this rule
};

// In rising order. Any other character beyond ASCII is a letter.
inline constexpr auto kCharacterRanges = std::to_array<CharacterRange>({
    {0x00A1, 0x00BF, Role::alone, 1},     // Latin-1 signs
    {0x00D7, 0x00D7, Role::alone, 2},     // multiplication sign
    {0x00F7, 0x00F7, Role::alone, 2},     // division sign
    {0x055A, 0x055F, Role::alone, 2},     // Armenian punctuation
    {0x0589, 0x0589, Role::alone, 2},     // Armenian full stop
    {0x060C, 0x061F, Role::alone, 1},     // Arabic punctuation
    {0x066A, 0x066D, Role::alone, 2},     // Arabic signs for numbers
    {0x06D4, 0x06D4, Role::alone, 1},     // Urdu full stop
    {0x0964, 0x0965, Role::alone, 1},     // danda
    {0x0E00, 0x109F, Role::alone, 1},     // Thai, Lao, Tibetan, Myanmar
    {0x1100, 0x11FF, Role::alone, 2},     // Hangul letters outside a syllable, used as emoticons
    {0x1200, 0x135F, Role::syllable, 2},  // Ethiopic
    {0x1360, 0x1368, Role::alone, 1},     // Ethiopic punctuation
    {0x1380, 0x166D, Role::syllable, 2},  // more Ethiopic, Cherokee, Canadian syllabics
    {0x166E, 0x166E, Role::alone, 2},     // Canadian syllabics full stop
    {0x166F, 0x167F, Role::syllable, 2},  // more Canadian syllabics
    {0x1780, 0x17FF, Role::alone, 1},     // Khmer
    {0x1800, 0x180A, Role::alone, 2},     // Mongolian punctuation
    {0x18B0, 0x18FF, Role::syllable, 2},  // more Canadian syllabics
    {0x1950, 0x1AAF, Role::alone, 2},     // Tai Le, New Tai Lue, Buginese, Tai Tham
    {0x1B00, 0x1B7F, Role::alone, 2},     // Balinese
    {0x2010, 0x2BFF, Role::alone, 1},     // punctuation, currencies, arrows, symbols
    {0x2D80, 0x2DDF, Role::syllable, 2},  // more Ethiopic
    {0x2E00, 0xA4CF, Role::alone, 1},     // Chinese, kana, Yi
    {0xA500, 0xA60C, Role::syllable, 2},  // Vai
    {0xA60D, 0xA60F, Role::alone, 2},     // Vai punctuation
    {0xA980, 0xA9FF, Role::alone, 2},     // Javanese, more Myanmar
    {0xAA60, 0xAADF, Role::alone, 2},     // more Myanmar, Tai Viet
    {0xAB00, 0xAB2F, Role::syllable, 2},  // more Ethiopic
    {0xAC00, 0xD7A3, Role::syllable, 2},  // Hangul
    {0xF900, 0xFAFF, Role::alone, 1},     // more Chinese
    {0xFE00, 0xFE6F, Role::alone, 1},     // variation selectors, vertical and small forms
    {0xFF00, 0xFFFF, Role::alone, 1},     // full-width forms
    {0x11700, 0x1174F, Role::alone, 2},   // Ahom
    {0x12000, 0x1467F, Role::alone, 2},   // cuneiform, hieroglyphs
    {0x16FE0, 0x1B2FF, Role::alone, 2},   // Tangut, Khitan, rare kana, Nushu
    {0x1F000, 0x1FBFF, Role::alone, 1},   // emoji
    {0x20000, 0x3FFFF, Role::alone, 1},   // rare Chinese
});
static_assert(std::ranges::is_sorted(kCharacterRanges, {}, &CharacterRange::last));

// `c` has been through `simplified`.
FASTCLS_INLINE Role role_of(char32_t c, int tokenizer) {
  if (c - 'a' < 26 || c - '0' < 10) return Role::letter;
  if (c < 0x80) return c == ' ' ? Role::space : Role::alone;
  const auto range = std::ranges::lower_bound(kCharacterRanges, c, {}, &CharacterRange::last);
  const bool listed = range != kCharacterRanges.end() && range->first <= c;
  return listed && range->since <= tokenizer ? range->role : Role::letter;
}

// Up to the no-break space: small letters for ASCII's capitals, and spaces for control characters.
inline constexpr auto kSimplifiedAscii = [] {
  std::array<std::uint8_t, 0xA1> table{};
  for (std::size_t c = 0; c < table.size(); ++c)
    table[c] = c <= ' ' || c >= 0x7F ? ' ' : c - 'A' < 26 ? c + ('a' - 'A') : c;
  return table;
}();

// The character that stands for `c`, which follows `previous`, or 0 if `c` is left out.
FASTCLS_INLINE char32_t simplified(char32_t c, char32_t previous, int tokenizer) {
  if (c < kSimplifiedAscii.size()) return kSimplifiedAscii[c];
  if (tokenizer == 1 || c > 0x2212) return c;
  if (c - 0x2010 < 6 || c == 0x2212 || c == 0x058A || c == 0x05BE) return '-';
  if (c - 0x2018 < 4 || c == 0x02BC || c == 0x05F3) return '\'';
  if (c - 0x201C < 4 || c == 0x05F4) return '"';
  if (c - 0x2028 < 2 || c == 0x1361 || c == 0x1680) return ' ';  // between lines, or words
  // Turkish pairs I with a dotless i, and a dotted I with i, so all four have to be one letter.
  // Case folding has made the dotted I an i and a combining dot.
  if (c == 0x0131) return 'i';
  if (c == 0x0307 && previous == 'i') return 0;
  // Greek in capitals is written without accents, so small letters lose theirs too.
  if (c - 0x03AC < 4) return U"αεηι"[c - 0x03AC];
  if (c - 0x03CA < 5) return U"ιυουω"[c - 0x03CA];
  if ((c == 0x0301 || c == 0x0308) && (previous == U'ι' || previous == U'υ')) return 0;
  return c;
}

// Reads a text in blocks, so that its memory does not depend on the text's length. With
// `kLocates`, it also notes where each n-gram stands.
template <bool kLocates>
class BasicNgramReader {
 public:
  static constexpr Index kBlock = 512, kCarried = kLongestNgram - 1;  // in characters
  static constexpr Index kLongestLine = kCarried + kBlock + 1;
  static constexpr Index kMostKeys = kLongestNgram * kLongestLine;  // in a batch

  // The places in the text of an n-gram's first and last character, other than a space.
  struct Extent {
    Index first, last;
  };

  explicit BasicNgramReader(const NgramRules& rules) : rules_(rules) {}

  // Where key i of the batch that is being visited stands.
  Extent extent(Index i) const { return extents_[i]; }

  // Calls visit(keys, count) on batches of the keys of tokens, then end_group(), and then the same
  // for the keys of characters.
  template <class Visit, class EndGroup>
  void read(const Text& text, const Visit& visit, const EndGroup& end_group) {
    const Index blocks = std::max<Index>(1, (text.length + kBlock - 1) / kBlock);
    const NgramLengths tokens = rules_.tokens, characters = rules_.characters;
    token_ = 0;
    endings_ = {};
    for (Index block = 0; block < blocks && tokens.count() > 0; ++block) {
      const Index begin = load(text, block * kBlock);
      visit(keys_.data(),
            tokens == kUsualTokens ? hash_tokens(begin, kUsualTokens) : hash_tokens(begin, tokens));
    }
    end_group();
    for (Index block = 0; block < blocks && characters.count() > 0; ++block) {
      if (blocks > 1 || tokens.count() == 0) load(text, block * kBlock);
      const bool last = block == blocks - 1;
      visit(keys_.data(),
            characters == kUsualRuns ? hash_runs(last, kUsualRuns) : hash_runs(last, characters));
    }
    end_group();
  }

 private:
  static constexpr Key kTokenSeed = 0x243f6a8885a308d3, kRunSeed = 0x13198a2e03707344;
  // The default lengths are passed as constants, so that the compiler unrolls their loops.
  static constexpr NgramLengths kUsualTokens{1, 2}, kUsualRuns{2, 5};

  static Key extend(Key hash, Key next) {
    hash = (hash ^ next) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
  }

  // Fills the line with the block from `begin` on: simplified, with single spaces, and with a space
  // at each end of the text. Before it stand the last characters of the block before, whose runs
  // reach into this one. Returns how many those are.
  Index load(const Text& text, Index begin) {
    if (++loads_ % 64 == 0) check_interrupt();
    const Index carried = begin == 0 ? 1 : std::min(length_, kCarried);
    for (Index i = 0; i < carried; ++i) line_[i] = begin == 0 ? ' ' : line_[length_ - carried + i];
    if constexpr (kLocates) {
      for (Index i = 0; i < carried; ++i)
        places_[i] = begin == 0 ? 0 : places_[length_ - carried + i];
    }
    length_ = carried;
    const Range block{begin, std::min(begin + kBlock, text.length)};
    if (text.width == 1) append<std::uint8_t>(text, block);
    if (text.width == 2) append<std::uint16_t>(text, block);
    if (text.width == 4) append<std::uint32_t>(text, block);
    if (block.end == text.length && line_[length_ - 1] != ' ') line_[length_++] = ' ';
    return carried;
  }

  template <class Point>
  void append(const Text& text, Range block) {
    const auto* points = static_cast<const Point*>(text.points);
    Index length = length_;
    char32_t previous = line_[length - 1];
    for (Index i = block.begin; i < block.end; ++i) {
      const char32_t c = simplified(points[i], previous, rules_.tokenizer);
      if (c == 0) continue;
      line_[length] = c;
      if constexpr (kLocates) places_[length] = i;
      length += c != ' ' || previous != ' ';
      previous = c;
    }
    length_ = length;
  }

  // Notes that the key at `out` is of the line's characters from `first` to `last`.
  FASTCLS_INLINE void locate_run(const Key* out, Index first, Index last) {
    if constexpr (kLocates) {
      extents_[out - keys_.data()] = {places_[first + (line_[first] == ' ')],
                                      places_[last - (line_[last] == ' ')]};
    }
  }

  // Notes that the character at `i` in the line is part of a token.
  FASTCLS_INLINE void locate_letter(Index i, bool starts_token) {
    if constexpr (kLocates) {
      if (starts_token) {
        std::shift_right(token_starts_.begin(), token_starts_.end(), 1);
        token_starts_[0] = places_[i];
      }
      token_end_ = places_[i];
    }
  }

  // Notes that the key at `out` is of the last `count` tokens.
  FASTCLS_INLINE void locate_tokens(const Key* out, int count) {
    if constexpr (kLocates) extents_[out - keys_.data()] = {token_starts_[count - 1], token_end_};
  }

  // Both write keys for the line, and return how many.
  FASTCLS_INLINE Index hash_tokens(Index begin, NgramLengths lengths) {
    Key* out = keys_.data();
    Key token = token_;
    std::array<Key, kLongestNgram> endings = endings_;
    const auto end_token = [&] {
      if (token == 0) return;
      Key ngram = token;
      for (int n = 1; n <= lengths.longest && ngram != 0; ++n) {
        if (n >= lengths.shortest) {
          locate_tokens(out, n);
          *out++ = ngram | 1;
        }
        const Key earlier = std::exchange(endings[n - 1], ngram);
        ngram = earlier ? extend(std::rotl(earlier, 23), token) : 0;
      }
      token = 0;
    };
    for (Index i = begin; i < length_; ++i) {
      const char32_t c = line_[i];
      const Role role = role_of(c, rules_.tokenizer);
      if (role == Role::space || role == Role::alone) end_token();
      if (role != Role::space) {
        locate_letter(i, token == 0);
        token = extend(token ? token : kTokenSeed, c);
      }
      if (role == Role::alone) end_token();
      if (role == Role::syllable && lengths.shortest == 1) {
        locate_run(out, i, i);
        *out++ = extend(kRunSeed, c) | 1;
      }
    }
    token_ = token;
    endings_ = endings;
    return out - keys_.data();
  }

  FASTCLS_INLINE Index hash_runs(bool ends_text, NgramLengths lengths) {
    Key* out = keys_.data();
    const Index length = length_;
    const auto hash_from = [&](Index i, Index longest) {
      Key run = extend(kRunSeed, line_[i]);
      if (lengths.shortest == 1 && line_[i] != ' ') {
        locate_run(out, i, i);
        *out++ = run | 1;
      }
      for (Index n = 2; n <= longest; ++n) {
        run = extend(run, line_[i + n - 1]);
        if (n >= lengths.shortest) {
          locate_run(out, i, i + n - 1);
          *out++ = run | 1;
        }
      }
    };
    // The runs that start in the carried characters are left to the next block.
    const Index whole = length - (ends_text ? lengths.longest - 1 : kCarried);
    Index i = 0;
    for (; i < whole; ++i) hash_from(i, lengths.longest);
    for (; ends_text && i < length; ++i) hash_from(i, length - i);
    return out - keys_.data();
  }

  NgramRules rules_;
  Index length_ = 0, loads_ = 0;
  Key token_ = 0;                             // the hash of an unfinished word
  std::array<Key, kLongestNgram> endings_{};  // the hashes of the last 1, 2, ... tokens, or 0
  std::array<char32_t, kLongestLine> line_;
  std::array<Key, kMostKeys> keys_;
  // These are for kLocates.
  std::array<Index, kLocates ? kLongestLine : 0> places_;  // in the text, of the line's characters
  std::array<Extent, kLocates ? kMostKeys : 0> extents_;   // of the keys
  std::array<Index, kLongestNgram> token_starts_{};        // in the text, from the last token back
  Index token_end_ = 0;
};

using NgramReader = BasicNgramReader<false>;

}  // namespace fastcls::inline FASTCLS_ISA
