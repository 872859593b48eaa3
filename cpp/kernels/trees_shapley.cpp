// Interventional TreeSHAP (Lundberg and others, 2020), with a row in each lane.
//
// Where a row and the reference part at a split, the walk takes both children: one with the split's
// column set as in the row, and one with it set as in the reference. A leaf that needs a columns of
// the row and b of the reference gives each of the a its value times (a - 1)! b! / (a + b)!, and
// takes its value times a! (b - 1)! / (a + b)! from each of the b.
#include "core/kernel.h"
#include "kernels/trees.h"

namespace fastcls {
namespace {

using Floats = Vec<float>;

// For each lane, how the walk came to a node.
struct Path {
  Floats weight;  // a! b! / (a + b)!, or 0 if the lane cannot come here
  Floats a, b;
};

// What the leaves below a node give to each of the row's columns on their paths, and take from each
// of the reference's.
struct Shares {
  Floats given, taken;
};

// The matrices have a lane for each row of a block.
struct Walk {
  const TreeShapley& job;
  Matrix<const float> columns, directions;
  Matrix<float> sides;  // 1 where the path has set a column as in the row, -1 as in the reference
  Matrix<float> sums;
  Index tree = 0;
  const float* reference = nullptr;
  Index splits_left = 0;  // No split of a sound tree is visited twice.

  FASTCLS_INLINE Shares visit(Index node, const Path& path) {
    if (!any(path.weight > 0.0F)) return {Floats(0), Floats(0)};
    const Index splits = job.trees.splits();
    if (node < splits && splits_left-- > 0) return visit_split(node, path);
    const Index leaf = std::clamp<Index>(node - kFirstLeaf, 0, splits);
    const float* values = job.trees.leaves[tree] + leaf * directions.rows;
    Floats value(0);
    for (Index k = 0; k < directions.rows; ++k)
      value += Floats::load_aligned(directions[k]) * values[k];
    value *= path.weight;
    return {value / max(path.a, Floats(1)), value / max(path.b, Floats(1))};
  }

  Shares visit_split(Index split, const Path& path) {
    const Index column = std::min<Index>(job.trees.features[tree][split], columns.rows - 1);
    const float low = job.trees.thresholds[tree][split];
    const float high = column < job.numbers ? kInfinity<float> : low;
    const int passes = int{reference[column] >= low} & int{reference[column] <= high};
    const std::uint8_t* children = job.trees.children[tree] + 2 * split;

    const Floats zero(0), one(1);
    const Floats x = Floats::load_aligned(columns[column]);
    const Floats side = Floats::load_aligned(sides[column]);
    const auto parts = select((x >= low) & (x <= high), one, zero) != static_cast<float>(passes);
    const auto forks = parts & (side == zero), follows_row = parts & (side > zero);
    const Floats step = select(forks, one, zero), unit = path.weight / (path.a + path.b + one);

    (side + step).store_aligned(sides[column]);
    const Floats a = path.a + step;
    const Shares row =
        visit(children[1 - passes],
              {select(forks, unit * a, select(follows_row, path.weight, zero)), a, path.b});
    (side - step).store_aligned(sides[column]);
    const Floats b = path.b + step;
    const Shares other =
        visit(children[passes],
              {select(forks, unit * b, select(follows_row, zero, path.weight)), path.a, b});
    side.store_aligned(sides[column]);

    const Floats sum = Floats::load_aligned(sums[column]);
    select(forks, sum + (row.given - other.taken), sum).store_aligned(sums[column]);
    return {row.given + other.given, row.taken + other.taken};
  }
};

// Fills the lanes past the last of the rows with copies of it.
void to_lanes(Matrix<const float> rows, Matrix<float> lanes) {
  for (Index lane = 0; lane < lanes.cols; ++lane) {
    const float* row = rows[std::min(lane, rows.rows - 1)];
    for (Index j = 0; j < rows.cols; ++j) lanes[j][lane] = row[j];
  }
}

void compute(const TreeShapley& job) {
  constexpr Index kBlock = kLanes<float>;
  const Index width = job.x.cols, trees = job.trees.features.rows;
  const Nanoseconds cost = 8.0 * static_cast<double>(trees * job.trees.splits());
  parallel_each(ceil_div(job.x.rows, kBlock), cost, [&](Index block) {
    check_interrupt();
    const Range rows = block_of(job.x.rows, kBlock, block);
    const Scratch<float> columns(width, kBlock), sides(width, kBlock), sums(width, kBlock);
    const Scratch<float> directions(job.directions.cols, kBlock);
    to_lanes(job.x.slice(rows), columns.matrix());
    to_lanes(job.directions.slice(rows), directions.matrix());
    fill(sides.data(), width * kBlock, 0.0F);
    fill(sums.data(), width * kBlock, 0.0F);
    Walk walk{job, columns.matrix(), directions.matrix(), sides.matrix(), sums.matrix()};
    for (; walk.tree < trees; ++walk.tree) {
      walk.reference = job.references[walk.tree % job.references.rows];
      walk.splits_left = job.trees.splits();
      walk.visit(0, {Floats(1), Floats(0), Floats(0)});
    }
    for (Index row = rows.begin; row < rows.end; ++row)
      for (Index j = 0; j < width; ++j) job.out[row][j] = sums.matrix()[j][row - rows.begin];
  });
}

}  // namespace

FASTCLS_KERNEL(TreeShapley)

}  // namespace fastcls
