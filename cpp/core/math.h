// Elementary functions on vectors, accurate to a few units in the last place. NaN gives NaN.
// Kernels only need exp(x) for x <= 0, so nothing here handles overflow.
#pragma once

#include <numbers>

#include "core/simd.h"

namespace fastcls::inline FASTCLS_ISA {

// Whether fma is one instruction that rounds once, and not a product followed by a sum.
inline constexpr bool kFused = XSIMD_WITH_AVX2 || XSIMD_WITH_NEON64;

// The sum of coefficient(First + k) x^k for k < N, by Estrin's scheme. Its FMAs form a tree and can
// run side by side, whereas each one in Horner's scheme waits for the one before.
template <int N, int First = 0, class T, class Coefficient>
FASTCLS_INLINE Vec<T> polynomial(Vec<T> x, Coefficient coefficient) {
  if constexpr (N == 1) {
    constexpr T kValue = static_cast<T>(Coefficient{}(First));
    return Vec<T>(kValue);
  } else {
    constexpr int kLow = std::bit_floor(unsigned{N - 1});
    Vec<T> power = x;
    for (int i = 1; i < kLow; i *= 2) power *= power;
    return fma(polynomial<N - kLow, First + kLow>(x, coefficient), power,
               polynomial<kLow, First>(x, coefficient));
  }
}

template <class T>
struct FloatFormat {
  using Bits = xsimd::as_unsigned_integer_t<T>;
  static constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
  static constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
  // 2^kMantissa. Floats from here to twice this are 1 apart, so the mantissa of kIntegers + n holds
  // the integer n. That converts between floats and integers with one addition.
  static constexpr T kIntegers = Bits{1} << kMantissa;
};

// exp(x) = power * (1 + fraction), for x <= 0. The power of two is 0 where it would be subnormal.
template <class T>
struct Exponential {
  Vec<T> power, fraction;

  FASTCLS_INLINE explicit Exponential(Vec<T> x) {
    using Format = FloatFormat<T>;
    // Adding this rounds a number to an integer n, and leaves n + kBias in the lowest bits. Shifted
    // into the exponent field, those bits are the float 2^n.
    constexpr T kRounder = Format::kIntegers * 3 / 2 + Format::kBias;
    // ln 2 in two parts, the first with so few digits that n times it is exact. With FMA, float32
    // needs no split, because its ln 2 happens to be within 2e-9 of the true value.
    constexpr T kLn2High = 355.0 / 512;
    constexpr T kLn2Low = -2.1219444005469058e-4;

    x = max(x, Vec<T>(-Format::kBias * std::numbers::ln2_v<T>));  // a NaN first argument stays
    const Vec<T> rounded = fma(x, Vec<T>(std::numbers::log2e_v<T>), Vec<T>(kRounder));
    const Vec<T> n = rounded - kRounder;
    const Vec<T> r = kFused && sizeof(T) == 4
                         ? fma(n, Vec<T>(-std::numbers::ln2_v<T>), x)
                         : fnma(n, Vec<T>(kLn2Low), fnma(n, Vec<T>(kLn2High), x));
    power = xsimd::bitwise_cast<T>(xsimd::bitwise_cast<typename Format::Bits>(rounded)
                                   << Format::kMantissa);
    const auto taylor = [](int k) {  // 1 / (k + 2)!
      double factorial = 1;
      for (int i = 2; i <= k + 2; ++i) factorial *= i;
      return 1 / factorial;
    };
    fraction = fma(r * r, polynomial<sizeof(T) == 4 ? 6 : 12>(r, taylor), r);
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

// log((1 + s) / (1 - s)) for s in [0, 1/3], as the series of 2 atanh(s).
template <class T>
FASTCLS_INLINE Vec<T> log_ratio(Vec<T> s) {
  return s * polynomial<sizeof(T) == 4 ? 7 : 16>(s * s, [](int k) { return 2.0 / (2 * k + 1); });
}

// log(1 + x) for x in [0, 1].
template <class T>
FASTCLS_INLINE Vec<T> log1p_unit(Vec<T> x) {
  return log_ratio(x / (x + T(2)));
}

// log(1 + x) for a finite x >= 0. With 2^n the greatest power of two up to 1 + x, it is
// n ln 2 + log((1 + x) / 2^n).
template <class T>
FASTCLS_INLINE Vec<T> log1p_nonnegative(Vec<T> x) {
  using Format = FloatFormat<T>;
  const Vec<T> power = (x + T(1)) & Vec<T>(kInfinity<T>);  // the exponent's bits alone
  const Vec<T> biased = xsimd::bitwise_cast<T>(xsimd::bitwise_cast<typename Format::Bits>(power) >>
                                               Format::kMantissa);
  const Vec<T> n = (biased | Vec<T>(Format::kIntegers)) - (Format::kIntegers + Format::kBias);
  return fma(n, Vec<T>(std::numbers::ln2_v<T>),
             log_ratio((x - (power - T(1))) / (x + (power + T(1)))));
}

// The logistic function and its relatives, all from decay = exp(-|x|). None subtracts nearly equal
// numbers, so tiny results keep their precision.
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

// The standard normal distribution's density and its integral, from one exponential.
template <class T>
struct Normal {
  Vec<T> x, bell;

  FASTCLS_INLINE explicit Normal(Vec<T> x) : x(x), bell(exp_nonpositive(x * x * T(-0.5))) {}

  FASTCLS_INLINE Vec<T> density() const {
    return bell * (std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>);
  }
  // The cumulative distribution function. With bell = exp(-x^2 / 2),
  // the tail beyond |x| is bell / (|x| + 4) times a smooth function of (|x| - 4) / (|x| + 4).
  FASTCLS_INLINE Vec<T> below() const {
    const Vec<T> inverse = T(1) / (abs(x) + T(4));
    const Vec<T> smooth = polynomial<sizeof(T) == 4 ? kFloat.size() : kDouble.size()>(
        fnma(Vec<T>(8), inverse, Vec<T>(1)),
        [](int k) { return sizeof(T) == 4 ? kFloat.at(k) : kDouble.at(k); });
    const Vec<T> tail = bell * inverse * smooth;
    return select(x < T(0), tail, T(1) - tail);
  }

 private:
  // The coefficients of that smooth function, from mpmath.chebyfit. They hold until `bell`
  // underflows: for |x| up to 13.3 in float32, and 38 in float64.
  static constexpr std::array kFloat{
      0.7552851486754437,     -0.6078971766982542,   0.3871356964086041,
      -0.1865095598450673,    0.06042646540006865,   -0.007603281403919748,
      -0.0036567185625536428, 0.0016614587371285487, 0.00046082339527055025};
  static constexpr std::array kDouble{
      0.7552851304157515,      -0.6078966419718911,    0.38713740074220454,
      -0.18652185795976048,    0.060396574891379125,   -0.007540188963465008,
      -0.003479692374641556,   0.001630818410018451,   0.00013334436734421804,
      -0.00023109455264228926, -1.90844860964609e-06,  3.514283891422958e-05,
      7.167537523550296e-07,   -5.914620948969679e-06, -6.28104335436688e-07,
      1.0111968332067137e-06,  2.6598898626107206e-07, -1.4361571269879524e-07,
      -7.594009208185775e-08,  7.206397894804019e-09,  1.1935286353189915e-08,
      2.2592824649758354e-09};
};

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
  return select(weight == T(0) && !isnan(x), Vec<T>(0), weight * x);
}

}  // namespace fastcls::inline FASTCLS_ISA
