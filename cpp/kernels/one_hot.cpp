#include "kernels/one_hot.h"

#include <cstring>

#include "core/kernel.h"
#include "kernels/indexing.h"

namespace fastcls {
namespace {

void compute(const OneHot& job) {
  if (job.out.size() == 0) return;
  // A block is cleared and then marked while it is still in the level-1 cache.
  constexpr Index kBlockBytes = 16 << 10;
  const Index block_rows = ceil_div(kBlockBytes, job.out.cols);
  const Nanoseconds per_row = (job.labels ? 0.5 : 0) + 0.01 * static_cast<double>(job.out.cols);
  with_fixed_size(std::ssize(job.one), [&](auto bytes) {
    parallel_for(job.out.rows, per_row, [&](Range range) {
      const auto [labels, one, out] = job;
      for (Index first = range.begin; first < range.end; first += block_rows) {
        const Index last = std::min(range.end, first + block_rows);
        std::memset(out[first], 0, (last - first) * out.cols);
        for (Index i = first; labels && i < last; ++i) {
          std::memcpy(out[i] + labels[i] * bytes, one.data(), bytes);
        }
      }
    });
  });
}

// A line along the scattered axis is written by one thread, so repeated indices do not race.
void compute(const Scatter& job) {
  Index lines = 1;
  for (const auto& axis : job.across) lines *= axis.size;
  with_fixed_size(job.item_bytes, [&](auto bytes) {
    parallel_for(lines, 2.0 * static_cast<double>(job.along.size), [&](Range range) {
      const Scatter::Axis along = job.along, inner = job.across.back();
      for (Index line = range.begin; line < range.end;) {
        std::byte* out = job.out;
        const Index* index = job.index;
        const std::byte* source = job.source;
        Index rest = line;
        for (auto axis = job.across.rbegin(); axis != job.across.rend(); ++axis) {
          const Index i = rest % axis->size;
          rest /= axis->size;
          out += i * axis->out;
          index += i * axis->index;
          source += i * axis->source;
        }
        const Index count = std::min(range.end - line, inner.size - line % inner.size);
        for (Index i = 0; i < count; ++i) {
          for (Index j = 0; j < along.size; ++j) {
            std::memcpy(out + i * inner.out + index[i * inner.index + j * along.index] * along.out,
                        source + i * inner.source + j * along.source, bytes);
          }
        }
        line += count;
      }
    });
  });
}

}  // namespace

FASTCLS_KERNEL(OneHot)
FASTCLS_KERNEL(Scatter)

}  // namespace fastcls
