#include "kernels/layer_norm.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

constexpr Check check("layer_norm");

// Returns the output, and each row's mean and inverse deviation.
std::tuple<Array, Array, Array> layer_norm(Array x, MaybeArray weight, MaybeArray bias,
                                           double eps) {
  check.shape("weight", weight, {x.cols()});
  check.shape("bias", bias, {x.cols()});
  if (!(eps >= 0)) check.fail("eps is ", eps, ", but cannot be negative");
  return check.floating("input", x, [&]<class T>(T) {
    const Array y = Array::empty<T>(x.shape());
    const Array mean = Array::empty<T>({x.rows()}), inverse = Array::empty<T>({x.rows()});
    if (y.size() > 0) {
      launch(LayerNorm<T>{x.matrix<T>(), dense<T>(weight), dense<T>(bias), static_cast<T>(eps),
                          y.out<T>(), mean.data<T>(), inverse.data<T>()});
    } else {
      for (const Array& array : {mean, inverse}) std::fill_n(array.data<T>(), x.rows(), T(0));
    }
    return std::tuple(y, mean, inverse);
  });
}

std::tuple<MaybeArray, MaybeArray, MaybeArray> layer_norm_backward(Array grad, Array x,
                                                                   MaybeArray weight, Array mean,
                                                                   Array inverse, Needs needs) {
  check.shape("the gradient", grad, x.shape());
  check.shape("weight", weight, {x.cols()});
  check.shape("the mean", mean, {x.rows()});
  check.shape("the inverse deviation", inverse, {x.rows()});
  return check.floating("input", x, [&]<class T>(T) {
    const MaybeArray grad_x = Array::empty_if<T>(needs[0], x.shape());
    const MaybeArray grad_weight = Array::empty_if<T>(needs[1], {x.cols()});
    const MaybeArray grad_bias = Array::empty_if<T>(needs[2], {x.cols()});
    if (x.cols() > 0) {
      launch(LayerNormBackward<T>{x.matrix<T>(), grad.matrix<T>(), dense<T>(weight),
                                  mean.dense<T>(), inverse.dense<T>(), out<T>(grad_x),
                                  data<T>(grad_weight), data<T>(grad_bias)});
    }
    return std::tuple(grad_x, grad_weight, grad_bias);
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("layer_norm", &layer_norm, "x"_a, "weight"_a, "bias"_a, "eps"_a);
  m.def("layer_norm_backward", &layer_norm_backward, "grad"_a, "x"_a, "weight"_a, "mean"_a,
        "inverse_deviation"_a, "needs"_a);
});

}  // namespace
}  // namespace fastcls
