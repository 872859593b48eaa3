// The gradients of pooling. Windows may overlap, so each image belongs to one thread.
#include <cstring>

#include "core/kernel.h"
#include "kernels/pooling.h"
#include "kernels/window_table.h"

namespace fastcls {
namespace {

template <class T>
void zero(T* to, Index count) {
  if (count > 0) std::memset(to, 0, count * sizeof(T));
}

// Calls body(image, end) for blocks of images: large ones singly, and small ones together.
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

template <class T>
void scatter_to_pixels(const MaxPoolBackward<T>& job) {
  const Index channels = job.windows.channels, size = job.windows.pixels() * channels;
  const Index outputs = job.windows.count() * channels;
  for_image_blocks<T>(job.windows, 0.7, [=](Range images) {
    zero(job.grad_x + images.begin * size, images.size() * size);
    for (Index image = images.begin; image < images.end; ++image) {
      const T* grad_y = job.grad_y + image * outputs;
      const Index* pixels = job.positions.pixels + image * outputs;
      T* grad_x = job.grad_x + image * size;
      const auto scatter = [&](auto width) {
        for (Index i = 0; i < outputs; i += width) {
          for (Index c = 0; c < width; ++c) {
            if (pixels[i + c] >= 0) grad_x[pixels[i + c] * width + c] += grad_y[i + c];
          }
        }
      };
      channels == 1 ? scatter(std::integral_constant<Index, 1>{}) : scatter(channels);
    }
  });
}

template <class T>
void scatter_to_taps(const MaxPoolBackward<T>& job) {
  const Windows& windows = job.windows;
  const WindowAxis down = windows.rows, across = windows.cols;
  const Index channels = windows.channels, line = across.size * channels;
  const Index size = down.size * line, outputs = windows.count() * channels;
  const WindowTable table(windows);
  std::array<Index, job.positions.kMostTaps> offsets{};
  for (Index row = 0, tap = 0; row < down.most_taps(); ++row) {
    for (Index col = 0; col < across.most_taps(); ++col)
      offsets[tap++] = row * down.dilation * line + col * across.dilation * channels;
  }
  for_image_blocks<T>(windows, 0.7, [&](Range images) {
    zero(job.grad_x + images.begin * size, images.size() * size);
    const T* grad_y = job.grad_y + images.begin * outputs;
    const std::uint8_t* taps = job.positions.taps + images.begin * outputs;
    const auto scatter = [&](auto width) {
      for (Index image = images.begin; image < images.end; ++image) {
        T* grad_x = job.grad_x + image * size;
        for (const Window& row : std::span(table.rows(), down.count)) {
          for (const Window& col : std::span(table.cols(), across.count)) {
            const Index corner = row.first * line + col.first * width;
            // The limit keeps a tap that its window does not have from leaving the image.
            const Index limit = row.taps > 0 && col.taps > 0 ? size - corner : 0;
            for (Index c = 0; c < width; ++c) {
              const Index offset = offsets[taps[c]];
              if (offset < limit) grad_x[corner + offset + c] += grad_y[c];
            }
            grad_y += width;
            taps += width;
          }
        }
      }
    };
    channels == 1 ? scatter(std::integral_constant<Index, 1>{}) : scatter(channels);
  });
}

template <class T>
void compute(const MaxPoolBackward<T>& job) {
  job.positions.taps ? scatter_to_taps(job) : scatter_to_pixels(job);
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
