#include "kernels/indexing.h"

#include <cstring>
#include <mutex>

#include "core/kernel.h"
#include "core/transpose.h"

namespace fastcls {
namespace {

constexpr Nanoseconds kPerByte = 0.02;

void compute(const GreatestId& job) {
  using Bits = std::uint64_t;
  using V = xsimd::batch<Bits>;
  constexpr Index kStep = 2 * V::size;
  std::mutex mutex;
  *job.greatest = 0;
  parallel_for(std::ssize(job.ids), 0.05, [&](Range range) {
    const auto* ids = reinterpret_cast<const Bits*>(job.ids.data());
    const auto ignored = static_cast<Bits>(job.ignored);
    std::array<V, 2> most{V(0), V(0)};
    Index i = range.begin;
    for (; i + kStep <= range.end; i += kStep) {
      unroll<2>([&](auto j) {
        const V id = V::load_unaligned(ids + i + j * V::size);
        most[j] = max(most[j], select(id == V(ignored), V(0), id));
      });
    }
    std::array<Bits, V::size> lanes;
    max(most[0], most[1]).store_unaligned(lanes.data());
    Bits greatest = std::ranges::max(lanes);
    for (; i < range.end; ++i) greatest = std::max(greatest, ids[i] == ignored ? 0 : ids[i]);
    const std::scoped_lock lock(mutex);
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
    parallel_for(job.scattering ? job.from.rows : job.to.rows, 1 + kPerByte * bytes,
                 [&](Range range) {
                   const auto [from, ids, to, scattering] = job;
                   if (scattering) {
                     for (Index i = range.begin; i < range.end; ++i)
                       copy_row(from[i], bytes, to[ids[i]]);
                     return;
                   }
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

template <class T>
void compute(const Transpose<T>& job) {
  constexpr Index kSide = 64;  // a block of both matrices stays in the level-1 cache
  const Index down = ceil_div(job.from.rows, kSide), across = ceil_div(job.from.cols, kSide);
  const Nanoseconds cost =
      10 + vectors_in<T>(std::min(kSide, job.from.rows)) *
               static_cast<double>(std::min(kSide, round_up(job.from.cols, kLanes<T>)));
  parallel_each(job.count * across * down, cost, [&](Index block) {
    const Index i = block / (across * down);
    const Range rows = block_of(job.from.rows, kSide, block % down),
                cols = block_of(job.from.cols, kSide, block / down % across);
    Matrix<const T> from = job.from.slice(rows).columns(cols);
    Matrix<T> to = job.to.slice(cols).columns(rows);
    from.data += i * job.from_step;
    to.data += i * job.to_step;
    transpose(from, to);
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Transpose)
FASTCLS_KERNEL(GreatestId)
FASTCLS_KERNEL(CopyRows)
FASTCLS_KERNEL(CopyMany)

}  // namespace fastcls
