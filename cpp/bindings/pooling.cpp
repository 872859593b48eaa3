#include "kernels/pooling.h"

#include "bindings/layout.h"
#include "bindings/windows.h"

namespace fastcls {
namespace {

enum class Keep : std::uint8_t { nothing, positions, indices };
constexpr std::array<std::string_view, 3> kKeep{"nothing", "positions", "indices"};
constexpr Index kMostTaps = Positions<std::uint8_t, Index>::kMostTaps;

// One call's checked windows, and the shape and layout of its output.
struct Pooling {
  Check check;
  Windows windows;
  Layout layout;
  Shape output;

  Pooling(bool mean, const WindowSettings& settings, const Shape& input, bool channels_last)
      : check(name(mean, settings)),
        windows(read_windows(check, settings, input)),
        layout{channels_last && input.ndim() == window_dims(settings) + 2},
        output(input) {
    for (const WindowAxis& axis : {windows.rows, windows.cols}) {
      if (axis.padding > axis.kernel / 2) {
        check.fail("padding is ", axis.padding, ", but must be at most half of kernel_size, ",
                   axis.kernel);
      }
      if (mean && axis.dilation != 1) check.fail("dilation is ", axis.dilation, ", but must be 1");
    }
    output[output.ndim() - 1] = windows.cols.count;
    if (window_dims(settings) == 2) output[output.ndim() - 2] = windows.rows.count;
    if (layout.channels_last) {
      windows.images = output[0];
      windows.channels = output[1];
    }
  }

  // With one window to an image, both layouts are row-major.
  Array empty_output(int type) const {
    return Layout{layout.channels_last && windows.count() > 1}.empty(output, type);
  }

  Divisor divisor(bool count_include_pad, std::optional<Index> fixed) const {
    if (fixed == 0) check.fail("divisor_override is 0, but must be None or another integer");
    return {count_include_pad, fixed.value_or(0)};
  }

  // Checks a gradient of the output, and returns the gradient of the input that `fill` writes.
  template <class Fill>
  Array backward(Array& grad, const Shape& input, const Fill& fill) const {
    check.shape("the gradient", grad, output);
    return check.floating("the gradient", grad, [&]<class T>(T) {
      Array grad_x = layout.empty(input, kTypeNumber<T>);
      if (grad.size() > 0) {
        fill(layout.read<T>(grad), grad_x.data<T>());
      } else {
        std::fill_n(grad_x.data<T>(), grad_x.size(), T(0));
      }
      return grad_x;
    });
  }

 private:
  static std::string_view name(bool mean, const WindowSettings& settings) {
    static constexpr std::array<std::string_view, 8> kNames{
        "max_pool1d",          "max_pool2d",          "avg_pool1d",          "avg_pool2d",
        "adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_avg_pool1d", "adaptive_avg_pool2d"};
    return kNames.at(window_dims(settings) - 1 + (mean ? 2 : 0) + (settings.size() == 2 ? 4 : 0));
  }
};

// Returns the maxima, where they are, and whether both are channels last. "indices" are PyTorch's.
// "positions" serve only the backward pass, and take one byte each unless windows are large.
std::tuple<Array, MaybeArray, bool> max_pool(Array x, const WindowSettings& windows, Name keep) {
  const Pooling pooling(false, windows, x.shape(), x.prefers_channels_last());
  const Keep kept = pooling.check.choice<Keep>("keep", keep, kKeep);
  if (kept != Keep::nothing && pooling.windows.pixels() > std::numeric_limits<std::int32_t>::max())
    pooling.check.fail("input has shape ", x.shape(), ", but an image must have under 2^31 pixels");
  return pooling.check.floating("input", x, [&]<class T>(T) {
    const Array y = pooling.empty_output(kTypeNumber<T>);
    MaxPool<T> job{pooling.windows, pooling.layout.read<T>(x), y.data<T>(), {}};
    MaybeArray positions;
    if (kept == Keep::positions && pooling.windows.most_taps() <= kMostTaps) {
      positions = pooling.empty_output(NPY_UINT8);
      job.positions.taps = positions->data<std::uint8_t>();
    } else if (kept != Keep::nothing) {
      positions = pooling.empty_output(NPY_INT64);
      job.positions.pixels = positions->data<Index>();
    }
    if (y.size() > 0) launch(job);
    return std::tuple(y, positions, pooling.layout.channels_last);
  });
}

Array max_pool_backward(Array grad, Array positions, const std::vector<npy_intp>& shape,
                        bool channels_last, const WindowSettings& windows) {
  const Shape input = Check("max_pool_backward").sizes(shape);
  const Pooling pooling(false, windows, input, channels_last);
  const Check& check = pooling.check;
  check.shape("indices", positions, pooling.output);
  Positions<const std::uint8_t, const Index> where{};
  if (positions.type() == NPY_UINT8 && pooling.windows.most_taps() <= kMostTaps) {
    pooling.layout.arrange(positions, NPY_UINT8);
    where.taps = positions.data<std::uint8_t>();
  } else {
    if (positions.type() != NPY_INT64) check.wrong_type("indices", positions, "int64");
    where.pixels = pooling.layout.read<Index>(positions);
  }
  return pooling.backward(grad, input, [&]<class T>(const T* grad_y, T* grad_x) {
    launch(MaxPoolBackward<T>{pooling.windows, grad_y, where, grad_x});
  });
}

// Returns the means, and whether they are channels last.
std::pair<Array, bool> avg_pool(Array x, const WindowSettings& windows, bool count_include_pad,
                                std::optional<Index> divisor_override) {
  const Pooling pooling(true, windows, x.shape(), x.prefers_channels_last());
  const Divisor divisor = pooling.divisor(count_include_pad, divisor_override);
  return pooling.check.floating("input", x, [&]<class T>(T) {
    const Array y = pooling.empty_output(kTypeNumber<T>);
    if (y.size() > 0)
      launch(AvgPool<T>{pooling.windows, divisor, pooling.layout.read<T>(x), y.data<T>()});
    return std::pair(y, pooling.layout.channels_last);
  });
}

Array avg_pool_backward(Array grad, const std::vector<npy_intp>& shape, bool channels_last,
                        const WindowSettings& windows, bool count_include_pad,
                        std::optional<Index> divisor_override) {
  const Shape input = Check("avg_pool_backward").sizes(shape);
  const Pooling pooling(true, windows, input, channels_last);
  const Divisor divisor = pooling.divisor(count_include_pad, divisor_override);
  return pooling.backward(grad, input, [&]<class T>(const T* grad_y, T* grad_x) {
    launch(AvgPoolBackward<T>{pooling.windows, divisor, grad_y, grad_x});
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("max_pool", &max_pool, "x"_a, "windows"_a, "keep"_a);
  m.def("max_pool_backward", &max_pool_backward, "grad"_a, "positions"_a, "shape"_a,
        "channels_last"_a, "windows"_a);
  m.def("avg_pool", &avg_pool, "x"_a, "windows"_a, "count_include_pad"_a, "divisor_override"_a);
  m.def("avg_pool_backward", &avg_pool_backward, "grad"_a, "shape"_a, "channels_last"_a,
        "windows"_a, "count_include_pad"_a, "divisor_override"_a);
});

}  // namespace
}  // namespace fastcls
