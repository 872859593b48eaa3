#include "kernels/random.h"

#include "bindings/call.h"
#include "bindings/channels_last.h"

namespace fastcls {
namespace {

// Fills y, which is dense and may be x.
void dropout_into(const Array& x, const Array& y, double p, std::uint64_t seed) {
  constexpr Check check("dropout");
  check.probability("p", p);
  check.floating("input", x, [&]<class T>(T) {
    if (x.size() == 0) return;
    const bool channels_last = y.prefers_channels_last();
    Array in_order = channels_last ? pixel_rows(x) : x;
    const Index sample = x.ndim() > 2 ? x.size() / x.dim(0) : 1;
    launch(
        Dropout<T>{in_order.span<T>(), y.data<T>(), p, seed, sample, channels_last ? x.dim(1) : 1});
  });
}

Array dropout(const Array& x, double p, std::uint64_t seed) {
  Array y = empty_in_layout_of(x);
  dropout_into(x, y, p, seed);
  return y;
}

void dropout_in_place(const Array& x, double p, std::uint64_t seed) {
  Check("dropout").writable("the tensor", x);
  is_dense(x) && PyArray_ISBEHAVED(x.get()) ? dropout_into(x, x, p, seed)
                                            : x.assign(dropout(x, p, seed));
}

// The elements of an array that a kernel is to write in place.
template <class T>
std::span<T> in_place(Check check, const Array& out) {
  check.writable("out", out);
  if (!PyArray_ISCARRAY(out.get()))
    check.fail("out must be contiguous, aligned and in native order");
  return {out.data<T>(), static_cast<std::size_t>(out.size())};
}

std::span<std::uint32_t> twister_state(const Array& state) {
  constexpr Check check("a generator");
  if (state.type() != NPY_UINT32) check.wrong_type("the state", state, "uint32");
  check.shape("the state", state, {Twister::kKeyWords + 1});
  return in_place<std::uint32_t>(check, state);
}

// Seeds a Mersenne Twister as PyTorch's and std::mt19937 are seeded.
void seed_twister(const Array& state, std::uint32_t seed) {
  const std::span words = twister_state(state);
  words[0] = seed;
  for (std::uint32_t i = 1; i < Twister::kKeyWords; ++i)
    words[i] = 1812433253U * (words[i - 1] ^ (words[i - 1] >> 30)) + i;
  words[Twister::kKeyWords] = Twister::kKeyWords;
}

// Draws `count` int64 of 32 random bits each. The GIL is kept, so threads may share a state.
Array random_words(const Array& state, Index count) {
  constexpr Check check("a generator");
  const std::span words = twister_state(state);
  if (words.back() > Twister::kKeyWords) check.fail("the state's position is past its key");
  if (count < 0) check.fail("cannot draw ", count, " numbers");
  Array out = Array::empty<Index>({count});
  launch(Twister{words.data(), {out.data<Index>(), static_cast<std::size_t>(count)}});
  return out;
}

void uniform(Array words, const Array& out, double low, double high) {
  constexpr Check check("uniform");
  check.floating("out", out, [&]<class T>(T) {
    check.shape("words", words, {out.size() * Uniform<T>::kWords});
    launch(Uniform<T>{check.integers("words", words), in_place<T>(check, out), static_cast<T>(low),
                      static_cast<T>(high)});
  });
}

void box_muller(const Array& out, double mean, double deviation) {
  constexpr Check check("box_muller");
  check.floating("out", out, [&]<class T>(T) {
    launch(BoxMuller<T>{in_place<T>(check, out), static_cast<T>(mean), static_cast<T>(deviation)});
  });
}

Array permutation(Array draws) {
  const Ids values = Check("randperm").integers("draws", draws);
  Array out = Array::empty<Index>({std::ssize(values) + 1});
  launch(Permutation{values, {out.data<Index>(), values.size() + 1}});
  return out;
}

const Bindings bindings([](py::module_& m) {
  m.def("dropout", &dropout, "x"_a, "p"_a, "seed"_a);
  m.def("dropout_in_place", &dropout_in_place, "x"_a, "p"_a, "seed"_a);
  m.def("seed_twister", &seed_twister, "state"_a, "seed"_a);
  m.def("random_words", &random_words, "state"_a, "count"_a);
  m.def("uniform", &uniform, "words"_a, "out"_a, "low"_a, "high"_a);
  m.def("box_muller", &box_muller, "out"_a, "mean"_a, "deviation"_a);
  m.def("permutation", &permutation, "draws"_a);
});

}  // namespace
}  // namespace fastcls
