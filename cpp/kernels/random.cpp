#include "kernels/random.h"

#include <cmath>
#include <numbers>

#include "core/kernel.h"
#include "kernels/dropout_mask.h"

namespace fastcls {
namespace {

template <class T>
void compute(const Dropout<T>& job) {
  constexpr Index kBlock = 2048;
  const Index n = std::ssize(job.x);
  const DropoutMask<T> mask(job.p, job.seed, job.sample);
  if (job.channels == 1) {
    return parallel_each(ceil_div(n, kBlock), 1.2 * vectors_in<T>(kBlock), [&](Index i) {
      const Range own = block_of(n, kBlock, i);
      mask.each(own.begin, own.size(),
                [x = job.x.data() + own.begin, y = job.y + own.begin](Index j, T factor) {
                  y[j] = x[j] * factor;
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
    const DropoutMask<T> local = mask;  // a copy that the stores cannot alias
    const std::uint64_t key = mask.key(start / mask.group_size());
    const auto first = static_cast<std::uint32_t>(start % mask.group_size() + own.begin);
    const std::uint32_t* table = offsets.data();
    const T* x = job.x.data() + start + own.begin * channels;
    T* y = job.y + start + own.begin * channels;
    const Index count = own.size() * channels;
#pragma omp simd
    for (Index j = 0; j < count; ++j) y[j] = x[j] * local.factor(key, first + table[j]);
  });
}

// Replaces a key whose words are used up.
void twist(std::uint32_t* key) {
  constexpr Index kSize = Twister::kKeyWords, kAhead = 397;
  const auto mix = [key](Index i, Index next, Index ahead) {
    const std::uint32_t joined = (key[i] & 0x80000000U) | (key[next] & 0x7FFFFFFFU);
    key[i] = key[ahead] ^ (joined >> 1) ^ (-(joined & 1U) & 0x9908B0DFU);
  };
  // The indices wrap round. Three steps without that can be vectorised.
  for (Index i = 0; i < kSize - kAhead; ++i) mix(i, i + 1, i + kAhead);
  for (Index i = kSize - kAhead; i < kSize - 1; ++i) mix(i, i + 1, i + kAhead - kSize);
  mix(kSize - 1, 0, kAhead - 1);
}

std::uint32_t temper(std::uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9D2C5680U;
  word ^= (word << 15) & 0xEFC60000U;
  return word ^ (word >> 18);
}

void compute(const Twister& job) {
  std::uint32_t& used = job.state[Twister::kKeyWords];
  for (std::span rest = job.words; !rest.empty();) {
    if (used == Twister::kKeyWords) {
      twist(job.state);
      used = 0;
    }
    const auto count = std::min<std::size_t>(rest.size(), Twister::kKeyWords - used);
    std::ranges::transform(std::span(job.state + used, count), rest.begin(),
                           [](std::uint32_t word) { return temper(word); });
    used += count;
    rest = rest.subspan(count);
  }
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
FASTCLS_KERNEL(Twister)
FASTCLS_FLOAT_KERNEL(Uniform)
FASTCLS_FLOAT_KERNEL(BoxMuller)
FASTCLS_KERNEL(Permutation)

}  // namespace fastcls
