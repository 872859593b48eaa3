// The gradients of a convolution whose output's gradient is mostly zero, as it is before max
// pooling. Each element g that is not zero adds g times its patch of x to its filter's gradient,
// and g times its filter to that patch's gradient.
#include "kernels/convolution_blocks.h"

namespace fastcls {
namespace {

using namespace conv;

template <class T>
struct Entry {
  std::int32_t index;
  T value;
};

// The entries that go to one filter or one patch, which lies at offset `target`.
template <class T>
struct List {
  Entry<T>*begin, *end;
  Index target;
};

// Calls found(i, row[i]) for each element that is not zero.
template <class T>
FASTCLS_INLINE void for_nonzeros(const T* row, Index n, const auto& found) {
  for (Index first = 0; first < n; first += 64) {
    std::uint64_t bits = 0;
    for_vectors<T>({first, std::min(n, first + 64)}, [&](auto at) {
      bits |= std::uint64_t{(at.load(row) != T(0)).mask()} << (at.index - first);
    });
    for (; bits != 0; bits &= bits - 1) {
      const Index i = first + std::countr_zero(bits);
      found(i, row[i]);
    }
  }
}

// For each list, adds its entries' values times their rows of `source` to its row of `target`.
template <class T, int Vectors>
FASTCLS_FLATTEN void add_lists(std::span<const List<T>> lists, const T* source,
                               const Index* source_offsets, T* target) {
  for (const List<T>& list : lists) {
    if (list.begin == list.end) continue;
    std::array<Vec<T>, Vectors> sums;
    sums.fill(Vec<T>(0));
    for (const Entry<T>* entry = list.begin; entry != list.end; ++entry) {
      const T* row = source + source_offsets[entry->index];
      const Vec<T> value(entry->value);
      unroll<Vectors>(
          [&](auto v) { sums[v] = fma(Whole<T>{v * kLanes<T>}.load(row), value, sums[v]); });
    }
    T* const row = target + list.target;
    unroll<Vectors>([&](auto v) {
      const Whole<T> at{v * kLanes<T>};
      at.store(row, at.load(row) + sums[v]);
    });
  }
}

// Filters as the rows of a matrix, laid out as patches are: by row, column and padded channel.
template <class T>
class FilterRows {
 public:
  FilterRows(const auto& job, Index filters, const Sizes& x_stride)
      : size_(job.weight.size),
        pixel_(whole_vectors<T>(job.channels())),
        down_(x_stride[kRow] * job.sliding[0].dilation),
        across_(x_stride[kCol] * job.sliding[1].dilation),
        rows_(filters, uncrowded<T>(job.taps() * pixel_)) {}

  Matrix<T> matrix() const { return rows_.matrix(); }
  Images<T> view(Index filters) const {
    return {rows_.data(),
            {filters, size_[kChannel], size_[kRow], size_[kCol]},
            {matrix().stride, 1, size_[kCol] * pixel_, pixel_}};
  }

  // Cuts a patch into runs that fit in registers, and calls body(add_lists for that length, the
  // run's offset in a patch, its offset in a filter).
  void for_runs(const auto& body) const {
    constexpr int kMostVectors = 12;
    static constexpr auto kByLength = []<int... i>(std::integer_sequence<int, i...>) {
      return std::array{&add_lists<T, i + 1>...};
    }(std::make_integer_sequence<int, kMostVectors>{});
    const Index adjacent = across_ == pixel_ ? size_[kCol] : 1, length = adjacent * pixel_;
    const Index runs = ceil_div(length, kMostVectors * kLanes<T>);
    for (Index u = 0; u < size_[kRow]; ++u) {
      for (Index v = 0; v < size_[kCol]; v += adjacent) {
        for (Index i = 0; i < runs; ++i) {
          const Range run = share_of(length, runs, i, kLanes<T>);
          body(kByLength[run.size() / kLanes<T> - 1], u * down_ + v * across_ + run.begin,
               (u * size_[kCol] + v) * pixel_ + run.begin);
        }
      }
    }
  }

 private:
  Sizes size_;
  Index pixel_, down_, across_;
  Scratch<T> rows_;
};

// For `sum_blocks`. It has a list of pixels for each filter.
template <class T>
class WeightKernel {
 public:
  WeightKernel(const WeightGradient<T>& job, const BlockShape& shape)
      : pixels_(shape.tiles, shape.x_stride, job.sliding[0].stride, job.sliding[1].stride),
        sums_(job, shape.filters, shape.x_stride),
        entries_(shape.filters, uncrowded<Entry<T>>(pixels_.size())),
        lists_(shape.filters) {}

  void clear() { fill(sums_.matrix().data, sums_.matrix().size(), T(0)); }

  void add(const Images<const T>& x, const Images<const T>& grad, Prefetcher& next) {
    const Matrix<const T> rows = as_matrix(grad);
    const Index filters = grad.size[kChannel];
    List<T>* const lists = lists_.data();
    for (Index f = 0; f < filters; ++f) {
      lists[f] = {entries_.matrix()[f], entries_.matrix()[f], f * sums_.matrix().stride};
    }
    for (std::int32_t pixel = 0; pixel < rows.rows; ++pixel) {
      for_nonzeros(rows[pixel], filters,
                   [=](Index f, T value) { *lists[f].end++ = {pixel, value}; });
    }
    sums_.for_runs([&](auto add_run, Index in_patch, Index in_filter) {
      constexpr Index kLists = 4, kLines = 16;  // lines fetched for every so many lists
      for (Index f = 0; f < filters; f += kLists) {
        next.fetch(kLines);
        add_run({lists + f, lists + std::min(filters, f + kLists)}, x.data + in_patch,
                pixels_.data(), sums_.matrix().data + in_filter);
      }
    });
  }

  void store(const Images<T>& weight) const {
    run(CopyImages<T>{sums_.view(weight.size[kFilter]), weight});
  }

 private:
  Offsets pixels_;
  FilterRows<T> sums_;
  Scratch<Entry<T>> entries_;
  Scratch<List<T>> lists_;
};

template <class T>
void compute(const Sparse<WeightGradient<T>>& sparse) {
  // A block's pixels stay in the level-1 cache, unless its lists would then be very short.
  constexpr double kLevel1Bytes = 20 << 10, kShortList = 8;
  const WeightGradient<T>& job = sparse.job;
  const auto pixel_bytes = static_cast<double>(whole_vectors<T>(job.channels()) * sizeof(T));
  const double pixels = std::min(std::max(kLevel1Bytes / pixel_bytes, kShortList / sparse.density),
                                 static_cast<double>(level2_bytes()) / 4 / pixel_bytes);
  const Index room = level2_bytes() / Index{sizeof(T)};
  sum_blocks<WeightKernel<T>>(
      job, sparse.cost,
      {.most_filters = std::clamp<Index>(room / 2 / (job.channels() * job.taps()), 64, 256),
       .usual_tiles = static_cast<Index>(std::clamp(pixels, 32.0, 512.0)),
       .least_tiles = 32,
       .store_cost = 0.4,
       .panel_vectors = 1});
}

// Computes blocks of the input's gradient, with a list of filters for each pixel of the output.
// A block is summed in a window whose margins take the rest of each patch that touches it.
template <class T>
class InputKernel {
 public:
  InputKernel(const InputGradient<T>& job, const Sizes& block)
      : job_(job),
        margin_{0, 0, margin(kRow), margin(kCol)},
        size_{block[kImage], job.channels(), block[kRow] + 2 * margin_[kRow],
              block[kCol] + 2 * margin_[kCol]},
        pixel_(whole_vectors<T>(job.channels())),
        memory_(elements_in<T>({size_[kImage], pixel_, size_[kRow], size_[kCol]})),
        stride_{size_[kRow] * size_[kCol] * pixel_, 1, size_[kCol] * pixel_, pixel_},
        grad_(job.y, {block[kImage], job.filters(), most_outputs(kRow), most_outputs(kCol)},
              job.y.stride[kChannel] == 1 ? Layout::in_place : Layout::pixels),
        filters_(job, job.filters(), stride_),
        filter_offsets_({1, 1, job.filters()}, {0, 0, filters_.matrix().stride}),
        entries_(kMostLists, job.filters()) {
    run(CopyImages<T>{job.weight, filters_.view(job.filters()), true});
  }

  void operator()(const Box& block) {
    fill(memory_.data(), block[kImage].size() * stride_[kImage], T(0));
    const Box outputs{block[kImage], Range{0, job_.filters()}, touching(kRow, block[kRow]),
                      touching(kCol, block[kCol])};
    const auto first_patch = [&](int axis) {
      const Sliding& sliding = job_.along(axis);
      const Index start = outputs[axis].begin * sliding.stride - sliding.padding;
      return (start - block[axis].begin + margin_[axis]) * stride_[axis];
    };
    add_patches(grad_.read(outputs), first_patch(kRow) + first_patch(kCol));
    Images<T> window{memory_.data(), size_, stride_};
    for (int axis = 0; axis < 4; ++axis) {
      window = window.every(axis, margin_[axis], 1, block[axis].size());
    }
    run(CopyImages<T>{window, job_.x.slice(block)});
  }

 private:
  static constexpr Index kMostLists = 64;

  Index margin(int axis) const { return job_.along(axis).span(1, job_.weight.size[axis]) - 1; }
  Index most_outputs(int axis) const {
    return std::min(job_.y.size[axis],
                    ceil_div(size_[axis] - margin_[axis], job_.along(axis).stride));
  }
  // The outputs whose patches overlap these positions.
  Range touching(int axis, Range inputs) const {
    const auto [stride, dilation, padding] = job_.along(axis);
    const Index end = std::min(job_.y.size[axis], ceil_div(inputs.end + padding, stride));
    const Index lowest = std::max<Index>(0, inputs.begin + padding - margin_[axis]);
    return {std::min(end, ceil_div(lowest, stride)), end};
  }

  void add_patches(const Images<const T>& grad, Index first_patch) {
    std::array<List<T>, kMostLists> lists;
    std::size_t count = 0;
    Entry<T>* next = entries_.data();
    const auto flush = [&] {
      filters_.for_runs([&](auto add_run, Index in_patch, Index in_filter) {
        add_run({lists.data(), count}, filters_.matrix().data + in_filter, filter_offsets_.data(),
                memory_.data() + in_patch);
      });
      count = 0;
      next = entries_.data();
    };
    const Index down = stride_[kRow] * job_.sliding[0].stride,
                across = pixel_ * job_.sliding[1].stride;
    for (Index n = 0; n < grad.size[kImage]; ++n) {
      for (Index i = 0; i < grad.size[kRow]; ++i) {
        const T* row = grad.data + n * grad.stride[kImage] + i * grad.stride[kRow];
        for (Index j = 0; j < grad.size[kCol]; ++j) {
          Entry<T>* const begin = next;
          for_nonzeros(row + j * grad.stride[kCol], grad.size[kChannel],
                       [&](Index f, T value) { *next++ = {static_cast<std::int32_t>(f), value}; });
          lists[count] = {begin, next, first_patch + n * stride_[kImage] + i * down + j * across};
          count += next != begin;
          if (count == kMostLists) flush();
        }
      }
    }
    flush();
  }

  const InputGradient<T>& job_;
  Sizes margin_, size_;
  Index pixel_;
  Scratch<T> memory_;
  Sizes stride_;
  Staging<const T> grad_;
  FilterRows<T> filters_;
  Offsets filter_offsets_;
  Scratch<Entry<T>> entries_;
};

template <class T>
void compute(const Sparse<InputGradient<T>>& sparse) {
  // A block is one image, or part of a large one. Patches at a cut are computed on both sides.
  const InputGradient<T>& job = sparse.job;
  const Index room = level2_bytes() / 2 / Index{sizeof(T)} / whole_vectors<T>(job.channels());
  const Index width = job.x.size[kCol], image = job.x.size[kRow] * width;
  const Index least = job.weight.size[kRow] > 1 ? 4 * job.weight.size[kRow] * width : 64;
  const PixelBlocks blocks(job.x.size, {1, 1}, std::min(image, std::max(room, least)));
  parallel_for(blocks.count(), sparse.cost / static_cast<double>(blocks.count()), [&](Range own) {
    InputKernel<T> kernel(job, blocks.tiles());
    for (Index i = own.begin; i < own.end; ++i) {
      if (i > own.begin) check_interrupt();
      kernel(blocks(i, {0, job.channels()}));
    }
  });
}

}  // namespace

FASTCLS_CONVOLUTION_KERNEL(Sparse, conv::WeightGradient)
FASTCLS_CONVOLUTION_KERNEL(Sparse, conv::InputGradient)

}  // namespace fastcls
