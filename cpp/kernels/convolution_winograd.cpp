// Winograd's convolution. Tiles of x and the filters are transformed to their values at some
// points. At each point, one matrix product then sums over the channels. A 3 x 3 filter takes 36
// multiplications for 16 outputs, where the direct form takes 144.
#include "kernels/convolution_blocks.h"
#include "kernels/convolution_transforms.h"

namespace fastcls {
namespace {

using namespace conv;

constexpr bool holds(Range range, Index i) { return range.begin <= i && i < range.end; }

// Those of `count` positions from `first` on that are in the range, counted from `first`.
constexpr Range within(Range range, Index first, Index count) {
  return {std::clamp<Index>(range.begin - first, 0, count),
          std::clamp<Index>(range.end - first, 0, count)};
}

// Vectors at rows and columns of an array.
template <class T>
struct Grid {
  T* data;
  Index down, across;

  FASTCLS_INLINE auto load(Index i, Index j) const {
    return Vec<std::remove_const_t<T>>::load_unaligned(data + i * down + j * across);
  }
  FASTCLS_INLINE void store(Index i, Index j, auto vector) const {
    vector.store_unaligned(data + i * down + j * across);
  }
};

// The transforms in two dimensions: first down each column, then along each row. With one row of
// points there is only the second step.
template <class T, int Rows, int Cols>
struct Transforms2d {
  using Down = Transforms<T, Rows == 1 ? Cols : Rows>;
  using Across = Transforms<T, Cols>;

  FASTCLS_INLINE static void both(Index rows, Index cols, const auto& down, const auto& across,
                                  const auto& in, const auto& out) {
    if constexpr (Rows == 1) {
      across([&](Index j) { return in(0, j); }, [&](Index j, Vec<T> v) { out(0, j, v); });
    } else {
      // Unrolled, these loops would keep an address for each vector, and spill them all.
      Vec<T> half[Rows][Cols];
#pragma GCC unroll 1
      for (Index j = 0; j < cols; ++j) {
        down([&](Index i) { return in(i, j); }, [&](Index i, Vec<T> v) { half[i][j] = v; });
      }
#pragma GCC unroll 1
      for (Index i = 0; i < rows; ++i) {
        across([&](Index j) { return half[i][j]; }, [&](Index j, Vec<T> v) { out(i, j, v); });
      }
    }
  }

  FASTCLS_INLINE static void interpolate(const auto& in, const auto& out) {
    both(
        Rows, Cols, [](auto from, auto to) { Down::interpolate(from, to); },
        [](auto from, auto to) { Across::interpolate(from, to); }, in, out);
  }
  FASTCLS_INLINE static void evaluate(auto rows, auto cols, const auto& in, const auto& out) {
    both(
        Rows, cols, [=](auto from, auto to) { Down::evaluate(rows, from, to); },
        [=](auto from, auto to) { Across::evaluate(cols, from, to); }, in, out);
  }
  FASTCLS_INLINE static void moments(auto rows, auto cols, const auto& in, const auto& out) {
    both(
        rows, Cols, [=](auto from, auto to) { Down::moments(rows, from, to); },
        [=](auto from, auto to) { Across::moments(cols, from, to); }, in, out);
  }

  FASTCLS_INLINE static Vec<T> scale(Index i, Index j) {
    static constexpr auto kScales = [] {
      std::array<std::array<T, Cols>, Rows> scales{};
      for (int r = 0; r < Rows; ++r) {
        for (int c = 0; c < Cols; ++c)
          scales[r][c] = static_cast<T>((Rows == 1 ? 1 : Down::scale(r)) * Across::scale(c));
      }
      return scales;
    }();
    return Vec<T>(kScales[i][j]);
  }
};

// A matrix for each point.
template <class T, int Rows, int Cols>
class AtPoints {
 public:
  AtPoints(Index rows, Index cols)
      : rows_(rows),
        cols_(cols),
        // An odd number of cache lines apart, the points fall into different sets of the cache.
        memory_(Index{Rows} * Cols, (ceil_div(rows * cols, kLine) | 1) * kLine) {}

  Matrix<T> operator[](Index point) const { return {memory_.matrix()[point], rows_, cols_, cols_}; }
  // The vectors that lie where `first` does at point 0.
  Grid<T> grid(T* first) const {
    return {first, Cols * memory_.matrix().stride, memory_.matrix().stride};
  }

 private:
  static constexpr Index kLine = 64 / sizeof(T);
  Index rows_, cols_;
  Scratch<T> memory_;
};

template <class T, int Rows, int Cols>
class WinogradKernel {
  using Transform = Transforms2d<T, Rows, Cols>;
  static constexpr Index kPoints = Index{Rows} * Cols;

 public:
  WinogradKernel(const auto& job, const BlockShape& shape, std::atomic<bool>& finite)
      : channels_(job.channels()),
        taps_{job.weight.size[kRow], job.weight.size[kCol]},
        tile_{Rows + 1 - taps_[0], Cols + 1 - taps_[1]},
        columns_(job.weight),
        y_tiles_(shape.tiles, shape.y_stride, tile_[0], tile_[1]),
        packed_(columns_.rows(), kTileCols<T>),
        filters_(channels_, whole_vectors<T>(shape.filters)),
        x_(y_tiles_.size(), uncrowded<T>(whole_vectors<T>(channels_))),
        y_(y_tiles_.size(), uncrowded<T>(whole_vectors<T>(shape.filters))),
        finite_(finite) {}

  void load(const Images<const T>& weight) {
    for_panels<T>(weight.size[kFilter], [&](Range own) {
      const Images<T> packed = columns_.view(packed_.matrix(), own.size());
      if (own.size() % kLanes<T> != 0) fill(packed_.data(), packed_.matrix().size(), T(0));
      run(CopyImages<T>{weight.slice(kFilter, own), packed, true});
      transform_filters(packed, panel(0, own));
    });
  }

  void multiply(const Clipped<const T>& x, const T* bias, const Images<T>& y, Prefetcher& next) {
    const Range tiles{0, y.pixels() / (tile_[0] * tile_[1])};
    const Index width = whole_vectors<T>(y.size[kChannel]);
    transform_inputs(x);
    for (Index point = 0; point < kPoints; ++point) {
      const Strided<T> inputs = x_[point].slice(tiles).columns({0, channels_});
      for_panels<T>(width, [&](Range own) {
        multiply_panel<T>(inputs, panel(point, own), y_[point].columns(own), nullptr, false, next);
      });
    }
    restore_outputs(bias, y, tiles.end);
    settle_zero_windows(x, bias, y);
  }

  void clear() { started_ = false; }

  void add(const Clipped<const T>& x, const Images<const T>& grad, Prefetcher& next) {
    const Range tiles{0, grad.pixels() / (tile_[0] * tile_[1])};
    transform_inputs(x);
    transform_gradients(grad, tiles.end);
    for (Index point = 0; point < kPoints; ++point) {
      const Strided<T> inputs = x_[point].slice(tiles).columns({0, channels_});
      for_panels<T>(whole_vectors<T>(grad.size[kChannel]), [&](Range own) {
        multiply_panel<T>(inputs.transposed(), y_[point].columns(own), panel(point, own), nullptr,
                          started_, next);
      });
    }
    started_ = true;
  }

  void store(const Images<T>& weight) {
    for_panels<T>(weight.size[kFilter], [&](Range own) {
      const Images<T> packed = columns_.view(packed_.matrix(), own.size());
      restore_filters(panel(0, own), packed);
      run(CopyImages<T>{packed, weight.slice(kFilter, own)});
    });
  }

 private:
  Matrix<T> panel(Index point, Range filters) const {
    return panel_at(filters_[point].data, channels_, filters);
  }

  // Calls body(rows, cols), with constants if they are those of a filter of three taps.
  template <int UsualRows, int UsualCols>
  FASTCLS_INLINE static void with_sizes(std::array<Index, 2> sizes, const auto& body) {
    constexpr std::integral_constant<Index, Rows == 1 ? 1 : UsualRows> kRows;
    constexpr std::integral_constant<Index, UsualCols> kCols;
    const bool usual = sizes == std::array<Index, 2>{kRows, kCols};
    usual ? body(kRows, kCols) : body(sizes[0], sizes[1]);
  }

  [[gnu::flatten, gnu::noinline]] void transform_inputs(const Clipped<const T>& x) {
    const Matrix<T> first = x_[0];
    const Index down = x.stride[kRow], across = x.stride[kCol], channels = channels_;
    Index tile = 0;
    const auto transform = [&](Grid<const T> from, const auto& is_inside) {
      Grid<T> to = x_.grid(first[tile++]);
      for (Index c = 0; c < channels;
           c += kLanes<T>, from.data += kLanes<T>, to.data += kLanes<T>) {
        Transform::interpolate(
            [&](Index i, Index j) { return is_inside(i, j) ? from.load(i, j) : Vec<T>(0); },
            [&](Index i, Index j, Vec<T> v) { to.store(i, j, v); });
      }
    };
    for (Index n = 0; n < x.size[kImage]; ++n) {
      for (Index row = 0; row + Rows <= x.size[kRow]; row += tile_[0]) {
        const Range rows = within(x.rows, row, Rows);
        for (Index col = 0; col + Cols <= x.size[kCol]; col += tile_[1]) {
          const Range cols = within(x.cols, col, Cols);
          const Grid<const T> from{x.data + n * x.stride[kImage] + row * down + col * across, down,
                                   across};
          if (rows.size() == Rows && cols.size() == Cols) {
            transform(from, [](Index /*i*/, Index /*j*/) { return true; });
          } else {
            transform(from, [=](Index i, Index j) { return holds(cols, j) && holds(rows, i); });
          }
        }
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] void transform_gradients(const Images<const T>& grad,
                                                           Index tiles) {
    const Matrix<T> first = y_[0];
    const Index down = grad.stride[kRow], across = grad.stride[kCol], filters = grad.size[kChannel];
    with_sizes<Rows - 2, Cols - 2>(tile_, [&](auto rows, auto cols) {
      for (Index tile = 0; tile < tiles; ++tile) {
        Grid<const T> from{grad.data + y_tiles_[tile], down, across};
        Grid<T> to = y_.grid(first[tile]);
        for (Index f = 0; f < filters;
             f += kLanes<T>, from.data += kLanes<T>, to.data += kLanes<T>) {
          Transform::evaluate(
              rows, cols, [&](Index i, Index j) { return from.load(i, j); },
              [&](Index i, Index j, Vec<T> v) { to.store(i, j, v); });
        }
      }
    });
  }

  [[gnu::flatten, gnu::noinline]] void restore_outputs(const T* bias, const Images<T>& y,
                                                       Index tiles) {
    const Matrix<T> first = y_[0];
    const Index down = y.stride[kRow], across = y.stride[kCol], filters = y.size[kChannel];
    with_sizes<Rows - 2, Cols - 2>(tile_, [&](auto rows, auto cols) {
      Vec<T> total(0);
      for (Index tile = 0; tile < tiles; ++tile) {
        Grid<T> from = y_.grid(first[tile]), to{y.data + y_tiles_[tile], down, across};
        for (Index f = 0; f < filters;
             f += kLanes<T>, from.data += kLanes<T>, to.data += kLanes<T>) {
          const Vec<T> offset = Whole<T>{f}.load(bias);
          Vec<T> sum(0);
          Transform::moments(
              rows, cols, [&](Index i, Index j) { return from.load(i, j); },
              [&](Index i, Index j, Vec<T> v) {
                sum += v;
                to.store(i, j, v + offset);
              });
          total += sum * T(0);
        }
      }
      check_finite(total);
    });
  }

  // Makes an output exactly the bias if its window holds only zeros, as in a padded text. The rest
  // of its tile leaves a rounding error there, which would make a ReLU pass its gradient.
  [[gnu::flatten, gnu::noinline]] void settle_zero_windows(const Clipped<const T>& x, const T* bias,
                                                           const Images<T>& y) const {
    const Index height = taps_[0], width = taps_[1];
    const Index down = x.stride[kRow], across = x.stride[kCol], channels = channels_;
    const auto has_value = [](const T* vector) { return any(Whole<T>{0}.load(vector) != T(0)); };
    const auto is_zero = [=](const T* window, Range rows, Range cols) {
      for (Index c = 0; c < channels; c += kLanes<T>) {
        for (Index u = rows.begin; u < rows.end; ++u) {
          for (Index v = cols.begin; v < cols.end; ++v) {
            if (has_value(window + u * down + v * across + c)) return false;
          }
        }
      }
      return true;
    };
    // A value in the last column of a window is in the next `width - 1` windows too.
    const Index probe = height / 2 * down + (width - 1) * across;
    for (Index n = 0; n < y.size[kImage]; ++n) {
      for (Index i = 0; i < y.size[kRow]; ++i) {
        const T* windows = x.data + n * x.stride[kImage] + i * down;
        T* row = y.data + n * y.stride[kImage] + i * y.stride[kRow];
        const Range rows = within(x.rows, i, height);
        const Range probed = holds(rows, height / 2) ? x.cols : Range{};
        for (Index j = 0; j < y.size[kCol]; ++j) {
          const T* window = windows + j * across;
          if (holds(probed, j + width - 1) && has_value(window + probe)) {
            j += width - 1;
          } else if (is_zero(window, rows, within(x.cols, j, width))) {
            copy(bias, whole_vectors<T>(y.size[kChannel]), row + j * y.stride[kCol]);
          }
        }
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] void transform_filters(const Images<T>& packed, Matrix<T> first) {
    with_sizes<3, 3>(taps_, [&](auto rows, auto cols) {
      for_filters(packed, first, [&](Grid<T> taps, Grid<T> points) {
        Transform::evaluate(
            rows, cols, [&](Index i, Index j) { return taps.load(i, j); },
            [&](Index i, Index j, Vec<T> v) { points.store(i, j, v * Transform::scale(i, j)); });
      });
    });
  }

  [[gnu::flatten, gnu::noinline]] void restore_filters(Matrix<T> first, const Images<T>& packed) {
    Vec<T> total(0);
    for_filters(packed, first, [&](Grid<T> taps, Grid<T> points) {
      Vec<T> sum(0);
      Transform::moments(
          taps_[0], taps_[1],
          [&](Index i, Index j) { return points.load(i, j) * Transform::scale(i, j); },
          [&](Index i, Index j, Vec<T> v) {
            sum += v;
            taps.store(i, j, v);
          });
      total += sum * T(0);
    });
    check_finite(total);
  }

  // Calls body(taps, points) for each channel and each vector of filters in a panel.
  FASTCLS_INLINE void for_filters(const Images<T>& packed, Matrix<T> first,
                                  const auto& body) const {
    for (Index c = 0; c < channels_; ++c) {
      for (Index f = 0; f < first.cols; f += kLanes<T>) {
        body({packed.data + c * packed.stride[kChannel] + f, packed.stride[kRow],
              packed.stride[kCol]},
             filters_.grid(first[c] + f));
      }
    }
  }

  // `zeros` is a sum of results times zero, which is NaN if any result was not finite.
  void check_finite(Vec<T> zeros) {
    if (any(isnan(zeros))) finite_ = false;
  }

  Index channels_;
  std::array<Index, 2> taps_, tile_;
  FilterColumns<T> columns_;
  Offsets y_tiles_;
  Scratch<T> packed_;  // one panel of filters, before or after its transform
  AtPoints<T, Rows, Cols> filters_, x_, y_;
  std::atomic<bool>& finite_;
  bool started_ = false;
};

// The transformed tiles of a block stay in the level-2 cache. The transformed filters may not fit,
// so a block has enough tiles to pay for fetching them.
template <class T>
Blocking blocking_for(const auto& job, std::array<Index, 2> points, Index least_tiles) {
  const Index room = level2_bytes() / Index{sizeof(T)}, count = points[0] * points[1];
  const Index filters = std::clamp<Index>(2 * room / (count * job.channels()), 64, 256);
  const Index tile = count * (job.channels() + std::min(filters, job.filters()));
  return {.most_filters = filters,
          .usual_tiles = round_up(std::clamp<Index>(room / 3 / tile, least_tiles, 96), kTileRows),
          .least_tiles = 18,
          .tile = {points[0] + 1 - job.weight.size[kRow], points[1] + 1 - job.weight.size[kCol]},
          .clips = true,
          .store_cost = 1};
}

template <class T, class Body>
void with_kernel(std::array<Index, 2> points, const Body& body) {
  if (points[1] == 8) return body(std::type_identity<WinogradKernel<T, 1, 8>>{});
  if (points[1] == 4) return body(std::type_identity<WinogradKernel<T, 4, 4>>{});
  body(std::type_identity<WinogradKernel<T, 6, 6>>{});
}

template <class T>
void compute(const Winograd<Convolution<T>>& winograd) {
  const Blocking blocking = blocking_for<T>(winograd.job, winograd.points, 48);
  with_kernel<T>(winograd.points, [&]<class Kernel>(std::type_identity<Kernel>) {
    convolve_blocks<Kernel>(winograd.job, winograd.cost, blocking, winograd.finite);
  });
}

template <class T>
void compute(const Winograd<WeightGradient<T>>& winograd) {
  const Blocking blocking = blocking_for<T>(winograd.job, winograd.points, 60);
  with_kernel<T>(winograd.points, [&]<class Kernel>(std::type_identity<Kernel>) {
    sum_blocks<Kernel>(winograd.job, winograd.cost, blocking, winograd.finite);
  });
}

}  // namespace

FASTCLS_CONVOLUTION_KERNEL(Winograd, Convolution)
FASTCLS_CONVOLUTION_KERNEL(Winograd, conv::WeightGradient)

}  // namespace fastcls
