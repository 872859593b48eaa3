#include "bindings/windows.h"

#include "core/allocator.h"

namespace fastcls {
namespace {

constexpr Index kMost = std::numeric_limits<std::int32_t>::max();  // as in PyTorch

bool is_sequence(py::handle value) {
  return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
}

// The part of an argument that belongs to one of `dims` axes.
py::object part_for(const Check& check, const char* name, py::handle value, int dims, int axis) {
  if (!is_sequence(value)) return py::reinterpret_borrow<py::object>(value);
  const Index count = PySequence_Fast_GET_SIZE(value.ptr());
  if (count != 1 && count != dims) {
    check.fail(name, " is ", py::repr(value), ", but must be an integer or a tuple of ", dims);
  }
  return py::reinterpret_borrow<py::object>(
      PySequence_Fast_GET_ITEM(value.ptr(), count == 1 ? 0 : axis));
}

Index size_for(const Check& check, const char* name, py::handle value, int dims, int axis,
               Index least) {
  const py::object part = part_for(check, name, value, dims, axis);
  if (!PyIndex_Check(part.ptr()))
    check.fail<py::type_error>(name, " is ", py::repr(value), ", but must hold integers");
  const Index size = PyNumber_AsSsize_t(part.ptr(), nullptr);
  if (size == -1 && PyErr_Occurred()) throw py::error_already_set();
  if (size < least || size > kMost)
    check.fail(name, " is ", py::repr(value), ", but must be from ", least, " to ", kMost);
  return size;
}

WindowAxis read_axis(const Check& check, const WindowSettings& settings, const Shape& input,
                     int dims, int axis) {
  const auto setting = [&](Index i) { return py::handle(PyTuple_GET_ITEM(settings.ptr(), i)); };
  const auto read = [&](const char* name, Index i, Index least) {
    return size_for(check, name, setting(i), dims, axis, least);
  };
  WindowAxis windows{.size = input.data()[input.ndim() - dims + axis]};
  if (windows.size == 0) check.fail("input has shape ", input, ", so its windows would be empty");
  check_size(static_cast<double>(windows.size));
  if (settings.size() == 2) {
    if (!part_for(check, "output_size", setting(1), dims, axis).is_none()) {
      windows.count = read("output_size", 1, 0);
      windows.kernel = 0;
    } else {
      windows.count = windows.size;
    }
    return windows;
  }
  windows.kernel = read("kernel_size", 1, 1);
  const bool no_stride = setting(2).is_none() || (is_sequence(setting(2)) && len(setting(2)) == 0);
  windows.stride = no_stride ? windows.kernel : read("stride", 2, 1);
  windows.padding = read("padding", 3, 0);
  windows.dilation = read("dilation", 4, 1);
  const bool ceil_mode = py::bool_(py::reinterpret_borrow<py::object>(setting(5)));
  const Index span = (windows.kernel - 1) * windows.dilation + 1;
  const Index room =
      windows.size + 2 * windows.padding - span + (ceil_mode ? windows.stride - 1 : 0);
  if (room < 0) {
    check.fail("kernel_size is ", py::repr(setting(1)), ", so a window spans ", span,
               ", but input of shape ", input, " has only ", windows.size + 2 * windows.padding,
               " there with its padding");
  }
  windows.count = room / windows.stride + 1;
  // No window starts in the padding at the far end.
  if (ceil_mode && (windows.count - 1) * windows.stride >= windows.size + windows.padding)
    --windows.count;
  return windows;
}

}  // namespace

int window_dims(const WindowSettings& settings) {
  if (settings.size() == 2 || settings.size() == 6) {
    PyObject* dims = PyTuple_GET_ITEM(settings.ptr(), 0);
    const Index count = PyLong_Check(dims) ? PyNumber_AsSsize_t(dims, nullptr) : 0;
    if (count == 1 || count == 2) return static_cast<int>(count);
  }
  throw py::value_error("windows must be a tuple of 2 or 6 settings that starts with 1 or 2");
}

Windows read_windows(const Check& check, const WindowSettings& settings, const Shape& input) {
  const int dims = window_dims(settings), leading = input.ndim() - dims;
  if (leading != 1 && leading != 2) {
    check.fail("input has shape ", input, ", but must be ",
               dims == 1 ? "(N, C, L) or (C, L)" : "(N, C, H, W) or (C, H, W)");
  }
  double elements = 1;
  for (int axis = 0; axis < input.ndim(); ++axis)
    elements *= static_cast<double>(std::max<Index>(1, input.data()[axis]));
  check_size(elements);
  return {input.data()[0] * (leading == 2 ? input.data()[1] : 1), 1,
          dims == 2 ? read_axis(check, settings, input, dims, 0) : WindowAxis{},
          read_axis(check, settings, input, dims, dims - 1)};
}

}  // namespace fastcls
