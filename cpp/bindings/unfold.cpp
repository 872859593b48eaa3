#include "kernels/unfold.h"

#include "bindings/windows.h"
#include "core/allocator.h"

namespace fastcls {
namespace {

constexpr Check check("unfold");

// The checked windows, and the output's shape: (N, C taps, windows), or that without N.
std::pair<Windows, Shape> describe(const WindowSettings& settings, const Shape& input) {
  const Windows windows = read_windows(check, settings, input);
  if (settings.size() == 2 || window_dims(settings) != 2)
    check.fail("the windows must have a height and a width");
  const Index channels = input.data()[input.ndim() - 3];
  const Index taps = windows.rows.kernel * windows.cols.kernel;
  check_size(static_cast<double>(std::max<Index>(1, channels)) * static_cast<double>(taps) *
             static_cast<double>(windows.rows.count) * static_cast<double>(windows.cols.count));
  return {windows,
          Shape(input.data(), input.ndim() - 3).plus(channels * taps).plus(windows.count())};
}

Array unfold(Array x, const WindowSettings& settings) {
  const std::pair<Windows, Shape> call = describe(settings, x.shape());
  return check.floating("input", x, [&]<class T>(T) {
    Array y = Array::empty<T>(call.second);
    if (y.size() > 0) launch(Unfold<T>{call.first, x.dense<T>(), y.data<T>()});
    return y;
  });
}

Array unfold_backward(Array grad, const std::vector<npy_intp>& shape,
                      const WindowSettings& settings) {
  const Shape input = check.sizes(shape);
  const std::pair<Windows, Shape> call = describe(settings, input);
  check.shape("the gradient", grad, call.second);
  return check.floating("the gradient", grad, [&]<class T>(T) {
    Array grad_x = Array::empty<T>(input);
    if (grad_x.size() > 0) launch(UnfoldBackward<T>{call.first, grad.dense<T>(), grad_x.data<T>()});
    return grad_x;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("unfold", &unfold, "x"_a, "windows"_a);
  m.def("unfold_backward", &unfold_backward, "grad"_a, "shape"_a, "windows"_a);
});

}  // namespace
}  // namespace fastcls
