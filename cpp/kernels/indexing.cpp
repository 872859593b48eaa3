#include "kernels/indexing.h"

#include <cstring>
#include <mutex>

#include "core/kernel.h"

namespace fastcls {
namespace {

constexpr Nanoseconds kPerByte = 0.02;

void compute(const IdBounds& job) {
  std::mutex mutex;
  *job.least = 0;
  *job.greatest = -1;
  parallel_for(std::ssize(job.ids), 0.15, [&](Range range) {
    const Index* ids = job.ids.data();
    const Index ignored = job.ignored;
    Index least = 0, greatest = -1;
    for (Index i = range.begin; i < range.end; ++i) {
      least = std::min(least, ids[i] == ignored ? 0 : ids[i]);
      greatest = std::max(greatest, ids[i] == ignored ? -1 : ids[i]);
    }
    const std::scoped_lock lock(mutex);
    *job.least = std::min(*job.least, least);
    *job.greatest = std::max(*job.greatest, greatest);
  });
}

// A call to memcpy costs as much as copying a short row, so those are copied by vectors.
template <class Size>
FASTCLS_INLINE void copy_row(const std::byte* from, Size bytes, std::byte* to) {
  constexpr Index kShort = 2048;
  if (std::is_same_v<Size, Index> && bytes <= kShort && bytes % 4 == 0) {
    copy(reinterpret_cast<const float*>(from), bytes / 4, reinterpret_cast<float*>(to));
  } else {
    std::memcpy(to, from, bytes);
  }
}

void compute(const CopyRows& job) {
  if (!job.ids && job.from.dense() && job.to.dense()) {
    return parallel_for(job.to.size(), kPerByte, [&](Range range) {
      std::memcpy(job.to.data + range.begin, job.from.data + range.begin, range.size());
    });
  }
  constexpr Index kAhead = 8;  // rows in flight, to hide a miss to memory
  with_fixed_size(job.to.cols, [&](auto bytes) {
    parallel_for(job.to.rows, 1 + kPerByte * bytes, [&](Range range) {
      const auto [from, ids, to] = job;
      for (Index i = range.begin; i < range.end; ++i) {
        if (ids && i + kAhead < range.end) prefetch(from[ids[i + kAhead]], bytes);
        copy_row(from[ids ? ids[i] : i], bytes, to[i]);
      }
    });
  });
}

// A few copies are each shared among the threads; many are dealt out whole.
void compute(const CopyMany& job) {
  const Index count = std::ssize(job.copies);
  const bool many = count >= Index{4} * thread_count();
  parallel_each(count, many ? kPerByte * static_cast<double>(job.copies[0].to.size()) : 0,
                [&](Index i) { compute(job.copies[i]); });
}

}  // namespace

FASTCLS_KERNEL(IdBounds)
FASTCLS_KERNEL(CopyRows)
FASTCLS_KERNEL(CopyMany)

}  // namespace fastcls
