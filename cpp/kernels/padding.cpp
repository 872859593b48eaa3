#include "kernels/padding.h"

#include <cstring>

#include "core/kernel.h"

namespace fastcls {
namespace {

// One axis, with what every row along it needs.
struct Level : PadAxis {
  Index x_step, y_step;  // the elements in one step along it
  Range inside;          // the outputs that are plain copies of the input
  bool last;

  Range inside_of(Range outputs) const {
    return {std::clamp(inside.begin, outputs.begin, outputs.end),
            std::clamp(inside.end, outputs.begin, outputs.end)};
  }

  // The input that an output in the padding repeats.
  Index source(PadMode mode, Index output) const {
    const Index i = output - before;
    if (mode == PadMode::replicate) return i < 0 ? 0 : size - 1;
    if (mode == PadMode::reflect) return i < 0 ? -i : 2 * (size - 1) - i;
    return i < 0 ? i + inside.size() : i - inside.size();  // round what is not cut off
  }
};

struct Levels : Scratch<Level> {
  explicit Levels(const Padding& padding) : Scratch(std::ssize(padding.axes)) {
    Index x_step = padding.inner, y_step = padding.inner;
    for (std::size_t i = padding.axes.size(); i-- > 0;) {
      const PadAxis axis = padding.axes[i];
      const Range inside{std::clamp<Index>(axis.before, 0, axis.padded_size()),
                         std::clamp<Index>(axis.before + axis.size, 0, axis.padded_size())};
      data()[i] = {axis, x_step, y_step, inside, i + 1 == padding.axes.size()};
      x_step *= axis.size;
      y_step *= axis.padded_size();
    }
  }
};

// Writes some outputs along an axis, and all along the axes after it.
template <class Item>
void pad(const Level* level, PadMode mode, Item value, const Item* x, Item* y, Range outputs) {
  const Level &axis = *level, *next = level + 1;
  const Index x_step = axis.x_step, y_step = axis.y_step;
  const Range copied = axis.inside_of(outputs);
  const auto take = [&](Index output, Index input, Index count) {
    const Item* from = x + input * x_step;
    Item* to = y + output * y_step;
    if (!axis.last) {
      for (Index i = 0; i < count; ++i)
        pad(next, mode, value, from + i * x_step, to + i * y_step, {0, next->padded_size()});
    } else if (count * x_step == 1) {
      *to = *from;
    } else {
      std::memcpy(to, from, count * x_step * sizeof(Item));
    }
  };
  const auto border = [&](Index begin, Index end) {
    if (mode == PadMode::constant) return std::fill(y + begin * y_step, y + end * y_step, value);
    for (Index output = begin; output < end; ++output) take(output, axis.source(mode, output), 1);
  };
  border(outputs.begin, copied.begin);
  if (copied.size() > 0) take(copied.begin, copied.begin - axis.before, copied.size());
  border(copied.end, outputs.end);
}

template <class Item>
void pad_items(const Pad& job) {
  const Levels levels(job.padding);
  const Level& first = *levels.data();
  const Nanoseconds cost = 5 + 0.05 * static_cast<double>(first.y_step * sizeof(Item));
  parallel_for(first.padded_size(), first.y_step == 1 ? 0.2 : cost, [&](Range outputs) {
    pad(&first, job.padding.mode, *static_cast<const Item*>(job.value),
        static_cast<const Item*>(job.x), static_cast<Item*>(job.y), outputs);
  });
}

void compute(const Pad& job) {
  if (job.item_bytes == 1) return pad_items<std::uint8_t>(job);
  if (job.item_bytes == 2) return pad_items<std::uint16_t>(job);
  job.item_bytes == 4 ? pad_items<std::uint32_t>(job) : pad_items<std::uint64_t>(job);
}

// Gives each input the gradients of its copies: first the one inside, which it writes unless `add`.
template <class T>
void fold(const Level* level, PadMode mode, const T* grad_y, T* grad_x, Range outputs, bool add) {
  const Level &axis = *level, *next = level + 1;
  const Index x_step = axis.x_step, y_step = axis.y_step;
  const Range copied = axis.inside_of(outputs);
  const auto give = [&](Index output, Index input, Index count, bool adds) {
    const T* from = grad_y + output * y_step;
    T* to = grad_x + input * x_step;
    if (!axis.last) {
      for (Index i = 0; i < count; ++i)
        fold(next, mode, from + i * y_step, to + i * x_step, {0, next->padded_size()}, adds);
    } else if (adds) {
      for (Index i = 0; i < count * x_step; ++i) to[i] += from[i];
    } else {
      std::memcpy(to, from, count * x_step * sizeof(T));
    }
  };
  if (copied.size() > 0) give(copied.begin, copied.begin - axis.before, copied.size(), add);
  for (const Range border : {Range{outputs.begin, copied.begin}, Range{copied.end, outputs.end}}) {
    for (Index output = border.begin; output < border.end; ++output)
      give(output, axis.source(mode, output), 1, true);
  }
}

template <class T>
void compute(const PadBackward<T>& job) {
  const Levels levels(job.padding);
  const Level& first = *levels.data();
  const bool cuts = std::ranges::any_of(
      job.padding.axes, [](const PadAxis& axis) { return axis.before < 0 || axis.after < 0; });
  if (cuts) fill(job.grad_x, first.size * first.x_step, T(0));
  const auto run = [&](Range outputs) {
    fold(&first, job.padding.mode, job.grad_y, job.grad_x, outputs, cuts);
  };
  if (!first.untouched()) return run({0, first.padded_size()});
  parallel_for(first.size, 5 + 0.3 * static_cast<double>(first.y_step), run);
}

}  // namespace

FASTCLS_KERNEL(Pad)
FASTCLS_FLOAT_KERNEL(PadBackward)

}  // namespace fastcls
