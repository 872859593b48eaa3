// Groups ids by a stable radix sort. Its time and memory follow the number of ids, not the size of
// the table, and every pass is shared among the threads.
#include "core/kernel.h"
#include "kernels/embedding.h"

namespace fastcls {
namespace {

using Key = std::uint64_t;

// Moves the keys key_at(i) to `to`, in the order of the `bits` bits above `shift`.
template <class KeyAt>
void radix_pass(Index n, KeyAt key_at, int shift, int bits, Key* to) {
  const Index digits = Index{1} << bits;
  // With fewer keys each, threads would write to the same cache lines, or not pay for their start.
  const Index fewest_keys = std::max<Index>(16 * digits, 8192);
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
  const Index chunks = ceil_div(kept, GroupIds::kChunk);
  Index* before = job.distinct_before;
  before[0] = 0;
  parallel_each(chunks, 0.2 * GroupIds::kChunk, [&](Index chunk) {
    const Range own = block_of(kept, GroupIds::kChunk, chunk);
    Index distinct = chunk == 0 ? 1 : 0;
    for (Index i = std::max<Index>(1, own.begin); i < own.end; ++i) {
      distinct += keys[i] >> shift != keys[i - 1] >> shift;
    }
    before[chunk + 1] = distinct;
  });
  std::partial_sum(before, before + chunks + 1, before);
  *job.kept = kept;
}

}  // namespace

FASTCLS_KERNEL(GroupIds)

}  // namespace fastcls
