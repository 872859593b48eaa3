#include "kernels/crosses.h"

#include <bit>
#include <cmath>

#include "core/kernel.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

constexpr float kPriorRows =
    2;  // A cell counts as having so many more rows, of the overall shares.

void compute(const CrossCodes& job) {
  const Index binned = job.edges.rows;
  const Nanoseconds cost =
      2 * static_cast<double>(job.codes.cols) + vectors_in<float>(job.edges.size());
  parallel_each(job.codes.rows, cost, [&](Index row) {
    Index* out = job.codes[row];
    for (Index j = 0; j < binned; ++j) {
      const float number = job.numbers[row][job.columns[j]], *edges = job.edges[j];
      std::int32_t below = 0;
      for (Index i = 0; i < job.edges.cols; ++i) below += edges[i] < number ? 1 : 0;
      out[j] = below;
    }
    for (Index j = binned; j < job.codes.cols; ++j)
      out[j] = job.levels[job.ids[row][job.columns[j]]];
  });
}

// A binary search without branches, which the processor could not predict.
Index position_of(Index key, Ids keys, Range range) {
  if (range.size() == 0) return -1;
  Index first = range.begin;
  for (Index size = range.size(); size > 1; size -= size / 2)
    first += static_cast<Index>(keys[first + size / 2] <= key) * (size / 2);
  return keys[first] == key ? first : -1;
}

void compute(const CrossCells& job) {
  constexpr Index kBlock = 1024;  // These rows take turns with one cross, whose keys stay cached.
  const Index rows = job.out.rows;
  const auto cost = static_cast<double>(10 * std::min(rows, kBlock) * job.crosses.rows);
  parallel_each(ceil_div(rows, kBlock), cost, [&](Index block) {
    const Range own = block_of(rows, kBlock, block);
    for (Index k = 0; k < job.crosses.rows; ++k) {
      for (Index row = own.begin; row < own.end; ++row) {
        std::uint64_t digits = 0;
        for (const Index j : std::span(job.crosses[k], job.crosses.cols)) {
          if (j >= 0) digits = (digits << 21) + static_cast<std::uint64_t>(job.codes[row][j]);
        }
        const auto key = static_cast<Index>(digits);
        job.out[row][k] = job.bounds.empty()
                              ? key
                              : position_of(key, job.keys, {job.bounds[k], job.bounds[k + 1]});
      }
    }
  });
}

// A statistic is a quarter of the logarithm of what this writes for a cell. The square root gives
// the count its smaller factor.
void write_ratios(const float* counts, const float* shares, Index width, float* out) {
  out[0] = std::sqrt(1 + counts[0]);
  for (Index c = 1; c < width; ++c) {
    const float share = shares[c - 1], others = std::max(0.F, counts[0] - counts[c]);
    out[c] = (counts[c] / share + kPriorRows) / (others / (1 - share) + kPriorRows);
  }
}

void take_logarithms(float* values, Index count) {
  for_vectors<float>(
      count, [=](auto at) { at.store(values, xsimd::log(at.load(values)) * Floats(0.25F)); });
}

void compute(const CellStatistics& job) {
  const Index width = job.counts.cols;
  parallel_each(job.out.rows, 3 * static_cast<double>(job.out.cols), [&](Index row) {
    float* out = job.out[row];
    for (Index k = 0; k < job.cells.cols; ++k) {
      if (job.cells[row][k] < 0) {
        std::fill_n(out + k * width, width, 1.F);
      } else {
        write_ratios(job.counts[job.cells[row][k]], job.shares, width, out + k * width);
      }
    }
    take_logarithms(out, job.out.cols);
  });
}

// Counts the cells of cross k, and writes the statistics of each row to `out` (N, 1 + C).
void count_cross(const OutOfFoldStatistics& job, Index k, Matrix<float> out) {
  const Index width = out.cols, size = job.bounds[k + 1] - job.bounds[k], folds = job.fold_count;
  const std::int32_t* cells = job.cells[k];
  // For each cell, a row for each fold and one for all: the counts, and then the number of rows.
  const Scratch<double> scratch(size * (folds + 1), width + 1);
  const auto tally = [&, all = scratch.matrix()](Index cell, Index fold) {
    return all[cell * (folds + 1) + fold];
  };
  fill(scratch.data(), scratch.matrix().size(), 0.0);
  for (Index row = 0; row < out.rows; ++row) {
    double* own = tally(cells[row], job.folds[row]);
    const double weight = job.weights ? job.weights[row] : 1;
    own[job.columns[row]] += weight;  // column 0 gets the other columns below
    own[width] += 1;
  }
  for (Index cell = 0; cell < size; ++cell) {
    double* whole = tally(cell, folds);
    for (Index fold = 0; fold < folds; ++fold) {
      double* own = tally(cell, fold);
      own[0] = std::accumulate(own, own + width, 0.0);
      for (Index c = 0; c <= width; ++c) whole[c] += own[c];
    }
    std::copy_n(whole, width, job.counts[job.bounds[k] + cell]);
    job.sizes[job.bounds[k] + cell] = static_cast<Index>(whole[width]);
  }
  const Scratch<float> others(width);
  for (Index row = 0; row < out.rows; ++row) {
    const double *own = tally(cells[row], job.folds[row]), *whole = tally(cells[row], folds);
    const bool is_empty = whole[width] - own[width] < static_cast<double>(job.least);
    for (Index c = 0; c < width; ++c)
      others.data()[c] = is_empty ? 0 : static_cast<float>(whole[c] - own[c]);
    write_ratios(others.data(), job.shares, width, out[row]);
  }
}

// Threads take whole crosses, a few at a time to bound the memory, and then whole rows.
void compute(const OutOfFoldStatistics& job) {
  const Index rows = job.out.rows, width = job.counts.cols, crosses = job.cells.rows;
  const Nanoseconds per_cross = 4 * static_cast<double>(rows * width);
  constexpr Index kMostBytes = Index{512} << 20;
  Index cells = 0;
  for (Index k = 0; k < crosses; ++k) cells = std::max(cells, job.bounds[k + 1] - job.bounds[k]);
  const Index bytes = 8 * cells * (job.fold_count + 1) * (width + 1) + 4 * rows * width;
  const Index at_once =
      plan_tasks(per_cross * static_cast<double>(crosses), std::min(crosses, kMostBytes / bytes));
  const Scratch<float> scratch(at_once * rows, width);
  const auto ratios = [&](Index i) { return scratch.matrix().slice({i * rows, (i + 1) * rows}); };
  for (Index first = 0; first < crosses; first += at_once) {
    check_interrupt();
    const Index count = std::min(at_once, crosses - first);
    parallel_each(count, per_cross, [&](Index i) { count_cross(job, first + i, ratios(i)); });
    parallel_each(rows, 2 * static_cast<double>(count * width), [&](Index row) {
      for (Index i = 0; i < count; ++i) {
        for (Index c = 0; c < width; ++c) job.out[row][(first + i) * width + c] = ratios(i)[row][c];
      }
    });
  }
  parallel_each(rows, static_cast<double>(job.out.cols),
                [&](Index row) { take_logarithms(job.out[row], job.out.cols); });
}

// With G the sum of a cell's n residuals and S that of their squares, G^2 - S is the sum of the
// products of its pairs. By chance that has a mean of 0 and a variance near 2 S^2 (1 - 1 / n).
double score_of(Matrix<const float> cells) {
  double excess = 0, variance = 0;
  for (Index i = 0; i < cells.rows; ++i) {
    const float* cell = cells[i];
    for (Index c = 1; cell[0] > 1 && c < cells.cols; c += 2) {
      const double sum = cell[c], squares = cell[c + 1], weight = 1 / (squares + kPriorRows);
      excess += weight * (sum * sum - squares);
      variance += 2 * weight * weight * squares * squares * (1 - 1 / cell[0]);
    }
  }
  return variance > 0 ? excess / std::sqrt(variance) : 0;
}

void compute(const CrossScores& job) {
  const Index rows = job.residuals.rows, classes = job.residuals.cols;
  // A cross with more cells than this is hashed into so many, which only adds a little noise.
  const int bits = std::bit_width(static_cast<std::uint64_t>(2 * rows + 1));
  const auto most = static_cast<double>(Index{1} << bits);
  parallel_each(job.crosses.rows, static_cast<double>(rows * (2 + classes)), [&](Index k) {
    const Scratch<std::uint64_t> scratch(rows);
    const std::span<std::uint64_t> places(scratch.data(), rows);
    std::ranges::fill(places, 0);
    double count = 1;
    for (const Index j : std::span(job.crosses[k], job.crosses.cols)) {
      if (j < 0) continue;
      const Index size = job.sizes[j], *codes = job.codes[j];
      for (Index row = 0; row < rows; ++row) places[row] = places[row] * size + codes[row];
      count *= static_cast<double>(size);
    }
    if (count > most) {
      for (std::uint64_t& place : places) place = (place * 0x9E3779B97F4A7C15) >> (64 - bits);
    }
    const Scratch<float> table(static_cast<Index>(std::min(count, most)), 1 + 2 * classes);
    const Matrix<float> cells = table.matrix();  // n, then G and S for each class
    fill(cells.data, cells.size(), 0.F);
    for (Index row = 0; row < rows; ++row) {
      float* cell = cells[static_cast<Index>(places[row])];
      cell[0] += 1;
      for (Index c = 0; c < classes; ++c) {
        const float residual = job.residuals[row][c];
        cell[1 + 2 * c] += residual;
        cell[2 + 2 * c] += residual * residual;
      }
    }
    job.scores[k] = score_of(cells);
  });
}

}  // namespace

FASTCLS_KERNEL(CrossCodes)
FASTCLS_KERNEL(CrossCells)
FASTCLS_KERNEL(CellStatistics)
FASTCLS_KERNEL(OutOfFoldStatistics)
FASTCLS_KERNEL(CrossScores)

}  // namespace fastcls
