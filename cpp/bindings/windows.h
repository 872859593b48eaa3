// Reads the windows of pooling and of unfold from PyTorch's arguments.
#pragma once

#include <pybind11/typing.h>

#include "bindings/call.h"
#include "kernels/windows.h"

namespace fastcls {

using WindowSettings = py::typing::Tuple<py::object, py::ellipsis>;

// `settings` is (dims, kernel_size, stride, padding, dilation, ceil_mode) or, for adaptive windows,
// (dims, output_size). They cover the last `dims` axes of the input, one or two. Each size is an
// integer or a sequence of them. A stride of None or () is the kernel's size, and an output size of
// None is the input's. Any channels count as images.
Windows read_windows(const Check& check, const WindowSettings& settings, const Shape& input);

// The `dims` of such settings.
int window_dims(const WindowSettings& settings);

}  // namespace fastcls
