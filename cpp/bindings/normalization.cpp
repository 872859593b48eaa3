#include "kernels/normalization.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

Check check_for(bool by_column) { return Check(by_column ? "batch_norm" : "layer_norm"); }

// Mean and variance are the two rows of one array.
Shape statistics_shape(const Array& x, bool by_column) {
  return {2, by_column ? x.cols() : x.rows()};
}

template <class T>
Normalize<T> describe(Array& x, MaybeArray& weight, Array& statistics, double eps, bool by_column,
                      bool given) {
  const Check check = check_for(by_column);
  check.shape("weight", weight, {x.cols()});
  check.shape("the statistics", statistics, statistics_shape(x, by_column));
  if (!(eps >= 0)) check.fail("eps is ", eps, ", but cannot be negative");
  statistics.convert(kTypeNumber<T>, true);
  const Matrix<T> moments = statistics.out<T>();
  return {x.matrix<T>(), dense<T>(weight),    nullptr,   {},   moments[0],
          moments[1],    static_cast<T>(eps), by_column, given};
}

// Returns the output and the statistics, which batch norm may be given.
std::pair<Array, Array> normalize(Array x, MaybeArray weight, MaybeArray bias,
                                  const MaybeArray& given, double eps, bool by_column) {
  const Check check = check_for(by_column);
  check.shape("bias", bias, {x.cols()});
  if (given && !by_column) check.fail("statistics cannot be given");
  return check.floating("input", x, [&]<class T>(T) {
    Array statistics = given ? *given : Array::empty<T>(statistics_shape(x, by_column));
    const Array y = Array::empty<T>(x.shape());
    Normalize<T> job = describe<T>(x, weight, statistics, eps, by_column, given.has_value());
    job.bias = dense<T>(bias);
    job.y = y.out<T>();
    if (x.cols() > 0) launch(job);
    return std::pair(y, statistics);
  });
}

std::tuple<MaybeArray, MaybeArray, MaybeArray> normalize_backward(Array grad, Array x,
                                                                  MaybeArray weight,
                                                                  Array statistics, double eps,
                                                                  bool by_column, bool given,
                                                                  Needs needs) {
  const Check check = check_for(by_column);
  check.shape("the gradient", grad, x.shape());
  return check.floating("input", x, [&]<class T>(T) {
    const MaybeArray grad_x = Array::empty_if<T>(needs[0], x.shape());
    const MaybeArray grad_weight = Array::empty_if<T>(needs[1], {x.cols()});
    const MaybeArray grad_bias = Array::empty_if<T>(needs[2], {x.cols()});
    if (x.cols() > 0)
      launch(NormalizeBackward<T>{describe<T>(x, weight, statistics, eps, by_column, given),
                                  grad.matrix<T>(), out<T>(grad_x), data<T>(grad_weight),
                                  data<T>(grad_bias)});
    return std::tuple(grad_x, grad_weight, grad_bias);
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("normalize", &normalize, "x"_a, "weight"_a, "bias"_a, "given"_a, "eps"_a, "by_column"_a);
  m.def("normalize_backward", &normalize_backward, "grad"_a, "x"_a, "weight"_a, "statistics"_a,
        "eps"_a, "by_column"_a, "given"_a, "needs"_a);
});

}  // namespace
}  // namespace fastcls
