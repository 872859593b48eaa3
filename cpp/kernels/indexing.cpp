#include "kernels/indexing.h"

#include <cstring>
#include <mutex>

#include "core/kernel.h"
#include "kernels/one_hot.h"
#include "kernels/walk.h"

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
  // However short it is, a row of a table that outgrows the caches has to be waited for.
  constexpr Index kCachedBytes = 2 << 20;
  const Nanoseconds least = job.ids && job.from.size() > kCachedBytes && !job.scattering ? 20 : 0;
  with_constant<1, 4, 8>(job.to.cols, [&](auto bytes) {
    parallel_for(job.scattering ? job.from.rows : job.to.rows,
                 std::max(least, 1 + kPerByte * bytes), [&](Range range) {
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

void compute(const TakeSlices& job) {
  const CopyRows first = job.first;
  if (job.count == 1) return compute(first);
  with_constant<1, 4, 8>(first.to.cols, [&](auto bytes) {
    parallel_each(job.count, (0.5 + kPerByte * bytes) * first.to.rows, [=](Index i) {
      const std::byte* from = first.from[i * first.from.rows];
      std::byte* to = first.to[i * first.to.rows];
      for (Index j = 0; j < first.to.rows; ++j)
        copy_row(from + first.ids[j] * bytes, bytes, to + j * bytes);
    });
  });
}

// Each thread owns some rows of the output, and reads every id to find those that are its own.
template <class T>
void compute(const AddSlices<T>& job) {
  const Index n = job.n, count = std::ssize(job.ids);
  const double uses = 1 + static_cast<double>(count) / static_cast<double>(n);
  const bool in_float64 = sizeof(T) < sizeof(double) && count > Scatter::kLongestSum;
  with_constant<1>(job.inner, [&](auto inner) {
    const auto add_up = [&](Index i, Range own, auto* sums) {
      const T* slice = job.slices + i * count * inner;
      std::fill_n(sums, own.size() * inner, 0);
      for (const Index id : job.ids) {
        if (id >= own.begin && id < own.end) {
          auto* row = sums + (id - own.begin) * inner;
#pragma omp simd
          for (Index c = 0; c < inner; ++c) row[c] += slice[c];
        }
        slice += inner;
      }
    };
    parallel_for(job.outer * n, uses * (0.5 + 0.1 * inner), [&](Range range) {
      const Scratch<double> scratch(in_float64 ? std::min(n, range.size()) : 0, inner);
      for (Index i = range.begin / n; i * n < range.end; ++i) {
        const Range own{std::max<Index>(0, range.begin - i * n), std::min(n, range.end - i * n)};
        T* out = job.out + (i * n + own.begin) * inner;
        if (in_float64) {
          add_up(i, own, scratch.data());
          std::copy_n(scratch.data(), own.size() * inner, out);
        } else {
          add_up(i, own, out);
        }
      }
    });
  });
}

void compute(const CountTrue& job) {
  parallel_each(std::ssize(job.ends), 0.05 * CountTrue::kBlock, [&](Index block) {
    const Range own = block_of(std::ssize(job.mask), CountTrue::kBlock, block);
    std::uint16_t count = 0;  // narrow, so that a vector holds many
    for (Index i = own.begin; i < own.end; ++i) count += job.mask[i] != 0;
    job.ends[block] = count;
  });
  std::partial_sum(job.ends.begin(), job.ends.end(), job.ends.begin());
}

void compute(const FindTrue& job) {
  with_constant<1, 2, 3>(std::ssize(job.shape), [&](auto ndim) {
    parallel_each(std::ssize(job.ends), 0.5 * CountTrue::kBlock, [&](Index block) {
      const Range own = block_of(std::ssize(job.mask), CountTrue::kBlock, block);
      const Range rows{block == 0 ? 0 : job.ends[block - 1], job.ends[block]};
      if (rows.size() == 0) return;
      // Every offset is written and only a true one is kept, which leaves no branch to miss.
      std::array<std::uint16_t, CountTrue::kBlock> offsets{};
      const std::uint8_t* mask = job.mask.data() + own.begin;
      for (Index i = 0, kept = 0; i < own.size(); kept += mask[i++] != 0) offsets[kept] = i;

      std::array<Index, Walk::kMostAxes> at{};
      Range line;  // the positions that share the coordinates in `at`
      Index* out = job.out + rows.begin * ndim;
      for (Index i = 0; i < rows.size(); ++i, out += ndim) {
        const Index position = own.begin + offsets[i];
        if (position >= line.end) {
          Index rest = position;
          for (Index axis = ndim - 1; axis >= 0; rest /= job.shape[axis--])
            at[axis] = rest % job.shape[axis];
          line = {position - at[ndim - 1], position - at[ndim - 1] + job.shape.back()};
        }
        for (Index axis = 0; axis < ndim - 1; ++axis) out[axis] = at[axis];
        out[ndim - 1] = position - line.begin;
      }
    });
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(AddSlices)
FASTCLS_KERNEL(TakeSlices)
FASTCLS_KERNEL(CountTrue)
FASTCLS_KERNEL(FindTrue)
FASTCLS_KERNEL(GreatestId)
FASTCLS_KERNEL(CopyRows)
FASTCLS_KERNEL(CopyMany)

}  // namespace fastcls
