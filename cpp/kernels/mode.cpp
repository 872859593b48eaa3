#include "kernels/mode.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

template <class T>
void compute(const Mode<T>& job) {
  const Index n = job.n, inner = job.inner;
  parallel_for(job.outer * inner, 2.0 * static_cast<double>(n), [&](Range lines) {
    Index column = lines.begin % inner, start = lines.begin / inner * n * inner;
    for (Index line = lines.begin; line < lines.end; ++line) {
      const T* x = job.x + start + column;
      const Index* sorted = job.sorted + start + column;
      Index run = 1, longest = 1, found = sorted[0];
      T previous = x[found * inner];
      for (Index i = 1; i < n; ++i) {
        const Index position = sorted[i * inner];
        const T value = x[position * inner];
        // Masks, since branches on random data would mostly be missed.
        run = (run & -Index{value == previous}) + 1;
        found += (position - found) & -Index{run > longest};
        longest = std::max(longest, run);
        previous = value;
      }
      job.out[line] = found;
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
