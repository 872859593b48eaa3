#include "kernels/softmax.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

Array softmax(Array x, bool log) {
  return Check(log ? "log_softmax" : "softmax").floating("input", x, [&]<class T>(T) {
    Array y = Array::empty<T>(x.shape());
    if (y.size() > 0) launch(Softmax<T>{x.matrix<T>(), y.out<T>(), log});
    return y;
  });
}

Array softmax_backward(Array grad, Array y, bool log) {
  const Check check(log ? "log_softmax" : "softmax");
  check.shape("the gradient", grad, y.shape());
  return check.floating("the output", y, [&]<class T>(T) {
    Array grad_x = Array::empty<T>(y.shape());
    if (y.size() > 0)
      launch(SoftmaxBackward<T>{y.matrix<T>(), grad.matrix<T>(), grad_x.out<T>(), log});
    return grad_x;
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("softmax", &softmax, "x"_a, "log"_a);
  m.def("softmax_backward", &softmax_backward, "grad"_a, "y"_a, "log"_a);
});

}  // namespace
}  // namespace fastcls
