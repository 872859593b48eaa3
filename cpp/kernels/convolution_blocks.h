// Cuts a convolution into blocks of pixels and of filters that fit in cache, and shares them among
// threads. An algorithm supplies only the arithmetic for one block.
#pragma once

#include "kernels/convolution_product.h"

namespace fastcls::conv::inline FASTCLS_ISA {

// What an algorithm asks of its blocks.
struct Blocking {
  Index most_filters;
  Index usual_tiles, least_tiles;      // blocks shrink towards the least to give threads work
  std::array<Index, 2> tile = {1, 1};  // the pixels that it computes together
  // How x and y are staged. With `pixels`, x is read one element at a time, so it may be in planes.
  Layout layout = Layout::padded_pixels;
  bool depthwise = false;              // filter i reads channel i alone
  bool clips = false;                  // whether it heeds the bounds of a `Clipped` x
  Nanoseconds store_cost = 0;          // of clearing and storing one weight's gradient
  Index panel_vectors = kTileVectors;  // the vectors of filters that it computes together
};

// Cuts the output into blocks of roughly `about` tiles. The last tiles may overhang the output. A
// block is some images, some rows of one image, or part of one row. So the tiles of a short block
// are the first ones of a full block, and one table of offsets serves both.
class PixelBlocks {
 public:
  PixelBlocks(const Sizes& output, std::array<Index, 2> tile, Index about)
      : tile_{1, 1, tile[0], tile[1]} {
    for (const int axis : {kCol, kRow, kImage}) {
      total_[axis] = ceil_div(output[axis], tile_[axis]);
      count_[axis] = std::max<Index>(1, (total_[axis] + about / 2) / about);
      tiles_[axis] = ceil_div(total_[axis], count_[axis]);
      count_[axis] = ceil_div(total_[axis], tiles_[axis]);
      about = count_[axis] > 1 ? 1 : std::max<Index>(1, (about + total_[axis] / 2) / total_[axis]);
    }
  }

  Index count() const { return count_[kImage] * count_[kRow] * count_[kCol]; }
  // The tiles of a full block, along each axis.
  const Sizes& tiles() const { return tiles_; }

  Box operator()(Index i, Range channels) const {
    Box box;
    box[kChannel] = channels;
    for (const int axis : {kCol, kRow, kImage}) {
      const Range own = block_of(total_[axis], tiles_[axis], i % count_[axis]);
      box[axis] = {own.begin * tile_[axis], own.end * tile_[axis]};
      i /= count_[axis];
    }
    return box;
  }

 private:
  Sizes tile_, total_{}, count_{}, tiles_{};
};

// Blocks of filters. Each is whole panels of one group.
template <class T>
class FilterBlocks {
 public:
  // Each group is cut into `shares` blocks if it has that many panels, or more if it is large.
  FilterBlocks(const auto& job, const Blocking& blocking, Index shares)
      : groups_(job.groups), filters_(job.filters()), panel_(blocking.panel_vectors * kLanes<T>) {
    const Index most = std::min(blocking.most_filters, ceil_div(filters_, shares));
    per_group_ = ceil_div(filters_, round_up(std::max<Index>(1, most), panel_));
  }

  Index count() const { return groups_ * per_group_; }
  Index most() const {
    return std::min(filters_, round_up(ceil_div(filters_, per_group_), panel_));
  }
  Index group(Index i) const { return i / per_group_; }
  Range in_group(Index i) const { return share_of(filters_, per_group_, i % per_group_, panel_); }
  Range operator[](Index i) const {
    const Range own = in_group(i);
    return {group(i) * filters_ + own.begin, group(i) * filters_ + own.end};
  }

 private:
  Index groups_, filters_, panel_, per_group_;
};

// The sizes and strides that all blocks of a job share.
struct BlockShape {
  Sizes tiles;  // along each axis of the output
  Index filters;
  Sizes x_stride, y_stride;
};

// One thread's access to the blocks of a job.
template <class T, class Y, class Job>
class BlockAccess {
 public:
  BlockAccess(const Job& job, const Blocking& blocking, const PixelBlocks& pixels,
              const FilterBlocks<T>& filters)
      : job_(job),
        blocking_(blocking),
        filters_(filters),
        x_(job.x, sizes(input_box(0, pixels(0, {0, filters.most()}))), input_layout()),
        y_(job.y, output_room(pixels(0, {0, filters.most()})), output_layout()),
        shape_{pixels.tiles(), filters.most(), x_.stride(), y_.stride()} {}

  const BlockShape& shape() const { return shape_; }
  Staging<Y>& y() { return y_; }

  // What a box of the output reads.
  Clipped<const T> read_input(Index filter_block, const Box& output) {
    return x_.read(input_box(filter_block, output));
  }

  Images<const T> input_source(Index filter_block, const Box& output) const {
    return x_.source(input_box(filter_block, output));
  }

  auto weight(Index filter_block) const {
    auto group = job_.weight;
    group.data = advance(group.data, filters_.group(filter_block) * job_.group_stride);
    return group.slice(kFilter, filters_.in_group(filter_block));
  }

 private:
  static Sizes sizes(const Box& box) {
    return {box[0].size(), box[1].size(), box[2].size(), box[3].size()};
  }

  Box input_box(Index filter_block, Box box) const {
    const Index first = filters_.group(filter_block) * job_.channels();
    if (!blocking_.depthwise) box[kChannel] = {first, first + job_.channels()};
    for (const int axis : {kRow, kCol}) {
      const Sliding& sliding = job_.along(axis);
      const Index begin = box[axis].begin * sliding.stride - sliding.padding;
      box[axis] = {begin, begin + sliding.span(box[axis].size(), job_.weight.size[axis])};
    }
    return box;
  }

  // The rows of planes are as long in y as in x.
  Sizes output_room(Box box) const {
    if (blocking_.layout == Layout::padded_planes) box[kCol] = input_box(0, box)[kCol];
    return sizes(box);
  }

  Index overhang(int axis) const {
    return round_up(job_.y.size[axis], blocking_.tile[axis - kRow]) - job_.y.size[axis];
  }

  Layout input_layout() const {
    if (blocking_.layout == Layout::padded_planes) return Layout::padded_planes;
    const auto inside = [&](int axis) {
      const Sliding& sliding = job_.along(axis);
      const Index span = sliding.span(job_.y.size[axis] + overhang(axis), job_.weight.size[axis]);
      return sliding.padding <= 0 && span - sliding.padding <= job_.x.size[axis];
    };
    const bool channels_last = job_.x.stride[kChannel] == 1;
    const bool in_place = channels_last && (blocking_.clips || (inside(kRow) && inside(kCol)));
    if (blocking_.layout == Layout::pixels) {
      if (in_place && !crowds_cache<T>(job_.x.stride[kCol])) return Layout::in_place;
      return channels_last ? Layout::pixels : Layout::planes;
    }
    const Index channels = blocking_.depthwise ? job_.filters() : job_.channels();
    return in_place && channels % kLanes<T> == 0 ? Layout::in_place : Layout::padded_pixels;
  }

  Layout output_layout() const {
    if (blocking_.layout == Layout::padded_planes) return Layout::padded_planes;
    const bool reread = std::is_const_v<Y> && blocking_.layout == Layout::pixels;
    const bool in_place = is_matrix(job_.y) && job_.filters() % kLanes<T> == 0 &&
                          overhang(kRow) == 0 && overhang(kCol) == 0 &&
                          !(reread && crowds_cache<T>(job_.y.stride[kCol]));
    return in_place ? Layout::in_place : Layout::padded_pixels;
  }

  const Job& job_;
  const Blocking& blocking_;
  const FilterBlocks<T>& filters_;
  Staging<const T> x_;
  Staging<Y> y_;
  BlockShape shape_;
};

// Cuts the output into at least `wanted` blocks, unless they would be too small for the algorithm.
inline PixelBlocks pixel_blocks(const Sizes& output, const Blocking& blocking, Index wanted) {
  const Index tiles = PixelBlocks(output, blocking.tile, 1).count();
  const Index least = std::min(blocking.least_tiles, blocking.usual_tiles);
  return {output, blocking.tile, std::clamp(tiles / wanted, least, blocking.usual_tiles)};
}

template <class T>
void activate_block(Activation activation, const Images<T>& y, Layout layout) {
  if (activation.kind == Activation::identity) return;
  if (layout != Layout::padded_planes)
    return run(Activate<T>{activation, as_matrix(y), as_matrix(y)});
  for (Index n = 0; n < y.size[kImage]; ++n)
    run(Activate<T>{activation, planes_of(y, n), planes_of(y, n)});
}

// Computes y. Each thread has a Kernel(job, shape, options...), which takes a block of filters with
// load(weight), and then blocks of pixels with multiply(x, bias, y, prefetcher). The pixels of y
// and the bias are padded to whole vectors. No sum spans two blocks, so their size may follow the
// threads.
template <class Kernel, class T>
void convolve_blocks(const Convolution<T>& job, Nanoseconds cost, const Blocking& blocking,
                     auto&... options) {
  constexpr Index kBlocksPerThread = 4;
  const Index threads = plan_tasks(cost, kMaxThreads);
  const Index wanted = threads > 1 ? kBlocksPerThread * threads : 1;

  const Index shares = few_pixels(job) ? ceil_div(threads, job.groups) : 1;
  const FilterBlocks<T> filters(job, blocking, shares);
  const PixelBlocks pixels = pixel_blocks(job.y.size, blocking, ceil_div(wanted, filters.count()));
  const Index blocks = filters.count() * pixels.count(), tasks = std::min(threads, blocks);

  run_tasks(static_cast<int>(tasks), [&](int task) {
    BlockAccess<T, T, Convolution<T>> access(job, blocking, pixels, filters);
    Kernel kernel(job, access.shape(), options...);
    const Scratch<T> bias(whole_vectors<T>(filters.most()));
    fill(bias.data(), bias.matrix().rows, T(0));
    const Range own = share_of(blocks, tasks, task);
    for (Index i = own.begin; i < own.end; ++i) {
      if (i > own.begin) check_interrupt();
      const Index f = i / pixels.count(), p = i % pixels.count();
      if (i == own.begin || p == 0) {
        kernel.load(access.weight(f));
        if (job.bias) copy(job.bias + filters[f].begin, filters[f].size(), bias.data());
      }
      const Box box = pixels(p, filters[f]);
      const Images<T> y = access.y().view(box);
      const bool more = i + 1 < own.end && p + 1 < pixels.count();
      Prefetcher next(access.y().source(box),
                      more ? access.input_source(f, pixels(p + 1, filters[f])) : Images<const T>{});
      kernel.multiply(access.read_input(f, box), bias.data(), y, next);
      activate_block(job.activation, y, blocking.layout);
      access.y().write(box);
    }
  });
}

// sums += the sum of the rows, which are whole vectors wide.
template <class T>
FASTCLS_FLATTEN void add_rows(Matrix<const T> rows, T* sums) {
  constexpr Index kChains = 4;
  for (Whole<T> at{0}; at.index < rows.cols; at.index += kLanes<T>) {
    std::array<Vec<T>, kChains> chains;
    chains.fill(Vec<T>(0));
    Index row = 0;
    for (; row + kChains <= rows.rows; row += kChains) {
      unroll<kChains>([&](auto i) { chains[i] += at.load(rows[row + i]); });
    }
    for (; row < rows.rows; ++row) chains[0] += at.load(rows[row]);
    at.store(sums, at.load(sums) + ((chains[0] + chains[1]) + (chains[2] + chains[3])));
  }
}

// sums[c] += the sum of channel c.
template <class T>
void add_pixels(const Images<const T>& block, Layout layout, T* sums) {
  if (layout != Layout::padded_planes) return add_rows(as_matrix(block), sums);
  for (Index n = 0; n < block.size[kImage]; ++n) {
    const Matrix<const T> planes = planes_of(block, n);
    for (Index c = 0; c < planes.rows; ++c) {
      sums[c] +=
          reduce_add(sum_vectors<T>({0, planes.cols}, [=](auto at) { return at.load(planes[c]); }));
    }
  }
}

// Into how many slices to cut the pixels for the weight's gradient: a power of two. Each slice sums
// into its own copy of the gradient, so the copies must take little time beside the arithmetic, and
// no more memory than the images.
template <class T>
Index slices_for(const WeightGradient<T>& job, Nanoseconds cost, Nanoseconds store_cost,
                 Index filter_blocks) {
  constexpr double kMostTasks = 32, kWorkPerStore = 12, kLeastWork = 10'000;
  const auto weights = static_cast<double>(job.y.size[kChannel] * job.channels() * job.taps());
  const double store = store_cost * weights, shares = static_cast<double>(filter_blocks);
  const double images = static_cast<double>(job.y.pixels()) *
                        static_cast<double>(job.x.size[kChannel] + job.y.size[kChannel]);
  const double most = std::min({cost / (kWorkPerStore * store + kLeastWork), images / (weights + 1),
                                std::ceil(kMostTasks / shares)});
  const double least = shares < 4 && cost > 2 * store + kLeastWork ? 2 : 1;
  return static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(std::max(most, least))));
}

// The part of a job of one group that these channels make. The first part has the bias.
template <class T>
WeightGradient<T> of_channels(WeightGradient<T> job, Range channels) {
  job.x = job.x.slice(kChannel, channels);
  job.weight = job.weight.slice(kChannel, channels);
  if (channels.begin > 0) job.bias = nullptr;
  return job;
}

// Computes the gradients of the weight and the bias. The pixels are cut into slices that depend on
// the shapes and the cost alone. For a slice and a block of filters, a Kernel gets clear(), then
// add(x, grad, prefetcher) for each block of pixels, then store(grad_weight). The slices are added
// up last.
template <class Kernel, class T>
void sum_blocks(const WeightGradient<T>& job, Nanoseconds cost, const Blocking& blocking,
                auto&... options) {
  const FilterBlocks<T> widest(job, blocking, 1);
  const Index outputs = job.groups * job.filters(), weights = outputs * job.channels() * job.taps();
  const Index wanted = slices_for(job, cost, blocking.store_cost, widest.count());
  const PixelBlocks pixels = pixel_blocks(job.y.size, blocking, wanted);
  const Index slices = std::min(wanted, pixels.count());
  // No sum spans two filters or two channels, so threads that would have no slice share the
  // filters, and any that are still left share the channels.
  const Index threads = plan_tasks(cost, kMaxThreads);
  const FilterBlocks<T> filters(job, blocking, std::max<Index>(1, threads / (slices * job.groups)));
  const Index count = slices * filters.count(), tasks = std::min(threads, count);
  const Index most_parts = job.groups > 1 ? 1 : std::max<Index>(1, job.channels() / kLanes<T>);
  const Index parts = std::min(threads / tasks, most_parts);
  const Scratch<T> weight_sums(slices > 1 ? slices : 0, weights);
  const Scratch<T> bias_sums(slices, outputs);

  run_tasks(static_cast<int>(tasks * parts), [&](int task) {
    const Range own = share_of(count, tasks, task / parts);
    const WeightGradient<T> part =
        parts > 1 ? of_channels(job, share_of(job.channels(), parts, task % parts, kLanes<T>))
                  : job;
    BlockAccess<T, const T, WeightGradient<T>> access(part, blocking, pixels, filters);
    Kernel kernel(part, access.shape(), options...);
    const Scratch<T> bias(whole_vectors<T>(filters.most()));
    for (Index i = own.begin; i < own.end; ++i) {
      const Index slice = i / filters.count(), f = i % filters.count();
      kernel.clear();
      fill(bias.data(), bias.matrix().rows, T(0));
      const Range blocks = share_of(pixels.count(), slices, slice);
      for (Index p = blocks.begin; p < blocks.end; ++p) {
        if (i > own.begin || p > blocks.begin) check_interrupt();
        const Box box = pixels(p, filters[f]);
        const Images<const T> grad = access.y().read(box);
        const Box later = p + 1 < blocks.end ? pixels(p + 1, filters[f]) : Box{};
        Prefetcher next(access.input_source(f, later), access.y().source(later));
        kernel.add(access.read_input(f, box), grad, next);
        if (part.bias) add_pixels(grad, blocking.layout, bias.data());
      }
      Images<T> weight = access.weight(f);
      if (slices > 1) weight.data = weight_sums.matrix()[slice] + (weight.data - job.weight.data);
      kernel.store(weight);
      if (part.bias)
        copy<T>(bias.data(), filters[f].size(), bias_sums.matrix()[slice] + filters[f].begin);
    }
  });
  if (slices > 1) sum_columns<T>(weight_sums.matrix(), job.weight.data);
  if (job.bias) sum_columns<T>(bias_sums.matrix(), job.bias);
}

}  // namespace fastcls::conv::inline FASTCLS_ISA
