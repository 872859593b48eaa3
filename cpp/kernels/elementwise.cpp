#include "kernels/elementwise.h"

#include <cmath>

#include "core/kernel.h"
#include "kernels/extremes.h"

namespace fastcls {
namespace {

// std::fmod. A fused a - q b is exact while q is, and the division may only round q one too far.
template <class T>
FASTCLS_INLINE Vec<T> truncated_remainder(Vec<T> a, Vec<T> b) {
  const Vec<T> size = abs(a), unit = abs(b), quotient = trunc(size / unit);
  if (kFused && none(quotient >= FloatFormat<T>::kIntegers || unit == kInfinity<T>)) {
    const Vec<T> rest = fma(-quotient, unit, size);
    return copysign(select(rest < T(0), rest + unit, rest), a);
  }
  std::array<T, kLanes<T>> left, right;
  a.store_unaligned(left.data());
  b.store_unaligned(right.data());
  for (Index i = 0; i < kLanes<T>; ++i) left[i] = std::fmod(left[i], right[i]);
  return Vec<T>::load_unaligned(left.data());
}

// Python's a % b and a // b.
template <class T>
struct FlooredDivision {
  Vec<T> remainder, quotient;

  FASTCLS_INLINE FlooredDivision(Vec<T> a, Vec<T> b) {
    const Vec<T> rest = truncated_remainder<T>(a, b), ratio = a / b;
    const auto past = rest != T(0) && ((rest < T(0)) ^ (b < T(0)));
    const Vec<T> whole = (a - rest) / b - select(past, Vec<T>(1), Vec<T>(0)), low = floor(whole);
    remainder = select(past, rest + b, rest);
    quotient = select(whole - low > T(0.5), low + T(1), low);
    quotient = select(b == T(0), ratio, copysign(quotient, ratio));
  }
};

// xsimd's exp and expm1 overflow a little early, and give no subnormal results. Beyond this limit,
// exp(x) is therefore the square of exp(x / 2).
template <class T>
constexpr T kExpLimit = (FloatFormat<T>::kBias - 2) * std::numbers::ln2_v<T>;

template <class T>
FASTCLS_INLINE Vec<T> full_range_exp(Vec<T> x) {
  const auto extreme = abs(x) > kExpLimit<T>;
  const Vec<T> y = exp(select(extreme, x * T(0.5), x));
  return y * select(extreme, y, Vec<T>(1));
}

template <class T>
FASTCLS_INLINE Vec<T> full_range_expm1(Vec<T> x) {
  const auto huge = x > kExpLimit<T>;
  const Vec<T> y = expm1(select(huge, x * T(0.5), x));
  return copysign(y * select(huge, y, Vec<T>(1)), x);
}

// xsimd's logarithms are wrong for a subnormal float64, so that is scaled by a power of two first.
template <class T, class Log>
FASTCLS_INLINE Vec<T> full_range_log(Vec<T> x, Log log, double log_of_two) {
  if constexpr (std::is_same_v<T, float>) {
    return log(x);
  } else {
    const auto tiny = abs(x) < std::numeric_limits<T>::min();
    return log(x * select(tiny, Vec<T>(0x1p54), Vec<T>(1))) -
           select(tiny, Vec<T>(54 * log_of_two), Vec<T>(0));
  }
}

template <class T>
FASTCLS_INLINE Vec<T> natural_log(Vec<T> x) {
  return full_range_log(x, [](Vec<T> y) { return log(y); }, std::numbers::ln2);
}

template <class T, class Function, int... i>
FASTCLS_FLATTEN void evaluate_tile(const Tile& given, std::integer_sequence<int, i...>) {
  const Tile tile = given;  // which no store can change
  for (Index r = 0; r < tile.rows.size; ++r) {
    T* out = tile.row<T>(0, r);
    const std::array in{tile.row<const T>(i + 1, r)...};
    const std::array repeats{(tile.cols.steps[i + 1] == 0)...};
    const std::array first{Vec<T>(*in[i])...};
    for_vectors<T>(tile.cols.size, [=](auto at) {
      at.store(out, Function{}((repeats[i] ? first[i] : at.load(in[i]))...));
    });
  }
}

struct TileFunction {
  void (*run)(const Tile&);
  Nanoseconds per_vector;
};

template <class T>
TileFunction tile_function(Formula formula) {
  using V = Vec<T>;
  constexpr Nanoseconds kCheap = 1, kCostly = 4;
  const auto of = []<class F>(Nanoseconds cost, F) {
    constexpr int kOperands = std::is_invocable_v<F, V>         ? 1
                              : std::is_invocable_v<F, V, V>    ? 2
                              : std::is_invocable_v<F, V, V, V> ? 3
                                                                : 4;
    return TileFunction{[](const Tile& tile) {
                          evaluate_tile<T, F>(tile, std::make_integer_sequence<int, kOperands>{});
                        },
                        cost};
  };
  switch (formula) {
    case Formula::add: return of(kCheap, std::plus<V>());
    case Formula::subtract: return of(kCheap, std::minus<V>());
    case Formula::multiply: return of(kCheap, std::multiplies<V>());
    case Formula::divide: return of(kCheap, std::divides<V>());
    case Formula::chain: return of(kCheap, [](V a, V b) { return select(b == T(0), V(0), a * b); });
    case Formula::chain_divide:
      return of(kCheap, [](V a, V b) { return select(a == T(0), V(0), a / b); });
    case Formula::maximum: return of(kCheap, Greater<T>());
    case Formula::minimum: return of(kCheap, Lesser<T>());
    case Formula::remainder:
      return of(kCostly, [](V a, V b) { return FlooredDivision<T>(a, b).remainder; });
    case Formula::floor_divide:
      return of(kCostly, [](V a, V b) { return FlooredDivision<T>(a, b).quotient; });
    case Formula::trunc_divide:
      return of(kCheap, [](V a, V b) { return copysign(trunc(a / b), a / b); });
    case Formula::heaviside:
      return of(kCheap, [](V a, V b) {
        return select(a > T(0), V(1), select(a < T(0), V(0), select(a == T(0), b, a)));
      });
    case Formula::ties:
      return of(kCheap, [](V a, V b) { return select(a == b || isnan(a), V(1), V(0)); });
    case Formula::prelu: return of(kCheap, [](V a, V b) { return select(a > T(0), a, a * b); });
    case Formula::absolute: return of(kCheap, [](V a) { return abs(a); });
    // On AVX-512, xsimd's -a is 0 - a, which leaves 0 positive.
    case Formula::negative: return of(kCheap, [](V a) { return a ^ V(T(-0.0)); });
    case Formula::sign:
      return of(kCheap, [](V a) { return select(abs(a) > T(0), copysign(V(1), a), abs(a)); });
    // SSE2 rounds by way of integers, which have no minus zero.
    case Formula::floor: return of(kCheap, [](V a) { return copysign(floor(a), a); });
    case Formula::ceil: return of(kCheap, [](V a) { return copysign(ceil(a), a); });
    case Formula::trunc: return of(kCheap, [](V a) { return copysign(trunc(a), a); });
    case Formula::rint: return of(kCheap, [](V a) { return copysign(nearbyint(a), a); });
    case Formula::sqrt: return of(kCostly, [](V a) { return sqrt(a); });
    case Formula::rsqrt: return of(kCostly, [](V a) { return T(1) / sqrt(a); });
    case Formula::reciprocal: return of(kCheap, [](V a) { return T(1) / a; });
    case Formula::cube: return of(kCheap, [](V a) { return a * a * a; });
    case Formula::exp: return of(kCostly, [](V a) { return full_range_exp(a); });
    case Formula::expm1: return of(kCostly, [](V a) { return full_range_expm1(a); });
    case Formula::log: return of(kCostly, [](V a) { return natural_log(a); });
    case Formula::log2:
      return of(kCostly, [](V a) { return full_range_log(a, [](V y) { return log2(y); }, 1); });
    case Formula::log10:
      return of(kCostly, [](V a) {
        return full_range_log(
            a, [](V y) { return log10(y); }, std::numbers::ln2 * std::numbers::log10e);
      });
    case Formula::log1p: return of(kCostly, [](V a) { return copysign(log1p(a), a); });
    case Formula::logit: return of(kCostly, [](V a) { return natural_log(a / (T(1) - a)); });
    case Formula::logit_slope: return of(kCheap, [](V a) { return T(1) / (a * (T(1) - a)); });
    case Formula::add_scaled: return of(kCheap, [](V a, V b, V c) { return fma(b, c, a); });
    case Formula::lerp:  // from the nearer end, so that both are exact
      return of(kCheap, [](V a, V b, V c) {
        const auto near = abs(c) < T(0.5);
        return fma(select(near, c, c - T(1)), b - a, select(near, a, b));
      });
    case Formula::clamp:
      return of(kCheap, [](V a, V b, V c) { return Lesser<T>()(Greater<T>()(a, b), c); });
    case Formula::within:
      return of(kCheap, [](V a, V b, V c) { return select(a >= b && a <= c, V(1), V(0)); });
    case Formula::addcmul: return of(kCheap, [](V a, V b, V c, V d) { return a + d * b * c; });
    case Formula::addcdiv: return of(kCheap, [](V a, V b, V c, V d) { return a + d * b / c; });
    case Formula::nan_to_num: break;
  }
  return of(kCheap, [](V a, V b, V c, V d) {
    return select(isnan(a), b, select(isinf(a), select(a > T(0), c, d), a));
  });
}

template <class T>
void compute(const Evaluate<T>& job) {
  const TileFunction function = tile_function<T>(job.formula);
  for_tiles(job.walk, function.per_vector / kLanes<T>, Tile::kSize, function.run);
}

void compute(const ForeignLoop& job) {
  // NumPy lists the output last.
  const auto reordered = [&](auto items) {
    std::rotate(items.begin(), items.begin() + 1, items.begin() + 1 + job.operands);
    return items;
  };
  for_tiles(job.walk, job.per_element, Tile::kSize, [&](const Tile& tile) {
    const std::ptrdiff_t size = tile.cols.size;
    const auto steps = reordered(tile.cols.steps);
    for (Index r = 0; r < tile.rows.size; ++r)
      job.loop(reordered(tile.rows.moved(tile.starts, r)).data(), &size, steps.data(), job.data);
  });
}

// A plain loop that the compiler vectorises, since the mask's lanes are narrower than the values'.
template <class Bits>
void select_tile(const Tile tile, auto mask_step, auto a_step, auto b_step) {
  for (Index r = 0; r < tile.rows.size; ++r) {
    const auto* mask = tile.row<const std::uint8_t>(1, r);
    const Bits *a = tile.row<Bits>(2, r), *b = tile.row<Bits>(3, r);
    Bits* out = tile.row<Bits>(0, r);
#pragma omp simd
    for (Index c = 0; c < tile.cols.size; ++c) {
      const Bits yes = a[c * a_step], no = b[c * b_step];
      out[c] = mask[c * mask_step] != 0 ? yes : no;
    }
  }
}

void compute(const Select& job) {
  const auto& steps = job.walk.axes[0].steps;
  const Index mask = steps[1], a = steps[2] / job.item_bytes, b = steps[3] / job.item_bytes;
  with_bits(job.item_bytes, [&]<class Bits>(Bits) {
    for_tiles(job.walk, 0.02 * sizeof(Bits), Tile::kSize, [&](const Tile& tile) {
      unroll<8>([&](auto moving) {
        constexpr std::integral_constant<Index, moving / 4> kMask;
        constexpr std::integral_constant<Index, moving / 2 % 2> kA;
        constexpr std::integral_constant<Index, moving % 2> kB;
        if (mask == kMask && a == kA && b == kB) select_tile<Bits>(tile, kMask, kA, kB);
      });
    });
  });
}

}  // namespace

FASTCLS_FLOAT_KERNEL(Evaluate)
FASTCLS_KERNEL(ForeignLoop)
FASTCLS_KERNEL(Select)

}  // namespace fastcls
