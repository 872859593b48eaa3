#include "kernels/trees.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

constexpr int kVectors = 4;
constexpr Index kBlock = kVectors * kLanes<float>;  // rows that pass through a tree together
constexpr Index kFewRows = kBlock / 8;              // fewer are quicker one at a time

// A split, as the range of values that pass it.
struct Test {
  Index column;
  float low, high;

  FASTCLS_INLINE Test(const PredictTrees& job, const FittedTrees& trees, Index tree, Index split)
      : column(std::min<Index>(trees.features[tree][split], job.x.cols - 1)),
        low(trees.thresholds[tree][split]),
        high(low + kReach[column < job.numbers]) {}

  // Looked up, since a branch on the kind of column would often be mispredicted.
  static constexpr std::array<float, 2> kReach{0, kInfinity<float>};
};

FASTCLS_INLINE Index leaf_of(std::uint32_t node, Index splits) {
  return std::min<Index>(node - kFirstLeaf, splits);
}

// Follows one row down several trees at a time, so that their loads overlap.
void walk(const PredictTrees& job, const FittedTrees& trees, const float* x, float* out) {
  constexpr Index kTogether = 256;
  const Index splits = trees.splits(), outputs = trees.outputs();
  for (Index first = 0; first < trees.features.rows; first += kTogether) {
    const FittedTrees own = trees.slice({first, std::min(trees.features.rows, first + kTogether)});
    std::array<std::uint8_t, kTogether> nodes{}, unfinished;
    std::iota(unfinished.begin(), unfinished.end(), 0);
    Index count = own.features.rows;
    for (Index depth = 0; count > 0 && depth < splits; ++depth) {
      Index kept = 0;
      for (Index i = 0; i < count; ++i) {
        const Index tree = unfinished[i], split = nodes[tree];
        const Test test(job, own, tree, split);
        const int passes = int{x[test.column] >= test.low} & int{x[test.column] <= test.high};
        const std::uint8_t child = own.children[tree][2 * split + passes];
        nodes[tree] = child;
        unfinished[kept] = static_cast<std::uint8_t>(tree);
        kept += child < splits;
      }
      count = kept;
    }
    for (Index k = 0; k < outputs; ++k) {
      float sum = out[k];
      for (Index tree = 0; tree < own.features.rows; ++tree)
        sum += own.leaves[tree][leaf_of(nodes[tree], splits) * outputs + k];
      out[k] = sum;
    }
  }
}

// Applies each split in turn to the rows of a block that have reached it. `columns` is the block
// transposed. Nodes are held as floats, so that they share the masks of the comparisons.
FASTCLS_INLINE void sweep(const PredictTrees& job, const FittedTrees& trees, Index tree,
                          Matrix<const float> columns, std::int32_t* leaves) {
  std::array<Floats, kVectors> nodes;
  nodes.fill(Floats(0));
  Floats here(0);
  for (Index split = 0; split < trees.splits(); ++split, here += 1.0F) {
    const Test test(job, trees, tree, split);
    const Floats failed(trees.children[tree][2 * split]);
    const Floats passed(trees.children[tree][2 * split + 1]);
    unroll<kVectors>([&](auto v) {
      const Floats x = Floats::load_aligned(columns[test.column] + v * kLanes<float>);
      const Floats child = select((x >= test.low) & (x <= test.high), passed, failed);
      nodes[v] = select(nodes[v] == here, child, nodes[v]);
    });
  }
  unroll<kVectors>([&](auto v) {
    const Floats last(static_cast<float>(trees.splits()));
    const Floats leaf = clip(nodes[v] - float{kFirstLeaf}, Floats(0), last);
    to_int(leaf).store_unaligned(leaves + v * kLanes<float>);
  });
}

// Adds to `sums`, which is (kBlock, outputs), the leaves that a block of rows reaches.
void sweep_all(const PredictTrees& job, const FittedTrees& trees, Matrix<const float> columns,
               Matrix<float> sums) {
  std::array<std::int32_t, kBlock> leaves;
  for (Index tree = 0; tree < trees.features.rows; ++tree) {
    sweep(job, trees, tree, columns, leaves.data());
    const float* values = trees.leaves[tree];
    if (sums.cols == 1) {
      for (Index row = 0; row < kBlock; ++row) sums.data[row] += values[leaves[row]];
      continue;
    }
    for (Index row = 0; row < sums.rows; ++row) {
      float* sum = sums[row];
      const float* leaf = values + leaves[row] * sums.cols;
      for_vectors<float>(sums.cols, [=](auto at) { at.store(sum, at.load(sum) + at.load(leaf)); });
    }
  }
}

void predict_block(const PredictTrees& job, Matrix<const float> x, Matrix<float> out) {
  const Index outputs = job.trees.outputs(), width = out.cols / job.members;
  const Index each = job.trees.features.rows / job.members;
  const auto trees_of = [&](Index member) {
    return job.trees.slice({member * each, (member + 1) * each});
  };
  const auto place = [&](Index row, Index m) { return out[row] + (m + 1) * width - outputs; };
  fill(out.data, out.size(), 0.0F);
  if (x.rows < kFewRows) {
    for (Index row = 0; row < x.rows; ++row)
      for (Index m = 0; m < job.members; ++m) walk(job, trees_of(m), x[row], place(row, m));
    return;
  }
  const Scratch<float> columns(x.cols, kBlock), sums(kBlock, round_up(outputs, kLanes<float>));
  for (Index row = 0; row < kBlock; ++row) {
    const float* from = x[std::min(row, x.rows - 1)];
    for (Index j = 0; j < x.cols; ++j) columns.matrix()[j][row] = from[j];
  }
  // Rows of several sums start a vector apart, so that no load overlaps the store before it.
  const Matrix<float> own{sums.data(), x.rows, outputs, outputs == 1 ? 1 : sums.matrix().stride};
  for (Index m = 0; m < job.members; ++m) {
    fill(own.data, kBlock * own.stride, 0.0F);
    sweep_all(job, trees_of(m), columns.matrix(), own);
    for (Index row = 0; row < x.rows; ++row) copy<float>(own[row], outputs, place(row, m));
  }
}

void compute(const PredictTrees& job) {
  const Nanoseconds per_tree = 2.0 * static_cast<double>(job.trees.splits() + job.trees.outputs());
  const Nanoseconds cost = per_tree * static_cast<double>(job.trees.features.rows);
  parallel_each(ceil_div(job.x.rows, kBlock), cost, [&](Index block) {
    if (block > 0) check_interrupt();
    const Range rows = block_of(job.x.rows, kBlock, block);
    predict_block(job, job.x.slice(rows), job.out.slice(rows));
  });
}

void compute(const BinColumns& job) {
  constexpr Index kRows = 256;
  const Nanoseconds cost = 3.0 * kRows * static_cast<double>(job.x.cols);
  parallel_each(ceil_div(job.x.rows, kRows), cost, [&](Index block) {
    check_interrupt();
    const Range rows = block_of(job.x.rows, kRows, block);
    for (Index j = 0; j < job.x.cols; ++j) {
      const float* edges = job.edges[j];
      for (Index row = rows.begin; row < rows.end; ++row) {
        const float x = job.x[row][j];
        Index bin = 0;
        for (Index step = 128; step > 0; step /= 2) bin += step * (edges[bin + step - 1] <= x);
        job.bins[j][row] = static_cast<std::uint8_t>(bin);
      }
    }
  });
}

}  // namespace

FASTCLS_KERNEL(PredictTrees)
FASTCLS_KERNEL(BinColumns)

}  // namespace fastcls
