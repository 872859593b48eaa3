#include "kernels/order.h"

#include <cmath>

#include "core/kernel.h"
#include "core/strips.h"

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

// An unsigned integer that sorts as the value does.
template <class T>
std::uint64_t sort_key(T value) {
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::uint64_t>(value) ^ kSign;
  } else {
    if (std::isnan(value)) return ~std::uint64_t{0};
    const auto bits = std::bit_cast<std::uint64_t>(value == 0 ? 0.0 : double{value});
    return bits & kSign ? ~bits : bits | kSign;
  }
}

template <class T>
void compute(const Order<T>& job) {
  using Item = std::pair<std::uint64_t, Index>;
  constexpr Index kFewCols = 32;  // counting ranks has no branch to miss, but takes n * n steps
  const Index cols = job.x.cols, count = job.out.cols;
  const std::uint64_t flip = job.descending ? ~std::uint64_t{0} : 0;
  parallel_each(job.x.rows, 10 + 5 * static_cast<double>(cols), [&](Index row) {
    const T* x = job.x[row];
    Index* out = job.out[row];
    if (cols <= kFewCols) {
      std::array<std::uint64_t, kFewCols> keys;
      for (Index i = 0; i < cols; ++i) keys[i] = sort_key(x[i]) ^ flip;
      for (Index i = 0; i < cols; ++i) {
        Index rank = 0;
        for (Index j = 0; j < cols; ++j)
          rank += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i));
        if (rank < count) out[rank] = i;
      }
      return;
    }
    if (row % 64 == 63) check_interrupt();
    const Scratch<Item> scratch(cols);
    const std::span items(scratch.data(), cols);
    for (Index i = 0; i < cols; ++i) items[i] = {sort_key(x[i]) ^ flip, i};
    if (count * 8 < cols) {
      std::ranges::partial_sort(items, items.begin() + count);
    } else {
      std::ranges::sort(items);
    }
    for (Index i = 0; i < count; ++i) out[i] = items[i].second;
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(ArgMax)
FASTCLS_FLOAT_KERNEL(Order)
FASTCLS_KERNEL(Order<Index>)

}  // namespace fastcls
