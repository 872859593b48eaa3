// Elementary functions on vectors, accurate to a few units in the last place. NaN gives NaN.
// Kernels only ever need exp of a number that is not positive, which saves the overflow handling.
#pragma once

#include <numbers>

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// The sum of coefficient(k) x^k for k < N, by Horner's rule.
template <int N, class T, class Coefficient>
FASTCLS_INLINE Vec<T> polynomial(Vec<T> x, Coefficient /*coefficient*/) {
  constexpr T kLast = static_cast<T>(Coefficient{}(N - 1));
  Vec<T> sum(kLast);
  unroll<N - 1>([&](auto i) __attribute__((always_inline)) {
    constexpr T kNext = static_cast<T>(Coefficient{}(N - 2 - i));
    sum = fma(sum, x, Vec<T>(kNext));
  });
  return sum;
}

// exp(x) = power * (1 + fraction), for x <= 0. The power of two is 0 where it would be subnormal.
template <class T>
struct Exponential {
  Vec<T> power, fraction;

  FASTCLS_INLINE explicit Exponential(Vec<T> x) {
    using Limits = std::numeric_limits<T>;
    using Bits = xsimd::as_unsigned_integer_t<T>;
    constexpr int kMantissa = Limits::digits - 1;
    constexpr int kBias = Limits::max_exponent - 1;
    // Adding this rounds to an integer, and leaves that plus the bias in the lowest bits.
    constexpr T kRounder = static_cast<T>(1.5 * (Bits{1} << kMantissa) + kBias);
    // ln 2 in two parts; the first is short enough for n times it to be exact.
    constexpr T kLn2High = 355.0 / 512;
    constexpr T kLn2Low = -2.1219444005469058e-4;

    x = max(x, Vec<T>(-kBias * std::numbers::ln2_v<T>));  // xsimd keeps a NaN on the left
    const Vec<T> rounded = fma(x, Vec<T>(std::numbers::log2e_v<T>), Vec<T>(kRounder));
    const Vec<T> n = rounded - kRounder;
    const Vec<T> r = fnma(n, Vec<T>(kLn2Low), fnma(n, Vec<T>(kLn2High), x));
    power = xsimd::bitwise_cast<T>(xsimd::bitwise_cast<Bits>(rounded) << kMantissa);
    fraction = r * polynomial<sizeof(T) == 4 ? 7 : 13>(r, [](int k) {  // Taylor: 1 / (k + 1)!
                 double factorial = 1;
                 for (int i = 2; i <= k + 1; ++i) factorial *= i;
                 return 1 / factorial;
               });
  }
};

template <class T>
FASTCLS_INLINE Vec<T> exp_nonpositive(Vec<T> x) {
  const Exponential<T> e(x);
  return fma(e.power, e.fraction, e.power);
}

template <class T>
FASTCLS_INLINE Vec<T> expm1_nonpositive(Vec<T> x) {
  const Exponential<T> e(x);
  return fma(e.power, e.fraction, e.power - T(1));
}

// log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)).
template <class T>
FASTCLS_INLINE Vec<T> log1p_unit(Vec<T> x) {
  const Vec<T> s = x / (x + T(2));
  return s * polynomial<sizeof(T) == 4 ? 7 : 16>(s * s, [](int k) { return 2.0 / (2 * k + 1); });
}

// The logistic function and its relatives, from one exponential. None of them cancels.
template <class T>
struct Logistic {
  Vec<T> x, decay;

  FASTCLS_INLINE explicit Logistic(Vec<T> x) : x(x), decay(exp_nonpositive(-abs(x))) {}

  // sigmoid(x) and sigmoid(-x)
  FASTCLS_INLINE Vec<T> rising() const { return select(x < T(0), decay, Vec<T>(1)) * inverse(); }
  FASTCLS_INLINE Vec<T> falling() const { return select(x < T(0), Vec<T>(1), decay) * inverse(); }
  // log(1 + exp(x)) and log(1 + exp(-x))
  FASTCLS_INLINE Vec<T> softplus() const { return max(x, Vec<T>(0)) + log1p_unit(decay); }
  FASTCLS_INLINE Vec<T> softminus() const { return max(-x, Vec<T>(0)) + log1p_unit(decay); }

 private:
  FASTCLS_INLINE Vec<T> inverse() const { return T(1) / (decay + T(1)); }
};

template <class T>
FASTCLS_INLINE Vec<T> sigmoid(Vec<T> x) {
  return Logistic<T>(x).rising();
}

template <class T>
FASTCLS_INLINE Vec<T> hyperbolic_tangent(Vec<T> x) {
  const Vec<T> u = expm1_nonpositive(abs(x) * T(-2));
  return copysign(u / (u + T(2)), x);
}

template <class T>
FASTCLS_INLINE Vec<T> relu(Vec<T> x) {
  return max(x, Vec<T>(0));
}

template <class T>
FASTCLS_INLINE Vec<T> square(Vec<T> x) {
  return x * x;
}

// weight * x, where a weight of 0 gives 0 even if x is infinite. A NaN in x still comes out.
template <class T>
FASTCLS_INLINE Vec<T> weighted(Vec<T> weight, Vec<T> x) {
  return select(weight == T(0) && x == x, Vec<T>(0), weight * x);
}

}  // namespace fastcls::inline FASTCLS_ISA
