#include "kernels/padding.h"

#include "bindings/call.h"
#include "bindings/layout.h"

namespace fastcls {
namespace {

constexpr Check check("pad");
constexpr std::array<std::string_view, 4> kModes{"constant", "reflect", "replicate", "circular"};

using Amounts = std::vector<npy_intp>;  // before and after, for the last axis first

std::string describe(const Amounts& amounts) { return py::repr(py::tuple(py::cast(amounts))); }

// Checks the amounts for one axis of an input.
void check_axis(const PadAxis& axis, PadMode mode, const Amounts& amounts, const Shape& shape) {
  const Index kept = axis.size + std::min<Index>(0, axis.before) + std::min<Index>(0, axis.after);
  const bool crops_first = mode == PadMode::constant || mode == PadMode::circular;
  if ((crops_first ? kept : axis.padded_size()) < 0)
    check.fail(describe(amounts), " cuts off more than a tensor of shape ", shape, " has");
  if (mode == PadMode::constant) return;
  const Index added = std::max({Index{0}, axis.before, axis.after});
  const Index most = mode == PadMode::reflect ? std::max<Index>(0, axis.size - 1)
                     : mode == PadMode::circular || axis.size == 0 ? kept
                                                                   : added;
  if (added > most) {
    check.fail(describe(amounts), " adds ", added, " to a dimension of shape ", shape,
               " where mode '", kModes.at(static_cast<int>(mode)), "' can add at most ", most);
  }
}

// A checked padding, with its axes in the order of memory.
class Plan {
 public:
  // `shape` is the input's or, if `of_output`, the output's.
  Plan(const Shape& shape, bool of_output, const Amounts& amounts, Name mode, Layout layout)
      : input(shape), output(shape), mode_(check.choice<PadMode>("mode", mode, kModes)) {
    constexpr Index kMost = Index{1} << 60;  // so that no sum overflows
    const int ndim = shape.ndim();
    if (amounts.size() % 2 != 0 || std::ssize(amounts) > Index{2} * ndim) {
      check.fail("pad is ", describe(amounts), ", but must hold at most ", ndim,
                 " pairs for an input of shape ", shape);
    }
    if (std::ranges::any_of(amounts,
                            [](Index amount) { return amount < -kMost || amount > kMost; }))
      check.fail("pad is ", describe(amounts), ", which no tensor could hold");
    axes_.reserve(ndim + 1);
    for (int place = 0; place < ndim; ++place) {
      const int dim = !layout.channels_last || place == 0 ? place
                      : place + 1 < ndim                  ? place + 1
                                                          : 1;
      const auto pair = static_cast<std::size_t>(ndim - 1 - dim) * 2;
      PadAxis axis{std::min(kMost, input[dim]), 0, 0};
      if (pair < amounts.size()) axis = {axis.size, amounts[pair], amounts[pair + 1]};
      if (of_output) input[dim] = axis.size -= axis.before + axis.after;
      if (axis.size < 0) check.fail("the gradient, of shape ", shape, ", is less than its padding");
      check_axis(axis, mode_, amounts, input);
      output[dim] = axis.padded_size();
      axes_.push_back(axis);
    }
  }

  // Joins adjacent axes that are not padded. The arrays must exist, so that no size overflows.
  Padding padding() {
    std::size_t count = 0;
    for (const PadAxis& axis : axes_) {
      if (axis.untouched() && count > 0 && axes_[count - 1].untouched()) {
        axes_[count - 1].size *= axis.size;
      } else if (!axis.untouched() || axis.size != 1) {
        axes_[count++] = axis;
      }
    }
    axes_.resize(std::max<std::size_t>(1, count), {1, 0, 0});
    const bool has_inner = count > 1 && axes_.back().untouched();
    return {{axes_.data(), axes_.size() - (has_inner ? 1 : 0)},
            has_inner ? axes_.back().size : 1,
            mode_};
  }

  Shape input, output;

 private:
  PadMode mode_;
  std::vector<PadAxis> axes_;
};

// Returns the padded array, in the layout of x, and whether that is channels last.
std::pair<Array, bool> pad(Array x, const Amounts& amounts, Name mode, Array value) {
  const Layout layout{x.prefers_channels_last()};
  Plan plan(x.shape(), false, amounts, mode, layout);
  check.shape("value", value, {});
  if (x.item_bytes() > 8) check.wrong_type("input", x, "a dtype of at most 8 bytes");
  const Array y = layout.empty(plan.output, x.type());
  if (y.size() > 0) {
    value.convert(x.type(), true);
    layout.arrange(x, x.type());
    launch(Pad{plan.padding(), x.item_bytes(), x.data<void>(), value.data<void>(), y.data<void>()});
  }
  return {y, layout.channels_last};
}

Array pad_backward(Array grad, const Amounts& amounts, Name mode, bool channels_last) {
  const Layout layout{channels_last && grad.ndim() > 2};
  Plan plan(grad.shape(), true, amounts, mode, layout);
  return check.floating("the gradient", grad, [&]<class T>(T zero) {
    Array grad_x = layout.empty(plan.input, kTypeNumber<T>);
    if (grad.size() == 0 || grad_x.size() == 0) {
      std::fill_n(grad_x.data<T>(), grad_x.size(), zero);
      return grad_x;
    }
    const T* grad_y = layout.read<T>(grad);
    Padding padding = plan.padding();
    if (padding.mode != PadMode::constant) {
      launch(PadBackward<T>{padding, grad_y, grad_x.data<T>()});
      return grad_x;
    }
    std::vector<PadAxis> opposite;
    for (const PadAxis& axis : padding.axes)
      opposite.push_back({axis.padded_size(), -axis.before, -axis.after});
    padding.axes = opposite;
    launch(Pad{padding, sizeof(T), grad_y, &zero, grad_x.data<T>()});
    return grad_x;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("pad", &pad, "x"_a, "amounts"_a, "mode"_a, "value"_a);
  m.def("pad_backward", &pad_backward, "grad"_a, "amounts"_a, "mode"_a, "channels_last"_a);
});

}  // namespace
}  // namespace fastcls
