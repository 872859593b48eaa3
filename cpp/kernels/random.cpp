#include "kernels/random.h"

#include <cmath>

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

void compute(const Permutation& job) {
  std::iota(job.out.begin(), job.out.end(), Index{0});
  for (std::size_t i = 0; i + 1 < job.out.size(); ++i) {
    const auto draw = static_cast<std::uint64_t>(job.draws[i]);
    std::swap(job.out[i], job.out[i + draw % (job.out.size() - i)]);
  }
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Dropout)
FASTCLS_KERNEL(Permutation)

}  // namespace fastcls
