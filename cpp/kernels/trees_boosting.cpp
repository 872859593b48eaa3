// Newton boosting. A sample of the rows chooses a tree's splits, and all rows set its leaves.
#include <cmath>

#include "core/kernel.h"
#include "core/members.h"
#include "kernels/trees.h"
#include "kernels/trees_grower.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

// The limit of a leaf's Newton step, which overshoots far where a class is nearly ruled out.
constexpr float kLongestStep = 4;

// Threads share the rows in blocks of this size, each of which has sums of its own.
constexpr Index kBlock = 2048;

// One member's run. With more outputs than the W - 1 gradients of a histogram, each tree's splits
// are chosen on random projections of the gradients, so that only the leaves cost more.
template <int W>
class Booster {
 public:
  Booster(const BoostTrees& job, Index member)
      : job_(job),
        rows_(job.bins.cols),
        blocks_(ceil_div(rows_, kBlock)),
        outputs_(job.targets.rows),
        weights_(job.weights[member]),
        logits_(job.after.slice({member * outputs_, (member + 1) * outputs_})),
        random_{job.seed + (static_cast<std::uint64_t>(member) << 48)},
        gradients_(outputs_, rows_),
        hessians_(outputs_, rows_),
        projected_(W + 1, rows_),
        statistics_(rows_, W),
        sample_(rows_),
        nodes_(rows_),
        leaf_sums_(blocks_ + 1, 2 * job.trees.leaves.cols),
        grower_(job, random_) {
    for (Index k = 0; k < outputs_; ++k) copy(job.before[member * outputs_ + k], rows_, logits_[k]);
  }

  void add_tree(Index tree) {
    const Index splits = grower_.grow(draw_sample(project()), statistics_.data(), tree);
    const auto outputs = static_cast<double>(outputs_);
    for_blocks(0.04 * static_cast<double>(splits) + outputs, [&](Index block, Range rows) {
      route(tree, splits, rows);
      for (Index k = 0; k < outputs_; ++k) sum_leaves(block, rows, k);
    });
    set_leaves(tree);
    for_blocks(0.5 * outputs, [&](Index /*block*/, Range rows) {
      for (Index k = 0; k < outputs_; ++k) add_leaves(tree, rows, k);
    });
  }

 private:
  // Calls body(block, its rows).
  void for_blocks(Nanoseconds per_row, const auto& body) const {
    parallel_each(blocks_, per_row * kBlock,
                  [&](Index block) { body(block, block_of(rows_, kBlock, block)); });
  }

  FASTCLS_INLINE void store_derivatives(auto at, Index k, Floats p) const {
    const Floats weight = at.load(weights_);
    at.store(gradients_.matrix()[k], weight * (p - at.load(job_.targets[k])));
    at.store(hessians_.matrix()[k], weight * p * (1.0F - p));
  }

  void sigmoid_derivatives(Range rows) const {
    for (Index k = 0; k < outputs_; ++k) {
      for_vectors<float>(rows,
                         [&](auto at) { store_derivatives(at, k, sigmoid(at.load(logits_[k]))); });
    }
  }

  void softmax_derivatives(Range rows) const {
    const Matrix<float> powers = gradients_.matrix();
    for_vectors<float>(rows, [&](auto at) {
      Floats top = at.load(logits_[0]), sum(0);
      for (Index k = 1; k < outputs_; ++k) top = max(top, at.load(logits_[k]));
      for (Index k = 0; k < outputs_; ++k) {
        const Floats power = exp_nonpositive(at.load(logits_[k]) - top);
        at.store(powers[k], power);
        sum += power;
      }
      const Floats inverse = 1.0F / sum;
      for (Index k = 0; k < outputs_; ++k) store_derivatives(at, k, at.load(powers[k]) * inverse);
    });
  }

  // Fills `projected_` with each row's W statistics and its importance. Returns the sum of those.
  float project() {
    const Scratch<float> directions(outputs_, W - 1);
    for (Index k = 0; k < outputs_; ++k) {
      for (Index d = 0; d < W - 1; ++d) {
        // Uniform on (-1, 1) has a variance of 1/3, so three projections keep a gradient's length.
        directions.matrix()[k][d] = outputs_ < W ? float(k == d) : 2 * random_.fraction() - 1;
      }
    }
    const Nanoseconds cost = static_cast<double>(kBlock * outputs_);
    return static_cast<float>(parallel_sum(blocks_, cost, [&](Index block) {
      const Range rows = block_of(rows_, kBlock, block);
      job_.softmax ? softmax_derivatives(rows) : sigmoid_derivatives(rows);
      return project_rows(rows, directions.matrix());
    }));
  }

  float project_rows(Range rows, Matrix<const float> directions) const {
    const Matrix<float> out = projected_.matrix();
    return reduce_add(sum_vectors<float>(rows, [&](auto at) {
      std::array<Floats, W> sums;
      sums.fill(Floats(0));
      for (Index k = 0; k < outputs_; ++k) {
        const Floats gradient = at.load(gradients_.matrix()[k]);
        unroll<W - 1>([&](auto d) { sums[d] += gradient * directions[k][d]; });
        sums[W - 1] += at.load(hessians_.matrix()[k]);
      }
      Floats squares(0);
      unroll<W>([&](auto d) {
        at.store(out[d], sums[d]);
        squares += square(sums[d]);
      });
      at.store(out[W], sqrt(squares));
      return sqrt(squares);
    }));
  }

  // Takes rows with a chance in proportion to their importance, and divides their statistics by it.
  // A row is taken when the running sum of the chances passes a whole number.
  std::span<const std::uint32_t> draw_sample(float total_importance) {
    constexpr int kFractionBits = 20;
    constexpr float kOne = 1 << kFractionBits;
    const Matrix<float> projected = projected_.matrix();
    float* chances = projected[W];
    const float scale = kOne * job_.options.sample / total_importance;
    const Scratch<std::uint64_t> scratch(blocks_ + 1);
    std::uint64_t* before = scratch.data();  // the running sum at the start of each block
    before[0] = random_.next() >> (32 - kFractionBits);
    for_blocks(0.2, [=](Index block, Range rows) {
      for_vectors<float>(rows, [=](auto at) {
        const Floats chance = at.load(chances) * scale;  // NaN becomes 0
        at.store(chances, select(chance > 0.0F, min(chance, Floats(kOne)), Floats(0)));
      });
      static_assert(kBlock << kFractionBits <= UINT32_MAX);
      std::uint32_t sum = 0;
      for (Index row = rows.begin; row < rows.end; ++row)
        sum += static_cast<std::int32_t>(chances[row]);
      before[block + 1] = sum;
    });
    std::partial_sum(before, before + blocks_ + 1, before);
    for_blocks(1.5, [=, this](Index block, Range rows) {
      std::array<std::uint32_t, kBlock + 1> taken;
      std::uint32_t sum = before[block] % (1 << kFractionBits);
      for (Index row = rows.begin; row < rows.end; ++row) {
        taken[sum >> kFractionBits] = row;
        sum += static_cast<std::int32_t>(chances[row]);
      }
      std::uint32_t* sample = sample_.data() + (before[block] >> kFractionBits);
      float* statistics = statistics_.data() + (before[block] >> kFractionBits) * W;
      for (const std::uint32_t row : std::span(taken.data(), sum >> kFractionBits)) {
        const float weight = kOne / chances[row];
        *sample++ = row;
        unroll<W>([&](auto d) { *statistics++ = projected[d][row] * weight; });
      }
    });
    return {sample_.data(), before[blocks_] >> kFractionBits};
  }

  // Finds each row's leaf, by applying the splits in turn to the rows that have reached them.
  void route(Index tree, Index splits, Range rows) const {
    const Index count = rows.size();
    std::uint8_t* __restrict nodes = nodes_.data() + rows.begin;
    std::fill_n(nodes, count, splits > 0 ? 0 : kFirstLeaf);
    for (std::uint8_t split = 0; split < static_cast<std::uint8_t>(splits); ++split) {
      const Index column = job_.trees.features[tree][split];
      const std::uint8_t* __restrict bins = job_.bins[column] + rows.begin;
      const std::uint8_t low = job_.trees.thresholds[tree][split];
      const std::uint8_t reach = column < job_.numbers ? kEdges - low : 0;
      const std::uint8_t* children = job_.trees.children[tree] + Index{2} * split;
      const std::uint8_t failed = children[0], passed = children[1];
      for (Index i = 0; i < count; ++i) {
        const std::uint8_t child = std::uint8_t(bins[i] - low) <= reach ? passed : failed;
        nodes[i] = nodes[i] == split ? child : nodes[i];
      }
    }
  }

  // Sums the gradients and the Hessians of output k over the rows of each leaf in one block.
  void sum_leaves(Index block, Range rows, Index k) const {
    // Successive rows add to different copies, so that rows of one leaf do not wait for each other.
    constexpr Index kCopies = 4;
    using Pairs = std::array<std::array<float, 2>, kCopies>;
    const Index leaves = job_.trees.splits() + 1;
    const float *gradients = gradients_.matrix()[k], *hessians = hessians_.matrix()[k];
    const std::uint8_t* nodes = nodes_.data();
    std::array<Pairs, kMostSplits + 1> sums;
    std::fill_n(sums.begin(), leaves, Pairs{});
    const auto add = [&](Index row, Index copy) {
      auto& sum = sums[nodes[row] - kFirstLeaf][copy];
      sum = {sum[0] + gradients[row], sum[1] + hessians[row]};
    };
    Index row = rows.begin;
    for (; row + kCopies <= rows.end; row += kCopies)
      unroll<kCopies>([&](auto i) { add(row + i, i); });
    for (; row < rows.end; ++row) add(row, 0);
    for (Index leaf = 0; leaf < leaves; ++leaf) {
      const Pairs& own = sums[leaf];
      float* out = leaf_sums_.matrix()[block] + 2 * (leaf * outputs_ + k);
      unroll<2>([&](auto i) { out[i] = (own[0][i] + own[2][i]) + (own[1][i] + own[3][i]); });
    }
  }

  // Gives each output of each leaf its Newton step.
  void set_leaves(Index tree) const {
    float* sums = leaf_sums_.matrix()[blocks_];
    sum_columns<float>(leaf_sums_.matrix().slice({0, blocks_}), sums);
    for (Index i = 0; i < job_.trees.leaves.cols; ++i) {
      const float step = -sums[2 * i] / (sums[2 * i + 1] + job_.options.l2);
      job_.trees.leaves[tree][i] =
          job_.options.rate * std::clamp(step, -kLongestStep, kLongestStep);
    }
  }

  // Adds output k of each row's leaf to its logit.
  void add_leaves(Index tree, Range rows, Index k) const {
    std::array<float, kMostSplits + 1> values;
    for (Index leaf = 0; leaf <= job_.trees.splits(); ++leaf)
      values[leaf] = job_.trees.leaves[tree][leaf * outputs_ + k];
    const std::uint8_t* nodes = nodes_.data();
    float* logits = logits_[k];
#pragma GCC unroll 4
    for (Index i = rows.begin; i < rows.end; ++i) logits[i] += values[nodes[i] - kFirstLeaf];
  }

  const BoostTrees& job_;
  Index rows_, blocks_, outputs_;
  const float* weights_;
  Matrix<float> logits_;
  RandomBits random_;
  Scratch<float> gradients_, hessians_, projected_;
  Scratch<float> statistics_;  // of the rows in `sample_`
  Scratch<std::uint32_t> sample_;
  Scratch<std::uint8_t> nodes_;
  Scratch<float> leaf_sums_;  // (blocks and their total, leaves * outputs * 2)
  Grower<W> grower_;
};

template <int W>
void boost(const BoostTrees& job, Index member, Index trees) {
  Booster<W> booster(job, member);
  for (Index tree = member * trees; tree < (member + 1) * trees; ++tree) {
    check_interrupt();
    booster.add_tree(tree);
  }
}

void compute(const BoostTrees& job) {
  const Index members = job.weights.rows, trees = job.trees.features.rows / members;
  const Nanoseconds per_tree = 5e3 + 5.0 * static_cast<double>(job.targets.size());
  // Splitting the small leaves of a tree is serial.
  constexpr double kSerialShare = 0.15, kSerialPerSplit = 2e3, kRegions = 16;
  const Nanoseconds serial =
      kSerialShare * per_tree + kSerialPerSplit * static_cast<double>(job.trees.splits());
  const auto count = static_cast<double>(trees);
  const MemberCost cost{count * per_tree, count * std::min(serial, per_tree), count * kRegions};
  parallel_members(members, cost, [&](Index member) {
    job.targets.rows == 1 ? boost<2>(job, member, trees) : boost<4>(job, member, trees);
  });
}

}  // namespace

FASTCLS_KERNEL(BoostTrees)

}  // namespace fastcls
