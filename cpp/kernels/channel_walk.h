// Loops over some channels of an array, with values per channel at hand, in either layout.
//
// A body is called as body(start, at, values). `at.load(x + start)` is a vector of the array, and
// `values` holds, for each array of values per channel, those that belong to that vector's lanes.
// Sums add blocks that depend on the shape alone, and add the blocks in float64.
#pragma once

#include "core/kernel.h"
#include "kernels/channel_norm.h"
#include "kernels/cover.h"
#include "kernels/moments.h"

namespace fastcls::inline FASTCLS_ISA {

template <class T, std::size_t K>
using PerChannel = std::array<const T*, K>;

// For long runs of one channel: vectors lie along a plane, the pixels of one channel of one sample.
template <class T>
class PlaneWalk {
 public:
  PlaneWalk(const ChannelShape& shape, Range samples, Range channels)
      : first_((samples.begin * shape.channels + channels.begin) * shape.pixels),
        samples_(samples.size()),
        channels_(channels.size()),
        pixels_(shape.pixels),
        stride_(shape.channels * shape.pixels),
        block_samples_(std::clamp<Index>(kBlock / pixels_, 1, samples_)),
        pieces_(ceil_div(pixels_, kBlock)),
        blocks_(ceil_div(samples_, block_samples_) * pieces_) {}

  template <std::size_t K, class Body>
  void each(const PerChannel<T, K>& arrays, const Body& body) const {
    // Unlike a sum, this can follow the order of memory.
    const Nanoseconds cost = 2 + 0.7 * vectors_in<T>(pixels_) / static_cast<double>(pieces_);
    parallel_for(samples_ * channels_ * pieces_, cost, [&](Range tasks) __attribute__((flatten)) {
      const Body own = body;  // a copy can stay in registers
      const Index pixels = pixels_, pieces = pieces_, channels = channels_;
      Index piece = tasks.begin % pieces, channel = tasks.begin / pieces % channels;
      Index start = first_ + tasks.begin / pieces / channels * stride_ + channel * pixels;
      for (Index task = tasks.begin; task < tasks.end; ++task) {
        const auto values = broadcast(arrays, channel);
        cover<T>(block_of(pixels, kBlock, piece), [&](auto at) { own(start, at, values); });
        if (++piece < pieces) continue;
        piece = 0;
        start += pixels;
        if (++channel < channels) continue;
        channel = 0;
        start += stride_ - channels * pixels;
      }
    });
  }

  template <std::size_t K, class Term>
  void sum(const PerChannel<T, K>& arrays, const Term& term, Pair<double*> sums) const {
    // A channel of one block needs no second step.
    const Scratch<double> scratch(blocks_ > 1 ? 2 : 0, channels_ * blocks_);
    const Pair<double*> parts = blocks_ > 1 ? Pair{scratch.matrix()[0], scratch.matrix()[1]} : sums;
    for_blocks(arrays,
               [=, stride = stride_](Index block, Range starts, Range pixels, const auto& values) {
                 PairSums<T> lanes;
                 for (Index start = starts.begin; start < starts.end; start += stride)
                   lanes.add(pixels, [&](auto at) { return term(start, at, values); });
                 parts.first[block] = reduce_add(lanes.first());
                 parts.second[block] = reduce_add(lanes.second());
               });
    for (Index channel = 0; blocks_ > 1 && channel < channels_; ++channel) {
      const Index first = channel * blocks_, last = first + blocks_;
      sums.first[channel] = std::accumulate(parts.first + first, parts.first + last, 0.0);
      sums.second[channel] = std::accumulate(parts.second + first, parts.second + last, 0.0);
    }
  }

 private:
  static constexpr Index kBlock = 2048;  // elements

  template <std::size_t K>
  FASTCLS_INLINE static std::array<Vec<T>, K> broadcast(const PerChannel<T, K>& arrays, Index i) {
    std::array<Vec<T>, K> values;
    unroll<K>([&](auto k) { values[k] = Vec<T>(arrays[k][i]); });
    return values;
  }

  template <std::size_t K, class Body>
  void for_blocks(const PerChannel<T, K>& arrays, const Body& shared) const {
    const Nanoseconds cost = 5 + vectors_in<T>(block_samples_ * std::min(pixels_, kBlock));
    parallel_for(channels_ * blocks_, cost, [&](Range blocks) __attribute__((flatten)) {
      const Body body = shared;             // a copy can stay in registers
      if (samples_ == 1 && pieces_ == 1) {  // each block is a plane, which may be tiny
        const Index pixels = pixels_;
        for (Index c = blocks.begin, plane = first_ + c * pixels; c < blocks.end; ++c) {
          body(c, Range{plane, plane + 1}, Range{0, pixels}, broadcast(arrays, c));
          plane += pixels;
        }
        return;
      }
      Index channel = blocks.begin / blocks_, piece = blocks.begin % pieces_;
      Index sample = blocks.begin % blocks_ / pieces_ * block_samples_;
      for (Index block = blocks.begin; block < blocks.end; ++block) {
        const Index plane = first_ + channel * pixels_;
        const Index end = std::min(samples_, sample + block_samples_);
        body(block, Range{plane + sample * stride_, plane + end * stride_},
             block_of(pixels_, kBlock, piece), broadcast(arrays, channel));
        if (++piece < pieces_) continue;
        piece = 0;
        sample = end < samples_ ? end : 0;
        channel += sample == 0;
      }
    });
  }

  Index first_, samples_, channels_, pixels_, stride_, block_samples_, pieces_, blocks_;
};

// For channels that alternate: the array is a matrix, and each column belongs to one channel.
template <class T>
class ColumnWalk {
 public:
  // If the array is channels last, `channels` must be all of them.
  ColumnWalk(const ChannelShape& shape, Range samples, Range channels)
      : first_((samples.begin * shape.channels + channels.begin) * shape.pixels),
        channels_(channels.size()),
        run_(shape.channels_last ? 1 : shape.pixels),
        rows_(shape.channels_last ? samples.size() * shape.pixels : samples.size()),
        cols_(channels_ * run_),
        stride_(shape.channels * run_) {
    if (cols_ != stride_ || cols_ >= kShortRow * 2) return;
    // Short rows are joined into longer ones of whole vectors.
    const Index unit = kLanes<T> / std::gcd(cols_, kLanes<T>);
    const Index joined = round_up(ceil_div(kShortRow, cols_), unit);
    if (rows_ < 16 * joined) return;
    last_cols_ = rows_ % joined * cols_;
    rows_ /= joined;
    stride_ = cols_ *= joined;
  }

  template <std::size_t K, class Body>
  void each(const PerChannel<T, K>& arrays, const Body& body) const {
    for_blocks(arrays, [&](Index, Range rows, Range cols, PerChannel<T, K> columns) {
      for_rows(rows, cols, [=](Index start, Index stride, auto count, auto at) {
        const auto values = load(columns, at);
        unroll<count>([&](auto row) { body(start + row * stride, at, values); });
      });
    });
  }

  template <std::size_t K, class Term>
  void sum(const PerChannel<T, K>& arrays, const Term& term, Pair<double*> sums) const {
    const Index padded = round_up(cols_, kLanes<T>), blocks = ceil_div(rows_, kBlockRows);
    const Scratch<T> parts(blocks, 2 * padded);
    for_blocks(arrays, [&](Index block, Range rows, Range cols, PerChannel<T, K> columns) {
      T *first = parts.matrix()[block], *second = first + padded;
      for (T* part : {first, second})
        fill(part + cols.begin, round_up(cols.size(), kLanes<T>), T(0));
      for_rows(rows, cols, [=](Index start, Index stride, auto count, auto at) {
        const auto values = load(columns, at);
        Pair<Vec<T>> sum = term(start, at, values);
        unroll<count - 1>([&](auto row) {
          const Pair<Vec<T>> terms = term(start + (row + 1) * stride, at, values);
          sum = {sum.first + terms.first, sum.second + terms.second};
        });
        const Whole<T> slot{at.index};
        slot.store(first, slot.load(first) + at.keep(sum.first));
        slot.store(second, slot.load(second) + at.keep(sum.second));
      });
    });
    const Scratch<double> totals(2 * padded);
    double* total = totals.data();
    std::copy_n(parts.data(), 2 * padded, total);
    for (Index block = 1; block < blocks; ++block) {
      const T* part = parts.matrix()[block];
      for (Index i = 0; i < 2 * padded; ++i) total[i] += part[i];
    }
    add_by_channel(total, sums.first);
    add_by_channel(total + padded, sums.second);
  }

 private:
  static constexpr Index kShortRow = 64, kBlockRows = 128, kBlockCols = 512;

  template <std::size_t K>
  FASTCLS_INLINE static std::array<Vec<T>, K> load(const PerChannel<T, K>& columns, auto at) {
    std::array<Vec<T>, K> values;
    unroll<K>([&](auto k) { values[k] = at.load(columns[k]); });
    return values;
  }

  void add_by_channel(double* columns, double* sums) const {
    const Index period = channels_ * run_;
    for (Index start = period; start < cols_; start += period) {
      for (Index i = 0; i < period; ++i) columns[i] += columns[start + i];
    }
    if (run_ == 1) {
      std::copy_n(columns, channels_, sums);
      return;
    }
    for (Index channel = 0; channel < channels_; ++channel)
      sums[channel] = std::reduce(columns + channel * run_, columns + (channel + 1) * run_);
  }

  // Calls body(block of rows, its rows, some columns, the arrays with a value per column).
  template <std::size_t K, class Body>
  void for_blocks(PerChannel<T, K> arrays, const Body& body) const {
    const bool spread = cols_ > channels_;
    const Scratch<T> columns(spread ? K : 0, round_up(cols_, kLanes<T>) + kLanes<T>);
    for (std::size_t k = 0; spread && k < K; ++k) {
      T* to = columns.matrix()[static_cast<Index>(k)];
      for (Index start = 0; start < cols_; start += channels_ * run_) {
        if (run_ == 1) copy(arrays[k], channels_, to + start);
        for (Index channel = 0; run_ > 1 && channel < channels_; ++channel) {
          for (Index i = 0; i < run_; i += kLanes<T>)
            Whole<T>{start + channel * run_ + i}.store(to, Vec<T>(arrays[k][channel]));
        }
      }
      arrays[k] = to;
    }
    const Index spans = ceil_div(cols_, kBlockCols), blocks = ceil_div(rows_, kBlockRows);
    const Nanoseconds cost = 0.7 * static_cast<double>(rows_) * vectors_in<T>(cols_) /
                             static_cast<double>(blocks * spans);
    parallel_each(blocks * spans, cost, [&](Index i) __attribute__((flatten)) {
      body(i / spans, share_of(rows_, blocks, i / spans),
           share_of(cols_, spans, i % spans, kLanes<T>), arrays);
    });
  }

  // Calls body(start, stride, count, at) for `count` rows at a time, which share values per column.
  template <class Body>
  FASTCLS_INLINE void for_rows(Range rows, Range cols, const Body& body) const {
    const Index stride = stride_;
    // The four rows come from the four quarters of the block, so that memory is read in four long
    // streams, which the processor can prefetch. An odd distance puts them in different cache sets.
    Index quarter = rows.size() / 4;
    if (quarter >= 16 && quarter % 2 == 0) --quarter;
    const Index apart = quarter * stride;
    Index start = first_ + rows.begin * stride;
    for (Index i = 0; i < quarter; ++i, start += stride) {
      for_vectors<T>(cols,
                     [=](auto at) { body(start, apart, std::integral_constant<int, 4>{}, at); });
    }
    start += 3 * apart;
    Index row = rows.begin + 4 * quarter;
    for (; row < rows.end + (rows.end == rows_); ++row, start += stride) {
      if (row == rows_) cols.end = std::min(cols.end, last_cols_);
      for_vectors<T>(cols,
                     [=](auto at) { body(start, stride, std::integral_constant<int, 1>{}, at); });
    }
  }

  Index first_, channels_;
  Index run_;  // adjacent columns of one channel
  Index rows_, cols_, stride_;
  Index last_cols_ = 0;  // of a shorter row after the others
};

}  // namespace fastcls::inline FASTCLS_ISA
