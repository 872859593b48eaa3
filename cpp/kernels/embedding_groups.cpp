// Groups ids by a stable radix sort. Its time and memory follow the number of ids, not the size of
// the table, and every pass is shared among the threads.
#include "core/kernel.h"
#include "kernels/embedding.h"

namespace fastcls {
namespace {

using Key = std::uint64_t;

// With fewer, a thread does not pay for its start and for fetching them from another core.
constexpr Index kFewestKeys = 8192;

// Moves the keys key_at(i) to `to`, in the order of the `bits` bits above `shift`.
template <class KeyAt>
void radix_pass(Index n, KeyAt key_at, int shift, int bits, Key* to) {
  const Index digits = Index{1} << bits;
  // With fewer keys to a digit, threads would write to the same cache lines.
  const Index fewest_keys = std::max<Index>(16 * digits, kFewestKeys);
  const int tasks = plan_tasks(1.5 * static_cast<double>(n), n / fewest_keys);
  const Scratch<Index> scratch(tasks, digits);
  const Matrix<Index> next = scratch.matrix();
  const auto for_keys = [&](auto body) {
    run_tasks(tasks, [&](int task) {
      const Range own = share_of(n, tasks, task);
      Index* counts = next[task];
      for (Index i = own.begin; i < own.end; ++i) {
        const Key key = key_at(i);
        body(key, counts[(key >> shift) & (digits - 1)]);
      }
    });
  };
  std::fill_n(next.data, next.size(), 0);
  for_keys([](Key /*key*/, Index& count) { ++count; });
  Index start = 0;
  for (Index digit = 0; digit < digits; ++digit) {
    for (int task = 0; task < tasks; ++task) start += std::exchange(next[task][digit], start);
  }
  for_keys([to](Key key, Index& slot) { to[slot++] = key; });
}

// Lists where each id's keys start, and returns how many ids there are.
Index find_starts(std::span<const Key> keys, int shift, Index* starts) {
  const Index n = std::ssize(keys);
  if (n == 0) return 0;
  const auto is_start = [=](Index i) { return keys[i] >> shift != keys[i - 1] >> shift; };
  const int tasks = plan_tasks(0.3 * static_cast<double>(n), n / kFewestKeys);
  const Scratch<Index> scratch(tasks + 1);
  Index* before = scratch.data();
  starts[0] = 0;
  before[0] = 1;
  run_tasks(tasks, [&](int task) {
    const Range own = share_of(n - 1, tasks, task);
    Index count = 0;
    for (Index i = own.begin + 1; i <= own.end; ++i) count += is_start(i);
    before[task + 1] = count;
  });
  std::partial_sum(before, before + tasks + 1, before);
  run_tasks(tasks, [&](int task) {  // with no branch on the keys, which could not be foreseen
    Index i = share_of(n - 1, tasks, task).begin + 1;
    for (Index id = before[task], end = before[task + 1]; id < end; id += is_start(i++))
      starts[id] = i;
  });
  return before[tasks];
}

void compute(const GroupIds& job) {
  const Index n = std::ssize(job.ids);
  const int shift = position_bits(job.ids);
  const int id_bits = std::bit_width<Key>(job.rows | 1);  // padding is sorted as id `rows`
  // A digit's counters should fit the level-1 cache, and not outnumber the keys by much.
  const int passes = static_cast<int>(ceil_div(id_bits, std::clamp(shift, 4, 11)));
  const int bits = static_cast<int>(ceil_div(id_bits, passes));

  const Scratch<Key> spare(passes > 1 ? n : 0);
  Key* from = passes % 2 == 1 ? job.keys : spare.data();  // so that the last pass ends in job.keys
  Key* to = passes % 2 == 1 ? spare.data() : job.keys;
  const auto first_key = [ids = job.ids.data(), rows = job.rows, padding = job.padding,
                          shift](Index i) {
    return static_cast<Key>(ids[i] == padding ? rows : ids[i]) << shift | i;
  };
  radix_pass(n, first_key, shift, bits, from);
  for (int pass = 1; pass < passes; ++pass, std::swap(from, to)) {
    radix_pass(n, [from](Index i) { return from[i]; }, shift + pass * bits, bits, to);
  }

  const Key* keys = job.keys;
  const Index kept = std::lower_bound(keys, keys + n, static_cast<Key>(job.rows) << shift) - keys;
  *job.distinct = find_starts({keys, static_cast<std::size_t>(kept)}, shift, job.starts);
  job.starts[*job.distinct] = kept;
}

}  // namespace

FASTCLS_KERNEL(GroupIds)

}  // namespace fastcls
