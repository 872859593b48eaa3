#include "kernels/ngrams.h"

#include <pybind11/typing.h>

#include <limits>

#include "bindings/call.h"
#include "bindings/sparse.h"
#include "core/allocator.h"

namespace fastcls {
namespace {

constexpr Check check("ngrams");
constexpr Index kMostTexts = std::numeric_limits<std::int32_t>::max();
constexpr Index kMostKeys = 1 << 29;  // keeps the positions within one row to 32 bits

using Strings = py::typing::List<py::str>;

// Views of the strings' own memory. The tuple keeps them alive if another thread changes the list.
class Texts {
 public:
  explicit Texts(const Strings& strings) : strings_(strings) {
    if (strings_.size() > kMostTexts) check.fail("there are over ", kMostTexts, " texts");
    views_.reserve(strings_.size());
    for (const py::handle item : strings_) {
      PyObject* text = item.ptr();
      if (!PyUnicode_Check(text)) {
        check.fail<py::type_error>("texts[", views_.size(), "] is of type ", Py_TYPE(text)->tp_name,
                                   ", but must be a string");
      }
      const Index length = PyUnicode_GetLength(text);  // on Python 3.11, also readies its data
      if (length < 0) throw py::error_already_set();
      views_.push_back({PyUnicode_DATA(text), length, static_cast<int>(PyUnicode_KIND(text))});
    }
  }

  std::span<const Text> views() const { return views_; }

 private:
  py::tuple strings_;
  std::vector<Text> views_;
};

// The step before NFKC. It drops invisible characters, so that those around them can compose. It
// also narrows full-width ASCII, as NFKC would: Python's is several times quicker on a text that
// it need not change, and most Chinese texts have no other character for it to change.
py::str prenormalize(const py::str& text, int tokenizer) {
  const Index length = PyUnicode_GetLength(text.ptr());
  if (length < 0) throw py::error_already_set();
  const void* points = PyUnicode_DATA(text.ptr());
  const auto width = PyUnicode_KIND(text.ptr());
  const Scratch<Py_UCS4> kept(length);
  Index size = 0;
  bool narrowed = false;
  for (Index i = 0; i < length; ++i) {
    const Py_UCS4 c = PyUnicode_READ(width, points, i);
    const bool wide = c >= 0xFF01 && c <= 0xFF5E;
    narrowed |= wide;
    if (tokenizer == 1 || !is_invisible(c)) kept.data()[size++] = wide ? c - 0xFF01 + '!' : c;
  }
  if (size == length && !narrowed) return text;
  PyObject* changed = PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, kept.data(), size);
  if (!changed) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(changed);
}

// A kernel may read the index without the GIL. For that time it holds a copy of the pointer.
struct Vocabulary {
  std::shared_ptr<NgramIndex> index;
};

// Returns false, and adds nothing, if there is no room or a kernel is reading the index.
bool add_keys(Vocabulary& known, Array keys, Array weights) {
  NgramIndex& index = *known.index;
  check.shape("weights", weights, {keys.size()});
  if (keys.size() >= index.table.capacity()) return false;
  // Converting may let other threads run, so it comes before the look at the index's state.
  const Ids given = check.integers("keys", keys);
  const auto* weight = weights.dense<float>();
  const Index total = index.size + keys.size();
  if (total >= index.table.capacity() || total > kMostKeys || known.index.use_count() > 1)
    return false;
  for (Index i = 0; i < keys.size(); ++i) {
    const auto key = static_cast<std::uint64_t>(given[i]);
    index.table.find(key) = {key, {index.size++, weight[i]}};
  }
  return true;
}

NgramLengths read_lengths(const char* name, const std::optional<std::pair<int, int>>& given) {
  if (!given) return {0, 0};
  const auto [shortest, longest] = *given;
  if (shortest < 1 || shortest > longest || longest > kLongestNgram)
    check.fail(name, " is (", shortest, ", ", longest, "), but must rise within 1 to ",
               kLongestNgram);
  return {shortest, longest};
}

Vocabulary make_vocabulary(const Array& keys, const Array& weights, int tokenizer,
                           const std::optional<std::pair<int, int>>& word_ngrams,
                           const std::optional<std::pair<int, int>>& char_ngrams,
                           float unknown_weight, float pivot, int key_bits) {
  constexpr double kMostBytesPerKey = 64;
  if (tokenizer < 1 || tokenizer > kNewestTokenizer)
    check.fail("tokenizer is ", tokenizer, ", but must be from 1 to ", kNewestTokenizer);
  if (key_bits < 32 || key_bits > 64)
    check.fail("key_bits is ", key_bits, ", but must be from 32 to 64");
  const std::uint64_t dropped_bits = (std::uint64_t{1} << (64 - key_bits)) - 1;
  check.shape("weights", weights, {keys.size()});
  if (keys.size() > kMostKeys) check.fail(keys.size(), " keys are past the limit of ", kMostKeys);
  check_size(kMostBytesPerKey * static_cast<double>(keys.size()));
  const NgramRules rules{tokenizer, read_lengths("word_ngrams", word_ngrams),
                         read_lengths("char_ngrams", char_ngrams)};
  Vocabulary known{std::make_shared<NgramIndex>(
      NgramIndex{KeyTable<Ngram>(keys.size()), rules, unknown_weight, pivot, dropped_bits})};
  add_keys(known, keys, weights);
  return known;
}

template <class T>
Array to_array(const std::vector<T>& values) {
  Array out = Array::empty<Index>({std::ssize(values)});
  std::ranges::copy(values, out.data<T>());
  return out;
}

std::pair<Array, Array> count_ngrams(const Vocabulary& known, const Strings& strings, Index least,
                                     Index most) {
  if (most < 0) check.fail("most is ", most, ", but must not be negative");
  const std::shared_ptr<const NgramIndex> index = known.index;
  const Texts texts(strings);
  std::vector<std::uint64_t> keys;
  std::vector<Index> counts;
  launch(CountNgrams{texts.views(), index.get(), least, most, &keys, &counts});
  return {to_array(keys), to_array(counts)};
}

std::tuple<Array, Array, Array> weigh_ngrams(const Vocabulary& known, const Strings& strings) {
  const std::shared_ptr<const NgramIndex> index = known.index;
  const Texts texts(strings);
  Index room = 0;
  for (const Text& text : texts.views()) room += index->most_entries(text);
  Array ids = Array::empty({room}, NPY_INT32), values = Array::empty<float>({room});
  Array spans = Array::empty<Index>({std::ssize(texts.views()), 2});
  launch(WeighNgrams{texts.views(), index.get(), ids.data<std::int32_t>(), values.data<float>(),
                     spans.out<Index>()});
  return {ids, values, spans};
}

Array spread_ngrams(const Vocabulary& known, const Strings& strings, Array ids, Array amounts,
                    Array spans, Array starts, Array bounds) {
  const std::shared_ptr<const NgramIndex> index = known.index;
  const Texts texts(strings);
  const Index count = std::ssize(texts.views()), words = starts.size();
  check.shape("spans", spans, {count, 2});
  check.shape("bounds", bounds, {count + 1});
  const SparseRows rows = read_sparse_rows(check, index->size, ids, amounts, spans);
  const Ids firsts = check.integers("bounds", bounds);
  if (firsts.front() != 0 || firsts.back() != words || !std::ranges::is_sorted(firsts))
    check.fail("bounds must rise from 0 to ", words, ", the number of starts");
  Array out = Array::empty<double>({words});
  launch(SpreadNgrams{texts.views(), index.get(), rows, check.integers("starts", starts), firsts,
                      out.data<double>()});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.def("prenormalize", &prenormalize, "text"_a, "tokenizer"_a);
  py::class_<Vocabulary>(m, "NgramIndex")
      .def(py::init(&make_vocabulary), "keys"_a, "weights"_a, "tokenizer"_a,
           "word_ngrams"_a = std::pair(1, 2), "char_ngrams"_a = std::pair(2, 5),
           "unknown_weight"_a = 0, "pivot"_a = 0, "key_bits"_a = 64)
      .def("add", &add_keys, "keys"_a, "weights"_a)
      .def("count_new", &count_ngrams, "texts"_a, "least"_a, "most"_a)
      .def("weigh", &weigh_ngrams, "texts"_a)
      .def("spread", &spread_ngrams, "texts"_a, "ids"_a, "amounts"_a, "spans"_a, "starts"_a,
           "bounds"_a);
});

}  // namespace
}  // namespace fastcls
