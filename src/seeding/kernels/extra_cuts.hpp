/// The arithmetic of the cuts on time, and of those that stand in for the phi bins and the field.
/// Like formulas.hpp, it serves the kernels and `explain`.
#pragma once

#include "seeding/kernels/formulas.hpp"

namespace dekko::seeding {

/// What a search kernel is compiled with.
enum class Variant {
  plain,    ///< Without the ExtraCuts.
  general,  ///< With them, and with means against long runs of equal values.
  strips,   ///< Likewise, and it places the points of each triplet on their strips.
};

// ---- Time ----

/// In mm and mm^2.
template <class F>
struct Time {
  F value, variance;
};

/// The variance of a point without a time. The product of two is still a float.
inline constexpr float unknown_time_variance = 1e17F;

DEKKO_INLINE Time<float> as_length(float t, float variance) {
  if (!core::is_finite(t)) return {0, unknown_time_variance};
  return {
      static_cast<float>(t * mm_per_ns),
      core::min(static_cast<float>(variance * (mm_per_ns * mm_per_ns)), +unknown_time_variance)};
}

/// A partner's time, carried to the middle at the speed of light, less the middle's own.
template <class F>
DEKKO_INLINE Time<F> lag_of(const Middle& m, Time<float> middle, const Position<F>& other,
                            Time<F> time, float side) {
  const F dx = other.x - m.at.x, dy = other.y - m.at.y, dz = other.z - m.at.z;
  return {(time.value - middle.value) - side * core::sqrt((dx * dx + dy * dy) + dz * dz),
          time.variance};
}

template <class F>
DEKKO_INLINE MaskOf<F> fails_doublet_time(const ExtraCuts& cuts, Time<float> middle, Time<F> lag) {
  return lag.value * lag.value > cuts.doublet_time_sigmas2 * (lag.variance + middle.variance);
}

/// The chi-square of three times about their weighted mean. As a fraction of their differences it
/// needs neither the mean nor a division.
template <class F>
struct TimeChi2 {
  DEKKO_INLINE TimeChi2(Time<F> bottom, Time<float> middle, Time<F> top)
      : numerator(top.variance * (bottom.value * bottom.value) +
                  bottom.variance * (top.value * top.value) +
                  middle.variance * ((bottom.value - top.value) * (bottom.value - top.value))),
        denominator(middle.variance * (bottom.variance + top.variance) +
                    bottom.variance * top.variance) {}

  DEKKO_INLINE MaskOf<F> exceeds(float limit) const { return numerator > limit * denominator; }

  F numerator, denominator;
};

// ---- Without phi bins ----

/// The turn from the bottom's chord to the top's, in the transverse plane.
template <class F>
struct Turn {
  DEKKO_INLINE Turn(const Doublet<F>& b, const Doublet<F>& t)
      : scaled_sine(b.u * t.v - b.v * t.u),
        scaled_cosine(-(b.u * t.u + b.v * t.v)),
        scale(b.inverse_length * t.inverse_length) {}

  /// Within half a turn of a helix, two chords differ by less than a right angle. A top across the
  /// beam line may lie on the same circle, but not ahead of the middle.
  DEKKO_INLINE MaskOf<F> goes_back() const { return scaled_cosine < 0.F; }

  /// Whether scattering at min-pt cannot explain it. Points have no variance in azimuth, so that of
  /// the kink in cot theta stands in.
  DEKKO_INLINE MaskOf<F> is_kink(const TripletCuts& cuts, F kink_error) const {
    return scaled_sine * scaled_sine > (cuts.scattering_min_pt + kink_error) * (scale * scale);
  }

  F scaled_sine, scaled_cosine, scale;
};

/// The squared diameter of the tightest circle on which a doublet can lie in a triplet.
template <class F>
DEKKO_INLINE F min_diameter2_of(const Cuts& cuts, const Offset<F>& offset) {
  if (!cuts.extra.straight) return F{} + cuts.triplet.min_diameter2;
  return 1.F / (cuts.triplet.scattering_min_pt * offset.inverse_length2);
}

// ---- Triplets ----

/// ACTS cuts on time between its two tests of the kink, so a pair that is out of time ends a window
/// only if it is kinked at min-pt.
template <class F>
DEKKO_INLINE void apply_extra_cuts(const Cuts& cuts, const Doublet<F>& bottom,
                                   const Doublet<F>& top, Time<F> bottom_lag, Time<float> middle,
                                   Time<F> top_lag, TripletVerdict<F>& verdict) {
  if (cuts.extra.triplet_time) {
    const MaskOf<F> in_time =
        !TimeChi2<F>(bottom_lag, middle, top_lag).exceeds(cuts.extra.triplet_time_chi2);
    verdict.kinked_at_measured_pt &= in_time;
    verdict.passes &= in_time;
  }
  if (!cuts.extra.unbinned) return;
  const Turn<F> turn(bottom, top);
  verdict.passes &= !turn.goes_back();
  if (cuts.extra.straight) verdict.passes &= !turn.is_kink(cuts.triplet, verdict.kink_error);
}

}  // namespace dekko::seeding
