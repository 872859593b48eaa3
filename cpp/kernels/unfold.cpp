#include "kernels/unfold.h"

#include <cstring>

#include "core/kernel.h"
#include "kernels/cover.h"

namespace fastcls {
namespace {

// One tap of every window along an axis: the windows where it is inside the image, and its place
// for the first of those.
struct Tap {
  Range windows;
  Index first;

  Tap(const WindowAxis& axis, Index tap) {
    const Index offset = tap * axis.dilation - axis.padding;
    const auto windows_before = [&](Index end) {
      return std::clamp<Index>(ceil_div(end - offset, axis.stride), 0, axis.count);
    };
    windows = {windows_before(0), windows_before(axis.size)};
    first = windows.begin * axis.stride + offset;
  }
};

// Calls start(image) for each image and then body(x, y, count, step) for each run of outputs: from
// offset y on, `count` of them are the inputs that lie `step` apart from offset x on.
template <class Start, class Body>
void for_runs(const Windows& windows, const Start& start, const Body& body) {
  const WindowAxis down = windows.rows, across = windows.cols;
  const Index taps = down.kernel * across.kernel;
  const Scratch<Tap> table(down.kernel + across.kernel);
  Tap *rows = table.data(), *cols = rows + down.kernel;
  for (Index tap = 0; tap < down.kernel; ++tap) rows[tap] = Tap(down, tap);
  for (Index tap = 0; tap < across.kernel; ++tap) cols[tap] = Tap(across, tap);
  const Nanoseconds cost = 0.4 * static_cast<double>(taps * windows.count());
  parallel_each(windows.images, cost, [&](Index image) __attribute__((flatten)) {
    start(image);
    Index plane = image * taps * windows.count();
    for (const Tap row : std::span(rows, down.kernel)) {
      for (const Tap col : std::span(cols, across.kernel)) {
        for (Index i = 0; i < row.windows.size() && col.windows.size() > 0; ++i) {
          const Index x =
              (image * down.size + row.first + i * down.stride) * across.size + col.first;
          const Index y = plane + (row.windows.begin + i) * across.count + col.windows.begin;
          body(x, y, col.windows.size(), across.stride);
        }
        plane += windows.count();
      }
    }
  });
}

template <class T>
void compute(const Unfold<T>& job) {
  const Windows& windows = job.windows;
  const Index size = windows.rows.kernel * windows.cols.kernel * windows.count();
  const auto overhangs = [](const WindowAxis& axis) {
    return axis.padding > 0 || axis[axis.count - 1].taps < axis.kernel;
  };
  const bool padded = overhangs(windows.rows) || overhangs(windows.cols);
  for_runs(
      windows,
      [&](Index image) {
        if (padded) std::memset(job.y + image * size, 0, size * sizeof(T));
      },
      [x = job.x, y = job.y](Index from, Index to, Index count, Index step) {
        if (step == 1) {
          cover<T>({0, count}, [=](auto at) { at.store(y + to, at.load(x + from)); });
        } else {
          for (Index i = 0; i < count; ++i) y[to + i] = x[from + i * step];
        }
      });
}

template <class T>
void compute(const UnfoldBackward<T>& job) {
  const Index size = job.windows.pixels();
  for_runs(
      job.windows, [&](Index image) { fill(job.grad_x + image * size, size, T(0)); },
      [grad_x = job.grad_x, grad_y = job.grad_y](Index to, Index from, Index count, Index step) {
        Index i = 0;
        for (; step == 1 && i + kLanes<T> <= count; i += kLanes<T>) {
          const Whole<T> at{i};
          at.store(grad_x + to, at.load(grad_x + to) + at.load(grad_y + from));
        }
        for (; i < count; ++i) grad_x[to + i * step] += grad_y[from + i];
      });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Unfold)
FASTCLS_FLOAT_KERNEL(UnfoldBackward)

}  // namespace fastcls
