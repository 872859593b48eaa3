#include "kernels/padding.h"

#include <cstring>

#include "core/kernel.h"
#include "kernels/copy_row.h"

namespace fastcls {
namespace {

constexpr Index kBlock = 4096;  // elements

// One axis, with what every row along it needs.
struct Level : PadAxis {
  Index x_step, y_step;  // the elements in one step along it
  Range inside;          // the outputs that are plain copies of the input
  Index block;           // the steps that stay in the cache
  bool last;
  bool has_thin_borders;  // it is the last axis, and adds only a few elements to a row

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
      const bool last = i + 1 == padding.axes.size();
      const bool thin = last && (axis.padded_size() - inside.size()) * y_step <= 16;
      data()[i] = {axis, x_step, y_step, inside, ceil_div(kBlock, y_step), last, thin};
      x_step *= axis.size;
      y_step *= axis.padded_size();
    }
  }
};

// memcpy, without a call for the short runs that small images have.
template <class Item>
FASTCLS_INLINE void copy_run(const Item* from, Index count, Item* to) {
  const auto in_pieces = [&](auto bytes) {
    constexpr Index kPiece = std::max<Index>(1, bytes / sizeof(Item));
    if (count < kPiece) return false;
    for (Index i = 0; i + kPiece < count; i += kPiece)
      std::memcpy(to + i, from + i, kPiece * sizeof(Item));
    std::memcpy(to + count - kPiece, from + count - kPiece, kPiece * sizeof(Item));  // may overlap
    return true;
  };
  const Index size = count * Index{sizeof(Item)};
  if (sizeof(Item) >= sizeof(float) && size >= 128 && size <= 2048) {
    copy_row(reinterpret_cast<const float*>(from), size / 4, reinterpret_cast<float*>(to));
  } else if (size > 512) {
    std::memcpy(to, from, count * sizeof(Item));
  } else if (!in_pieces(std::integral_constant<Index, 32>{}) &&
             !in_pieces(std::integral_constant<Index, 16>{})) {
    in_pieces(std::integral_constant<Index, 1>{});
  }
}

// Calls body(y, x) for each element in the padding of one row along the last axis, with its offset
// and that of the input which it repeats.
template <class Body>
FASTCLS_INLINE void for_borders(const Level& axis, PadMode mode, const Body& body) {
  const Index step = axis.x_step;
  for (const Range border :
       {Range{0, axis.inside.begin}, Range{axis.inside.end, axis.padded_size()}}) {
    for (Index output = border.begin; output < border.end; ++output) {
      for (Index i = 0; i < step; ++i)
        body(output * step + i, axis.source(mode, output) * step + i);
    }
  }
}

// Pads some rows along the last axis. Their padding is written a column at a time, so that a row
// costs no tests.
template <class Item>
[[gnu::noinline, gnu::flatten]] void pad_rows(const Level& axis, PadMode mode, const Item* value,
                                              const Item* x, Item* y, Index rows) {
  const Index step = axis.x_step, x_row = axis.size * step, y_row = axis.padded_size() * step;
  const Index count = axis.inside.size() * step, first = axis.inside.begin * step;
  const Item* inside = x + first - axis.before * step;
  for (Index row = 0; row < rows && count > 0; ++row)
    copy_run(inside + row * x_row, count, y + row * y_row + first);
  const bool constant = mode == PadMode::constant;
  if (constant && !value) return;
  for_borders(axis, mode, [=](Index to, Index from) {
    for (Index row = 0; row < rows; ++row)
      y[row * y_row + to] = constant ? *value : x[row * x_row + from];
  });
}

// Writes some outputs along an axis, and all along the axes after it. `value` is the constant,
// or null if y already holds it.
template <class Item>
void pad(const Level* level, PadMode mode, const Item* value, const Item* x, Item* y,
         Range outputs) {
  const Level &axis = *level, *next = level + 1;
  const Index x_step = axis.x_step, y_step = axis.y_step;
  const Range copied = axis.inside_of(outputs);
  const auto take = [&](Index output, Index input, Index count) {
    const Item* from = x + input * x_step;
    Item* to = y + output * y_step;
    if (axis.last) {
      copy_run(from, count * x_step, to);
      return;
    }
    for (Index done = 0; done < count; done += axis.block) {
      const Index size = std::min(axis.block, count - done);
      // Filling a block at once is quicker than filling the many short pieces of its padding.
      const bool fills = mode == PadMode::constant && value && y_step <= kBlock / 16;
      if (fills) std::fill_n(to + done * y_step, size * y_step, *value);
      const Item* left = fills ? nullptr : value;
      if (next->has_thin_borders) {
        pad_rows(*next, mode, left, from + done * x_step, to + done * y_step, size);
        continue;
      }
      for (Index i = done; i < done + size; ++i)
        pad(next, mode, left, from + i * x_step, to + i * y_step, {0, next->padded_size()});
    }
  };
  const auto border = [&](Index begin, Index end) {
    if (mode == PadMode::constant) {
      if (value) std::fill(y + begin * y_step, y + end * y_step, *value);
      return;
    }
    for (Index output = begin; output < end; ++output) {
      const Index input = axis.source(mode, output), twin = input + axis.before;
      if (twin >= copied.begin && twin < copied.end) {  // it is there already, with its padding
        copy_run(y + twin * y_step, y_step, y + output * y_step);
      } else {
        take(output, input, 1);
      }
    }
  };
  if (copied.size() > 0) take(copied.begin, copied.begin - axis.before, copied.size());
  border(outputs.begin, copied.begin);
  border(copied.end, outputs.end);
}

template <class Item>
void pad_items(const Pad& job) {
  const Levels levels(job.padding);
  const Level& first = *levels.data();
  const Nanoseconds cost = 5 + 0.05 * static_cast<double>(first.y_step * sizeof(Item));
  parallel_for(first.padded_size(), first.y_step == 1 ? 0.2 : cost, [&](Range outputs) {
    pad(&first, job.padding.mode, static_cast<const Item*>(job.value),
        static_cast<const Item*>(job.x), static_cast<Item*>(job.y), outputs);
  });
}

void compute(const Pad& job) {
  if (job.item_bytes == 1) return pad_items<std::uint8_t>(job);
  if (job.item_bytes == 2) return pad_items<std::uint16_t>(job);
  job.item_bytes == 4 ? pad_items<std::uint32_t>(job) : pad_items<std::uint64_t>(job);
}

// The gradient of `pad_rows`.
template <class T>
[[gnu::noinline, gnu::flatten]] void fold_rows(const Level& axis, PadMode mode, const T* grad_y,
                                               T* grad_x, Index rows) {
  const Index step = axis.x_step, x_row = axis.size * step, y_row = axis.padded_size() * step;
  const Index count = axis.inside.size() * step, first = axis.inside.begin * step;
  T* inside = grad_x + first - axis.before * step;
  for (Index row = 0; row < rows && count > 0; ++row)
    copy_run(grad_y + row * y_row + first, count, inside + row * x_row);
  for_borders(axis, mode, [=](Index from, Index to) {
    for (Index row = 0; row < rows; ++row) grad_x[row * x_row + to] += grad_y[row * y_row + from];
  });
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
    if (!axis.last && next->has_thin_borders && !adds) {
      for (Index i = 0; i < count; i += axis.block)
        fold_rows(*next, mode, from + i * y_step, to + i * x_step, std::min(axis.block, count - i));
    } else if (!axis.last) {
      for (Index i = 0; i < count; ++i)
        fold(next, mode, from + i * y_step, to + i * x_step, {0, next->padded_size()}, adds);
    } else if (adds) {
      for (Index i = 0; i < count * x_step; ++i) to[i] += from[i];
    } else {
      copy_run(from, count * x_step, to);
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
