#include "kernels/gemm.h"

#include <ranges>

#include "core/kernel.h"
#include "kernels/dropout_mask.h"
#include "kernels/gemm_block.h"
#include "kernels/gemm_stream.h"
#include "kernels/quick_gelu.h"

namespace fastcls {
namespace {

// A block of b, at most kDepth rows deep, fills half of the level-2 cache while the rows of a
// stream by.
constexpr Index kDepth = 256, kMostBlockBytes = 512 << 10;
template <class T>
Index block_cols(const Gemm<T>& job, Index rows, Index depth) {
  Index bytes = std::clamp<Index>(level2_bytes() / 2, kMostBlockBytes / 4, kMostBlockBytes);
  // With few rows, transposing b is a good part of the work. It is faster if the block's source
  // fits beside the copy.
  if (!job.packed_b && job.b.col_stride != 1 && rows <= 2 * kGroupRows) bytes /= 2;
  constexpr Index kShallowest = 64;  // or a group's rows of c would crowd out the block
  return bytes / std::max(depth, kShallowest) / sizeof(T) / kTileCols<T> * kTileCols<T>;
}
// A block this small stays in the level-1 cache, and tiles this shallow are mostly overhead.
constexpr Index kSmallBlockBytes = 32 << 10, kShallow = 32;
// Rows up to this far apart are read where they lie; further ones would share cache sets.
template <class T>
constexpr Index kNearStride = 1024 / sizeof(T);
// Enough rows to pay for packing the block, and few enough for their part of c to stay in the
// level-3 cache.
constexpr Index kBlockRows = 48 * kGroupRows;

// From here on, a product looks now and then whether it should stop.
constexpr Nanoseconds kLongProduct = 1e6;

template <class T>
Nanoseconds cost_of(const Gemm<T>& job) {
  constexpr Nanoseconds kPerFma = 0.15;
  constexpr Index kPackingInRows = 4, kStoringInSteps = 4;
  return kPerFma * static_cast<double>(job.c.rows + kPackingInRows) * vectors_in<T>(job.c.cols) *
         static_cast<double>(job.a.cols + kStoringInSteps);
}

// Whether a packed b holds bfloat16. That must not depend on the rows of a, so one tile is assumed.
template <class T>
bool packs_bfloat16(Strided<T> b, Precision precision) {
  return std::is_same_v<T, float> && precision == Precision::bfloat16 &&
         bfloat16_gains(kTileRows, b.cols, b.rows, kConversionBesidePacked);
}

template <class T>
bool uses_bfloat16(const Gemm<T>& job) {
  if (job.packed_b) return packs_bfloat16(job.b, job.precision);
  const auto has_runs = [](Strided<T> m) { return m.row_stride == 1 || m.col_stride == 1; };
  return std::is_same_v<T, float> && job.precision == Precision::bfloat16 && has_runs(job.a) &&
         has_runs(job.b) &&
         bfloat16_gains(job.c.rows, job.c.cols, job.a.cols, kConversionFromMemory);
}

template <class T>
void activate(const Gemm<T>& job, Matrix<T> c, Matrix<T> slope) {
  if constexpr (std::is_same_v<T, float>) {
    if (job.activation.kind == Activation::gelu && job.packed_b && !slope && uses_bfloat16(job)) {
      for (Index row = 0; row < c.rows; ++row) quick_gelu(c[row], c.cols);
      return;
    }
  }
  run(Activate<T>{job.activation, c, c, slope});
}

// All that follows the sums, for a rectangle of c. Small ones are still in the cache.
template <class T>
void finish(const Gemm<T>& job, Range rows, Range cols) {
  const Epilogue<T>* const more = job.epilogue;
  if (job.activation.kind != Activation::identity) {
    activate(job, job.c.slice(rows).columns(cols),
             more ? more->slope.slice(rows).columns(cols) : Matrix<T>{});
  }
  if (!more || (more->dropout.p == 0 && !more->residual)) return;
  const DropoutMask<T> mask(more->dropout.p, more->dropout.seed, more->dropout.sample);
  parallel_each(rows.size(), 1.2 * vectors_in<T>(cols.size()), [&](Index i) {
    const Index row = rows.begin + i, first = row * job.c.cols + cols.begin;
    T* c = job.c[row] + cols.begin;
    const T* residual = more->residual ? more->residual[row] + cols.begin : nullptr;
    if (more->dropout.p == 0) {
      for_vectors<T>(cols.size(), [=](auto at) { at.store(c, at.load(c) + at.load(residual)); });
    } else if (residual) {
      mask.each(first, cols.size(), [=](Index j, T factor) { c[j] = c[j] * factor + residual[j]; });
    } else {
      mask.each(first, cols.size(), [=](Index j, T factor) { c[j] *= factor; });
    }
  });
}

template <class T>
void finish(const Gemm<T>& job) {
  finish(job, {0, job.c.rows}, {0, job.c.cols});
}

// The panels of a block of b that will meet `rows` rows of a. Any that must be packed go to `room`.
template <Precision P, class T>
Panels<T> panels_of(const Gemm<T>& job, Index rows, Range depth, Range cols, T* room) {
  const Index whole = cols.size() / kTileCols<T>;
  const Range first{cols.begin, cols.begin + kTileCols<T>};
  const Range rest{cols.begin + whole * kTileCols<T>, cols.end};
  if (job.packed_b) {
    const Index all = stored_depth<P>(job.b.rows);
    const Range stored{stored_depth<P>(depth.begin), stored_depth<P>(depth.end)};
    const auto panel = [&](Range own) { return panel_at(job.packed_b, all, own).slice(stored); };
    return {panel(first), all * kTileCols<T>, whole, panel(rest)};
  }
  const Strided<T> b = job.b.slice(depth);
  if constexpr (P == Precision::bfloat16) return pack_block<P>(b.columns(cols), room);
  // Packing does not pay for rows that are read once or twice, or are close together already.
  const bool whole_lines =
      (reinterpret_cast<std::uintptr_t>(b.data) | b.row_stride * sizeof(T)) % 64 == 0;
  // The greatest stride at which b is read where it lies.
  const Index near = !whole_lines                                  ? kLanes<T>
                     : rows > 2 * kGroupRows && b.rows >= kShallow ? kTileCols<T>
                                                                   : kNearStride<T>;
  if ((b.col_stride != 1 && b.cols != 1) || (b.row_stride > near && rows > 2 * kTileRows))
    return pack_block<P>(b.columns(cols), room);
  const auto panel = [&](Range own) -> Matrix<const T> {
    return {b.at(0, own.begin), b.rows, own.size(), b.row_stride};
  };
  const bool padded = kMaskedLoads || rest.size() % kLanes<T> == 0;
  return {panel(first), kTileCols<T>, whole,
          padded ? panel(rest) : pack_block<P>(b.columns(rest), room).rest};
}

// One block of b times the given rows of a. `room_for_a` is null unless a is to be packed or
// paired.
template <Precision P, class T>
void multiply_block(const Gemm<T>& job, Range rows, Range depth, Range cols, bool streams,
                    T* room_for_a, T* room_for_b) {
  constexpr bool kPairs = P == Precision::bfloat16;
  const Strided<T> a = job.a.columns(depth);
  const Panels<T> panels = panels_of<P>(job, rows.size(), depth, cols, room_for_b);
  const bool first = depth.begin == 0;
  const T* const bias = first ? advance(job.bias, cols.begin) : nullptr;
  const bool accumulate = job.accumulate || !first;
  const bool finishes =
      depth.end == job.a.cols && (job.activation.kind != Activation::identity || job.epilogue);
  const Index b_bytes = stored_depth<P>(depth.size()) * cols.size() * static_cast<Index>(sizeof(T));
  const bool small_b = (kPairs || !room_for_a) && (b_bytes <= kSmallBlockBytes ||
                                                   depth.size() < kShallow || panels.whole == 0);
  // With a small b there is little work in a row, so more rows are taken at once.
  const Index height =
      kPairs || !small_b ? kGroupRows : (cols.size() > kTileCols<T> ? 2 : 4) * kGroupRows;
  const auto group_from = [&](Index row) {
    const Index left = rows.end - row;
    return Range{row, left > height ? row + std::min(height, rows_in_whole_tiles(left)) : rows.end};
  };
  for (Range group = group_from(rows.begin); group.size() > 0; group = group_from(group.end)) {
    const Matrix<T> c = job.c.slice(group).columns(cols);
    Strided<T> own = a.slice(group);
    if constexpr (kPairs) own = pair_columns(own, room_for_a);
    if (streams && group.begin == rows.begin) {  // later groups find the block in the cache
      multiply_streaming<T, P>(own, panels, c, bias, accumulate);
    } else if (small_b) {
      multiply_down<T, P>(own, panels, c, bias, accumulate);
    } else {
      // An a that is smaller than a block is probably in the cache already.
      const bool prefetch =
          job.a.rows > kMostBlockBytes / 2 / static_cast<Index>(sizeof(T)) / job.a.cols;
      multiply_group<T, P>(own, panels, c, bias, accumulate, room_for_a,
                           prefetch ? a.slice(group_from(group.end)) : Strided<T>{});
    }
    if (finishes) finish(job, group, cols);
  }
}

// A tile of a column-major a takes a cache line for each column. If those lie far apart they share
// cache sets, and each panel would fetch them again.
template <class T>
bool packs_a(Strided<T> a, Index cols) {
  constexpr Index kManyUses = 128;
  const Index near = cols >= kManyUses && a.cols >= kManyUses ? kNearStride<T> / 4 : kNearStride<T>;
  return a.row_stride == 1 && a.cols >= kShallow && a.col_stride > near;
}

// Whether a thread's rectangle of c has few rows, and a part of a packed b too large for its cache.
// A product with an epilogue is one layer of many, so its b is never left in the cache.
template <Precision P, class T>
bool suits_streaming(const Gemm<T>& job, Index rows, Index cols) {
  if (!job.packed_b || job.a.cols < kShallow) return false;
  const Index bytes = cols * stored_depth<P>(job.a.cols) * static_cast<Index>(sizeof(T));
  return job.epilogue || (rows <= kGroupRows && bytes > level2_bytes());
}

// One thread's rectangle of c.
template <Precision P = Precision::full, class T>
void multiply_part(const Gemm<T>& job, Range rows, Range cols) {
  if (rows.size() == 0 || cols.size() == 0) return;
  constexpr bool kPairs = P == Precision::bfloat16;
  // Blocks of the depth are cut at whole vectors of what is stored.
  const Index k = job.a.cols, unit = kPairs ? 32 : 16;
  // A packed layer has no block to copy, and gains 3% from storing its sums less often. So do
  // pairs, whose processors have large caches.
  constexpr Index kDeeper = 400;
  const Index most_depth = kPairs || (job.packed_b && job.epilogue) ? kDeeper : kDepth;
  const Index depth_blocks = std::max<Index>(1, ceil_div(stored_depth<P>(k), most_depth));
  const Index deepest = depth_blocks == 1 ? k : round_up(ceil_div(k, depth_blocks), unit);
  const Index stored = stored_depth<P>(deepest);
  const Index row_blocks = ceil_div(rows.size(), kBlockRows);
  const Index widest = cols.size() <= 2 * kTileCols<T>
                           ? cols.size()
                           : std::min(cols.size(), block_cols(job, rows.size(), stored));
  const Index col_blocks = widest == cols.size() ? 1 : ceil_div(cols.size(), widest);
  const bool long_work = cost_of(job) > kLongProduct;
  const bool pack_a = !kPairs && packs_a(job.a, cols.size());
  const bool streams = !pack_a && suits_streaming<P>(job, rows.size(), cols.size());
  const Index for_b = job.packed_b ? 0 : packed_block_size<T>(stored, widest);
  const Index for_a = kPairs   ? paired_size(kGroupRows, deepest)
                      : pack_a ? PackedRows<T>::size(deepest)
                               : 0;
  const Scratch<T> room(for_b + for_a);
  const auto within = [](Range whole, Index shares, Index i, Index unit) {
    const Range own = share_of(whole.size(), shares, i, unit);
    return Range{whole.begin + own.begin, whole.begin + own.end};
  };
  for (Index i = 0; i < row_blocks; ++i) {
    for (Index j = 0; j < col_blocks; ++j) {
      for (Index d = 0; d < depth_blocks; ++d) {
        if (long_work) check_interrupt();
        multiply_block<P>(job, within(rows, row_blocks, i, kGroupRows),
                          share_of(k, depth_blocks, d, unit),
                          within(cols, col_blocks, j, kTileCols<T>), streams,
                          for_a > 0 ? room.data() + for_b : nullptr, room.data());
      }
    }
  }
}

// Cuts c into a rectangle for each thread. Threads share nothing, so they need no barrier.
struct Grid {
  Index down, across;

  int cells() const { return static_cast<int>(down * across); }

  template <Precision P, class T>
  void multiply_cell(const Gemm<T>& job, int cell) const {
    multiply_part<P>(job, share_of(job.c.rows, down, cell / across),
                     share_of(job.c.cols, across, cell % across, kTileCols<T>));
  }
};

template <class T>
Grid grid_for(const Gemm<T>& job, Index tasks) {
  const Index m = job.c.rows, n = job.c.cols, col_units = ceil_div(n, kTileCols<T>);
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
  return {tasks / across, across};
}

template <Precision P = Precision::full, class T>
void multiply_by_tiles(const Gemm<T>& job) {
  const Index m = job.c.rows, n = job.c.cols;
  const int tasks = plan_tasks(cost_of(job), ceil_div(m, kTileRows) * ceil_div(n, kTileCols<T>));
  if (tasks == 1) return multiply_part<P>(job, {0, m}, {0, n});
  const Grid grid = grid_for(job, tasks);
  run_tasks(grid.cells(), [&](int cell) { grid.multiply_cell<P>(job, cell); });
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

// The dot products of a with `Count` short rows, which share the cost of the loop.
template <int Count, class T>
FASTCLS_INLINE std::array<T, Count> short_dots(const T* a, Matrix<const T> rows) {
  std::array<Vec<T>, Count> lanes;
  lanes.fill(Vec<T>(0));
  for_vectors<T>(rows.cols, [&](auto at) {
    const Vec<T> factor = at.load(a);
    unroll<Count>([&](auto r) { lanes[r] = fma(factor, at.load(rows[r]), lanes[r]); });
  });
  std::array<T, Count> sums;
  unroll<Count>([&](auto r) { sums[r] = reduce_add(lanes[r]); });
  return sums;
}

template <class T>
void multiply_by_dots(const Gemm<T>& job) {
  const Index k = job.a.cols;
  Matrix<const T> few{job.a.data, job.c.rows, k, job.a.row_stride};
  Matrix<const T> many{job.b.data, job.c.cols, k, job.b.col_stride};
  const bool few_rows = few.rows <= many.rows;
  if (!few_rows) std::swap(few, many);
  const Nanoseconds cost = 0.4 * (vectors_in<T>(k) + 4) * static_cast<double>(few.rows);
  const auto multiply = [=, c = job.c, bias = job.bias, add = job.accumulate](Range own, auto count,
                                                                              auto dots) {
    Index j = own.begin;
    for (; j + count <= own.end; j += count) {
      for (Index i = 0; i < few.rows; ++i) {
        const auto sums = dots(few[i], many.slice({j, j + count}), count);
        for (Index r = 0; r < count; ++r) {
          const Index col = few_rows ? j + r : i;
          T& out = c[few_rows ? i : j + r][col];
          out = sums[r] + (bias ? bias[col] : 0) + (add ? out : 0);
        }
      }
    }
    return Range{j, own.end};
  };
  parallel_for(many.rows, cost, [=](Range own) __attribute__((flatten)) {
    constexpr Index kBetweenChecks = 8192, kShort = 16 * kLanes<T>;
    constexpr std::integral_constant<int, 1> kOne;
    constexpr std::integral_constant<int, 4> kFour;
    const auto of_short = [](const T* a, Matrix<const T> b, auto count) {
      return short_dots<count>(a, b);
    };
    // Long rows go one at a time: the processor fetches one stream faster than several.
    const auto of_long = [](const T* a, Matrix<const T> b, auto /*one*/) {
      return std::array{dot(a, b.data, b.cols)};
    };
    for (Index first = own.begin; first < own.end; first += kBetweenChecks) {
      if (first > own.begin) check_interrupt();
      const Range rows{first, std::min(own.end, first + kBetweenChecks)};
      k <= kShort ? multiply(multiply(rows, kFour, of_short), kOne, of_short)
                  : multiply(rows, kOne, of_long);
    }
  });
  finish(job);
}

// A c of one column would use one lane. It is the same memory as one row, which gets the same bits.
template <class T>
void multiply_as_row(const Gemm<T>& job) {
  const Matrix<T> row{job.c.data, 1, job.c.rows, job.c.rows};
  if (job.bias) fill(row.data, row.cols, *job.bias);
  multiply_by_tiles(Gemm<T>{job.b.transposed(), job.a.transposed(), row, nullptr,
                            job.bias || job.accumulate, job.activation});
}

// A small batch times a transposed weight would spend much of its time packing the weight. The
// transposed product reads the weight where it lies, and packs only the batch.
template <class T>
bool suits_transposing(const Gemm<T>& job) {
  if (job.packed_b || job.accumulate || job.b.row_stride != 1 || job.b.col_stride == 1)
    return false;
  constexpr double kPackingInRows = 8;  // the cost of transposing an element, in multiplications
  const auto m = static_cast<double>(job.c.rows), n = static_cast<double>(job.c.cols);
  const auto k = static_cast<double>(job.a.cols);
  const double empty_lanes = vectors_in<T>(job.c.rows) * kLanes<T> - m;
  constexpr double kOverhead = 4000;
  return kOverhead + kPackingInRows * 2 * m * (k + n) < (kPackingInRows - empty_lanes) * k * n;
}

template <class T>
void multiply_transposed(const Gemm<T>& job) {
  const Index m = job.c.rows, n = job.c.cols;
  const Scratch<T> memory(n, round_up(m, kLanes<T>));
  const Gemm<T> product{job.b.transposed(), job.a.transposed(), memory.matrix().columns({0, m})};
  const int tasks = plan_tasks(cost_of(job), ceil_div(n, kLine<T>));
  run_tasks(tasks, [&](int task) {
    const Range cols = share_of(n, tasks, task, kLine<T>);
    const Matrix<T> c = job.c.columns(cols);
    multiply_part(product, cols, {0, m});
    transpose<T>(product.c.slice(cols), c);
    for (Index row = 0; job.bias && row < m; ++row) {
      for_vectors<T>(c.cols, [out = c[row], bias = job.bias + cols.begin](auto at) {
        at.store(out, at.load(out) + at.load(bias));
      });
    }
    finish(job, {0, m}, cols);
  });
}

template <class T>
void multiply(const Gemm<T>& job) {
  if constexpr (std::is_same_v<T, float>) {
    if (uses_bfloat16(job)) return multiply_by_tiles<Precision::bfloat16>(job);
  }
  if (suits_dots(job)) return multiply_by_dots(job);
  if (suits_transposing(job)) return multiply_transposed(job);
  const bool column =
      job.c.cols == 1 && job.c.rows >= kTileCols<T> && job.c.dense() && !job.epilogue;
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

// Multiplies slice(s) for each s, in one parallel region if the threads divide evenly among them.
template <class T>
void multiply_slices(Index slices, Nanoseconds cost, const auto& slice) {
  const int threads = plan_tasks(cost, kMaxThreads);
  const auto by_tiles = [&](Index s) {
    const Gemm<T> job = slice(s);
    return uses_bfloat16(job) || !(suits_dots(job) || suits_transposing(job) || job.c.cols == 1);
  };
  if (threads > slices && threads % slices == 0 &&
      std::ranges::all_of(std::views::iota(Index{0}, slices), by_tiles)) {
    const Grid grid = grid_for(slice(0), threads / slices);
    return run_tasks(static_cast<int>(slices) * grid.cells(), [&](int task) {
      const Gemm<T> job = slice(task / grid.cells());
      if constexpr (std::is_same_v<T, float>) {
        if (uses_bfloat16(job))
          return grid.multiply_cell<Precision::bfloat16>(job, task % grid.cells());
      }
      grid.multiply_cell<Precision::full>(job, task % grid.cells());
    });
  }
  const int tasks = slices >= threads ? threads : 1;  // else each slice is threaded by itself
  run_tasks(tasks, [&](int task) {
    const Range own = share_of(slices, tasks, task);
    for (Index s = own.begin; s < own.end; ++s) {
      if (cost > kLongProduct) check_interrupt();
      multiply<T>(slice(s));
    }
  });
}

template <class T>
void multiply_in_slices(const Gemm<T>& job, Index slices) {
  const Matrix<T> c = job.c;
  const Scratch<T> partials(slices, c.size());
  multiply_slices<T>(slices, cost_of(job), [&](Index s) {
    const Range depth = share_of(job.a.cols, slices, s, 16);
    return Gemm<T>{.a = job.a.columns(depth),
                   .b = job.b.slice(depth),
                   .c = {partials.matrix()[s], c.rows, c.cols, c.cols},
                   .precision = job.precision};
  });
  parallel_each(c.rows, vectors_in<T>(c.cols) * static_cast<double>(slices), [&](Index row) {
    const Matrix<T> terms = partials.matrix().columns({row * c.cols, (row + 1) * c.cols});
    for_vectors<T>(c.cols, [=](auto at) {
      Vec<T> sum = job.accumulate ? at.load(c[row]) : Vec<T>(0);
      for (Index s = 0; s < slices; ++s) sum += at.load(terms[s]);
      at.store(c[row], job.bias ? sum + at.load(job.bias) : sum);
    });
  });
  finish(job);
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
  parallel_each(job.outer * job.inner, 20 + cost_of(job.first), [&](Index i) {
    if (i % 16 == 15) check_interrupt();
    Gemm<T> own = job.first;
    const Index outer = i / job.inner, inner = i % job.inner;
    own.a.data += outer * job.a_steps[0] + inner * job.a_steps[1];
    own.b.data += outer * job.b_steps[0] + inner * job.b_steps[1];
    own.c.data += i * own.c.size();
    compute(own);
  });
}

template <class T>
void compute(const Pack<T>& job) {
  const Nanoseconds cost = static_cast<double>(job.b.rows * kTileVectors);
  parallel_each(ceil_div(job.b.cols, kTileCols<T>), cost, [&](Index p) {
    const Range cols = block_of(job.b.cols, kTileCols<T>, p);
    if constexpr (std::is_same_v<T, float>) {
      if (packs_bfloat16(job.b, job.precision))
        return pack_pairs(job.b.columns(cols),
                          panel_at(job.packed, stored_depth(job.b.rows), cols));
    }
    pack_panel(job.b.columns(cols), panel_at(job.packed, job.b.rows, cols));
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Gemm)
FASTCLS_FLOAT_KERNEL(BatchedGemm)
FASTCLS_FLOAT_KERNEL(Pack)

}  // namespace fastcls
