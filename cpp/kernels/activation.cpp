#include "kernels/activation.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

// Calls use(cost per vector, value, backward), where value(x) is f(x) and backward(g, saved) is g
// f'.
template <class T, class Use>
void with_formulas(Activation activation, const Use& use) {
  using V = Vec<T>;
  constexpr Nanoseconds kCheap = 1, kCostly = 3;
  const T a = static_cast<T>(activation.a), b = static_cast<T>(activation.b);
  // g where the function is not flat. A NaN is on no flat part, so its gradient passes.
  const auto unless = [](auto flat, V g) { return select(flat, V(0), g); };
  const auto normal_cdf = [](V x) { return T(0.5) * erfc(x * -(std::numbers::sqrt2_v<T> / 2)); };
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
  constexpr T kRoot = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;  // sqrt(2 / pi)
  constexpr T kLinear = 2 * kRoot, kCubic = kLinear * T(0.044715);
  const auto gelu_gate = [](V x) { return Logistic<T>(x * fma(x * x, V(kCubic), V(kLinear))); };
  // The slope of x sigmoid(u), given x du/dx.
  const auto gated_slope = [](Logistic<T> s, V x_du) {
    return s.rising() + weighted(s.rising() * s.falling(), x_du);
  };

  switch (activation.kind) {
    case Activation::identity: return use(kCheap, [](V x) { return x; }, [](V g, V) { return g; });
    case Activation::sigmoid:
      return use(
          kCostly, [](V x) { return sigmoid(x); }, [](V g, V y) { return g * (T(1) - y) * y; });
    case Activation::tanh:
      return use(
          kCostly, [](V x) { return hyperbolic_tangent(x); },
          [](V g, V y) { return g * fnma(y, y, V(1)); });
    case Activation::relu:
      return use(
          kCheap, [](V x) { return relu(x); }, [=](V g, V y) { return unless(y <= T(0), g); });
    case Activation::leaky_relu:
      return use(
          kCheap, [=](V x) { return select(x > T(0), x, weighted(V(a), x)); },
          [=](V g, V x) { return select(x > T(0), g, g * a); });
    case Activation::elu:
      return use(
          kCostly, [=](V x) { return b * select(x > T(0), x, a * expm1_nonpositive(-abs(x))); },
          [=](V g, V x) { return b * select(x > T(0), g, g * a * exp_nonpositive(-abs(x))); });
    case Activation::gelu:
      return use(
          3 * kCostly, [=](V x) { return weighted(normal_cdf(x), x); },
          [=](V g, V x) {
            const V density = kRoot / 2 * exp_nonpositive(x * x * T(-0.5));
            return g * (normal_cdf(x) + weighted(density, x));
          });
    case Activation::gelu_tanh:
      return use(
          kCostly, [=](V x) { return weighted(gelu_gate(x).rising(), x); },
          [=](V g, V x) {
            return g * gated_slope(gelu_gate(x), x * fma(x * x, V(3 * kCubic), V(kLinear)));
          });
    case Activation::silu:
      return use(
          kCostly, [](V x) { return weighted(sigmoid(x), x); },
          [=](V g, V x) { return g * gated_slope(Logistic<T>(x), x); });
    case Activation::softplus:
      return use(
          kCostly, [=](V x) { return select(x * a > b, x, Logistic<T>(x * a).softplus() / a); },
          [=](V g, V x) { return select(x * a > b, g, g * sigmoid(x * a)); });
    case Activation::hardtanh:
      return use(
          kCheap, [=](V x) { return min(max(x, V(a)), V(b)); },
          [=](V g, V x) { return unless(x <= a || x >= b, g); });
    case Activation::hardsigmoid:
      return use(
          kCheap, [](V x) { return min(relu(x + T(3)), V(6)) / T(6); },
          [=](V g, V x) { return unless(abs(x) >= T(3), g / T(6)); });
  }
}

template <class T>
void compute(const Activate<T>& job) {
  with_formulas<T>(job.activation, [&](Nanoseconds cost, auto value, auto /*backward*/) {
    Elements<T>(cost, job.x, job.y).each([=](Index row, auto at) {
      at.store(job.y[row], value(at.load(job.x[row])));
    });
  });
}

template <class T>
void compute(const ActivateBackward<T>& job) {
  with_formulas<T>(job.activation, [&](Nanoseconds cost, auto /*value*/, auto backward) {
    if (job.activation.slope_from_output()) cost = 1;
    Elements<T>(cost, job.saved, job.grad_y, job.grad_x).each([=](Index row, auto at) {
      at.store(job.grad_x[row], backward(at.load(job.grad_y[row]), at.load(job.saved[row])));
    });
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Activate)
FASTCLS_FLOAT_KERNEL(ActivateBackward)

}  // namespace fastcls
