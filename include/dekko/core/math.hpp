/// Elementary functions that give the same bits on every backend. They use only + - * /, sqrt and
/// floor, which IEEE 754 rounds alike everywhere; the libraries' versions differ in the last place.
/// tests/core/math_test.cpp measures the errors stated here.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "dekko/core/device.hpp"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    __FINITE_MATH_ONLY__
#error "dekko needs IEEE 754 arithmetic: link dekko::device, and put no fast-math flag after it"
#endif

namespace dekko::core {

inline constexpr double pi = 3.141592653589793;

template <class To, class From>
DEKKO_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

/// An integer that orders as the float does, and back.
DEKKO_INLINE int to_ordered(float x) {
  const int bits = bit_cast<int>(x);
  return bits ^ ((bits >> 31) & 0x7FFFFFFF);
}
DEKKO_INLINE float from_ordered(int key) {
  return bit_cast<float>(to_ordered(bit_cast<float>(key)));
}

/// Both return `b` if either argument is NaN. They work on scalars and on lanes.
template <class T>
DEKKO_INLINE T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
DEKKO_INLINE T max(T a, T b) {
  return a > b ? a : b;
}

/// NaN becomes `low`.
template <class T>
DEKKO_INLINE T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

template <class T>
DEKKO_INLINE T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

#if defined(__clang__) && !defined(__NVCC__)
// For CUDA, clang's sqrtf is an approximation.
DEKKO_INLINE float sqrt(float x) { return __builtin_sqrtf(x); }
#else
DEKKO_INLINE float sqrt(float x) { return ::sqrtf(x); }
#endif
DEKKO_INLINE double sqrt(double x) { return ::sqrt(x); }
DEKKO_INLINE float abs(float x) { return ::fabsf(x); }
DEKKO_INLINE double abs(double x) { return ::fabs(x); }
DEKKO_INLINE float floor(float x) { return ::floorf(x); }
DEKKO_INLINE double floor(double x) { return ::floor(x); }

inline constexpr float float_infinity = __builtin_huge_valf();
inline constexpr double double_infinity = __builtin_huge_val();

DEKKO_INLINE bool is_finite(float x) { return abs(x) < float_infinity; }
DEKKO_INLINE bool is_finite(double x) { return abs(x) < double_infinity; }

/// Rounds for storage. Processors disagree on a NaN's sign and payload, so all become one NaN.
DEKKO_INLINE float stored(double x) {
  return x == x ? static_cast<float>(x) : bit_cast<float>(0x7FC00000);
}

// A template on `Real` takes a double, or lanes of doubles that overload the next six functions.

DEKKO_INLINE double select(bool condition, double if_set, double otherwise) {
  return condition ? if_set : otherwise;
}
DEKKO_INLINE bool sign_bit(double x) { return bit_cast<std::int64_t>(x) < 0; }
DEKKO_INLINE double look_up(const double* table, double index) {
  return table[static_cast<int>(index)];
}
/// Of a positive, normal x = mantissa * 2^exponent, with the mantissa in [1, 2).
DEKKO_INLINE double exponent_of(double x) {
  return static_cast<int>(bit_cast<std::int64_t>(x) >> 52) - 1023;
}
DEKKO_INLINE double mantissa_of(double x) {
  return bit_cast<double>((bit_cast<std::int64_t>(x) & 0xFFFFFFFFFFFFF) | 0x3FF0000000000000);
}
/// For a whole n from -1022 to 1023.
DEKKO_INLINE double power_of_two(double n) {
  return bit_cast<double>(std::int64_t{static_cast<int>(n) + 1023} << 52);
}

/// c0 + x (c1 + x (c2 + ...)).
template <class Real>
DEKKO_INLINE double horner(Real /*x*/, double last) {
  return last;
}
template <class Real, class... Rest>
DEKKO_INLINE auto horner(Real x, double first, double second, Rest... rest) {
  return first + x * horner(x, second, rest...);
}

/// The angle of (x, y) for finite arguments, within 2 ulp. Signed zeros act as in C.
template <class Real>
DEKKO_INLINE Real angle_of(Real x, Real y) {
  const Real large = max(abs(x), abs(y));
  const Real small = min(abs(x), abs(y));
  // atan(small / large) = atan(pivot) + atan(t), with |t| <= 1/3 and an exact numerator.
  const auto is_flat = 3 * small <= large, is_moderate = 4 * small <= 3 * large;
  const Real pivot = select(is_flat, Real(0), select(is_moderate, Real(0.5), Real(1)));
  const Real base =
      select(is_flat, Real(0), select(is_moderate, Real(0.4636476090008061), Real(pi / 4)));
  const Real base_rest =
      select(is_flat, Real(0),
             select(is_moderate, Real(2.2698777452961687e-17), Real(3.061616997868383e-17)));
  const Real t = (small - pivot * large) / select(large == 0, Real(1), large + pivot * small);
  const Real z = t * t;
  const Real w = z * z;  // Taylor series, as two interleaved chains.
  const Real minus =
      horner(w, 1. / 3, 1. / 7, 1. / 11, 1. / 15, 1. / 19, 1. / 23, 1. / 27, 1. / 31);
  const Real plus = horner(w, 1. / 5, 1. / 9, 1. / 13, 1. / 17, 1. / 21, 1. / 25, 1. / 29, 1. / 33);
  const Real reduced = base + (t + (base_rest - t * (z * minus - w * plus)));
  constexpr double pi_rest = 1.2246467991473532e-16;
  const auto backward = sign_bit(x);
  const Real angle =
      select(abs(y) > abs(x), pi / 2 - (select(backward, -1 * reduced, reduced) - pi_rest / 2),
             select(backward, +pi - (reduced - pi_rest), reduced));
  return select(sign_bit(y), -1 * angle, angle);
}

/// The same, with the arguments in the order of C.
DEKKO_INLINE double atan2(double y, double x) { return angle_of(x, y); }

/// For |x| <= 1, within 3 ulp.
DEKKO_INLINE double asin(double x) { return atan2(x, sqrt((1 - x) * (1 + x))); }

/// ln 2 in two parts; the first times a small integer is exact.
inline constexpr double ln2_high = 6.93147180369123816490e-1;
inline constexpr double ln2_low = 1.90821492927058770002e-10;

/// ln(x * 2^shift) for a positive, normal x, within 1 ulp. This is fdlibm's method, operation for
/// operation, because reference programs that use it must be matched to the last bit.
template <class Real>
DEKKO_INLINE Real log_of_normal(Real x, double shift = 0) {
  const Real m = mantissa_of(x);
  const auto halved = m >= 0x1.6A09Cp0;
  const Real p = exponent_of(x) + select(halved, Real(shift + 1), Real(shift));
  const Real f = select(halved, 0.5 * m, m) - 1;
  const Real low = p * ln2_low;
  const Real s = f / (2 + f);
  const Real z = s * s;
  const Real w = z * z;
  const Real series =
      z * horner(w, 0.6666666666666735130, 0.2857142874366239149, 0.1818357216161805012,
                 0.1479819860511658591) +
      w * horner(w, 0.3999999999940941908, 0.2222219843214978396, 0.1531383769920937332);
  const Real h = 0.5 * f * f;
  Real c = s * (f - series) - low;
  c = select((m >= 0x1.6147Ap0) & (m < 0x1.6B852p0), h - (s * (h + series) + low), c);
  c = select((m < 0x1.00001p0) | (m >= 0x1.FFFFEp0), f * f * (0.5 - (1. / 3) * f) - low, c);
  return p * ln2_high - (c - f);
}

/// For positive, finite x, within 1 ulp.
DEKKO_INLINE double log(double x) {
  const bool subnormal = x < 0x1p-1022;
  return log_of_normal(subnormal ? x * 0x1p54 : x, subnormal ? -54 : 0);
}

/// For |x| <= 708, within 1.5 ulp.
template <class Real>
DEKKO_INLINE Real exp_in_range(Real x) {
  const Real n = floor(x * 1.4426950408889634 + 0.5);
  const Real r = (x - n * ln2_high) - n * ln2_low;
  const Real tail =
      horner(r, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
             1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  return (1 + (r + r * r * tail)) * power_of_two(n);
}

/// For |x| <= 708, within 1.5 ulp. Beyond, x is clamped.
DEKKO_INLINE double exp(double x) { return exp_in_range(clamp(x, -708., 708.)); }

/// cos(2 pi u) within 1e-15, for u in [0, 1]. The reduction is exact for multiples of 2^-53.
template <class Real>
DEKKO_INLINE Real cos_of_turns(Real u) {
  const Real x = (abs(u - 0.5) - 0.25) * (2 * pi);
  const Real z = x * x;
  return x + x * z *
                 horner(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                        1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000,
                        -1 / 121645100408832e3, 1 / 5109094217170944e4);
}

struct SinCos {
  double sin;
  double cos;
};

/// For |x| <= 1e6, within 2e-16.
DEKKO_INLINE SinCos sincos(double x) {
  const double n = floor(x * (2 / pi) + 0.5);
  // pi/2 in two parts; the first has 33 bits, so its product with n is exact.
  const double r = (x - n * 1.57079632673412561417) - n * 6.07710050650619224932e-11;
  const double z = r * r;
  const double s = r + r * z *
                           horner(z, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880, -1. / 39916800,
                                  1. / 6227020800, -1. / 1307674368000, 1. / 355687428096000);
  const double c = 1 + z * horner(z, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800,
                                  1. / 479001600, -1. / 87178291200, 1. / 20922789888000);
  const int quadrant = static_cast<int>(n) & 3;
  const SinCos turned = (quadrant & 1) != 0 ? SinCos{c, -s} : SinCos{s, c};
  return (quadrant & 2) != 0 ? SinCos{-turned.sin, -turned.cos} : turned;
}

}  // namespace dekko::core
