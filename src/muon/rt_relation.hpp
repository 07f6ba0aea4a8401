#pragma once

#include "dekko/core/math.hpp"

namespace dekko::muon {

struct alignas(16) Drift {
  double radius;  ///< mm
  double speed;   ///< mm/ns
};

/// The drift radius as a Chebyshev series in the drift time, continued along its end tangents.
struct RtRelation {
  const double* coefficients;
  int terms;
  double low, high;  ///< ns

  /// By Clenshaw's recurrence and its derivative.
  DEKKO_INLINE Drift at(double time) const {
    const double scale = 2 / (high - low);
    const double inside = core::clamp(time, low, high);
    const double u = (inside - low) * scale - 1;
    double sum = 0, last_sum = 0, slope = 0, last_slope = 0;
    DEKKO_ROLLED
    for (int m = terms - 1; m > 0; --m) {
      const double next_sum = (coefficients[m] - last_sum) + 2 * u * sum;
      const double next_slope = (2 * sum - last_slope) + 2 * u * slope;
      last_sum = sum;
      last_slope = slope;
      sum = next_sum;
      slope = next_slope;
    }
    const double speed = ((sum - last_slope) + u * slope) * scale;
    return {(coefficients[0] - last_sum) + u * sum + speed * (time - inside), speed};
  }

  /// The inverse, within the range.
  DEKKO_INLINE double time_of(double radius) const {
    double early = low, late = high;
    DEKKO_ROLLED
    for (int step = 0; step < 40; ++step) {
      const double middle = (early + late) / 2;
      const bool too_early = at(middle).radius < radius;
      early = too_early ? middle : early;
      late = too_early ? late : middle;
    }
    return (early + late) / 2;
  }
};

}  // namespace dekko::muon
