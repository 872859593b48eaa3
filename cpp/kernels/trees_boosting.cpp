// Newton boosting. A sample of the rows chooses a tree's splits, and all rows set its leaves.
#include <cmath>

#include "core/kernel.h"
#include "kernels/trees.h"
#include "kernels/trees_grower.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

// The limit of a leaf's Newton step, which overshoots far where a class is nearly ruled out.
constexpr float kLongestStep = 4;

// One member's run. With more outputs than the W - 1 gradients of a histogram, each tree's splits
// are chosen on random projections of the gradients, so that only the leaves cost more.
template <int W>
class Booster {
 public:
  Booster(const BoostTrees& job, Index member)
      : job_(job),
        rows_(job.bins.cols),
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
        grower_(job, random_) {
    for (Index k = 0; k < outputs_; ++k) copy(job.before[member * outputs_ + k], rows_, logits_[k]);
  }

  void add_tree(Index tree) {
    job_.softmax ? softmax_derivatives() : sigmoid_derivatives();
    const Index splits = grower_.grow(draw_sample(project()), statistics_.data(), tree);
    route(tree, splits);
    for (Index k = 0; k < outputs_; ++k) set_leaves(tree, k);
  }

 private:
  FASTCLS_INLINE void store_derivatives(auto at, Index k, Floats p) const {
    const Floats weight = at.load(weights_);
    at.store(gradients_.matrix()[k], weight * (p - at.load(job_.targets[k])));
    at.store(hessians_.matrix()[k], weight * p * (1.0F - p));
  }

  void sigmoid_derivatives() const {
    for (Index k = 0; k < outputs_; ++k) {
      for_vectors<float>(rows_,
                         [&](auto at) { store_derivatives(at, k, sigmoid(at.load(logits_[k]))); });
    }
  }

  void softmax_derivatives() const {
    const Matrix<float> powers = gradients_.matrix();
    for_vectors<float>(rows_, [&](auto at) {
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
    const Matrix<float> out = projected_.matrix();
    return reduce_add(sum_vectors<float>({0, rows_}, [&](auto at) {
      std::array<Floats, W> sums;
      sums.fill(Floats(0));
      for (Index k = 0; k < outputs_; ++k) {
        const Floats gradient = at.load(gradients_.matrix()[k]);
        unroll<W - 1>([&](auto d) { sums[d] += gradient * directions.matrix()[k][d]; });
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
    for_vectors<float>(rows_, [=](auto at) {
      const Floats chance = at.load(chances) * scale;  // NaN becomes 0
      at.store(chances, select(chance > 0.0F, min(chance, Floats(kOne)), Floats(0)));
    });
    std::uint32_t* sample = sample_.data();
    std::uint64_t sum = random_.next() >> (32 - kFractionBits);
    for (Index row = 0; row < rows_; ++row) {
      sample[sum >> kFractionBits] = row;
      sum += static_cast<std::int32_t>(chances[row]);
    }
    const std::span<const std::uint32_t> taken(sample, sum >> kFractionBits);
    float* statistics = statistics_.data();
    for (const std::uint32_t row : taken) {
      const float weight = kOne / chances[row];
      unroll<W>([&](auto d) { *statistics++ = projected[d][row] * weight; });
    }
    return taken;
  }

  // Finds each row's leaf, by applying the splits in turn to the rows that have reached them.
  void route(Index tree, Index splits) const {
    constexpr Index kBlock = 8192;
    std::fill_n(nodes_.data(), rows_, splits > 0 ? 0 : kFirstLeaf);
    for (Index first = 0; first < rows_; first += kBlock) {
      const Index count = std::min(kBlock, rows_ - first);
      std::uint8_t* __restrict nodes = nodes_.data() + first;
      for (std::uint8_t split = 0; split < static_cast<std::uint8_t>(splits); ++split) {
        const Index column = job_.trees.features[tree][split];
        const std::uint8_t* __restrict bins = job_.bins[column] + first;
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
  }

  // Sets output k of each leaf, and adds it to the logits of the leaf's rows.
  void set_leaves(Index tree, Index k) const {
    // Successive rows add to different copies, so that rows of one leaf do not wait for each other.
    constexpr Index kCopies = 4;
    const Index leaves = job_.trees.splits() + 1, rows = rows_;
    const float *gradients = gradients_.matrix()[k], *hessians = hessians_.matrix()[k];
    const std::uint8_t* nodes = nodes_.data();
    std::array<std::array<std::array<float, 2>, kCopies>, kMostSplits + 1> sums;
    std::fill_n(sums.begin(), leaves, std::array<std::array<float, 2>, kCopies>{});
    const auto add = [&](Index row, Index copy) {
      auto& sum = sums[nodes[row] - kFirstLeaf][copy];
      sum = {sum[0] + gradients[row], sum[1] + hessians[row]};
    };
    Index row = 0;
    for (; row + kCopies <= rows; row += kCopies) unroll<kCopies>([&](auto i) { add(row + i, i); });
    for (; row < rows; ++row) add(row, 0);

    std::array<float, kMostSplits + 1> values;
    for (Index leaf = 0; leaf < leaves; ++leaf) {
      float gradient = 0, hessian = job_.options.l2;
      for (const auto& sum : sums[leaf]) {
        gradient += sum[0];
        hessian += sum[1];
      }
      values[leaf] =
          job_.options.rate * std::clamp(-gradient / hessian, -kLongestStep, kLongestStep);
      job_.trees.leaves[tree][leaf * outputs_ + k] = values[leaf];
    }
    float* logits = logits_[k];
#pragma GCC unroll 4
    for (Index i = 0; i < rows; ++i) logits[i] += values[nodes[i] - kFirstLeaf];
  }

  const BoostTrees& job_;
  Index rows_, outputs_;
  const float* weights_;
  Matrix<float> logits_;
  RandomBits random_;
  Scratch<float> gradients_, hessians_, projected_;
  Scratch<float> statistics_;  // of the rows in `sample_`
  Scratch<std::uint32_t> sample_;
  Scratch<std::uint8_t> nodes_;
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
  parallel_each(members, per_tree * static_cast<double>(trees), [&](Index member) {
    job.targets.rows == 1 ? boost<2>(job, member, trees) : boost<4>(job, member, trees);
  });
}

}  // namespace

FASTCLS_KERNEL(BoostTrees)

}  // namespace fastcls
