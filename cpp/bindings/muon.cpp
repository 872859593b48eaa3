#include "kernels/muon.h"

#include "bindings/call.h"

namespace fastcls {
namespace {

constexpr Check check("muon");
constexpr Index kMostSteps = 99;  // PyTorch's limit

// The parameter is a matrix, or a stack of matrices that are each updated alone.
void muon(const Array& parameter, Array grad, const Array& momentum_buffer, double lr, double decay,
          double momentum, bool nesterov, std::array<double, 3> coefficients, Index steps,
          double eps) {
  if (parameter.ndim() != 3) check.ndim("a parameter", parameter, 2);
  check.shape("a gradient", grad, parameter.shape());
  check.shape("a state tensor", momentum_buffer, parameter.shape());
  check.writable("a parameter", parameter);
  check.writable("a state tensor", momentum_buffer);
  if (!(lr >= 0)) check.fail("lr is ", lr, ", but must be a number from 0 up");
  if (steps < 0 || steps > kMostSteps)
    check.fail("ns_steps is ", steps, ", but must be from 0 to ", kMostSteps);
  if (parameter.size() == 0) return;
  check.floating("a parameter", parameter, [&]<class T>(T) {
    // An array that is not dense is updated through a copy.
    Array weights = parameter, buffer = momentum_buffer;
    weights.dense<T>();
    buffer.dense<T>();
    grad.dense<T>();
    launch(Muon<T>{weights.out<T>(),
                   buffer.out<T>(),
                   grad.out<T>(),
                   parameter.ndim() == 3 ? parameter.dim(0) : 1,
                   lr,
                   decay,
                   momentum,
                   nesterov,
                   {coefficients, steps, eps}});
    if (weights.get() != parameter.get()) parameter.assign(weights);
    if (buffer.get() != momentum_buffer.get()) momentum_buffer.assign(buffer);
  });
}

const Bindings bindings([](py::module_& m) {
  m.def("muon", &muon, "parameter"_a, "grad"_a, "momentum_buffer"_a, "lr"_a, "decay"_a,
        "momentum"_a, "nesterov"_a, "coefficients"_a, "steps"_a, "eps"_a);
});

}  // namespace
}  // namespace fastcls
