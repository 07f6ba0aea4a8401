/// From charge to a code, in float64. `Real` is a double or lanes of them.
#pragma once

#include "kernel/lanes.hpp"

namespace dekko::sensor {

/// The nearest integer, with ties towards +infinity. floor(x + 0.5) would round twice.
template <class Real>
DEKKO_INLINE Real round_half_up(Real x) {
  const Real whole = core::floor(x);
  return core::select(x - whole >= 0.5, whole + 1, whole);
}

template <class Real>
struct Conversion {
  using Truth = decltype(Real{} < Real{});

  Real signal;  ///< Before the pre-ADC limit.
  Real level;   ///< In codes, before rounding.
  Real code;
  Truth full_well, pre_adc, white, below_zero;
};

/// A limit that is not set is infinite.
struct Converter {
  double full_well;
  double pre_adc_limit;
  double gain;
  double black_level;
  double white_level;  ///< In counting mode, the count limit.
  double top_code;
  double digital_gain;  ///< 0 if there is none.
  int knots;
  Span<const double> knot_codes;
  Span<const double> knot_offsets;
  /// For the guard: by how much an error in the signal, or in the level, may move the level.
  double level_per_electron;
  double level_per_code;

  /// Whether there is only gain and black level to apply.
  DEKKO_INLINE bool is_linear() const {
    return knots == 0 && digital_gain == 0 && !core::is_finite(pre_adc_limit);
  }

  template <class Real>
  DEKKO_INLINE Real non_linearity(Real level) const {
    Real knot = 0;
    DEKKO_ROLLED
    for (int span = knots - 1; span > 1; span -= span / 2) {
      const int half = span / 2;
      knot = core::select(core::look_up(knot_codes + half, knot) <= level, knot + half, knot);
    }
    const Real code = core::look_up(knot_codes, knot);
    const Real offset = core::look_up(knot_offsets, knot);
    const Real between = offset + (level - code) / (core::look_up(knot_codes + 1, knot) - code) *
                                      (core::look_up(knot_offsets + 1, knot) - offset);
    return core::select(level <= 0, Real(knot_offsets[0]),
                        core::select(level >= top_code, Real(knot_offsets[knots - 1]), between));
  }

  template <class Real>
  DEKKO_INLINE Conversion<Real> convert(Real charge, Real noise, Real offset) const {
    return convert(charge, noise, offset, gain, black_level);
  }

  /// With the sites' own gains and black levels.
  template <class Real, class Own>
  DEKKO_INLINE Conversion<Real> convert(Real charge, Real noise, Real offset, Own own_gain,
                                        Own black) const {
    const Real signal = core::min(charge, Real(full_well)) + noise + offset;
    Real level = core::min(signal, Real(pre_adc_limit)) / own_gain + black;
    if (knots > 0) level = level + non_linearity(level);
    Real code = round_half_up(level);
    if (digital_gain > 0) {
      code = core::clamp(code, Real(0), Real(top_code));
      code = round_half_up((code - black) * digital_gain + black);
    }
    return {signal,
            level,
            core::clamp(code, Real(0), Real(white_level)),
            charge > full_well,
            signal > pre_adc_limit,
            code >= white_level,
            code < 0};
  }
};

}  // namespace dekko::sensor
