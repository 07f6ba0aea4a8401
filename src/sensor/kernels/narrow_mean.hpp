/// A mean that is a float32 value times a scale, for attempts that need no float64.
#pragma once

#include <cstdint>

#include "kernel/lanes.hpp"

namespace dekko::sensor {

struct NarrowScale {
  /// Whether both parts, and the values at the limits, are far from under- and overflow.
  static bool can_hold(double scale) { return scale > 0x1p-60 && scale < 0x1p60; }

  /// For large means from `lowest` on and below `limit`.
  static NarrowScale of(double scale, double lowest, double limit) {
    if (!can_hold(scale)) return {};
    const auto least_value_for = [scale](double mean) {
      auto bits = core::bit_cast<std::uint32_t>(static_cast<float>(mean / scale)) - 1;
      while (core::bit_cast<float>(bits) * scale < mean) ++bits;
      return bits;
    };
    const auto high = static_cast<float>(scale);
    return {high, static_cast<float>(scale - high), least_value_for(lowest),
            least_value_for(limit) - least_value_for(lowest)};
  }

  float high, low;  ///< Their sum is within 2^-48 of the scale, relative.
  /// The values whose means are large in float64: the bits of the least, and their number.
  std::uint32_t least_large, large_values;
};

struct NarrowMean {
  DEKKO_INLINE kernel::Mask is_large() const {
    return core::bit_cast<kernel::Words>(value) - scale.least_large < scale.large_values;
  }

  /// Of a large mean: the nearest whole number, but for the rounding of float32.
  DEKKO_INLINE kernel::Ints whole() const {
    return kernel::to_int(times(scale.high, kernel::splat(0.5F)));
  }
  /// Within 2^-24 + 2^-46 mean, if `approx_fma` is fused, as it is on a GPU.
  DEKKO_INLINE kernel::Floats less(kernel::Ints whole) const {
    return times(scale.low, times(scale.high, -kernel::to_float(whole)));
  }

  DEKKO_INLINE kernel::Floats times(float factor, kernel::Floats plus) const {
    return kernel::approx_fma(value, kernel::splat(factor), plus);
  }

  kernel::Floats value;
  NarrowScale scale;
};

}  // namespace dekko::sensor
