// The gradient of average pooling: each window's is shared among its taps.
#include "core/transpose.h"
#include "kernels/pooling_backward.h"

namespace fastcls {
namespace {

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

// The gradients of some images, a row of windows at a time.
template <class T>
void spread_images(const AvgPoolBackward<T>& job, const WindowTable& table, Range images) {
  const Windows& windows = job.windows;
  const Index width = windows.cols.size * windows.channels, height = windows.rows.size;
  const Scratch<T> scratch(width + kLanes<T>);
  T* line = scratch.data();
  const T* grad_y = job.grad_y + images.begin * windows.count() * windows.channels;
  for (Index image = images.begin; image < images.end; ++image) {
    const Matrix<T> grad_x{job.grad_x + image * height * width, height, width, width};
    Index written = 0;  // rows
    for (const Window& row : std::span(table.rows(), windows.rows.count)) {
      if (windows.cols.count * row.taps * table.cols()->taps > 65536) check_interrupt();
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
}

// As in the forward pass, small images of one channel become the channels of one image.
template <class T>
void spread_transposed(const AvgPoolBackward<T>& job, const WindowTable& table, Range images) {
  const Index pixels = job.windows.pixels(), count = job.windows.count();
  const Index channels = round_up(images.size(), kLanes<T>);
  const Scratch<T> grad_y(count, channels), grad_x(pixels, channels);
  transpose<T>({job.grad_y + images.begin * count, images.size(), count, count}, grad_y.matrix());
  const Windows joined{1, channels, job.windows.rows, job.windows.cols};
  spread_images<T>({joined, job.divisor, grad_y.data(), grad_x.data()}, table, {0, 1});
  transpose<T>({grad_x.data(), pixels, images.size(), channels},
               {job.grad_x + images.begin * pixels, images.size(), pixels, pixels});
}

template <class T>
void compute(const AvgPoolBackward<T>& job) {
  const Windows& windows = job.windows;
  if (is_global(windows)) return spread_over_images(job);
  const WindowTable table(windows);
  const auto taps = static_cast<double>(windows.most_taps());
  if (windows.channels > 1 || windows.images < 4 ||
      std::max(windows.pixels(), windows.count()) > 4096) {
    return for_image_blocks<T>(windows,
                               taps / static_cast<double>(std::min(windows.channels, kLanes<T>)),
                               [&](Range images) { spread_images(job, table, images); });
  }
  const Index together =
      round_up(ceil_div(2048, std::max(windows.pixels(), windows.count())), kLanes<T>);
  const Nanoseconds cost = (2 + taps) * vectors_in<T>(together * windows.count());
  parallel_each(ceil_div(windows.images, together), cost, [&](Index i) {
    spread_transposed(job, table, block_of(windows.images, together, i));
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(AvgPoolBackward)

}  // namespace fastcls
