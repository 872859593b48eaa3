// Convolution as a matrix product. The patches of x are the rows of a matrix that is never stored:
// two tables of offsets describe it, and exchanging them transposes it for the weight's gradient.
#include "kernels/convolution_blocks.h"
#include "kernels/gemm_pairs.h"

namespace fastcls {
namespace {

using namespace conv;

// A thread's filters, or their gradients, as panels; and their products with a block's patches.
template <class T>
class FilterPanels {
 public:
  FilterPanels(Index depth, Index filters) : memory_(depth, whole_vectors<T>(filters)) {}

  Matrix<T> operator[](Range filters) const {
    return panel_at(memory_.data(), memory_.matrix().rows, filters);
  }

  // y = patches filters + bias.
  template <Precision P>
  void multiply(const Gathered<T>& patches, const T* bias, Matrix<T> y, Prefetcher& next) const {
    constexpr Index kDepth = 320;  // keeps a panel near the core, and the sums short
    const Index parts = std::max<Index>(1, ceil_div(patches.cols, kDepth));
    for (Index part = 0; part < parts; ++part) {
      const Range depth = share_of(patches.cols, parts, part);
      for_panels<T>(y.cols, [&](Range own) {
        multiply_panel<T, P>(patches.columns(depth), (*this)[own].slice(depth), y.columns(own),
                             part == 0 ? bias + own.begin : nullptr, part > 0, next);
      });
    }
  }

  void clear() { started_ = false; }

  // Adds patches' grad to the panels.
  template <Precision P>
  void add(const Gathered<T>& patches, Matrix<const T> grad, Prefetcher& next) {
    constexpr Index kPixels = 96;  // whose patches and gradients stay in the level-1 cache
    const Index parts = ceil_div(grad.rows, kPixels);
    for (Index part = 0; part < parts; ++part) {
      const Range pixels = share_of(grad.rows, parts, part);
      for_panels<T>(grad.cols, [&](Range own) {
        multiply_panel<T, P>(patches.slice(pixels).transposed(), grad.slice(pixels).columns(own),
                             (*this)[own], nullptr, started_, next);
      });
      started_ = true;
    }
  }

  void store(const FilterColumns<T>& columns, const Images<T>& weight) const {
    for_panels<T>(weight.size[kFilter], [&](Range own) {
      run(CopyImages<T>{columns.view((*this)[own], own.size()), weight.slice(kFilter, own)});
    });
  }

 private:
  Scratch<T> memory_;
  bool started_ = false;
};

// The kernel of `convolve_blocks` and of `sum_blocks`.
template <class T>
class DirectKernel {
 public:
  DirectKernel(const auto& job, const BlockShape& shape)
      : columns_(job.weight, shape.x_stride[kChannel] == 1 && job.y.pixels() >= kManyPixels),
        pixels_(shape.tiles, shape.x_stride, job.sliding[0].stride, job.sliding[1].stride),
        taps_(columns_.offsets(shape.x_stride, job.sliding)),
        panels_(taps_.size(), shape.filters) {}

  void load(const Images<const T>& weight) {
    for_panels<T>(weight.size[kFilter], [&](Range own) {
      run(CopyImages<T>{weight.slice(kFilter, own), columns_.view(panels_[own], own.size()), true});
    });
  }

  void multiply(const Images<const T>& x, const T* bias, const Images<T>& y,
                Prefetcher& next) const {
    panels_.template multiply<Precision::full>(patches(x, y.pixels()), bias, as_matrix(y), next);
  }

  void clear() { panels_.clear(); }

  void add(const Images<const T>& x, const Images<const T>& grad, Prefetcher& next) {
    panels_.template add<Precision::full>(patches(x, grad.pixels()), as_matrix(grad), next);
  }

  void store(const Images<T>& weight) const { panels_.store(columns_, weight); }

 private:
  // From here on, reading x in its own order saves more than reordering the filters costs.
  static constexpr Index kManyPixels = 1024;

  Gathered<T> patches(const Images<const T>& x, Index count) const {
    return {x.data, count, taps_.size(), pixels_.data(), taps_.data()};
  }

  FilterColumns<T> columns_;
  Offsets pixels_, taps_;
  FilterPanels<T> panels_;
};

// The pixels of one row of a channels-last image.
template <class T>
Matrix<T> row_of(const Images<T>& images, Index image, Index row) {
  return {images.data + image * images.stride[kImage] + row * images.stride[kRow],
          images.size[kCol], images.size[kChannel], images.stride[kCol]};
}

// Room for a block of x as pairs of bfloat16, with channels last.
class PairedBlock {
 public:
  PairedBlock(const auto& job, const BlockShape& shape, Index channels, Index width)
      : memory_(
            elements_in<float>({shape.tiles[kImage], height(job, shape), width, pixel(channels)})),
        images_{memory_.data(),
                {shape.tiles[kImage], channels, height(job, shape), width},
                {height(job, shape) * width * pixel(channels), 1, width * pixel(channels),
                 pixel(channels)}} {}

  const Images<float>& images() const { return images_; }

 private:
  static Index pixel(Index channels) { return uncrowded<float>(whole_vectors<float>(channels)); }
  static Index height(const auto& job, const BlockShape& shape) {
    return job.sliding[0].span(shape.tiles[kRow], job.weight.size[kRow]);
  }

  Scratch<float> memory_;
  Images<float> images_;
};

// The kernel of `convolve_blocks` in bfloat16. Neighbouring channels are paired, which leaves a
// convolution with half as many.
class PairedChannels {
 public:
  PairedChannels(const Convolution<float>& job, const BlockShape& shape)
      : x_(job, shape, stored_depth(job.channels()),
           job.sliding[1].span(shape.tiles[kCol], job.weight.size[kCol])),
        pixels_(shape.tiles, x_.images().stride, job.sliding[0].stride, job.sliding[1].stride),
        taps_(FilterColumns<float>(job.weight.slice(kChannel, {0, stored_depth(job.channels())}),
                                   true)
                  .offsets(x_.images().stride, job.sliding)),
        panels_(taps_.size(), shape.filters) {}

  void load(const Images<const float>& weight) {
    const FilterColumns<float> columns(weight, true);
    const Index channels = weight.size[kChannel], pairs = stored_depth(channels);
    for_panels<float>(weight.size[kFilter], [&](Range own) {
      const Scratch<float> room(columns.rows(), whole_vectors<float>(own.size()));
      const Matrix<float> filters = room.matrix().columns({0, own.size()});
      run(CopyImages<float>{weight.slice(kFilter, own), columns.view(filters, own.size()), true});
      for (Index tap = 0; tap * channels < filters.rows; ++tap) {
        pack_pairs(filters.slice({tap * channels, (tap + 1) * channels}),
                   panels_[own].slice({tap * pairs, (tap + 1) * pairs}));
      }
    });
  }

  void multiply(const Images<const float>& x, const float* bias, const Images<float>& y,
                Prefetcher& next) const {
    for (Index n = 0; n < x.size[kImage]; ++n) {
      for (Index i = 0; i < x.size[kRow]; ++i)
        pair_within_rows(row_of(x, n, i), row_of(x_.images(), n, i));
    }
    panels_.multiply<Precision::bfloat16>(
        {x_.images().data, y.pixels(), taps_.size(), pixels_.data(), taps_.data()}, bias,
        as_matrix(y), next);
  }

 private:
  PairedBlock x_;
  Offsets pixels_, taps_;
  FilterPanels<float> panels_;
};

// The kernel of `sum_blocks` in bfloat16. In each row of the output, the left half of the pixels is
// paired with the right half, and so are the parts of x that they read. An odd last pixel is paired
// with zeros, in x too, since an infinity there would give a NaN.
class PairedPixels {
 public:
  PairedPixels(const WeightGradient<float>& job, const BlockShape& shape)
      : sliding_(job.sliding),
        width_(job.weight.size[kCol]),
        columns_(job.weight, true),
        x_(job, shape, job.channels(), span(shape.tiles[kCol] / 2) + span(1)),
        taps_(columns_.offsets(x_.images().stride, job.sliding)),
        panels_(taps_.size(), shape.filters) {}

  void clear() { panels_.clear(); }

  void add(const Images<const float>& x, const Images<const float>& grad, Prefetcher& next) {
    const Images<float>& paired = x_.images();
    const Index width = grad.size[kCol], half = width / 2, pairs = stored_depth(width);
    const Index shift = half * sliding_[1].stride, both = span(half);
    for (Index n = 0; n < x.size[kImage]; ++n) {
      for (Index i = 0; i < x.size[kRow]; ++i) {
        const Matrix<const float> from = row_of(x, n, i);
        const Matrix<float> to = row_of(paired, n, i);
        pair_rows(from.slice({0, both}), from.slice({shift, shift + both}), to);
        if (pairs > half)
          pair_rows(from.slice({2 * shift, from.rows}), {}, to.slice({both, to.rows}));
      }
    }

    const Index count = grad.size[kImage] * grad.size[kRow] * pairs;
    const Scratch<float> grads(count, uncrowded<float>(whole_vectors<float>(grad.size[kChannel])));
    const Scratch<Index> pixels(count);
    for (Index n = 0, first = 0; n < grad.size[kImage]; ++n) {
      for (Index i = 0; i < grad.size[kRow]; ++i, first += pairs) {
        const Matrix<const float> from = row_of(grad, n, i);
        const Matrix<float> to = grads.matrix().slice({first, first + pairs});
        pair_rows(from.slice({0, half}), from.slice({half, 2 * half}), to);
        if (pairs > half) pair_rows(from.slice({2 * half, width}), {}, to.slice({half, pairs}));
        const Index row = row_of(paired, n, i * sliding_[0].stride).data - paired.data;
        for (Index j = 0; j < pairs; ++j) {
          const Index col = j < half ? j * sliding_[1].stride : both;
          pixels.data()[first + j] = row + col * paired.stride[kCol];
        }
      }
    }
    panels_.add<Precision::bfloat16>(
        {paired.data, count, taps_.size(), pixels.data(), taps_.data()},
        grads.matrix().columns({0, whole_vectors<float>(grad.size[kChannel])}), next);
  }

  void store(const Images<float>& weight) const { panels_.store(columns_, weight); }

 private:
  // How many columns of x this many pixels of a row read.
  Index span(Index pixels) const { return pixels > 0 ? sliding_[1].span(pixels, width_) : 0; }

  std::array<Sliding, 2> sliding_;
  Index width_;  // of a filter
  FilterColumns<float> columns_;
  PairedBlock x_;
  Offsets taps_;
  FilterPanels<float> panels_;
};

// The panels take up to half of the level-2 cache, and a block of x and y up to a quarter.
template <class T>
Blocking blocking_for(const auto& job, Layout layout = Layout::pixels) {
  const Index room = level2_bytes() / Index{sizeof(T)};
  const Index depth = std::max<Index>(1, job.channels() * job.taps());
  const Index filters = std::clamp<Index>(room / 2 / depth, 32, 512);
  const Index pixel = job.channels() + std::min(filters, job.filters());
  return {.most_filters = filters,
          .usual_tiles = std::clamp<Index>(room / 4 / pixel, 96, 256),
          .least_tiles = 48,
          .layout = layout,
          .store_cost = 0.4};
}

template <class T>
void compute(const Direct<Convolution<T>>& direct) {
  convolve_blocks<DirectKernel<T>>(direct.job, direct.cost, blocking_for<T>(direct.job));
}

template <class T>
void compute(const Direct<WeightGradient<T>>& direct) {
  sum_blocks<DirectKernel<T>>(direct.job, direct.cost, blocking_for<T>(direct.job));
}

void compute(const DirectPairs<Convolution<float>>& direct) {
  convolve_blocks<PairedChannels>(direct.job, direct.cost,
                                  blocking_for<float>(direct.job, Layout::padded_pixels));
}

void compute(const DirectPairs<WeightGradient<float>>& direct) {
  sum_blocks<PairedPixels>(direct.job, direct.cost,
                           blocking_for<float>(direct.job, Layout::padded_pixels));
}

}  // namespace

FASTCLS_KERNEL(conv::DirectPairs<Convolution<float>>)
FASTCLS_KERNEL(conv::DirectPairs<conv::WeightGradient<float>>)
FASTCLS_CONVOLUTION_KERNEL(Direct, Convolution)
FASTCLS_CONVOLUTION_KERNEL(Direct, conv::WeightGradient)

}  // namespace fastcls
