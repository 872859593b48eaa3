#include "kernels/mode.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

template <class T>
void compute(const Mode<T>& job) {
  parallel_for(job.outer * job.inner, 2.0 * static_cast<double>(job.n), [&](Range lines) {
    const auto [values, order, outer, n, inner, out] = job;  // copies, which no store can change
    const auto shift = std::bit_width(static_cast<std::uint64_t>(n));
    const Index longest = std::numeric_limits<Index>::max() >> shift;
    Index column = lines.begin % inner, start = lines.begin / inner * n * inner;
    for (Index line = lines.begin; line < lines.end; ++line) {
      const T* x = values + start + column;
      const Index* sorted = order + start + column;
      // Place i scores (run << shift) - i, so the greatest score ends the first of the longest
      // runs. Finding it takes no branch, which random data would mostly miss.
      Index run = 0, best = 0;
      T previous{};
      for (Index i = 0; i < n; ++i) {
        const T value = x[sorted[i * inner] * inner];
        run = (run & -Index{value == previous}) + 1;
        best = std::max(best, (std::min(run, longest) << shift) - i);
        previous = value;
      }
      out[line] = sorted[(-best & ((Index{1} << shift) - 1)) * inner];
      if (++column == inner) {
        column = 0;
        start += n * inner;
      }
    }
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Mode)
FASTCLS_KERNEL(Mode<Index>)

}  // namespace fastcls
