#include "kernels/ngrams.h"

#include <limits>

#include "bindings/call.h"
#include "core/allocator.h"

namespace fastcls {
namespace {

constexpr Check check("ngrams");
constexpr Index kMostIds = std::numeric_limits<std::int32_t>::max();
constexpr Index kLongestText = 1 << 26;  // keeps the positions within one text to 32 bits

Texts read_texts(Array& points, Array& bounds) {
  if (points.type() != NPY_UINT32) check.wrong_type("points", points, "uint32");
  points.convert(NPY_UINT32, true);
  const Ids ends = check.indices("bounds", bounds, {"the texts have", points.size() + 1, "bounds"});
  if (ends.empty() || std::ssize(ends) > kMostIds || !std::ranges::is_sorted(ends))
    check.fail("bounds must rise, and number from 1 to ", kMostIds);
  const Texts texts{points.data<std::uint32_t>(), ends};
  for (Index i = 0; i < texts.size(); ++i) {
    if (const Index length = texts.length({i, i + 1}); length > kLongestText)
      check.fail("text ", i, " has ", length, " characters, past the limit of ", kLongestText);
  }
  return texts;
}

template <class T>
Array to_array(const std::vector<T>& values) {
  Array out = Array::empty<Index>({std::ssize(values)});
  std::ranges::copy(values, out.data<T>());
  return out;
}

std::pair<Array, Array> count_ngrams(Array points, Array bounds, Index least) {
  std::vector<std::uint64_t> keys;
  std::vector<Index> counts;
  launch(CountNgrams{read_texts(points, bounds), least, &keys, &counts});
  return {to_array(keys), to_array(counts)};
}

// The ids of keys, which count from 0 in the order that they were added.
struct Vocabulary {
  NgramIndex index;
  std::int32_t size = 0;
};

// Returns false, and adds nothing, if there is no room. The slots never move, since another thread
// may be reading them.
bool add_keys(Vocabulary& known, Array keys, Array weights) {
  check.shape("weights", weights, {keys.size()});
  const Index total = known.size + keys.size();
  if (total > kMostIds) check.fail(total, " keys are past the limit of ", kMostIds);
  if (total > known.index.capacity()) return false;
  const Ids given = check.integers("keys", keys);
  const auto* weight = weights.dense<float>();
  for (Index i = 0; i < keys.size(); ++i) {
    const auto key = static_cast<std::uint64_t>(given[i]);
    known.index.find(key) = {key, {known.size++, weight[i]}};
  }
  return true;
}

Vocabulary make_vocabulary(const Array& keys, const Array& weights) {
  constexpr double kMostBytesPerKey = 64;
  check.shape("weights", weights, {keys.size()});
  check_size(kMostBytesPerKey * static_cast<double>(keys.size()));
  Vocabulary known{NgramIndex(std::min(keys.size(), kMostIds))};
  add_keys(known, keys, weights);
  return known;
}

Array absent_keys(const Vocabulary& known, Array keys) {
  const Ids given = check.integers("keys", keys);
  std::vector<Index> positions;
  for (Index i = 0; i < std::ssize(given); ++i) {
    if (known.index.find(static_cast<std::uint64_t>(given[i])).key == 0) positions.push_back(i);
  }
  return to_array(positions);
}

std::tuple<Array, Array, Array> weigh_ngrams(const Vocabulary& known, Array points, Array bounds) {
  const Texts texts = read_texts(points, bounds);
  const Index room = texts.most_ngrams({0, texts.size()});
  Array ids = Array::empty({room}, NPY_INT32), values = Array::empty<float>({room});
  Array spans = Array::empty<Index>({texts.size(), 2});
  launch(WeighNgrams{texts, &known.index, ids.data<std::int32_t>(), values.data<float>(),
                     spans.out<Index>()});
  return {ids, values, spans};
}

const Bindings bindings([](py::module_& m) {
  m.def("count_ngrams", &count_ngrams, "points"_a, "bounds"_a, "least"_a);
  py::class_<Vocabulary>(m, "NgramIndex")
      .def(py::init(&make_vocabulary), "keys"_a, "weights"_a)
      .def("add", &add_keys, "keys"_a, "weights"_a)
      .def("absent", &absent_keys, "keys"_a)
      .def("weigh", &weigh_ngrams, "points"_a, "bounds"_a);
});

}  // namespace
}  // namespace fastcls
