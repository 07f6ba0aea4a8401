/// The verdict of `misses_interaction_point` without its divisions, for all but the few partners
/// that lie close to the cut.
///
/// That cut asks whether the line through the partner and an edge of the beam spot passes too far
/// from the origin of the conformal plane. The distance is a cross product over a length, and
/// neither needs a division once both are multiplied by length2. The product's sign tells whether
/// the partner lies beyond that edge.
#pragma once

#include "seeding/kernels/formulas.hpp"

namespace dekko::seeding {

class InteractionPointBound {
 public:
  using Floats = kernel::Floats;
  using Mask = kernel::Mask;

  DEKKO_INLINE InteractionPointBound(const TripletCuts& cuts, const Middle& m, float side)
      : beam_u_(m.u), beam_v_(cuts.impact_max * side * (m.u * m.u)) {
    const float diameter = core::sqrt(cuts.min_diameter2);
    cross_per_across_ = -diameter * beam_u_;
    cross_per_along_ = -diameter * beam_v_;
    // With s = length + edge length2, the scaled length is at most s. This test and the exact one
    // together err by less than `error` s, and so in the squares by error (2 + error) s^2.
    const float edge = core::abs(beam_u_) + core::abs(beam_v_);
    const float error = slack * (1 + diameter * edge);
    // Beyond these radii, the exact test may under- or overflow.
    const bool holds = (m.at.r > 1e-3F) & (m.at.r < 1e6F);
    doubt_per_length2_ = holds ? 2 * error * (2 + error) : +core::float_infinity;
    doubt_per_length4_ = doubt_per_length2_ * edge * edge;
  }

  struct Verdict {
    Mask misses;
    Mask is_sure;  ///< Never of a partner whose length2 is 0.
  };

  /// The Offset may be made Roughly.
  DEKKO_INLINE Verdict operator()(const Offset<Floats>& o) const {
    using namespace kernel;
    const Floats across = abs(o.across);
    const Floats du = approx_fma(o.length2, splat(-beam_u_), o.along);
    const Floats dv = approx_fma(o.length2, splat(beam_v_), across);
    const Floats cross = approx_fma(across, splat(cross_per_across_), o.along * cross_per_along_);
    const Floats excess = approx_fma(cross, abs(cross), -approx_fma(dv, dv, du * du));
    const Floats doubt =
        approx_fma(approx_fma(o.length2, splat(doubt_per_length4_), splat(doubt_per_length2_)),
                   o.length2, splat(1e-30F));
    // The exact test divides by du.
    const Mask is_sure = (du * du > doubt) & (abs(excess) > doubt);
    return {excess > 0.F, is_sure};
  }

 private:
  /// Three times the sum of all roundings.
  static constexpr float slack = 4e-6F;

  float beam_u_, beam_v_;
  float cross_per_across_, cross_per_along_;  ///< Times the diameter at min-pt.
  float doubt_per_length2_, doubt_per_length4_;
};

}  // namespace dekko::seeding
