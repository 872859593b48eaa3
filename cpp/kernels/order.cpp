#include "kernels/order.h"

#include <cmath>
#include <ranges>

#include "core/kernel.h"
#include "core/strips.h"
#include "kernels/walk.h"

namespace fastcls {
namespace {

template <class T>
void compute(const ArgMax<T>& job) {
  const Index cols = job.x.cols;
  for_strips<T>(job.x.rows, cols, job.inner, 1, [&]<class Strip>(Strip strip) {
    BufferOf<Strip> buffer;
    const T* x = strip.input(job.x, buffer);
    const auto value = [x, sign = T(job.least ? -1 : 1)](auto at) { return at.load(x) * sign; };
    const Vec<T> most = strip.maximum(value);
    // The first NaN scores highest, and then the first of the greatest.
    const Vec<T> score = strip.maximum([=](auto at) {
      const Vec<T> own = value(at), rank = -strip.column(at);
      return select(isnan(own), rank + T(cols), select(own == most, rank, Vec<T>(-kInfinity<T>)));
    });
    std::array<T, kLanes<T>> columns;
    select(score > T(0), T(cols) - score, -score).store_unaligned(columns.data());
    std::copy_n(columns.begin(), strip.rows.size(), job.out + strip.rows.begin);
  });
}

template <class T>
using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

// An unsigned integer that sorts as the value does.
template <class T>
FASTCLS_INLINE Key<T> sort_key(T value, bool descending) {
  constexpr Key<T> kAll = ~Key<T>{0}, kSign = kAll - kAll / 2;
  const auto bits = std::bit_cast<Key<T>>(value);
  Key<T> key = bits ^ kSign;
  if constexpr (std::is_floating_point_v<T>) {
    key = bits & kSign ? Key<T>{0} - bits : key;  // which makes one key of both zeros
    key = std::isnan(value) ? kAll : key;
  }
  return descending ? ~key : key;
}

// Where a line starts in an array whose middle axis has this size.
Index start_of(Index line, Index size, Index inner) {
  return inner == 1 ? line * size : line / inner * size * inner + line % inner;
}

// A value's rank is the number of values before it. Counting them takes n * n steps, but has no
// branch to miss, and each lane of a vector counts for another line.
constexpr Index kMostCounted = 128;

template <class T>
void order_by_counting(const Order<T>& job) {
  using Keys = xsimd::batch<Key<T>>;
  constexpr Index kLines = Keys::size;
  const Index n = job.n, inner = job.inner, lines = job.outer * inner;
  const Range ranks = job.ranks;
  parallel_each(ceil_div(lines, kLines), (kLines + 0.3 * n) * n, [&](Index group) {
    const Range own = block_of(lines, kLines, group);
    std::array<Index, kLines> from, to;
    Index block = own.begin / inner, column = own.begin % inner;
    for (Index lane = 0; lane < kLines; ++lane) {  // spare lanes repeat the last line
      from[lane] = block * n * inner + column;
      to[lane] = (block * ranks.size() - ranks.begin) * inner + column;
      if (lane + 1 < own.size() && ++column == inner) {
        column = 0;
        ++block;
      }
    }
    std::array<Keys, kMostCounted> keys;
    std::array<T, kLines> values;
    std::array<Key<T>, kLines> lanes;
    for (Index i = 0; i < n; ++i) {
      for (Index lane = 0; lane < kLines; ++lane) values[lane] = job.x[from[lane] + i * inner];
#pragma omp simd
      for (Index lane = 0; lane < kLines; ++lane)
        lanes[lane] = sort_key(values[lane], job.descending);
      keys[i] = Keys::load_unaligned(lanes.data());
    }
    for (Index i = 0; i < n; ++i) {
      Keys before(0), after(0);
      for (Index j = 0; j < i; ++j) before = incr_if(before, keys[j] <= keys[i]);
      for (Index j = i + 1; j < n; ++j) after = incr_if(after, keys[j] < keys[i]);
      (before + after).store_unaligned(lanes.data());
      Index unwanted = 0;
      for (Index lane = 0; lane < kLines; ++lane) {
        const auto rank = static_cast<Index>(lanes[lane]);
        const bool wanted = static_cast<std::uint64_t>(rank - ranks.begin) <
                            static_cast<std::uint64_t>(ranks.size());
        *(wanted ? job.out + (to[lane] + rank * inner) : &unwanted) = i;
      }
    }
  });
}

template <class T>
using Item = std::pair<Key<T>, Index>;

// A stable sort by one byte after another, as far as the keys differ. The result is in either span.
template <class T>
std::span<Item<T>> radix_sort(std::span<Item<T>> items, std::span<Item<T>> spare) {
  const auto range = std::ranges::minmax(items, {}, &Item<T>::first);
  const Key<T> least = range.min.first;
  for (int shift = 0; shift < static_cast<int>(std::bit_width(range.max.first - least));
       shift += 8) {
    const auto digit = [=](const Item<T>& item) { return (item.first - least) >> shift & 255; };
    std::array<Index, 256> starts{};
    for (const Item<T>& item : items) ++starts[digit(item)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
    for (const Item<T>& item : items) spare[starts[digit(item)]++] = item;
    std::swap(items, spare);
    check_interrupt();
  }
  return items;
}

// The item of this rank. Each pass keeps the items that share the leading byte of the wanted one.
template <class T>
Item<T> radix_select(std::span<Item<T>> items, Index rank) {
  constexpr std::size_t kFew = 16;
  while (items.size() > kFew) {
    const auto range = std::ranges::minmax(items | std::views::keys);
    if (range.min == range.max) return items[rank];
    const int shift = std::max(0, static_cast<int>(std::bit_width(range.max - range.min)) - 8);
    const auto digit = [=](const Item<T>& item) { return (item.first - range.min) >> shift; };
    std::array<Index, 256> counts{};
    for (const Item<T>& item : items) ++counts[digit(item)];
    Key<T> wanted = 0;
    while (rank >= counts[wanted]) rank -= counts[wanted++];
    std::size_t kept = 0;
    for (const Item<T>& item : items) {  // every item is written, which leaves no branch to miss
      items[kept] = item;
      kept += digit(item) == wanted ? 1 : 0;
    }
    items = items.first(kept);
    check_interrupt();
  }
  std::ranges::nth_element(items, items.begin() + rank);
  return items[rank];
}

// Given a line's first items, leaves there the least of all its `n`, in order. They form a heap,
// which most blocks of values are seen at a glance not to enter.
template <class T>
void keep_least(std::span<Item<T>> heap, const T* x, Index n, auto step, bool descending) {
  constexpr Index kBlock = 32;
  std::ranges::make_heap(heap);
  for (Index first = std::ssize(heap); first < n; first += kBlock) {
    const Index count = std::min(kBlock, n - first);
    std::array<Key<T>, kBlock> keys;
    const Key<T> greatest = heap[0].first;
    std::uint32_t entering = 0;
#pragma omp simd reduction(| : entering)
    for (std::uint32_t i = 0; i < static_cast<std::uint32_t>(count); ++i) {
      keys[i] = sort_key(x[(first + i) * step], descending);
      entering |= std::uint32_t{keys[i] < greatest} << i;
    }
    for (; entering != 0; entering &= entering - 1) {
      const int i = std::countr_zero(entering);
      if (keys[i] >= heap[0].first) continue;
      std::ranges::pop_heap(heap);
      heap.back() = {keys[i], first + i};
      std::ranges::push_heap(heap);
    }
  }
  std::ranges::sort(heap);
}

template <class T>
void compute(const Order<T>& job) {
  const Index n = job.n, inner = job.inner, lines = job.outer * inner;
  const Range ranks = job.ranks;
  const bool few = ranks.end * 2 * kLanes<T> < n || (n > kMostCounted && ranks.end <= 32);
  if (n <= kMostCounted && !few) return order_by_counting(job);
  parallel_each(lines, (few ? 0.5 : 10.0) * n, [&](Index line) {
    const Index kept = few ? ranks.end : n;
    const Scratch<Item<T>> scratch(few ? 1 : 2, kept);
    std::span items(scratch.data(), kept);
    const T* x = job.x + start_of(line, n, inner);
    for (Index i = 0; i < kept; ++i) items[i] = {sort_key(x[i * inner], job.descending), i};
    if (few) {
      with_constant<1>(inner, [&](auto step) { keep_least(items, x, n, step, job.descending); });
    } else if (ranks.size() == 1) {
      items[ranks.begin] = radix_select<T>(items, ranks.begin);
    } else {
      items = radix_sort<T>(items, std::span(scratch.data() + n, n));
    }
    Index* out = job.out + start_of(line, ranks.size(), inner);
    for (Index i = 0; i < ranks.size(); ++i) out[i * inner] = items[ranks.begin + i].second;
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(ArgMax)
FASTCLS_FLOAT_KERNEL(Order)
FASTCLS_KERNEL(Order<Index>)

}  // namespace fastcls
