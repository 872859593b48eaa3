#include "kernels/embedding.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

// A row that takes part in a sum. A null row is left out.
template <class T>
struct Term {
  const T* row;
  T weight;
};

// out = the sum of term(i) over `range`, times `scale`. Several vectors of the sum stay in
// registers while the rows go by. Whole vectors are read from column `aligned` on; see
// first_aligned_column.
template <class T, class TermAt>
FASTCLS_FLATTEN void sum_rows(Range range, Index width, TermAt term, T scale, T* out,
                              Index aligned = 0) {
  // Each block reads the ids again, so the last one may fill the registers.
  constexpr Index kVectors = 8, kMostVectors = 14;
  // The block's vectors follow one another from column `first`, but the row's first and last
  // vectors stay inside the row, and may overlap their neighbours.
  const auto sum_block = [&](auto vectors, Index first, auto last) {
    Vec<T> sums[vectors];
    const auto each = [&](auto body) {
      unroll<vectors - 1>([&](auto v) {
        body(sums[v], Whole<T>{v == 0 ? std::max<Index>(0, first) : first + v * kLanes<T>});
      });
      body(sums[vectors - 1], last);
    };
    each([](Vec<T>& sum, auto /*at*/) { sum = Vec<T>(0); });
    for (Index i = range.begin; i < range.end; ++i) {
      const Term<T> next = term(i);
      if (!next.row) continue;
      each([&](Vec<T>& sum, auto at) { sum = fma(Vec<T>(next.weight), at.load(next.row), sum); });
    }
    each([&](Vec<T>& sum, auto at) { at.store(out, sum * scale); });
  };
  if (width < kLanes<T>)
    return sum_block(std::integral_constant<int, 1>{}, 0, Partial<T>{0, width});
  Index c = aligned > 0 ? aligned - kLanes<T> : 0;
  for (; c + kMostVectors * kLanes<T> < width; c += kVectors * kLanes<T>)
    sum_block(std::integral_constant<int, kVectors>{}, c, Whole<T>{c + (kVectors - 1) * kLanes<T>});
  unroll<kMostVectors>([&](auto before) {
    if (ceil_div(width - c, kLanes<T>) == before + 1)
      sum_block(std::integral_constant<int, before + 1>{}, c, Whole<T>{width - kLanes<T>});
  });
}

// The first column at which every row of the table starts a vector in memory, or 0 if there is
// none. NumPy's arrays often start inside a cache line, and a load from two lines costs as much as
// two.
template <class T>
Index first_aligned_column(Matrix<const T> table) {
  if (table.stride % kLanes<T> != 0 || table.cols < 4 * kLanes<T>) return 0;
  return -(reinterpret_cast<std::uintptr_t>(table.data) / sizeof(T)) % kLanes<T>;
}

Index members(const Bags& bags, Range bag) {
  if (bags.padding < 0) return bag.size();
  return bag.size() -
         std::count(bags.ids.data() + bag.begin, bags.ids.data() + bag.end, bags.padding);
}

// Calls body(bag) for each bag, giving threads equal numbers of ids rather than of bags.
template <class Body>
void for_bags(const Bags& bags, Nanoseconds per_id, const Body& body) {
  const Index count = std::ssize(bags.offsets), ids = std::ssize(bags.ids);
  const int tasks = plan_tasks(per_id * static_cast<double>(ids + count), count);
  const auto first_bag = [&](int task) -> Index {
    if (task == tasks) return count;
    return std::ranges::lower_bound(bags.offsets, ids * task / tasks) - bags.offsets.begin();
  };
  run_tasks(tasks, [&](int task) __attribute__((flatten)) {
    const Body own = body;  // a copy that the stores cannot alias
    for (Index bag = first_bag(task), end = first_bag(task + 1); bag < end; ++bag) {
      if (bag % 512 == 511) check_interrupt();
      own(bag);
    }
  });
}

// The greatest value in each column of a bag, or NaN if there is one.
template <class T>
FASTCLS_INLINE Vec<T> bag_maximum(Matrix<const T> table, const Bags& bags, Range bag, auto at) {
  Vec<T> most(-kInfinity<T>);
  for (Index i = bag.begin; i < bag.end; ++i) {
    if (bags.ids[i] == bags.padding) continue;
    const Vec<T> value = at.load(table[bags.ids[i]]);
    most = select(value > most || isnan(value), value, most);
  }
  return most;
}

constexpr Index kChain = 128;  // rows of a long bag that are added in one chain

// sum_rows for a bag so long that one chain would drift.
template <class T, class TermAt>
[[gnu::noinline]] void sum_long_bag(Range bag, Index width, TermAt term, T scale, T* out,
                                    Index aligned) {
  const Scratch<T> chains(ceil_div(bag.size(), kChain), width);
  for (Index i = bag.begin, chain = 0; i < bag.end; i += kChain, ++chain) {
    sum_rows({i, std::min(bag.end, i + kChain)}, width, term, scale, chains.matrix()[chain],
             aligned);
  }
  sum_columns<T>(chains.matrix(), out);
}

template <class T>
void compute(const EmbeddingBag<T>& job) {
  const Index width = job.table.cols, aligned = first_aligned_column(job.table);
  const auto term = [table = job.table, ids = job.bags.ids.data(), padding = job.bags.padding,
                     weights = job.weights](Index i) {
    return Term<T>{ids[i] == padding ? nullptr : table[ids[i]], weights ? weights[i] : 1};
  };
  for_bags(job.bags, 1 + 0.5 * vectors_in<T>(width), [=](Index b) {
    const Range bag = job.bags[b];
    const Index count = members(job.bags, bag);
    const T scale = job.bags.mode == BagMode::mean ? T(1) / count : 1;
    T* out = job.out[b];
    if (count == 0) {
      fill(out, width, T(0));
    } else if (job.bags.mode == BagMode::max) {
      for_vectors<T>(width,
                     [&](auto at) { at.store(out, bag_maximum(job.table, job.bags, bag, at)); });
    } else if (bag.size() <= 2 * kChain) {
      sum_rows(bag, width, term, scale, out, aligned);
    } else {
      sum_long_bag(bag, width, term, scale, out, aligned);
    }
  });
}

template <class T>
void compute(const EmbeddingBagBackward<T>& job) {
  const Bags& bags = job.bags;
  const Index width = job.grad.cols;
  for_bags(bags, job.spread || job.grad_weights ? 1 + vectors_in<T>(width) : 0.3, [&](Index b) {
    const Range bag = bags[b];
    const T* grad = job.grad[b];
    if (job.sources) std::fill_n(job.sources + bag.begin, bag.size(), b);
    if (job.mean_weights) fill(job.mean_weights + bag.begin, bag.size(), T(1) / members(bags, bag));
    for (Index i = bag.begin; job.grad_weights && i < bag.end; ++i) {
      const T* row = job.table[bags.ids[i]];
      const auto product = [=](auto at) { return at.load(row) * at.load(grad); };
      job.grad_weights[i] =
          bags.ids[i] == bags.padding ? 0 : reduce_add(sum_vectors<T>({0, width}, product));
    }
    if (!job.spread) return;
    for_vectors<T>(width, [&](auto at) {
      const Vec<T> most = bag_maximum(job.table, bags, bag, at);
      Vec<T> unclaimed = at.load(grad);  // the first of equal rows takes it
      for (Index i = bag.begin; i < bag.end; ++i) {
        if (bags.ids[i] == bags.padding) continue;
        const Vec<T> value = at.load(job.table[bags.ids[i]]);
        const auto wins = value == most || isnan(value);
        at.store(job.spread[i], select(wins, unclaimed, Vec<T>(0)));
        unclaimed = select(wins, Vec<T>(0), unclaimed);
      }
    });
  });
}

// Threads take equal numbers of ids, as the optimizer's will, so the merged rows need not cross to
// another core. To keep frequent ids from upsetting that balance, the chunks of keys that hold a
// single id are added up first.
template <class T>
void compute(const MergeRows<T>& job) {
  constexpr Index kChunk = 32;
  constexpr Index kAhead = 16;  // rows in flight, to hide a miss to memory
  const Index* starts = job.groups.starts;
  const Index distinct = job.rows.rows, kept = starts[distinct], width = job.grad.cols;
  if (distinct == 0) return;
  const std::uint64_t* keys = job.groups.keys;
  const int shift = position_bits(job.groups.ids);
  const auto id_at = [=](Index i) { return static_cast<Index>(keys[i] >> shift); };
  const auto position = [=](Index i) {
    return static_cast<Index>(keys[i] & ((std::uint64_t{1} << shift) - 1));
  };
  const auto term = [=, grad = job.grad, sources = job.sources, weights = job.weights](Index i) {
    if (!sources) prefetch(grad[position(std::min(i + kAhead, kept - 1))], width * sizeof(T));
    const Index p = position(i);
    return Term<T>{grad[sources ? sources[p] : p], weights ? weights[p] : 1};
  };
  const Nanoseconds per_key = 3 + vectors_in<T>(width);

  // Frequent ids tend to be neighbours, so blocks of chunks are dealt out in turn.
  constexpr Index kDealt = 16;
  const Index chunk_count = kept / kChunk, blocks = ceil_div(chunk_count, kDealt);
  const Scratch<T> sums(chunk_count, width);
  const Index repeats = kept - distinct;
  const int tasks = plan_tasks(
      static_cast<double>(chunk_count) + per_key * static_cast<double>(repeats) / 2, blocks);
  run_tasks(tasks, [&](int task) {
    for (Index block = task; block < blocks; block += tasks) {
      const Range chunks = block_of(chunk_count, kDealt, block);
      for (Index chunk = chunks.begin; chunk < chunks.end; ++chunk) {
        const Range own = block_of(kept, kChunk, chunk);
        if (id_at(own.begin) == id_at(own.end - 1))
          sum_rows(own, width, term, T(1), sums.matrix()[chunk]);
      }
    }
  });

  parallel_for(
      distinct, per_key * static_cast<double>(std::min(kChunk, kept / distinct)), [&](Range own) {
        const Scratch<T> parts(3, width);
        for (Index row = own.begin; row < own.end; ++row) {
          const Range run{starts[row], starts[row + 1]};
          const Range chunks{ceil_div(run.begin, kChunk), run.end / kChunk};
          job.ids[row] = id_at(run.begin);
          if (row + kAhead / 2 < own.end) prefetch_for_writing(job.rows[row + kAhead / 2], width);
          if (chunks.size() <= 0) {
            sum_rows(run, width, term, T(1), job.rows[row]);
            continue;
          }
          sum_rows({run.begin, chunks.begin * kChunk}, width, term, T(1), parts.matrix()[0]);
          sum_columns<T>(sums.matrix().slice(chunks), parts.matrix()[1]);
          sum_rows({chunks.end * kChunk, run.end}, width, term, T(1), parts.matrix()[2]);
          sum_columns<T>(parts.matrix(), job.rows[row]);
        }
      });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(EmbeddingBag)
FASTCLS_FLOAT_KERNEL(EmbeddingBagBackward)
FASTCLS_FLOAT_KERNEL(MergeRows)

}  // namespace fastcls
