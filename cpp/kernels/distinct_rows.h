// The distinct rows of a matrix. An embedding of a few ids, or a one-hot input, repeats its rows,
// and a product with a weight is then needed only once for each.
#pragma once

#include <cstring>

#include "core/kernel.h"

namespace fastcls::inline FASTCLS_ISA {

// Rows are equal if their bytes are. Equal rows may form more than one group, which only costs
// time, and does not depend on the threads.
template <class T>
class DistinctRows {
 public:
  // Whether a sample of the rows has repeats. It costs far less than the constructor.
  static bool likely_to_repeat(Matrix<const T> x) {
    constexpr Index kSample = 64, kFewestRepeats = 3;
    if (x.rows < 2 * kSample) return false;
    std::array<Index, kSample> groups;
    const Matrix<const T> sample{x.data, kSample, x.cols, x.rows / kSample * x.stride};
    return number_rows(sample, groups.data()) <= kSample - kFewestRepeats;
  }

  explicit DistinctRows(Matrix<const T> x)
      : groups_(x.rows), values_(number_rows(x, groups_.data()), x.cols) {
    for (Index row = 0, next = 0; row < x.rows; ++row) {
      if (group(row) == next) copy(x[row], x.cols, values_.matrix()[next++]);
    }
  }

  // The distinct rows, in the order of their first appearance.
  Matrix<const T> values() const { return values_.matrix(); }
  // Which of them a row of x equals.
  Index group(Index row) const { return groups_.data()[row]; }

  // sums[g] = the sum of the rows of `terms` in group g, where `terms` has a row for each of x.
  void sum_groups(Matrix<const T> terms, Matrix<T> sums) const {
    constexpr Index kLine = 64 / sizeof(T);
    const Nanoseconds per_line = vectors_in<T>(kLine) * static_cast<double>(terms.rows);
    parallel_for(ceil_div(terms.cols, kLine), per_line, [&](Range lines) {
      const Range cols{lines.begin * kLine, std::min(terms.cols, lines.end * kLine)};
      for (Index g = 0; g < sums.rows; ++g) fill(sums[g] + cols.begin, cols.size(), T(0));
      for (Index row = 0; row < terms.rows; ++row) {
        for_vectors<T>(cols, [from = terms[row], to = sums[group(row)]](auto at) {
          at.store(to, at.load(to) + at.load(from));
        });
      }
    });
  }

 private:
  static constexpr Index kLargestGroup = 256;  // a longer sum in sum_groups would drift

  // The bits of a sum in which each column has its own weight, mixed by Fibonacci hashing.
  static std::uint64_t hash(const T* row, Index cols) {
    Vec<T> sums(0);
    for_vectors<T>(cols, [&](auto at) { sums = fma(sums, Vec<T>(-1.001), at.load(row)); });
    const double sum = reduce_add(sums * (lane_numbers<T>() + std::numbers::pi_v<T>));
    return std::bit_cast<std::uint64_t>(sum) * 0x9E3779B97F4A7C15;
  }

  // Writes each row's group, and returns how many groups there are. A slot of the hash table keeps
  // only the latest row that fell in it, so no input can make the search long.
  static Index number_rows(Matrix<const T> x, Index* groups) {
    const int bits = std::bit_width<std::uint64_t>(4 * x.rows);
    const Scratch<Index> slots(Index{1} << bits);
    std::fill_n(slots.data(), Index{1} << bits, -1);
    for (Index row = 0; row < x.rows; ++row) {  // until the next loop, a group holds its slot
      groups[row] = static_cast<Index>(hash(x[row], x.cols) >> (64 - bits));
    }
    const Scratch<Index> sizes(x.rows);
    Index count = 0;
    for (Index row = 0; row < x.rows; ++row) {
      const Index earlier = std::exchange(slots.data()[groups[row]], row);
      const bool joins = earlier >= 0 && sizes.data()[groups[earlier]] < kLargestGroup &&
                         std::memcmp(x[earlier], x[row], x.cols * sizeof(T)) == 0;
      if (!joins) sizes.data()[count++] = 0;
      groups[row] = joins ? groups[earlier] : count - 1;
      ++sizes.data()[groups[row]];
    }
    return count;
  }

  Scratch<Index> groups_;
  Scratch<T> values_;
};

}  // namespace fastcls::inline FASTCLS_ISA
