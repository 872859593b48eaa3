#include "kernels/indexing.h"

#include <cstring>
#include <mutex>

#include "core/kernel.h"
#include "kernels/copy_row.h"
#include "kernels/one_hot.h"
#include "kernels/walk.h"

namespace fastcls {
namespace {

constexpr Nanoseconds kPerByte = 0.02;

void compute(const GreatestId& job) {
  using Bits = std::uint64_t;
  using V = xsimd::batch<Index>;
  // Ids are compared as signed numbers with the top bit flipped: AVX2 has no unsigned comparison.
  constexpr Index kTop = std::numeric_limits<Index>::min();
  constexpr Index kChains = 4, kStep = kChains * V::size;
  std::mutex mutex;
  *job.greatest = 0;
  parallel_for(std::ssize(job.ids), 0.05, [&](Range range) {
    const Index *ids = job.ids.data(), ignored = job.ignored;
    std::array<V, kChains> most;
    most.fill(V(kTop));
    Index i = range.begin;
    for (; i + kStep <= range.end; i += kStep) {
      unroll<kChains>([&](auto j) {
        const V id = V::load_unaligned(ids + i + j * V::size);
        most[j] = max(most[j], select(id == V(ignored), V(0), id) ^ V(kTop));
      });
    }
    std::array<Index, V::size> lanes;
    max(max(most[0], most[1]), max(most[2], most[3])).store_unaligned(lanes.data());
    auto greatest = static_cast<Bits>(std::ranges::max(lanes) ^ kTop);
    for (; i < range.end; ++i) greatest = std::max<Bits>(greatest, ids[i] == ignored ? 0 : ids[i]);
    const std::scoped_lock lock(mutex);
    *job.greatest = std::max(*job.greatest, greatest);
  });
}

// A call to memcpy costs as much as copying a short row, so those are copied by vectors.
template <class Size>
FASTCLS_INLINE void copy_bytes(const std::byte* from, Size bytes, std::byte* to) {
  constexpr Index kShort = 2048;
  if (std::is_same_v<Size, Index> && bytes <= kShort && bytes % 4 == 0) {
    copy_row(reinterpret_cast<const float*>(from), bytes / 4, reinterpret_cast<float*>(to));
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
                       copy_bytes(from[i], bytes, to[ids[i]]);
                     return;
                   }
                   for (Index i = range.begin; i < range.end; ++i) {
                     if (ids && i + kAhead < range.end) prefetch(from[ids[i + kAhead]], bytes);
                     copy_bytes(from[ids ? ids[i] : i], bytes, to[i]);
                   }
                 });
  });
}

// Many rows are copied a band at a time, so that the output is written in order. Otherwise a few
// copies are each shared among the threads, and many are dealt out whole.
void compute(const CopyMany& job) {
  constexpr Index kBandBytes = 8192, kLeastHeight = 4, kLeastRows = 64;
  const Index count = std::ssize(job.copies);
  const Matrix<std::byte> first = job.copies[0].to;
  if (count > 1 && first.rows >= kLeastRows) {
    const Index height = std::max(kLeastHeight, kBandBytes / first.stride);
    const Nanoseconds per_row = static_cast<double>(count) + kPerByte * first.stride;
    return parallel_each(ceil_div(first.rows, height), per_row * height, [&](Index band) {
      const Range rows = block_of(first.rows, height, band);
      for (const CopyRows& part : job.copies) {
        with_constant<1, 4, 8>(part.to.cols, [from = part.from, to = part.to, rows](auto bytes) {
          for (Index i = rows.begin; i < rows.end; ++i) copy_bytes(from[i], bytes, to[i]);
        });
      }
    });
  }
  const bool many = count >= Index{4} * thread_count();
  parallel_each(count, many ? kPerByte * static_cast<double>(job.copies[0].to.size()) : 0,
                [&](Index i) { compute(job.copies[i]); });
}

void compute(const Triangle& job) {
  const Index bytes = job.cols * job.item_bytes;
  parallel_for(job.count * job.rows, 5 + kPerByte * static_cast<double>(bytes), [=](Range range) {
    for (Index i = range.begin, row = i % job.rows; i < range.end; ++i) {
      const Index cut =
          std::clamp<Index>(row + job.diagonal + (job.lower ? 1 : 0), 0, job.cols) * job.item_bytes;
      const Range kept = job.lower ? Range{0, cut} : Range{cut, bytes};
      std::memcpy(job.to + i * bytes + kept.begin, job.from + i * bytes + kept.begin, kept.size());
      std::memset(job.to + i * bytes + (job.lower ? cut : 0), 0, bytes - kept.size());
      if (++row == job.rows) row = 0;
    }
  });
}

void compute(const TakeSlices& job) {
  const CopyRows first = job.first;
  if (job.count == 1) return compute(first);
  with_constant<1, 4, 8>(first.to.cols, [&](auto bytes) {
    parallel_each(job.count, (0.5 + kPerByte * bytes) * first.to.rows, [=](Index i) {
      const std::byte* from = first.from[i * first.from.rows];
      std::byte* to = first.to[i * first.to.rows];
      for (Index j = 0; j < first.to.rows; ++j)
        copy_bytes(from + first.ids[j] * bytes, bytes, to + j * bytes);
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
FASTCLS_KERNEL(Triangle)
FASTCLS_KERNEL(TakeSlices)
FASTCLS_KERNEL(CountTrue)
FASTCLS_KERNEL(FindTrue)
FASTCLS_KERNEL(GreatestId)
FASTCLS_KERNEL(CopyRows)
FASTCLS_KERNEL(CopyMany)

}  // namespace fastcls
