#include "kernels/gemm.h"

#include "core/kernel.h"
#include "kernels/gemm_tile.h"

namespace fastcls {
namespace {

// A block of b, kDepth rows deep, fills half of the level-2 cache while the rows of a stream by.
constexpr Index kDepth = 256, kMostBlockBytes = 512 << 10;
template <class T>
Index block_cols() {
  const Index bytes = std::clamp<Index>(level2_bytes() / 2, kMostBlockBytes / 4, kMostBlockBytes);
  return bytes / kDepth / sizeof(T) / kTileCols<T> * kTileCols<T>;
}
// Rows up to this far apart are read where they lie; further ones would share cache sets.
template <class T>
constexpr Index kNearStride = 1024 / sizeof(T);
// Enough rows to pay for packing the block, and few enough for their part of c to stay in cache.
constexpr Index kBlockRows = 128 * kTileRows;
// Rows of a column-major a that are packed together: a whole number of cache lines.
constexpr Index kPackedRows = 16 * kTileRows;

// From here on, a product looks now and then whether it should stop.
constexpr Nanoseconds kLongProduct = 1e6;

template <class T>
Nanoseconds cost_of(const Gemm<T>& job) {
  constexpr Nanoseconds kPerFma = 0.15;
  constexpr Index kPackingInRows = 4, kStoringInSteps = 4;
  return kPerFma * static_cast<double>(job.c.rows + kPackingInRows) * vectors_in<T>(job.c.cols) *
         static_cast<double>(job.a.cols + kStoringInSteps);
}

template <class T>
void activate(Activation activation, Matrix<T> c) {
  if (activation.kind != Activation::identity) run(Activate<T>{activation, c, c});
}

// One block of b times the given rows of a. `spare` has room to pack both.
template <class T>
void multiply_block(const Gemm<T>& job, Range rows, Range depth, Range cols, T* spare) {
  const Strided<T> a = job.a.columns(depth);
  const Strided<T> b = job.b.slice(depth);
  // Packing does not pay for rows that are read once or twice, or are close together already.
  const bool whole_lines =
      (reinterpret_cast<std::uintptr_t>(b.data) | b.row_stride * sizeof(T)) % 64 == 0;
  const bool near = b.row_stride <= (whole_lines ? kNearStride<T> : kLanes<T>);
  const bool b_in_place =
      (b.col_stride == 1 || b.cols == 1) && (near || rows.size() <= 2 * kTileRows);
  const Index panel_count = ceil_div(cols.size(), kTileCols<T>);
  std::array<Matrix<const T>, kMostBlockBytes / kDepth / sizeof(T) / kTileCols<T>> panels;
  const auto panel_cols = [&](Index p) {
    const Range within = block_of(cols.size(), kTileCols<T>, p);
    return Range{cols.begin + within.begin, cols.begin + within.end};
  };
  for (Index p = 0; p < panel_count; ++p) {
    const Range own = panel_cols(p);
    if (job.packed_b) {
      panels[p] = panel_at(job.packed_b, job.b.rows, own).slice(depth);
    } else if (b_in_place && (kMaskedLoads || own.size() % kLanes<T> == 0)) {
      panels[p] = {b.at(0, own.begin), b.rows, own.size(), b.row_stride};
    } else {
      const Matrix<T> panel = panel_at(spare, b.rows, {0, own.size()});
      pack_panel(b.columns(own), panel);
      panels[p] = panel;
      spare += panel.size();
    }
  }

  const bool first = depth.begin == 0;
  const auto multiply_rows = [&](Strided<T> tile, Index row, Index count) {
    for (Index p = 0; p < panel_count; ++p) {
      const Range own = panel_cols(p);
      multiply_tiles<T>({tile, panels[p], job.c.slice({row, row + tile.rows}).columns(own),
                         first ? advance(job.bias, own.begin) : nullptr, job.accumulate || !first,
                         count});
    }
  };
  const bool pack_a = a.row_stride == 1 && a.col_stride > kNearStride<T>;
  // With one narrow panel there is little work in a row, so more rows are taken at once.
  const Index group_rows = pack_a || panel_count > 1 ? kPackedRows : kBlockRows / 4;
  for (Index group = rows.begin; group < rows.end; group += group_rows) {
    const Index end = std::min(rows.end, group + group_rows);
    Strided<T> own = a.slice({group, end});
    if (pack_a) {
      const Matrix<T> panel = panel_at(spare, own.cols, {0, own.rows});
      pack_panel(own.transposed(), panel);
      own = Strided<T>(panel.columns({0, own.rows})).transposed();
    }
    const Index whole = own.rows / kTileRows, rest = whole * kTileRows;
    if (whole > 0) multiply_rows(own.slice({0, kTileRows}), group, whole);
    if (rest < own.rows) multiply_rows(own.slice({rest, own.rows}), group + rest, 1);
    if (depth.end == job.a.cols) activate(job.activation, job.c.slice({group, end}).columns(cols));
  }
}

// One thread's rectangle of c.
template <class T>
void multiply_part(const Gemm<T>& job, Range rows, Range cols) {
  if (rows.size() == 0 || cols.size() == 0) return;
  const Index k = job.a.cols;
  const Index depth_blocks = std::max<Index>(1, ceil_div(k, kDepth));
  const Index row_blocks = ceil_div(rows.size(), kBlockRows);
  const Index width = block_cols<T>();
  const bool long_work = cost_of(job) > kLongProduct;
  const Index b_cols = job.packed_b ? 0 : std::min(width, packed_cols(cols.size()));
  const Scratch<T> spare(std::min(k, kDepth), b_cols + (job.a.row_stride == 1 ? kPackedRows : 0));
  for (Index i = 0; i < row_blocks; ++i) {
    const Range within = share_of(rows.size(), row_blocks, i, kTileRows);
    for (Index c = cols.begin; c < cols.end; c += width) {
      for (Index d = 0; d < depth_blocks; ++d) {
        if (long_work) check_interrupt();
        multiply_block(job, {rows.begin + within.begin, rows.begin + within.end},
                       share_of(k, depth_blocks, d, 16), {c, std::min(cols.end, c + width)},
                       spare.data());
      }
    }
  }
}

// Gives each thread a rectangle of c. Threads share nothing, so they need no barrier.
template <class T>
void multiply_by_tiles(const Gemm<T>& job) {
  const Index m = job.c.rows, n = job.c.cols;
  const Index row_units = ceil_div(m, kTileRows), col_units = ceil_div(n, kTileCols<T>);
  const int tasks = plan_tasks(cost_of(job), row_units * col_units);
  if (tasks == 1) return multiply_part(job, {0, m}, {0, n});

  // Choose the grid whose largest part costs least: its arithmetic, plus fetching its a and b.
  constexpr Index kFetchB = 12, kFetchA = 8;
  const auto largest_part = [&](Index across) {
    const Index rows = ceil_div(m, tasks / across);
    const Index cols = std::min(n, ceil_div(col_units, across) * kTileCols<T>);
    return (rows + kFetchB) * (cols + kFetchA);
  };
  Index across = 1;
  for (Index candidate = 2; candidate <= std::min<Index>(tasks, col_units); ++candidate) {
    if (largest_part(candidate) < largest_part(across)) across = candidate;
  }
  const Index down = tasks / across;
  run_tasks(static_cast<int>(down * across), [&](int task) {
    multiply_part(job, share_of(m, down, task / across),
                  share_of(n, across, task % across, kTileCols<T>));
  });
}

// With only a few rows or columns in c, dot products along K need no packing and waste no lanes.
template <class T>
bool suits_dots(const Gemm<T>& job) {
  constexpr Index kFew = 4;
  // With a packed b the choice must not depend on the rows.
  const Index few = job.packed_b ? job.c.cols : std::min(job.c.rows, job.c.cols);
  // Where tiles stop being faster, by measurement. With few rows they would have to pack b.
  const Index least_depth = few < job.c.cols ? 12 * few : 32 + 16 * few;
  return job.a.col_stride == 1 && job.b.row_stride == 1 && few <= kFew && job.a.cols >= least_depth;
}

template <class T>
void multiply_by_dots(const Gemm<T>& job) {
  const Index k = job.a.cols;
  Matrix<const T> few{job.a.data, job.c.rows, k, job.a.row_stride};
  Matrix<const T> many{job.b.data, job.c.cols, k, job.b.col_stride};
  const bool few_rows = few.rows <= many.rows;
  if (!few_rows) std::swap(few, many);
  const Nanoseconds cost = 0.4 * (vectors_in<T>(k) + 4) * static_cast<double>(few.rows);
  // One row at a time: the processor fetches one stream faster than several.
  parallel_for(many.rows, cost,
               [=, c = job.c, bias = job.bias, add = job.accumulate](Range own)
                   __attribute__((flatten)) {
                     for (Index j = own.begin; j < own.end; ++j) {
                       if (j % 8192 == 8191) check_interrupt();
                       for (Index i = 0; i < few.rows; ++i) {
                         const Index col = few_rows ? j : i;
                         T& out = c[few_rows ? i : j][col];
                         out = dot(few[i], many[j], k) + (bias ? bias[col] : 0) + (add ? out : 0);
                       }
                     }
                   });
  activate(job.activation, job.c);
}

// A c of one column would use one lane. It is the same memory as one row, which gets the same bits.
template <class T>
void multiply_as_row(const Gemm<T>& job) {
  const Matrix<T> row{job.c.data, 1, job.c.rows, job.c.rows};
  if (job.bias) fill(row.data, row.cols, *job.bias);
  multiply_by_tiles<T>({job.b.transposed(), job.a.transposed(), row, nullptr,
                        job.bias || job.accumulate, job.activation});
}

template <class T>
void multiply(const Gemm<T>& job) {
  if (suits_dots(job)) return multiply_by_dots(job);
  const bool column = job.c.cols == 1 && job.c.rows >= kTileCols<T> && job.c.dense();
  column && !(job.bias && job.accumulate) ? multiply_as_row(job) : multiply_by_tiles(job);
}

// A weight's gradient is a small c summed over a long K. Slices of K, multiplied apart and then
// added, give every thread work and keep the sums short.
template <class T>
Index slices_of_depth(const Gemm<T>& job) {
  constexpr Index kShortest = 1024, kLongest = 1 << 16, kMostSlices = 64, kMostPartials = 1 << 19;
  const Index k = job.a.cols;
  if (k < 2 * kShortest) return 1;
  const Index slices = std::min({k / kShortest, kMostSlices, kMostPartials / job.c.size()});
  return std::max(static_cast<Index>(std::bit_floor<std::uint64_t>(slices)), ceil_div(k, kLongest));
}

template <class T>
void multiply_in_slices(const Gemm<T>& job, Index slices) {
  const Matrix<T> c = job.c;
  const Scratch<T> partials(slices, c.size());
  const int wanted = plan_tasks(cost_of(job), kMaxThreads);
  const int tasks = slices >= wanted ? wanted : 1;  // else each slice is threaded by itself
  run_tasks(tasks, [&](int task) {
    const Range own = share_of(slices, tasks, task);
    for (Index s = own.begin; s < own.end; ++s) {
      if (cost_of(job) > kLongProduct) check_interrupt();
      const Range depth = share_of(job.a.cols, slices, s, 16);
      multiply<T>({job.a.columns(depth),
                   job.b.slice(depth),
                   {partials.matrix()[s], c.rows, c.cols, c.cols}});
    }
  });
  parallel_each(c.rows, vectors_in<T>(c.cols) * static_cast<double>(slices), [&](Index row) {
    const Matrix<T> terms = partials.matrix().columns({row * c.cols, (row + 1) * c.cols});
    for_vectors<T>(c.cols, [=](auto at) {
      Vec<T> sum = job.accumulate ? at.load(c[row]) : Vec<T>(0);
      for (Index s = 0; s < slices; ++s) sum += at.load(terms[s]);
      at.store(c[row], job.bias ? sum + at.load(job.bias) : sum);
    });
  });
  activate(job.activation, c);
}

template <class T>
void compute(const Gemm<T>& job) {
  if (job.c.size() == 0) return;
  if (job.packed_b) return multiply(job);
  const Index slices = slices_of_depth(job);
  if (slices > 1) return multiply_in_slices(job, slices);
  multiply(job);
}

template <class T>
void compute(const BatchedGemm<T>& job) {
  parallel_each(job.count, 20 + cost_of(job.first), [&](Index i) {
    if (i % 16 == 15) check_interrupt();
    Gemm<T> own = job.first;
    own.a.data += i * job.a_step;
    own.b.data += i * job.b_step;
    own.c.data += i * own.c.size();
    compute(own);
  });
}

template <class T>
void compute(const Pack<T>& job) {
  const Nanoseconds cost = static_cast<double>(job.b.rows * kTileVectors);
  parallel_each(ceil_div(job.b.cols, kTileCols<T>), cost, [&](Index p) {
    const Range cols = block_of(job.b.cols, kTileCols<T>, p);
    pack_panel(job.b.columns(cols), panel_at(job.packed, job.b.rows, cols));
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Gemm)
FASTCLS_FLOAT_KERNEL(BatchedGemm)
FASTCLS_FLOAT_KERNEL(Pack)

}  // namespace fastcls
