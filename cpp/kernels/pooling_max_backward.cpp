// The gradient of max pooling: each window's goes to its maximum.
#include "kernels/pooling_backward.h"

namespace fastcls {
namespace {

// Adds each gradient of an image to its maximum. target(output, channel) is that pixel's offset in
// the image, which is skipped unless it is below `size`.
template <class T>
FASTCLS_INLINE void scatter(const T* grad_y, Index outputs, auto channels, T* grad_x, Index size,
                            const auto& target) {
  // Addresses are found a few at a time, before the stores. Some processors hold back every load
  // until they know where all earlier stores go.
  T unused = 0;
  const auto add = [&](auto count, Index first, Index channel, Index channel_step) {
    std::array<T*, count> to;
    const Index step = channel_step > 0 ? 0 : 1;
    unroll<count>([&](auto i) {
      const Index c = channel + i * channel_step, offset = target(first + i * step, c);
      to[i] = offset < size ? grad_x + offset + c : &unused;
    });
    unroll<count>([&](auto i) { *to[i] += grad_y[first * channels + channel + i]; });
  };
  constexpr std::integral_constant<int, 4> kFew;
  constexpr std::integral_constant<int, 1> kOne;
  if constexpr (std::is_integral_v<decltype(channels)>) {
    for (Index output = 0; output < outputs; ++output) {
      Index c = 0;
      for (; c + kFew <= channels; c += kFew) add(kFew, output, c, 1);
      for (; c < channels; ++c) add(kOne, output, c, 1);
    }
  } else {
    Index output = 0;
    for (; output + kFew <= outputs; output += kFew) add(kFew, output, 0, 0);
    for (; output < outputs; ++output) add(kOne, output, 0, 0);
  }
}

// For large windows and for images of one channel: one element at a time.
template <class T>
void scatter_elements(const MaxPoolBackward<T>& job) {
  const Windows& windows = job.windows;
  const WindowAxis down = windows.rows, across = windows.cols;
  const Index line = across.size * windows.channels, size = down.size * line;
  const Index count = windows.count(), outputs = count * windows.channels;
  // A tap's offset in a block of images is the sum of one entry from each table.
  const Index block = images_per_block(windows);
  const Scratch<Index> corners(job.positions.taps ? block * count : 0);
  std::array<Index, Positions<std::uint8_t, Index>::kMostTaps> offsets{};
  if (job.positions.taps) {
    for (Index row = 0, tap = 0; row < down.most_taps(); ++row) {
      for (Index col = 0; col < across.most_taps(); ++col)
        offsets[tap++] = row * down.dilation * line + col * across.dilation * windows.channels;
    }
    const WindowTable table(windows);
    Index* corner = corners.data();
    for (const Window& row : std::span(table.rows(), down.count)) {
      for (const Window& col : std::span(table.cols(), across.count)) {
        const bool empty = row.taps == 0 || col.taps == 0;
        *corner++ = empty ? block * size : row.first * line + col.first * windows.channels;
      }
    }
    for (Index i = count; i < block * count; ++i, ++corner) *corner = corner[-count] + size;
  }
  for_image_blocks<T>(windows, 1, [&](Range images) __attribute__((flatten)) {
    const T* grad_y = job.grad_y + images.begin * outputs;
    T* grad_x = job.grad_x + images.begin * size;
    zero(grad_x, images.size() * size);
    const auto run = [&](auto channels) {
      if (job.positions.taps) {
        return scatter(grad_y, images.size() * count, channels, grad_x, images.size() * size,
                       [=, &offsets, corner = corners.data(),
                        taps = job.positions.taps + images.begin * outputs](Index output, Index c) {
                         return corner[output] + offsets[taps[output * channels + c]];
                       });
      }
      const Index* pixels = job.positions.pixels + images.begin * outputs;
      const auto outside = static_cast<std::uint64_t>(windows.pixels());
      for (Index i = 0; i < images.size(); ++i, pixels += outputs) {
        scatter(grad_y + i * outputs, count, channels, grad_x + i * size, size,
                [=](Index output, Index c) {
                  const auto pixel = static_cast<std::uint64_t>(pixels[output * channels + c]);
                  return static_cast<Index>(std::min(pixel, outside)) * channels;
                });
      }
    };
    windows.channels == 1 ? run(std::integral_constant<Index, 1>{}) : run(windows.channels);
  });
}

// How a row's gradients are stored. To spill is to store whole vectors even for the last channels,
// which is quicker. The excess lanes are 0, and the pixels that they fall on are written later.
enum class Store : std::uint8_t { add, exact, spill };

// Gives one image row its gradients from one row of windows, whose maxima are at `where`.
// `position` is the row's part of a position.
template <class T, Store kStore>
[[gnu::noinline, gnu::flatten]] void select_row(const Windows& windows, const Window* cols,
                                                const T* grad_y, const Position<T>* where,
                                                Index position, bool by_pixel, T* grad_x) {
  using Positions = Vec<Position<T>>;
  const Index channels = windows.channels, whole = channels - channels % kLanes<T>;
  const Index count = windows.cols.count, distance = windows.cols.dilation * channels;
  const Index per_column = by_pixel ? 1 : 0;
  const Positions step(static_cast<Position<T>>(by_pixel ? windows.cols.dilation : 1));
  const auto give = [=](Index i, auto at) {
    const Index first = cols[i].first, taps = cols[i].taps;
    const Vec<T> grad = at.load(grad_y + i * channels);
    const Positions winners = Positions::load_unaligned(where + i * channels + at.index);
    Positions own(static_cast<Position<T>>(position + per_column * first));
    T* to = grad_x + first * channels;
    const auto tap = [&] {
      const Vec<T> share = select(xsimd::batch_bool_cast<T>(winners == own), grad, Vec<T>(0));
      if constexpr (kStore == Store::add) at.store(to, at.load(to) + share);
      if constexpr (kStore == Store::exact) at.store(to, share);
      if constexpr (kStore == Store::spill) Whole<T>{at.index}.store(to, share);
      to += distance;
      own += step;
    };
    if (taps == 2) return unroll<2>([&](auto) { tap(); });
    if (taps == 3) return unroll<3>([&](auto) { tap(); });
    for (Index left = taps; left > 0; --left) tap();
  };
  if (whole < channels) {
    const Partial<T> rest{whole, channels - whole};
    for (Index i = 0; i < count; ++i) give(i, rest);
  }
  for (Index i = 0; whole > 0 && i < count; ++i) {
    for (Index c = 0; c < whole; c += kLanes<T>) give(i, Whole<T>{c});
  }
}

// For small windows of several channels: a vector of channels at a time.
template <class T>
void select_vectors(const MaxPoolBackward<T>& job) {
  const Windows& windows = job.windows;
  const WindowAxis down = windows.rows, across = windows.cols;
  const Index line = across.size * windows.channels, outputs = across.count * windows.channels;
  const WindowTable table(windows);
  const bool by_pixel = job.positions.pixels != nullptr;
  const bool overlaps = down.overlaps() || across.overlaps();
  Index covered = 0;  // the pixels in a row of windows
  for (const Window& col : std::span(table.cols(), across.count)) covered += col.taps;
  const bool tiles = !overlaps && covered == across.size && down.dilation == 1;
  const Nanoseconds per_output = static_cast<double>(windows.most_taps()) /
                                 static_cast<double>(std::min(windows.channels, kLanes<T>));
  for_image_blocks<T>(windows, per_output, [&](Range images) {
    const Scratch<Position<T>> scratch(outputs + kLanes<T>);
    Position<T>* __restrict where = scratch.data();
    Index first = images.begin * down.count * outputs;
    for (Index image = images.begin; image < images.end; ++image) {
      const Matrix<T> grad_x{job.grad_x + image * down.size * line, down.size, line, line};
      Index written = 0;  // rows
      for (const Window& row : std::span(table.rows(), down.count)) {
        const Index end = std::max(written, row.first + (row.taps - 1) * down.dilation + 1);
        zero(grad_x[written], ((tiles ? row.first : end) - written) * line);
        written = end;
        by_pixel ? std::copy_n(job.positions.pixels + first, outputs, where)
                 : std::copy_n(job.positions.taps + first, outputs, where);
        for (Index tap = 0; tap < row.taps; ++tap) {
          const Index r = row.first + tap * down.dilation;
          const bool has_room =
              job.grad_x + images.end * grad_x.size() - grad_x[r + 1] >= kLanes<T>;
          const auto select = overlaps   ? select_row<T, Store::add>
                              : has_room ? select_row<T, Store::spill>
                                         : select_row<T, Store::exact>;
          select(windows, table.cols(), job.grad_y + first, where,
                 by_pixel ? r * across.size : tap * across.most_taps(), by_pixel, grad_x[r]);
        }
        first += outputs;
      }
      zero(grad_x[written], (down.size - written) * line);
    }
  });
}

template <class T>
void compute(const MaxPoolBackward<T>& job) {
  const Windows& windows = job.windows;
  const bool small = windows.most_taps() <= 2 * std::min(windows.channels, kLanes<T>) &&
                     windows.pixels() <= std::numeric_limits<std::int32_t>::max();
  windows.channels > 1 && small ? select_vectors(job) : scatter_elements(job);
}

}  // namespace

FASTCLS_FLOAT_KERNEL(MaxPoolBackward)

}  // namespace fastcls
