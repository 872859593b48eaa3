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

// Drops elements in `range`, where position(i) is the counter for its element i. A plain loop that
// the compiler vectorises: the mask is then the same for every dtype and instruction set.
template <class T, class Position>
FASTCLS_INLINE void drop(const Dropout<T>& job, Range range, Index group, Position position) {
  const auto threshold = static_cast<std::uint32_t>(std::min(job.p * 0x1p32, 0x1p32 - 1));
  const T scale = job.p < 1 ? static_cast<T>(1 / (1 - job.p)) : 0;
  const std::uint64_t key = mix64(mix64(job.seed) + group * 0x9e3779b97f4a7c15);
  const T* x = job.x.data() + range.begin;
  T* y = job.y + range.begin;
  const auto count = static_cast<std::uint32_t>(range.size());
#pragma omp simd
  for (std::uint32_t i = 0; i < count; ++i)
    y[i] = x[i] * (mix32(position(i), key) >= threshold ? scale : T(0));
}

// Each group of whole samples has a key of its own, and counts its positions from 0.
template <class T>
void compute(const Dropout<T>& job) {
  constexpr Index kBlock = 2048;
  const Index n = std::ssize(job.x), group_size = round_up(kBlock, job.sample);
  if (job.channels == 1) {
    const Index blocks = group_size / kBlock;  // in a group
    return parallel_each(ceil_div(n, group_size) * blocks, 1.2 * vectors_in<T>(kBlock),
                         [&](Index i) {
                           const Range group = block_of(n, group_size, i / blocks);
                           const Range own = share_of(group.size(), blocks, i % blocks, 16);
                           drop(job, {group.begin + own.begin, group.begin + own.end}, i / blocks,
                                [first = static_cast<std::uint32_t>(own.begin)](std::uint32_t j) {
                                  return first + j;
                                });
                         });
  }
  // A block is some pixels of one sample. `offsets` has their positions, from the block's first.
  const Index channels = job.channels, pixels = job.sample / channels;
  const Index height = std::min(pixels, ceil_div(kBlock, channels)),
              blocks = ceil_div(pixels, height);
  const Scratch<std::uint32_t> offsets(height, channels);
  for (Index p = 0; p < height; ++p) {
    for (Index c = 0; c < channels; ++c)
      offsets.data()[p * channels + c] = static_cast<std::uint32_t>(c * pixels + p);
  }
  parallel_each(n / job.sample * blocks, 1.2 * vectors_in<T>(height * channels), [&](Index i) {
    const Index start = i / blocks * job.sample;
    const Range own = block_of(pixels, height, i % blocks);
    drop(job, {start + own.begin * channels, start + own.end * channels}, start / group_size,
         [first = static_cast<std::uint32_t>(start % group_size + own.begin),
          table = offsets.data()](std::uint32_t j) { return first + table[j]; });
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
