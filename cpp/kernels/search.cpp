#include "kernels/search.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

// This many searches go in step, so that their cache misses overlap.
constexpr Index kTogether = 32;

template <class T>
void search(const T* edges, Index n, const T* values, Index count, Index* out, auto is_passed) {
  constexpr Index kFewEdges = 16;
  if (n <= kFewEdges) {  // vectors compare with every edge sooner than a search finds one
    std::array<std::int32_t, kTogether> passed{};
    for (const T edge : std::span(edges, n)) {
      for (Index i = 0; i < count; ++i) passed[i] += is_passed(edge, values[i]) ? 1 : 0;
    }
    std::copy_n(passed.begin(), count, out);
    return;
  }
  std::array<Index, kTogether> found{};
  for (Index length = n; length > 0;) {
    const Index step = (length + 1) / 2;
    for (Index i = 0; i < count; ++i)
      found[i] += step & -Index{is_passed(edges[found[i] + step - 1], values[i])};
    length -= step;
  }
  std::copy_n(found.begin(), count, out);
}

template <class T>
void compute(const Search<T>& job) {
  const Index n = job.edges.cols, blocks = ceil_div(job.values.cols, kTogether);
  const auto steps = static_cast<double>(std::bit_width(static_cast<std::uint64_t>(n)));
  const auto each = static_cast<double>(std::min(kTogether, job.values.cols));
  parallel_each(job.values.rows * blocks, each * (1 + steps), [&](Index i) {
    const Index row = i / blocks;
    const Range own = block_of(job.values.cols, kTogether, i % blocks);
    const auto with = [&](auto is_passed) {
      search(job.edges[row], n, job.values[row] + own.begin, own.size(), job.out[row] + own.begin,
             is_passed);
    };
    if (job.right) {
      with([](T edge, T value) { return !(edge > value); });
    } else {
      with([](T edge, T value) { return !(edge >= value); });
    }
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Search)
FASTCLS_KERNEL(Search<Index>)

}  // namespace fastcls
