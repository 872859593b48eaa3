#include "kernels/random.h"

#include <cmath>
#include <numbers>

#include "core/kernel.h"

namespace fastcls {
namespace {

// The output function of SplitMix64.
std::uint64_t mix64(std::uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

// MurmurHash3's finaliser, with half of the key entering between its two rounds.
FASTCLS_INLINE std::uint32_t mix32(std::uint32_t counter, std::uint64_t key) {
  std::uint32_t x = counter + static_cast<std::uint32_t>(key);
  x = (x ^ x >> 16) * 0x85ebca6b + static_cast<std::uint32_t>(key >> 32);
  x = (x ^ x >> 13) * 0xc2b2ae35;
  return x ^ x >> 16;
}

// A plain loop that the compiler vectorises: the mask is then the same for every dtype and
// instruction set.
template <class T>
void compute(const Dropout<T>& job) {
  constexpr Index kBlock = 2048;
  const Index n = std::ssize(job.x);
  const auto threshold = static_cast<std::uint32_t>(std::min(job.p * 0x1p32, 0x1p32 - 1));
  const T scale = job.p < 1 ? static_cast<T>(1 / (1 - job.p)) : 0;
  parallel_each(ceil_div(n, kBlock), 1.2 * vectors_in<T>(kBlock), [&](Index block) {
    const std::uint64_t key = mix64(mix64(job.seed) + block * 0x9e3779b97f4a7c15);
    const T* x = job.x.data() + block * kBlock;
    T* y = job.y + block * kBlock;
    const auto count = static_cast<std::uint32_t>(block_of(n, kBlock, block).size());
    const T kept = scale;
#pragma omp simd
    for (std::uint32_t i = 0; i < count; ++i)
      y[i] = x[i] * (mix32(i, key) >= threshold ? kept : T(0));
  });
}

template <class T>
void compute(const Uniform<T>& job) {
  using Integer = typename FloatFormat<T>::Bits;
  constexpr Index kSteps = Index{1} << std::numeric_limits<T>::digits;
  const Index* words = job.words.data();
  T* out = job.out.data();
  const T low = job.low, high = job.high;
  const Index n = std::ssize(job.out);
#pragma omp simd
  for (Index i = 0; i < n; ++i) {
    const Index bits = Uniform<T>::kWords == 1 ? words[i] : words[2 * i] << 32 | words[2 * i + 1];
    const auto step = static_cast<std::make_signed_t<Integer>>(bits & (kSteps - 1));
    const T value = static_cast<T>(step) / kSteps * (high - low) + low;
    out[i] = value == high ? low : value;
  }
}

template <class T>
void compute(const BoxMuller<T>& job) {
  constexpr Index kBlock = BoxMuller<T>::kBlock, kHalf = kBlock / 2;
  constexpr Index kRun = 16;  // blocks whose halves are gathered, to fill vectors of any width
  const Index blocks = std::ssize(job.values) / kBlock;
  parallel_each(ceil_div(blocks, kRun), 12 * vectors_in<T>(kRun * kHalf), [&](Index run) {
    const Range own = block_of(blocks, kRun, run);
    T* values = job.values.data() + own.begin * kBlock;
    std::array<T, kRun * kHalf> first, second;
    for (Index i = 0; i < own.size(); ++i) {
      std::copy_n(values + i * kBlock, kHalf, &first[i * kHalf]);
      std::copy_n(values + i * kBlock + kHalf, kHalf, &second[i * kHalf]);
    }
    for_vectors<T>(own.size() * kHalf, [&](auto at) {
      const Vec<T> radius = sqrt(log(T(1) - at.load(first.data())) * T(-2)) * job.deviation;
      const auto turn = sincos(at.load(second.data()) * (2 * std::numbers::pi_v<T>));
      at.store(first.data(), radius * turn.second + job.mean);
      at.store(second.data(), radius * turn.first + job.mean);
    });
    for (Index i = 0; i < own.size(); ++i) {
      std::copy_n(&first[i * kHalf], kHalf, values + i * kBlock);
      std::copy_n(&second[i * kHalf], kHalf, values + i * kBlock + kHalf);
    }
  });
}

void compute(const Permutation& job) {
  std::iota(job.out.begin(), job.out.end(), Index{0});
  for (std::size_t i = 0; i + 1 < job.out.size(); ++i) {
    const auto draw = static_cast<std::uint64_t>(job.draws[i]);
    std::swap(job.out[i], job.out[i + draw % (job.out.size() - i)]);
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Dropout)
FASTCLS_FLOAT_KERNEL(Uniform)
FASTCLS_FLOAT_KERNEL(BoxMuller)
FASTCLS_KERNEL(Permutation)

}  // namespace fastcls
