#include "kernels/convolution.h"

#include "bindings/activation.h"
#include "bindings/precision.h"

namespace fastcls {
namespace {

using conv::Algorithm;
using conv::Images;
using Numbers = std::vector<Index>;

constexpr std::array<std::string_view, 9> kAlgorithms{"fastest",      "direct",       "depthwise",
                                                      "planar",       "sparse",       "winograd_8",
                                                      "winograd_4x4", "winograd_6x6", "bfloat16"};

// The array, which holds T, with a height of 1 if it has three axes.
template <class T>
Images<T> images(const Array& array) {
  Images<T> view{array.data<T>(), {1, 1, 1, 1}, {}};
  for (int axis = 0; axis < array.ndim(); ++axis) {
    const int own = axis < 2 ? axis : axis + 4 - array.ndim();
    view.size.at(own) = array.dim(axis);
    if (array.dim(axis) > 1) view.stride.at(own) = array.byte_stride(axis) / array.item_bytes();
  }
  return view;
}

template <class T>
Images<const T> read(Array& array) {
  array.convert(kTypeNumber<T>, false);
  return images<const T>(array);
}

template <class T>
Array empty_images(const Shape& shape, bool row_major) {
  return row_major ? Array::empty<T>(shape) : Array::empty_channels_last(shape, kTypeNumber<T>);
}

// Checks the arguments that both passes take, and finds the output's shape.
struct Geometry {
  Check check;
  Shape output;
  std::array<conv::Sliding, 2> sliding;
  Index groups;

  Geometry(const Array& x, const Array& weight, const Numbers& stride, const Numbers& padding,
           const Numbers& dilation, Index groups)
      : check(weight.ndim() == 3 ? "conv1d" : "conv2d"), output(x.shape()), groups(groups) {
    check_channels(x, weight);
    output[1] = weight.dim(0);
    const int axes = x.ndim() - 2;
    // Two paddings for each axis are those before and after it.
    const bool uneven = std::ssize(padding) == Index{2} * axes;
    for (int axis = 0; axis < axes; ++axis) {
      const auto pad = [&](int side) {
        return uneven ? setting("padding", padding, 2 * axis + side, 2 * axes, 0)
                      : setting("padding", padding, axis, axes, 0);
      };
      conv::Sliding& own = sliding.at(axis + 2 - axes);
      own = {setting("stride", stride, axis, axes, 1), setting("dilation", dilation, axis, axes, 1),
             pad(0)};
      const Index taps = weight.dim(axis + 2), padded = x.dim(axis + 2) + pad(0) + pad(1);
      if (taps == 0)
        check.fail("weight has shape ", weight.shape(), ", but a kernel cannot be empty");
      if (padded == 0 || taps - 1 > (padded - 1) / own.dilation) {
        check.fail("input has shape ", x.shape(), ", so axis ", axis + 2, " has size ", padded,
                   " with its padding, which is too small for a kernel of size ", taps,
                   " and dilation ", own.dilation);
      }
      output[axis + 2] = (padded - own.span(1, taps)) / own.stride + 1;
    }
  }

  template <class T, class Y>
  conv::Operands<const T, const T, Y> operands(Array& x, Array& weight, Images<Y> y,
                                               bool bfloat16) const {
    const Images<const T> all = read<T>(weight);
    const Index filters = weight.dim(0) / groups;
    return {read<T>(x),
            all.slice(conv::kFilter, {0, filters}),
            y,
            sliding,
            groups,
            filters * all.stride[conv::kFilter],
            precision_for(bfloat16)};
  }

 private:
  void check_channels(const Array& x, const Array& weight) const {
    if (weight.ndim() != 3 && weight.ndim() != 4) {
      check.fail("weight has shape ", weight.shape(), ", but must have 3 or 4 dimensions");
    }
    check.ndim("input", x, weight.ndim());
    if (groups < 1 || weight.dim(0) % groups != 0) {
      check.fail("groups is ", groups, ", but must be positive and divide the ", weight.dim(0),
                 " filters");
    }
    if (x.dim(1) % groups != 0 || x.dim(1) / groups != weight.dim(1)) {
      check.fail("input of shape ", x.shape(), " has ", x.dim(1),
                 " channels, but a weight of shape ", weight.shape(), " takes ", weight.dim(1),
                 groups > 1 ? " in each of " : "",
                 groups > 1 ? std::to_string(groups) + " groups" : "");
    }
  }

  // Number `i` of `count`. A single number stands for all of them.
  Index setting(const char* name, const Numbers& numbers, int i, int count, Index least) const {
    constexpr Index kMost = std::numeric_limits<std::int32_t>::max();
    if (numbers.size() != 1 && std::ssize(numbers) != count) {
      check.fail(name, " has ", numbers.size(), " numbers, but must have 1",
                 count > 1 ? " or 2" : "");
    }
    const Index value = numbers[numbers.size() == 1 ? 0 : i];
    if (value < least || value > kMost) {
      check.fail(name, " is ", value, ", but must be from ", least, " to ", kMost);
    }
    return value;
  }
};

Array convolution(Array x, Array weight, MaybeArray bias, const Numbers& stride,
                  const Numbers& padding, const Numbers& dilation, Index groups, Name activation,
                  bool row_major, Name algorithm, bool bfloat16) {
  const Geometry geometry(x, weight, stride, padding, dilation, groups);
  const Check& check = geometry.check;
  check.shape("bias", bias, {weight.dim(0)});
  return check.floating("weight", weight, [&]<class T>(T) {
    Array y = empty_images<T>(geometry.output, row_major);
    launch(Convolution<T>{geometry.operands<T>(x, weight, images<T>(y), bfloat16), dense<T>(bias),
                          parse_activation(check, activation),
                          check.choice<Algorithm>("algorithm", algorithm, kAlgorithms)});
    return y;
  });
}

std::tuple<MaybeArray, MaybeArray, MaybeArray> convolution_backward(
    Array grad, Array x, Array weight, const Numbers& stride, const Numbers& padding,
    const Numbers& dilation, Index groups, Needs needs, bool row_major, Name algorithm,
    bool bfloat16) {
  const Geometry geometry(x, weight, stride, padding, dilation, groups);
  const Check& check = geometry.check;
  check.shape("the gradient", grad, geometry.output);
  return check.floating("weight", weight, [&]<class T>(T) {
    MaybeArray grad_x = needs[0] ? MaybeArray(empty_images<T>(x.shape(), row_major)) : std::nullopt;
    MaybeArray grad_weight = Array::empty_if<T>(needs[1], weight.shape());
    MaybeArray grad_bias = Array::empty_if<T>(needs[2], {weight.dim(0)});
    launch(ConvolutionBackward<T>{geometry.operands<T>(x, weight, read<T>(grad), bfloat16),
                                  grad_x ? images<T>(*grad_x) : Images<T>{}, data<T>(grad_weight),
                                  data<T>(grad_bias),
                                  check.choice<Algorithm>("algorithm", algorithm, kAlgorithms)});
    return std::tuple(std::move(grad_x), std::move(grad_weight), std::move(grad_bias));
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("convolution", &convolution, "x"_a, "weight"_a, "bias"_a, "stride"_a, "padding"_a,
        "dilation"_a, "groups"_a, "activation"_a, "row_major"_a, "algorithm"_a = "fastest",
        "bfloat16"_a = false);
  m.def("convolution_backward", &convolution_backward, "grad"_a, "x"_a, "weight"_a, "stride"_a,
        "padding"_a, "dilation"_a, "groups"_a, "needs"_a, "row_major"_a, "algorithm"_a = "fastest",
        "bfloat16"_a = false);
});

}  // namespace
}  // namespace fastcls
