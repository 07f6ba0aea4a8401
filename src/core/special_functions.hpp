/// Hyperbolic and error functions with the same bits on every backend, built on math.hpp.
/// tests/topo/primitives_test.cpp measures the errors stated here.
#pragma once

#include "dekko/core/math.hpp"

namespace dekko::core {

/// For |x| <= 708, within 5e-16 relative.
DEKKO_INLINE double cosh(double x) {
  const double rising = exp(abs(x));
  return (rising + 1 / rising) / 2;
}

/// For |x| <= 708, within 1e-15 relative.
DEKKO_INLINE double sinh(double x) {
  if (abs(x) < 0.5) {
    return x * horner(x * x, 1., 1. / 6, 1. / 120, 1. / 5040, 1. / 362880, 1. / 39916800,
                      1. / 6227020800, 1. / 1307674368000);
  }
  const double rising = exp(x);
  return (rising - 1 / rising) / 2;
}

/// For |x| <= 1e150, within 1e-15 of the larger of 1 and the result.
DEKKO_INLINE double asinh(double x) {
  const double size = log(abs(x) + sqrt(x * x + 1));
  return x < 0 ? -size : size;
}

inline constexpr double two_over_root_pi = 1.1283791670955126;

/// erf(x) for |x| <= 0.5, by its Taylor series.
template <class Real>
DEKKO_INLINE Real erf_near_zero(Real x) {
  return two_over_root_pi * x *
         horner(x * x, 1., -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320, 1. / 9360, -1. / 75600,
                1. / 685440, -1. / 6894720, 1. / 76204800, -1. / 918086400);
}

/// erfc(x) exp(x^2) for 0.5 <= x <= 6.5: a Chebyshev fit in (x - 3) / (x + 3).
template <class Real>
DEKKO_INLINE Real scaled_erfc(Real x) {
  const Real scale = 1 / (x + 3);
  const Real u = (x - 3) * scale;
  const Real even = horner(u * u, 1.0740069070883398, 0.5902283571041016, 0.11952776128729847,
                           -0.001212416626986063, -0.0005483097096403027, 0.00010756185409584657,
                           -1.7473866980268393e-05, 2.776850366612683e-06, -3.99740267201294e-07,
                           -5.474888367733756e-08);
  const Real odd = horner(u * u, -0.8833944531698836, -0.3104672619005654, -0.026827234624481184,
                          0.00303406199936318, -0.0002767778196220552, 3.0398292491128888e-05,
                          -4.754246315848036e-06, 1.0336573293191792e-06, -3.0270227131861855e-07);
  return (even + u * odd) * scale;
}

/// For any x but NaN, within 1e-15 relative. It has no branch, and so serves lanes.
template <class Real>
DEKKO_INLINE Real erf(Real x) {
  const Real size = min(abs(x), Real(6.5));
  const Real value = select(size < 0.5, erf_near_zero(size),
                            1 - exp_in_range(0 - size * size) * scaled_erfc(size));
  return select(x < 0, 0 - value, value);
}

/// For y >= 0, within 1e-14 relative. Infinite unless |y| < 1.
template <class Real>
DEKKO_INLINE Real inverse_erf(Real any_y) {
  const auto is_finite = abs(any_y) < 1;
  const Real y = select(is_finite, any_y, Real(0.5));
  // A Chebyshev fit, good to 7e-5, and one step of fourth order.
  const Real t = sqrt(max(0 - log_of_normal((1 - y) * (1 + y)), Real(0))) - 3;
  const Real x = y * horner(t, 2.832984247, 1.001378007, 0.00941142509, -0.006385208553,
                            0.005609099594, -0.005154464308, 0.00173534464, 0.0007606223403,
                            -0.0005221725279, -4.911257533e-05, 6.357760151e-05, 1.11321767e-06,
                            -3.852753886e-06, 8.549947288e-09, 9.518326021e-08);
  const Real growth = exp_in_range(x * x);
  const Real miss =
      select(x < 0.5, (y - erf_near_zero(x)) * growth, scaled_erfc(x) - (1 - y) * growth);
  const Real step = miss / two_over_root_pi;
  return select(is_finite, x + step * (1 + step * (x + step * ((4 * x * x + 1) / 3))),
                Real(double_infinity));
}

}  // namespace dekko::core
