// Choosing the splits of one tree from histograms, always splitting the leaf that gains most.
#pragma once

#include <cstring>

#include "core/kernel.h"
#include "kernels/trees.h"

namespace fastcls::inline FASTCLS_ISA {

// The generator SplitMix64.
struct RandomBits {
  std::uint64_t state;

  std::uint32_t next() {
    std::uint64_t z = state += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    return ((z ^ (z >> 27)) * 0x94D049BB133111EB) >> 32;
  }
  Index below(Index n) { return static_cast<Index>(next() * static_cast<std::uint64_t>(n) >> 32); }
  float fraction() { return static_cast<float>(next() >> 8) * 0x1p-24F; }
};

// A row has W statistics: W - 1 gradients, and then the Hessian that they share. A histogram is
// (bins, columns, W), so that one vector holds the same bin of several columns.
template <int W>
class Grower {
 public:
  Grower(const BoostTrees& job, RandomBits& random)
      : job_(job),
        random_(random),
        width_(job.options.columns),
        stride_(round_up(width_, kLanes<float> / W)),
        bins_(((kEdges + (1 << job.options.coarsening) - 1) >> job.options.coarsening) + 1),
        columns_(job.bins.rows),
        cells_(job.bins.cols, width_),
        order_(2, job.bins.cols),
        histograms_(job.trees.splits() + 1, bins_ * stride_ * W + kLanes<float>) {
    std::iota(columns_.data(), columns_.data() + job.bins.rows, 0);
  }

  // Writes the splits of `tree` for these rows and their statistics, and returns how many it made.
  Index grow(std::span<const std::uint32_t> rows, const float* statistics, Index tree) {
    statistics_ = statistics;
    choose_columns(rows);
    std::iota(order_.data(), order_.data() + rows.size(), 0);
    const Index most = job_.trees.splits();
    std::uint8_t* children = job_.trees.children[tree];
    std::fill_n(job_.trees.features[tree], most, 0);
    std::fill_n(job_.trees.thresholds[tree], most, 0);
    std::fill_n(children, 2 * most, kFirstLeaf);
    leaves_[0] = {{0, std::ssize(rows)}, histograms_.data(), nullptr};
    count(leaves_[0]);
    find_split(leaves_[0]);
    for (Index split = 0; split < most; ++split) {
      Leaf& leaf = *std::ranges::max_element(leaves_.data(), &leaves_[split + 1], {}, &Leaf::gain);
      if (!(leaf.gain > kLeastGain)) return split;
      if (leaf.link) *leaf.link = static_cast<std::uint8_t>(split);
      job_.trees.features[tree][split] = columns_.data()[leaf.column];
      job_.trees.thresholds[tree][split] = threshold(leaf);
      Leaf& passed = leaves_[split + 1];
      children[2 * split] = kFirstLeaf + (&leaf - leaves_.data());
      children[2 * split + 1] = kFirstLeaf + split + 1;
      if (split + 1 == most) break;
      passed = {partition(leaf), histograms_.matrix()[split + 1], &children[2 * split + 1]};
      leaf.link = &children[2 * split];
      leaf.rows.end = passed.rows.begin;
      divide_histogram(leaf, passed);
      find_split(leaf);
      find_split(passed);
    }
    return most;
  }

 private:
  using Floats = Vec<float>;
  using Statistics [[gnu::vector_size(W * sizeof(float))]] = float;

  static constexpr float kLeastGain = 1e-3F;  // well above the rounding errors of most histograms

  struct Leaf {
    Range rows;  // within order_
    float* histogram = nullptr;
    std::uint8_t* link = nullptr;  // where its parent names it
    float gain = 0;                // of its best split, which is at this column and bin
    Index column = 0, bin = 0;
  };

  bool is_number(Index column) const { return columns_.data()[column] < job_.numbers; }

  int coarsening(Index column) const { return is_number(column) ? job_.options.coarsening : 0; }

  // Draws the tree's columns, and notes the histogram cell of each row in each of them.
  void choose_columns(std::span<const std::uint32_t> rows) {
    for (Index c = 0; c < width_; ++c) {
      std::swap(columns_.data()[c], columns_.data()[c + random_.below(job_.bins.rows - c)]);
      offsets_[c] = random_.below(Index{1} << coarsening(c));
      std::fill_n(&carries_[c * W], W, is_number(c) ? 1 : 0);
    }
    constexpr Index kBlock = 256;  // rows, whose cells stay in the level-1 cache
    const Index count = std::ssize(rows);
    parallel_each(ceil_div(count, kBlock), static_cast<double>(kBlock * width_), [&](Index block) {
      const Range own = block_of(count, kBlock, block);
      const Index width = width_, stride = stride_, last = bins_ - 1;
      for (Index c = 0; c < width; ++c) {
        const Index shift = coarsening(c), offset = offsets_[c];
        const std::uint8_t* bins = job_.bins[columns_.data()[c]];
        std::uint16_t* cell = cells_.matrix()[own.begin] + c;
        for (const std::uint32_t row : rows.subspan(own.begin, own.size())) {
          *cell = std::min((bins[row] + offset) >> shift, last) * stride + c;
          cell += width;
        }
      }
    });
  }

  // The first of the job's bins that passes the leaf's best split.
  std::uint8_t threshold(const Leaf& leaf) const {
    if (!is_number(leaf.column)) return leaf.bin;
    return std::min(kEdges, (leaf.bin << job_.options.coarsening) - offsets_[leaf.column]);
  }

  // A large leaf is counted in blocks of rows, whose histograms are then added up.
  void count(const Leaf& leaf) const {
    constexpr Index kRowsPerBin = 32, kMostBlocks = 16;
    const Index rows = leaf.rows.size();
    const Index blocks = std::min(kMostBlocks, rows / (kRowsPerBin * bins_));
    if (blocks < 2) return count(leaf.rows, leaf.histogram);
    const Scratch<float> parts(blocks, histograms_.matrix().cols);
    parallel_each(blocks, 0.7 * static_cast<double>(rows * width_) / static_cast<double>(blocks),
                  [&](Index block) {
                    const Range own = share_of(rows, blocks, block);
                    count({leaf.rows.begin + own.begin, leaf.rows.begin + own.end},
                          parts.matrix()[block]);
                  });
    sum_columns<float>(parts.matrix(), leaf.histogram);
  }

  void count(Range rows, float* histogram) const {
    fill(histogram, histograms_.matrix().cols, 0.0F);
    const Matrix<const std::uint16_t> cells = cells_.matrix();
    const float* statistics = statistics_;
    for (const Index row : std::span(order_.data() + rows.begin, rows.size())) {
      Statistics own, sum;
      std::memcpy(&own, statistics + row * W, sizeof own);
#pragma GCC unroll 4
      for (const Index cell : std::span(cells[row], cells.cols)) {
        std::memcpy(&sum, histogram + cell * W, sizeof sum);
        sum += own;
        std::memcpy(histogram + cell * W, &sum, sizeof sum);
      }
    }
  }

  // `failed` has the histogram of both. Only the smaller is counted, and the other is what is left.
  void divide_histogram(Leaf& failed, Leaf& passed) const {
    Leaf *small = &passed, *large = &failed;
    if (failed.rows.size() < passed.rows.size()) {
      std::swap(small, large);
      std::swap(small->histogram, large->histogram);
    }
    count(*small);
    for_vectors<float>(histograms_.matrix().cols,
                       [whole = large->histogram, part = small->histogram](auto at) {
                         at.store(whole, at.load(whole) - at.load(part));
                       });
  }

  // Moves the rows that pass the leaf's best split to its end, and returns where they are.
  Range partition(const Leaf& leaf) const {
    const Matrix<const std::uint16_t> cells = cells_.matrix().columns({leaf.column, width_});
    const std::uint32_t low = leaf.bin * stride_ + leaf.column;
    const std::uint32_t reach = is_number(leaf.column) ? UINT16_MAX : 0;
    std::uint32_t *failed = order_.data() + leaf.rows.begin, *passed = order_.matrix()[1];
    for (const std::uint32_t row : std::span(failed, leaf.rows.size())) {
      const bool passes = *cells[row] - low <= reach;
      *failed = *passed = row;
      failed += !passes;
      passed += passes;
    }
    std::copy(order_.matrix()[1], passed, failed);
    return {failed - order_.data(), leaf.rows.end};
  }

  // Statistic k of a bin is loaded from k floats further on, which lines up those of each column in
  // every Wth lane. The other lanes compute nothing of use.
  void find_split(Leaf& leaf) {
    using Sums = std::array<Floats, W>;
    const float l2 = job_.options.l2;
    const auto score = [=](const Sums& sums) {
      Floats squares(0);
      unroll<W - 1>([&](auto k) { squares = fma(sums[k], sums[k], squares); });
      return squares / (abs(sums[W - 1]) + l2);
    };
    leaf.gain = 0;
    const Index step = stride_ * W;
    for (Index first = 0; first < width_ && leaf.rows.size() > 1; first += kLanes<float> / W) {
      const float* cells = leaf.histogram + first * W;
      Sums total, passed, failed;
      total.fill(Floats(0));
      passed = total;
      for (Index bin = bins_ - 1; bin >= 0; --bin)
        unroll<W>([&](auto k) { total[k] += Floats::load_unaligned(cells + bin * step + k); });
      const Floats carry = Floats::load_unaligned(&carries_[first * W]);
      Floats best(0), best_bin(1), here(static_cast<float>(bins_ - 1));
      for (Index bin = bins_ - 1; bin > 0; --bin, here -= 1.0F) {
        unroll<W>([&](auto k) {
          passed[k] = fma(passed[k], carry, Floats::load_unaligned(cells + bin * step + k));
          failed[k] = total[k] - passed[k];
        });
        const Floats own = score(passed) + score(failed);
        best_bin = select(own > best, here, best_bin);
        best = max(best, own);
      }
      std::array<float, kLanes<float>> gains, bins;
      (best - score(total)).store_unaligned(gains.data());
      best_bin.store_unaligned(bins.data());
      for (Index c = first; c < std::min(width_, first + kLanes<float> / W); ++c) {
        const Index lane = (c - first) * W;
        const float gain = gains[lane] * (1 - job_.options.noise * random_.fraction());
        if (!(gain > leaf.gain)) continue;
        leaf.gain = gain;
        leaf.column = c;
        leaf.bin = static_cast<Index>(bins[lane]);
      }
    }
  }

  const BoostTrees& job_;
  RandomBits& random_;
  Index width_, stride_, bins_;     // of a histogram: its columns, those with padding, and its bins
  Scratch<std::uint16_t> columns_;  // all of the job's, with those of this tree first
  Scratch<std::uint16_t> cells_;
  Scratch<std::uint32_t> order_;  // the rows, leaf by leaf; and room to partition them
  Scratch<float> histograms_;
  const float* statistics_ = nullptr;
  std::array<Index, TreeOptions::kMostColumns> offsets_{};  // added to bins before they are merged
  // 1 for a number, whose split also passes all higher bins, and 0 for a category.
  std::array<float, TreeOptions::kMostColumns * W> carries_{};
  std::array<Leaf, kMostSplits + 1> leaves_;
};

}  // namespace fastcls::inline FASTCLS_ISA
