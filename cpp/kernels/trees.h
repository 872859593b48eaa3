// Gradient-boosted trees: binning columns, growing trees on the bins, and predicting with them.
#pragma once

#include <cstdint>

#include "core/view.h"

namespace fastcls {

// Binary trees, one to a row of each matrix. A node below kFirstLeaf is a split, with the root at
// 0, and node kFirstLeaf + i is leaf i. A split comes before its children.
//
// A split passes a number that is at least its threshold, and a category that equals it. A row that
// fails goes to the first child, and one that passes to the second.
template <class Feature, class Threshold, class Node, class Value>
struct Forest {
  Matrix<Feature> features;      // (trees, splits): the column that each split tests
  Matrix<Threshold> thresholds;  // (trees, splits)
  Matrix<Node> children;         // (trees, splits * 2)
  Matrix<Value> leaves;          // (trees, (splits + 1) * outputs)

  Index splits() const { return features.cols; }
  Index outputs() const { return leaves.cols / (splits() + 1); }
  Forest slice(Range r) const {
    return {features.slice(r), thresholds.slice(r), children.slice(r), leaves.slice(r)};
  }
};

inline constexpr int kFirstLeaf = 128;
inline constexpr Index kMostSplits = kFirstLeaf - 1;
inline constexpr Index kEdges = 255;  // between the 256 bins of a number

using FittedTrees = Forest<const std::uint16_t, const float, const std::uint8_t, const float>;
using BinnedTrees = Forest<std::uint16_t, std::uint8_t, std::uint8_t, float>;

// Sums the leaves that each row reaches, for each of the members, which own equal runs of trees.
// It stays in bounds and ends whatever the trees hold, because checking all their nodes would take
// longer than predicting a row.
struct PredictTrees {
  Matrix<const float> x;
  Index numbers;  // the first columns of x; the others are categories
  FittedTrees trees;
  Index members;
  Matrix<float> out;  // (rows, members * width): zeros, and then the outputs, for each member
};

// The Shapley values of the columns for the sum of all trees. Tree t is compared with the reference
// row t % references.rows: a column that is left out has that row's value. Like PredictTrees, it
// stays in bounds and ends whatever the trees hold.
struct TreeShapley {
  Matrix<const float> x, references;
  Index numbers;  // the first columns; the others are categories
  FittedTrees trees;
  Matrix<const float> directions;  // (rows, outputs): a row explains this weighted sum of outputs
  Matrix<float> out;               // like x
};

// bins[column][row] = how many of the column's sorted edges are at most x[row][column].
struct BinColumns {
  Matrix<const float> x;
  Matrix<const float> edges;  // (columns, kEdges)
  Matrix<std::uint8_t> bins;
};

struct TreeOptions {
  static constexpr Index kMostColumns = 128;

  float rate;      // the factor of the leaves' Newton steps
  float l2;        // added to each sum of Hessians
  float sample;    // about how many rows choose a tree's splits, at most
  Index columns;   // how many columns a tree chooses among
  int coarsening;  // a tree merges 2 ^ coarsening bins of a number, from a random start
  float noise;     // a column's gain counts for less by a random share, of up to this
};

// Adds trees to each member, by Newton boosting on the log loss. Their thresholds are bins.
struct BoostTrees {
  // (columns, rows). No split picks out bin 0 of a category, which is for its rare levels.
  Matrix<const std::uint8_t> bins;
  Index numbers;                // the first columns; the others are categories
  Matrix<const float> targets;  // (outputs, rows), 0 or 1
  bool softmax;                 // or else a sigmoid for each output
  Matrix<const float> weights;  // (members, rows)
  Matrix<const float> before;   // (members * outputs, rows): the logits so far
  TreeOptions options;
  std::uint64_t seed;
  Matrix<float> after;  // the logits with the new trees
  BinnedTrees trees;
};

}  // namespace fastcls
