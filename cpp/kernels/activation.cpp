#include "kernels/activation.h"

#include "core/kernel.h"

namespace fastcls {
namespace {

// Calls use(cost per vector, value, backward), where value(x) is f(x) and backward(g, saved) is
// g f'. An activation that keeps its slope gives slope(x) as a fourth argument.
template <class T, class Use>
void with_formulas(Activation activation, const Use& use) {
  using V = Vec<T>;
  constexpr Nanoseconds kCheap = 1, kCostly = 3;
  const T a = static_cast<T>(activation.a), b = static_cast<T>(activation.b);
  // g where the function is not flat. A NaN is on no flat part, so its gradient passes.
  const auto unless = [](auto flat, V g) { return select(flat, V(0), g); };
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel.
  constexpr T kRoot = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;  // sqrt(2 / pi)
  constexpr T kLinear = 2 * kRoot, kCubic = kLinear * T(0.044715);
  const auto gelu_gate = [](V x) { return Logistic<T>(x * fma(x * x, V(kCubic), V(kLinear))); };
  const auto hard_gate = [](V x) { return min(relu(x + T(3)), V(6)) / T(6); };
  // x gate(x), with its slope.
  const auto gated = [&](auto gate, auto slope) {
    use(
        2 * kCostly, [=](V x) { return weighted(gate(x), x); },
        [](V g, V kept) { return g * kept; }, slope);
  };
  // tanh(softplus(x)) and what it lacks of 1, as fractions in exp(-|x|) that do not cancel.
  const auto mish_gate = [](Logistic<T> s) {
    const V e = s.decay, top = select(s.x < T(0), e * (e + T(2)), fma(e, V(2), V(1)));
    const V lack = select(s.x < T(0), V(2), T(2) * e * e), inverse = T(1) / (top + lack);
    return std::pair(top * inverse, lack * inverse);
  };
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
    case Activation::softplus:
      return use(
          kCostly, [=](V x) { return select(x * a > b, x, Logistic<T>(x * a).softplus() / a); },
          [=](V g, V x) { return select(x * a > b, g, g * sigmoid(x * a)); });
    case Activation::hardtanh:
      return use(
          kCheap, [=](V x) { return min(max(x, V(a)), V(b)); },
          [=](V g, V x) { return unless(x <= a || x >= b, g); });
    case Activation::hardsigmoid:
      return use(kCheap, hard_gate, [=](V g, V x) { return unless(abs(x) >= T(3), g / T(6)); });
    case Activation::hardswish:
      return use(
          kCheap, [=](V x) { return weighted(hard_gate(x), x); },
          [=](V g, V x) {
            return unless(x <= T(-3), select(x >= T(3), g, g * (x / T(3) + T(0.5))));
          });
    case Activation::gelu:
      return gated([](V x) { return Normal<T>(x).below(); },
                   [](V x) { return Normal<T>(x).below() + weighted(Normal<T>(x).density(), x); });
    case Activation::gelu_tanh:
      return gated([=](V x) { return gelu_gate(x).rising(); },
                   [=](V x) {
                     return gated_slope(gelu_gate(x), x * fma(x * x, V(3 * kCubic), V(kLinear)));
                   });
    case Activation::silu:
      return gated([](V x) { return sigmoid(x); },
                   [=](V x) { return gated_slope(Logistic<T>(x), x); });
    case Activation::mish:
      return gated([=](V x) { return mish_gate(Logistic<T>(x)).first; },
                   [=](V x) {
                     const Logistic<T> s(x);
                     const auto [gate, lack] = mish_gate(s);
                     return gate + weighted(s.rising() * lack * (gate + T(1)), x);
                   });
  }
}

template <class T>
void compute(const Activate<T>& job) {
  with_formulas<T>(job.activation,
                   [&](Nanoseconds cost, auto value, auto /*backward*/, auto... slope) {
                     if (!job.slope) {
                       return Elements<T>(cost, job.x, job.y).each([=](Index row, auto at) {
                         at.store(job.y[row], value(at.load(job.x[row])));
                       });
                     }
                     if constexpr (sizeof...(slope) > 0) {
                       Elements<T>(cost, job.x, job.y, job.slope).each([=](Index row, auto at) {
                         const Vec<T> x = at.load(job.x[row]), y = value(x);
                         (at.store(job.slope[row], slope(x)), ...);
                         at.store(job.y[row], y);
                       });
                     }
                   });
}

template <class T>
void compute(const ActivateBackward<T>& job) {
  with_formulas<T>(
      job.activation, [&](Nanoseconds cost, auto /*value*/, auto backward, auto... /*slope*/) {
        if (job.activation.slope_from_output() || job.activation.keeps_slope()) cost = 1;
        Elements<T>(cost, job.saved, job.grad_y, job.grad_x).each([=](Index row, auto at) {
          at.store(job.grad_x[row], backward(at.load(job.grad_y[row]), at.load(job.saved[row])));
        });
      });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Activate)
FASTCLS_FLOAT_KERNEL(ActivateBackward)

}  // namespace fastcls
