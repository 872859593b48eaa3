// Winograd's transforms along one axis, for any number of taps (Lavin and Gray, 2016).
//
// With a filter of r taps, m = Points + 1 - r outputs take `Points` multiplications:
//
//   y = moments(m, scale * evaluate(r, filter) * interpolate(x))
//   the filter's gradient = moments(r, scale * evaluate(m, y's gradient) * interpolate(x))
//
// Point 0 is zero, points 2j + 1 and 2j + 2 are p and -p, and the last point is infinity. The two
// of a pair share the even and the odd terms of their sums.
#pragma once

#include "core/simd.h"

namespace fastcls::conv::inline FASTCLS_ISA {

// Keeps a loaded vector in a register. GCC would load it again for each use, and loads would then
// set the pace.
template <class V>
FASTCLS_INLINE V in_register(V vector) {
#if XSIMD_WITH_AVX512F
  asm("" : "+v"(vector.data));  // NOLINT(portability-no-assembler)
#endif
  return vector;
}

// Each function reads vector i with in(i), and writes it with out(i, vector).
template <class T, int Points>
class Transforms {
  static constexpr int kPairs = Points / 2 - 1, kLast = Points - 1;
  // Points on both sides of 1 lose several times less precision than the usual 1 and 2.
  static constexpr std::array<double, 3> kPositive = Points == 4   ? std::array{1.0, 0.0, 0.0}
                                                     : Points == 6 ? std::array{0.625, 1.5, 0.0}
                                                                   : std::array{1.0, 0.5, 2.0};

  static constexpr double power(int pair, int exponent) {
    return exponent == 0 ? 1 : kPositive[pair] * power(pair, exponent - 1);
  }
  // The coefficients of the product of (z - p^2) over all pairs but one, lowest first.
  static constexpr std::array<double, 4> product_without(int omitted) {
    std::array<double, 4> terms{1};
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int i = 3; i >= 0 && pair != omitted; --i) {
        terms[i] = (i > 0 ? terms[i - 1] : 0) - power(pair, 2) * terms[i];
      }
    }
    return terms;
  }
  FASTCLS_INLINE static Vec<T> constant(double value) { return Vec<T>(static_cast<T>(value)); }

  // The sum of those coefficients times x[First], x[First + 2], and so on. The highest is 1.
  template <int Omitted, int First>
  FASTCLS_INLINE static Vec<T> combine(const std::array<Vec<T>, Points>& x) {
    constexpr int kDegree = Omitted < 0 ? kPairs : kPairs - 1;
    constexpr std::array<double, 4> kTerms = product_without(Omitted);
    Vec<T> sum = x[First + 2 * kDegree];
    unroll<kDegree>([&](auto i) { sum = fma(constant(kTerms[i]), x[First + 2 * i], sum); });
    return sum;
  }

 public:
  // 1 over the product of the point's distances from the other finite points.
  static constexpr double scale(int point) {
    if (point == kLast) return 1;
    if (point == 0) return 1 / product_without(-1)[0];
    const int own = (point - 1) / 2;
    double product = 2 * power(own, 2);
    for (int pair = 0; pair < kPairs; ++pair) {
      if (pair != own) product *= power(own, 2) - power(pair, 2);
    }
    return 1 / product;
  }

  // For each point, the inputs weighted by the polynomial whose roots are the other points.
  FASTCLS_INLINE static void interpolate(const auto& in, const auto& out) {
    std::array<Vec<T>, Points> x;
    unroll<Points>([&](auto i) { x[i] = in_register(in(i)); });
    out(0, combine<-1, 0>(x));
    unroll<kPairs>([&](auto j) {
      const Vec<T> even = combine<j, 2>(x), odd = combine<j, 1>(x), p = constant(kPositive[j]);
      out(2 * j + 1, fma(p, odd, even));
      out(2 * j + 2, fnma(p, odd, even));
    });
    out(kLast, combine<-1, 1>(x));
  }

  // The values at the points of the polynomial with n coefficients.
  FASTCLS_INLINE static void evaluate(auto n, const auto& in, const auto& out) {
    std::array<Vec<T>, Points> x;
    unroll<Points>([&](auto i) { x[i] = i < n ? in_register(in(i)) : Vec<T>(0); });
    out(0, x[0]);
    unroll<kPairs>([&](auto j) {
      std::array<Vec<T>, 2> sums{x[0], x[1]};  // the odd one lacks a factor of p
      unroll<Points - 2>([&](auto i) {
        constexpr double kPower = power(decltype(j)::value, i / 2 * 2 + 2);
        if (i + 2 < n) sums[i % 2] = fma(constant(kPower), x[i + 2], sums[i % 2]);
      });
      out(2 * j + 1, fma(constant(kPositive[j]), sums[1], sums[0]));
      out(2 * j + 2, fnma(constant(kPositive[j]), sums[1], sums[0]));
    });
    out(kLast, in(n - 1));
  }

  // The transpose of `evaluate`: result i is the sum over the points p of p's input times p^i.
  FASTCLS_INLINE static void moments(auto n, const auto& in, const auto& out) {
    std::array<std::array<Vec<T>, 2>, kPairs> parts;  // for even and for odd powers
    unroll<kPairs>([&](auto j) {
      const Vec<T> positive = in_register(in(2 * j + 1)), negative = in_register(in(2 * j + 2));
      parts[j] = {positive + negative, positive - negative};
    });
    unroll<Points>([&](auto i) {
      if (i >= n) return;
      Vec<T> sum = i == 0 ? in(0) : Vec<T>(-0.0);
      if (i == n - 1) sum = i == 0 ? sum + in(kLast) : in(kLast);
      unroll<kPairs>([&](auto j) {
        constexpr double kPower = power(j, decltype(i)::value);
        const Vec<T> part = parts[j][i % 2];
        sum = kPower == 1 ? sum + part : fma(constant(kPower), part, sum);
      });
      out(i, sum);
    });
  }
};

}  // namespace fastcls::conv::inline FASTCLS_ISA
