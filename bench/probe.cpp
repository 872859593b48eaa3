// Measures the limits that the benchmark compares with, and prints them as JSON: the float32 FMA
// peak, and [bytes, read rate, write rate] for growing working sets. It obeys OMP_NUM_THREADS.
// A limit is the best that was seen, so each figure is the fastest of several trials.

#include <omp.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

// kChains is enough independent sums to hide an FMA's latency, and few enough to stay in registers.
#if defined(__AVX512F__)
constexpr std::size_t kVectorBytes = 64, kChains = 16;
#elif defined(__AVX__)
constexpr std::size_t kVectorBytes = 32, kChains = 12;
#elif defined(__aarch64__)
constexpr std::size_t kVectorBytes = 16, kChains = 24;
#else
constexpr std::size_t kVectorBytes = 16, kChains = 12;
#endif

using Vector [[gnu::vector_size(kVectorBytes)]] = float;

constexpr std::size_t kMiB = 1 << 20;
constexpr std::size_t kHugePage = 2 * kMiB;
constexpr std::size_t kSmallestSet = kMiB / 4;
constexpr std::size_t kLargestSet = 512 * kMiB;
constexpr std::size_t kBytesPerTrial = 32 * kMiB;  // long enough to hide the start of the threads

// Makes the compiler believe that the memory is read and written.
void escape(const void* pointer) { asm volatile("" : : "r"(pointer) : "memory"); }

// The shortest time in which every thread runs work(thread), over trials that fill `seconds`.
template <class Work>
double fastest(double seconds, Work work) {
  double best = 1e9;
  const double deadline = omp_get_wtime() + seconds;
  for (int trial = 0; trial < 2 || omp_get_wtime() < deadline; ++trial) {
    const double start = omp_get_wtime();
#pragma omp parallel
    work(omp_get_thread_num());
    best = std::min(best, omp_get_wtime() - start);
  }
  return best;
}

double peak_flops() {
  constexpr std::size_t kSteps = 1 << 23;  // some 15 ms: a short burst runs at a higher clock
  const double seconds = fastest(0.15, [](int) {
    Vector sums[kChains] = {};
    Vector half = Vector{} + 0.5F;
    escape(sums);
    escape(&half);
    for (std::size_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 32
      for (Vector& sum : sums) sum = sum * half + half;
    }
    escape(sums);
  });
  return 2.0 * kSteps * kChains * (kVectorBytes / sizeof(float)) * omp_get_max_threads() / seconds;
}

void read(Vector* data, std::size_t count) {
  const volatile Vector* source = data;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < count; ++i) {
    [[maybe_unused]] const Vector value = source[i];
  }
}

void write(Vector* data, std::size_t count) { std::memset(data, 0, count * kVectorBytes); }

// Bytes per second over a working set that the threads divide between them.
double bandwidth(void (*move)(Vector*, std::size_t), Vector* data, std::size_t bytes) {
  const std::size_t count = bytes / kVectorBytes / omp_get_max_threads();
  const std::size_t passes = std::max<std::size_t>(1, kBytesPerTrial / bytes);
  const double seconds = fastest(0.01, [&](int thread) {
    for (std::size_t pass = 0; pass < passes; ++pass) {
      move(data + thread * count, count);
      escape(data);
    }
  });
  return static_cast<double>(bytes * passes) / seconds;
}

}  // namespace

int main() {
  auto* data = static_cast<Vector*>(std::aligned_alloc(kHugePage, kLargestSet));
  if (data == nullptr) return EXIT_FAILURE;
#ifdef MADV_HUGEPAGE
  madvise(data, kLargestSet, MADV_HUGEPAGE);
#endif
  std::printf(R"({"peak_flops": %g, "bandwidth": [)", peak_flops());
  for (std::size_t bytes = kSmallestSet; bytes <= kLargestSet; bytes *= 2) {
    const double writing = bandwidth(write, data, bytes);  // first, to make the pages exist
    const double reading = bandwidth(read, data, bytes);
    std::printf("%s[%zu, %g, %g]", bytes == kSmallestSet ? "" : ", ", bytes, reading, writing);
  }
  std::puts("]}");
  std::free(data);
}
