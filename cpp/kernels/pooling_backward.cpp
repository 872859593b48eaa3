// The gradients of pooling. Windows may overlap, so each image belongs to one thread.
#include "core/kernel.h"
#include "kernels/pooling.h"
#include "kernels/window_table.h"

namespace fastcls {
namespace {

template <class T>
void zero(T* to, Index count) {
  if (count > 0) fill(to, count, T(0));
}

// Calls body(images) for blocks of images: large ones singly, and small ones together.
template <class T, class Body>
void for_image_blocks(const Windows& windows, Nanoseconds per_output, const Body& body) {
  const Index size = windows.pixels() * windows.channels, block = ceil_div(4096, size);
  const Nanoseconds cost = 5 + 0.5 * vectors_in<T>(size) +
                           per_output * static_cast<double>(windows.count() * windows.channels);
  parallel_for(windows.images, cost, [&](Range images) {
    for (Index first = images.begin; first < images.end; first += block)
      body(Range{first, std::min(images.end, first + block)});
  });
}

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
      to[i] = static_cast<std::uint64_t>(offset) < static_cast<std::uint64_t>(size)
                  ? grad_x + offset + c
                  : &unused;
    });
    unroll<count>([&](auto i) { *to[i] += grad_y[first * channels + channel + i]; });
  };
  constexpr std::integral_constant<int, 6> kFew;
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
  // A tap's offset in an image is the sum of one entry from each table.
  const Scratch<Index> corners(job.positions.taps ? count : 0);
  std::array<Index, Positions<std::uint8_t, Index>::kMostTaps> offsets{};
  if (job.positions.taps) {
    for (Index row = 0, tap = 0; row < down.most_taps(); ++row) {
      for (Index col = 0; col < across.most_taps(); ++col)
        offsets[tap++] = row * down.dilation * line + col * across.dilation * windows.channels;
    }
    const WindowTable table(windows);
    Index* corner = corners.data();
    for (const Window& row : std::span(table.rows(), down.count)) {
      for (const Window& col : std::span(table.cols(), across.count))
        *corner++ = row.taps * col.taps > 0 ? row.first * line + col.first * windows.channels : size;
    }
  }
  for_image_blocks<T>(windows, 1, [&](Range images) __attribute__((flatten)) {
    zero(job.grad_x + images.begin * size, images.size() * size);
    const auto run = [&](auto channels) {
      for (Index image = images.begin; image < images.end; ++image) {
        const auto with = [&](const auto& target) {
          scatter(job.grad_y + image * outputs, count, channels, job.grad_x + image * size, size,
                  target);
        };
        if (job.positions.taps) {
          with([=, &offsets, corner = corners.data(),
                taps = job.positions.taps + image * outputs](Index output, Index c) {
            return corner[output] + offsets[taps[output * channels + c]];
          });
        } else {
          with([=, pixels = job.positions.pixels + image * outputs](Index output, Index c) {
            return pixels[output * channels + c] * channels;
          });
        }
      }
    };
    windows.channels == 1 ? run(std::integral_constant<Index, 1>{}) : run(windows.channels);
  });
}

// Gives one image row its gradients from one row of windows. Each tap compares `position`, plus
// `step` for each tap before it, with where its window's maxima are. Where windows are apart, a
// whole store serves for a partial one unless it would pass `end`: its excess lanes are 0, and the
// pixels that they fall on come later.
template <class T, bool kOverlaps>
[[gnu::noinline, gnu::flatten]] void select_row(const Windows& windows, const Window* cols,
                                                const T* grad_y, const xsimd::as_integer_t<T>* where,
                                                Index position, bool by_pixel, T* grad_x,
                                                const T* end) {
  using Position = xsimd::as_integer_t<T>;
  const Index channels = windows.channels, whole = channels - channels % kLanes<T>;
  const Index dilation = windows.cols.dilation;
  const Vec<Position> step(static_cast<Position>(by_pixel ? dilation : 1));
  for (const Window col : std::span(cols, windows.cols.count)) {
    const Vec<Position> first(static_cast<Position>(position + (by_pixel ? col.first : 0)));
    const auto give = [&](auto at) {
      const Vec<T> grad = at.load(grad_y);
      Vec<Position> distance = Vec<Position>::load_unaligned(where + at.index) - first;
      T* to = grad_x + col.first * channels;
      for (Index tap = 0; tap < col.taps; ++tap, to += dilation * channels, distance -= step) {
        const Vec<T> share = grad & xsimd::bitwise_cast<T>(xsimd::bitwise_cast(distance == 0));
        if constexpr (kOverlaps) {
          at.store(to, at.load(to) + share);
        } else if (std::is_same_v<decltype(at), Whole<T>> || end - to >= at.index + kLanes<T>) {
          Whole<T>{at.index}.store(to, share);
        } else {
          at.store(to, share);
        }
      }
    };
    if (whole < channels) give(Partial<T>{whole, channels - whole});
    for (Index c = 0; c < whole; c += kLanes<T>) give(Whole<T>{c});
    grad_y += channels;
    where += channels;
  }
}

// For small windows of several channels: a vector of channels at a time.
template <class T>
void select_vectors(const MaxPoolBackward<T>& job) {
  using Position = xsimd::as_integer_t<T>;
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
    const Scratch<Position> scratch(outputs + kLanes<T>);
    Position* __restrict where = scratch.data();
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
          (overlaps ? select_row<T, true> : select_row<T, false>)(
              windows, table.cols(), job.grad_y + first, where,
              by_pixel ? r * across.size : tap * across.most_taps(), by_pixel, grad_x[r],
              grad_x[down.size]);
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

// Writes to `line` what one row of windows gives to each image row that it covers. The line has
// room for one more vector.
template <class T>
FASTCLS_FLATTEN void spread_row(const AvgPoolBackward<T>& job, const Window row, const Window* cols,
                                const T* grad_y, T* line) {
  const Index channels = job.windows.channels, count = job.windows.cols.count;
  const Divisor divisor = job.divisor;
  const bool overlaps = job.windows.cols.overlaps();
  for (Index i = 0; i < round_up(job.windows.cols.size * channels, kLanes<T>); i += kLanes<T>)
    Whole<T>{i}.store(line, Vec<T>(0));
  // Where windows are apart, a whole store serves for a partial one: its excess lanes are 0.
  for (const Window& col : std::span(cols, count)) {
    const T by = divisor.of<T>(row, col);
    T* to = line + col.first * channels;
    if (channels == 1 && overlaps) {
      const T share = *grad_y / by;
      for (Index tap = 0; tap < col.taps; ++tap) to[tap] += share;
    } else if (channels == 1) {
      const Vec<T> share(*grad_y / by);
      for_vectors<T>(col.taps, [=](auto at) { Whole<T>{at.index}.store(to, at.keep(share)); });
    } else {
      const T inverse = T(1) / by;
      for (Index tap = 0; tap < col.taps; ++tap, to += channels) {
        for_vectors<T>(channels, [=](auto at) {
          const Vec<T> share = at.load(grad_y) * inverse;
          overlaps ? at.store(to, at.load(to) + share) : Whole<T>{at.index}.store(to, share);
        });
      }
    }
    grad_y += channels;
  }
}

// Every pixel of an image that is one window gets the same gradient.
template <class T>
void spread_over_images(const AvgPoolBackward<T>& job) {
  const Index channels = job.windows.channels, size = job.windows.pixels() * channels;
  const T by = job.divisor.template of<T>(job.windows.rows[0], job.windows.cols[0]);
  for_image_blocks<T>(job.windows, 0.5, [=](Range images) {
    for (Index image = images.begin; image < images.end; ++image) {
      T* grad_x = job.grad_x + image * size;
      if (channels == 1) {
        fill(grad_x, size, job.grad_y[image] / by);
        continue;
      }
      const T* grad_y = job.grad_y + image * channels;
      for_vectors<T>(channels, [=](auto at) { at.store(grad_x, at.load(grad_y) / by); });
      for (Index done = channels; done < size;) {  // repeats what is written, while that is short
        const Index count = std::min({done, size - done, round_up(1024, channels)});
        copy<T>(grad_x, count, grad_x + done);
        done += count;
      }
    }
  });
}

template <class T>
void compute(const AvgPoolBackward<T>& job) {
  const Windows& windows = job.windows;
  if (is_global(windows)) return spread_over_images(job);
  const Index width = windows.cols.size * windows.channels, height = windows.rows.size;
  const WindowTable table(windows);
  const Nanoseconds per_output = static_cast<double>(windows.most_taps()) /
                                 static_cast<double>(std::min(windows.channels, kLanes<T>));
  for_image_blocks<T>(windows, per_output, [&](Range images) {
    const Scratch<T> scratch(width + kLanes<T>);
    T* line = scratch.data();
    const T* grad_y = job.grad_y + images.begin * windows.count() * windows.channels;
    for (Index image = images.begin; image < images.end; ++image) {
      const Matrix<T> grad_x{job.grad_x + image * height * width, height, width, width};
      Index written = 0;  // rows
      for (const Window& row : std::span(table.rows(), windows.rows.count)) {
        if (windows.cols.count * windows.most_taps() > 65536) check_interrupt();
        spread_row(job, row, table.cols(), grad_y, line);
        grad_y += windows.cols.count * windows.channels;
        zero(grad_x[written], (row.first - written) * width);
        for (Index r = row.first; r < row.first + row.taps; ++r) {
          for_vectors<T>(width, [line, to = grad_x[r], add = r < written](auto at) {
            at.store(to, add ? at.load(to) + at.load(line) : at.load(line));
          });
        }
        written = row.first + row.taps;
      }
      zero(grad_x[written], (height - written) * width);
    }
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(MaxPoolBackward)
FASTCLS_FLOAT_KERNEL(AvgPoolBackward)

}  // namespace fastcls
