#include "kernels/one_hot.h"

#include <cstring>

#include "core/kernel.h"
#include "kernels/walk.h"

namespace fastcls {
namespace {

void compute(const OneHot& job) {
  if (job.out.size() == 0) return;
  // A block is cleared and then marked while it is still in the level-1 cache.
  constexpr Index kBlockBytes = 16 << 10;
  const Index block_rows = ceil_div(kBlockBytes, job.out.cols);
  const Nanoseconds per_row = (job.labels ? 0.5 : 0) + 0.01 * static_cast<double>(job.out.cols);
  with_constant<1, 4, 8>(std::ssize(job.one), [&](auto bytes) {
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

// Where a line along the indexed axis starts in each array.
struct Line {
  std::byte* table;
  const Index* index;
  std::byte* values;
};

Index count_lines(const Scatter& job) {
  Index lines = 1;
  for (const auto& axis : job.across) lines *= axis.size;
  return lines;
}

Line find_line(const Scatter& job, Index number) {
  Line line{job.table, job.index, job.values};
  for (auto axis = job.across.rbegin(); axis != job.across.rend(); ++axis) {
    const Index i = number % axis->size;
    number /= axis->size;
    line = {line.table + i * axis->table, line.index + i * axis->index,
            line.values + i * axis->values};
  }
  return line;
}

// Calls move(element of the table, its value). Threads take whole lines along
// the indexed axis, so repeated indices do not race.
template <class Move>
void for_pairs(const Scatter& job, auto bytes, Move move) {
  parallel_for(count_lines(job), static_cast<double>(job.along.size), [&](Range range) {
    const Scatter::Axis along = job.along, inner = job.across.back();
    for (Index line = range.begin; line < range.end;) {
      const Line first = find_line(job, line);
      std::byte *table = first.table, *values = first.values;
      const Index* index = first.index;
      const Index count = std::min(range.end - line, inner.size - line % inner.size);
      const auto pair = [=](Index i, Index j) {
        move(table + i * inner.table + index[i * inner.index + j * along.index] * along.table,
             values + i * inner.values + j * along.values);
      };
      if (along.index == 1 && along.table == bytes && along.values == bytes) {
        for (Index i = 0; i < count;
             ++i, table += inner.table, index += inner.index, values += inner.values) {
#pragma GCC unroll 4
          for (Index j = 0; j < along.size; ++j) move(table + index[j] * bytes, values + j * bytes);
        }
      } else if (inner.index < along.index) {  // the inner loop follows memory
        for (Index j = 0; j < along.size; ++j) {
          for (Index i = 0; i < count; ++i) pair(i, j);
        }
      } else {
        for (Index i = 0; i < count; ++i) {
          for (Index j = 0; j < along.size; ++j) pair(i, j);
        }
      }
      line += count;
    }
  });
}

template <class T>
void add_pairs(const Scatter& job) {
  for_pairs(job, std::integral_constant<Index, sizeof(T)>{}, [](std::byte* sum, std::byte* value) {
    *reinterpret_cast<T*>(sum) += *reinterpret_cast<T*>(value);
  });
}

void add_long_lines(const Scatter& job) {
  const Scatter::Axis along = job.along;
  const Index places = job.places;
  parallel_for(count_lines(job), 0.25 * static_cast<double>(4 * along.size + places),
               [&](Range range) {
                 const Scratch<double> scratch(places);
                 double* sums = scratch.data();
                 for (Index number = range.begin; number < range.end; ++number) {
                   const Line line = find_line(job, number);
                   auto* table = reinterpret_cast<float*>(line.table);
                   std::copy_n(table, places, sums);
                   for (Index j = 0; j < along.size; ++j)
                     sums[line.index[j * along.index]] +=
                         *reinterpret_cast<float*>(line.values + j * along.values);
                   for (Index j = 0; j < places; ++j) table[j] = static_cast<float>(sums[j]);
                 }
               });
}

void compute(const Scatter& job) {
  const bool long_lines =
      job.along.size > Scatter::kLongestSum && job.along.table == job.item_bytes;
  if (job.mode == Scatter::add && job.item_bytes == 4 && long_lines) return add_long_lines(job);
  if (job.mode == Scatter::add)
    return job.item_bytes == 4 ? add_pairs<float>(job) : add_pairs<double>(job);
  with_constant<1, 4, 8>(job.item_bytes, [&](auto bytes) {
    if (job.mode == Scatter::write) {
      for_pairs(job, bytes,
                [=](std::byte* element, std::byte* value) { std::memcpy(element, value, bytes); });
    } else {
      for_pairs(job, bytes,
                [=](std::byte* element, std::byte* value) { std::memcpy(value, element, bytes); });
    }
  });
}

}  // namespace

FASTCLS_KERNEL(OneHot)
FASTCLS_KERNEL(Scatter)

}  // namespace fastcls
