/// The arithmetic of seeding, shared by the kernels (F = Floats) and by `explain` (F = float).
/// Every operation and bracket is as in ACTS: reordering one changes the last bits of the weights.
#pragma once

#include "kernel/lanes.hpp"
#include "seeding/cuts.hpp"

namespace dekko::seeding {

/// Relative to the beam line.
template <class F>
struct Position {
  F x, y, z, r;
};

/// Bin numbers are floats so that one load fetches all four.
template <class F>
struct Detail {
  F variance_r, variance_z;
  F phi_bin;  ///< Negative for a point that is not accepted.
  F z_bin;
};

template <class F>
using MaskOf = decltype(F{} < F{});

/// Mask logic that gives a bool for bools, where the built-in operators give an int.
template <class M, class... Rest>
DEKKO_INLINE M all_of(M first, Rest... rest) {
  return (first & ... & rest);
}

// ---- Points ----

DEKKO_INLINE Position<float> beam_frame(const GridCuts& cuts, float x, float y, float z) {
  x -= cuts.beam_x;
  y -= cuts.beam_y;
  return {x, y, z, core::sqrt(x * x + y * y)};
}

DEKKO_INLINE float azimuth(const Position<float>& p) {
  return static_cast<float>(core::atan2(p.y, p.x));
}

DEKKO_INLINE bool fails_itk_fast_cut(const Position<float>& p) {
  return (core::abs(p.z) > 200 && p.r < 45) || core::abs(p.z) - 150 > 27.2899F * p.r;
}

DEKKO_INLINE int phi_bin_of(const GridCuts& cuts, float phi) {
  const int bin = static_cast<int>((double{phi} - double{cuts.phi.low}) / cuts.phi_bin_width);
  return bin < cuts.phi_bins ? bin : 0;
}

DEKKO_INLINE int z_bin_of(Span<const ZBin> bins, int count, float z) {
  int first = 0;
  DEKKO_ROLLED
  while (count > 1) {
    const int half = count / 2;
    first += bins[first + half].lower_edge <= z ? half : 0;
    count -= half;
  }
  return first;
}

/// `event_r` holds the extreme radii of the event's accepted points.
DEKKO_INLINE Interval middle_radii(const GridCuts& cuts, const ZBin& bin, Interval event_r) {
  if (!cuts.variable_middle_range) return bin.middle_r;
  return {2 * core::floor(event_r.low / 2) + cuts.inner_margin,
          2 * core::floor(event_r.high / 2) - cuts.outer_margin};
}

template <class F>
DEKKO_INLINE MaskOf<F> are_phi_neighbors(const GridCuts& cuts, float middle_bin, F other_bin) {
  const F apart = core::abs(other_bin - middle_bin);
  return core::min(apart, static_cast<float>(cuts.phi_bins) - apart) <=
         static_cast<float>(cuts.phi_neighbors);
}

// ---- Doublets ----

/// The origin and axes of the conformal plane.
struct Middle {
  DEKKO_INLINE Middle(const Position<float>& position, const Detail<float>& detail)
      : at(position), detail(detail), u(-1 / at.r), cos(-at.x * u), sin(-at.y * u) {}

  Position<float> at;
  Detail<float> detail;
  float u;  ///< Of the beam line.
  float cos, sin;
};

/// Multiplying by these turns "other minus middle" into "outer minus inner", exactly.
inline constexpr float top_side = 1;
inline constexpr float bottom_side = -1;

template <class F>
DEKKO_INLINE MaskOf<F> meets_collision_region(const DoubletCuts& cuts, const Middle& m, F delta_r,
                                              F delta_z) {
  const F scaled_origin = m.at.z * delta_r - m.at.r * delta_z;
  return all_of(scaled_origin >= cuts.collision_region.low * delta_r,
                scaled_origin <= cuts.collision_region.high * delta_r);
}

template <class F>
DEKKO_INLINE MaskOf<F> within_cot_theta(const DoubletCuts& cuts, F delta_r, F delta_z) {
  return core::abs(delta_z) <= cuts.cot_theta_max * delta_r;
}

/// A partner in the conformal plane, where circles through the middle are lines.
template <class F>
struct Doublet {
  F cot_theta;
  F error;  ///< Variance of cot_theta.
  F u, v;
  F inverse_length;
};

/// Of an Offset that is made `Roughly`: relative for cot theta and the inverse length, and for u
/// and v in units of the inverse length.
inline constexpr float rough_error = 2e-6F;
struct Roughly {};

/// A partner in the middle's frame. The compiler drops whatever a caller does not use.
template <class F>
struct Offset {
  template <class Side>
  DEKKO_INLINE Offset(const Middle& m, const Position<F>& other, Side side) {
    const F dx = other.x - m.at.x;
    const F dy = other.y - m.at.y;
    along = dx * m.cos + dy * m.sin;
    across = dy * m.cos - dx * m.sin;
    length2 = dx * dx + dy * dy;
    inverse_length2 = 1.F / length2;
    inverse_length = core::sqrt(inverse_length2);
    cot_theta = ((other.z - m.at.z) * side) * inverse_length;
  }

  /// Without the division and the root. Where `rough_error` does not hold, the inverse length or
  /// cot theta is above 1e18, or NaN.
  DEKKO_INLINE Offset(Roughly /*tag*/, const Middle& m, const Position<F>& other, float side) {
    using kernel::approx_fma, kernel::splat;
    const F dx = other.x - m.at.x;
    const F dy = other.y - m.at.y;
    along = approx_fma(dx, splat(m.cos), dy * m.sin);
    across = approx_fma(dy, splat(m.cos), -dx * m.sin);
    length2 = approx_fma(dx, dx, dy * dy);
    inverse_length = kernel::approx_inverse_sqrt(length2);
    inverse_length2 = inverse_length * inverse_length;
    cot_theta = ((other.z - m.at.z) * side) * inverse_length;
  }

  DEKKO_INLINE F u() const { return along * inverse_length2; }
  DEKKO_INLINE F v() const { return across * inverse_length2; }

  F along, across, length2, inverse_length2, inverse_length, cot_theta;
};

template <class F>
DEKKO_INLINE F cot_theta_error(const Middle& m, const Detail<F>& other, F inverse_length2,
                               F cot_theta) {
  return inverse_length2 * ((m.detail.variance_z + other.variance_z) +
                            (cot_theta * cot_theta) * (m.detail.variance_r + other.variance_r));
}

template <class F>
DEKKO_INLINE Doublet<F> make_doublet(const Middle& m, const Position<F>& other,
                                     const Detail<F>& detail, float side) {
  const Offset<F> o(m, other, side);
  return {o.cot_theta, cot_theta_error(m, detail, o.inverse_length2, o.cot_theta), o.u(), o.v(),
          o.inverse_length};
}

/// Whether even the straightest track within impact-max through both points is below min-pt.
template <class F, class Diameter>
DEKKO_INLINE MaskOf<F> misses_interaction_point(const TripletCuts& cuts, const Middle& m,
                                                const Offset<F>& o, F side,
                                                Diameter min_diameter2) {
  const F impact = cuts.impact_max * side;
  const F beam_v = impact * (m.u * m.u);
  const F edge_v = core::select(o.across > 0.F, -beam_v, beam_v);
  const F slope = (o.v() - edge_v) / (o.u() - m.u);
  const F intercept = edge_v - slope * m.u;
  return all_of(core::abs(m.at.r * o.across) > impact * o.along,
                (intercept * intercept) * min_diameter2 > 1.F + slope * slope);
}

template <class F>
DEKKO_INLINE MaskOf<F> fails_itk_fast_bottom_cut(F r, F cot_theta) {
  return all_of(r<45.F, core::abs(cot_theta)> 1.5F);
}

DEKKO_INLINE float z_vertex(const Position<float>& middle, float bottom_cot_theta) {
  return middle.z - middle.r * bottom_cot_theta;
}

// ---- Triplets ----

/// The line v = intercept + slope u through a bottom and a top.
template <class F>
struct Circle {
  DEKKO_INLINE Circle(F bottom_u, F bottom_v, F top_u, F top_v)
      : slope((top_v - bottom_v) / (top_u - bottom_u)),
        norm2(1.F + slope * slope),
        intercept(bottom_v - slope * bottom_u) {}

  template <class Radius>
  DEKKO_INLINE F impact(Radius middle_r) const {
    return core::abs((slope - intercept * middle_r) * middle_r);
  }
  /// The signed inverse diameter.
  DEKKO_INLINE F curvature() const { return intercept / core::sqrt(norm2); }

  F slope, norm2, intercept;
};

/// Tells in five operations that a bottom and a top are below min-pt. It errs only the other way.
///
/// A line's distance from the origin is its curvature. So the lines through the bottom that are
/// stiff enough lie between its two tangents to the circle of the largest curvature.
struct StiffnessBound {
  using Floats = kernel::Floats;

  /// `inverse_length` is at least the bottom's and each top's.
  DEKKO_INLINE static StiffnessBound of(const TripletCuts& cuts, Floats u, Floats v,
                                        Floats inverse_length) {
    using namespace kernel;
    constexpr float slack = 1e-5F;  // About a hundred times the rounding of the exact test.
    const Floats largest = cuts.max_curvature + inverse_length;
    const Floats curvature = approx_fma(largest, splat(+slack), splat(cuts.max_curvature + 1e-9F));
    const Floats curvature2 = curvature * curvature, outside = approx_fma(u, u, -curvature2);
    // Within these limits no tangent is steep, and the exact test's circle cannot overflow.
    const Mask holds = (largest < 1e3F) & (outside > 0.25F * curvature2);
    const Floats scale = approx_quotient(splat(1.F), outside);
    const Floats slope = u * v * scale,
                 spread = curvature * approx_sqrt(approx_fma(v, v, outside)) * scale;
    return {u, v, blend(holds, slope, Floats{}),
            blend(holds, approx_fma(abs(slope) + spread, splat(+slack), spread),
                  splat(float_infinity))};
  }

  DEKKO_INLINE kernel::Mask rules_out(Floats top_u, Floats top_v) const {
    const Floats du = top_u - u;
    return core::abs(kernel::approx_fma(slope, du, v - top_v)) > core::abs(spread * du);
  }

  /// For doublets that are made Roughly, with `margin_for` their inverse length.
  DEKKO_INLINE kernel::Mask rules_out(Floats top_u, Floats top_v, Floats margin) const {
    using kernel::approx_fma;
    const Floats du = top_u - u;
    return core::abs(approx_fma(slope, du, v - top_v)) > approx_fma(spread, core::abs(du), margin);
  }
  /// It covers the error of the top's place relative to the bottom. The slack covers the rest.
  DEKKO_INLINE Floats margin_for(float inverse_length) const {
    const Floats error = kernel::splat(2 * rough_error * inverse_length);
    return kernel::approx_fma(core::abs(slope) + spread, error, error);
  }

  Floats u, v;
  Floats slope, spread;  ///< The tangents have their sum and their difference as slopes.
};

/// The variance of a kink. `errors` is the sum of both doublets'.
template <class F, class Top>
DEKKO_INLINE F kink_error(const Middle& m, F errors, F cot_theta_product, F bottom_inverse_length,
                          Top top_inverse_length) {
  return errors + 2.F * (cot_theta_product * m.detail.variance_r + m.detail.variance_z) *
                      bottom_inverse_length * top_inverse_length;
}

template <class F>
DEKKO_INLINE F inverse_sin2(F cot_theta) {
  return 1.F + cot_theta * cot_theta;
}

template <class F>
struct TripletVerdict {
  MaskOf<F> kinked_at_min_pt;       ///< Ends the window of tops.
  MaskOf<F> below_min_pt;           ///< Also if the circle is undefined.
  MaskOf<F> kinked_at_measured_pt;  ///< Ends it too. Set only if neither of the above is.
  MaskOf<F> passes;
  F kink_error;
};

/// The squared kinks that scattering allows at a bottom's slope, as in TripletCuts.
template <class F>
struct Scattering {
  DEKKO_INLINE Scattering(const TripletCuts& cuts, F cot_theta)
      : at_min_pt(cuts.scattering_min_pt * inverse_sin2(cot_theta)),
        measured(inverse_sin2(cot_theta) * cuts.scattering_measured) {}

  F at_min_pt, measured;
};

/// `error` is the variance of the kink.
template <class F, class Radius>
DEKKO_INLINE TripletVerdict<F> judge(const TripletCuts& cuts, const Scattering<F>& scattering,
                                     F error, const Doublet<F>& bottom, const Doublet<F>& top,
                                     Radius middle_r) {
  const F kink = (bottom.cot_theta - top.cot_theta) * (bottom.cot_theta - top.cot_theta);
  const Circle<F> circle(bottom.u, bottom.v, top.u, top.v);
  const F intercept2 = circle.intercept * circle.intercept;
  TripletVerdict<F> verdict;
  verdict.kink_error = error;
  verdict.kinked_at_min_pt = kink > error + scattering.at_min_pt;
  verdict.below_min_pt = (top.u == bottom.u) | (circle.norm2 < intercept2 * cuts.min_diameter2);
  const MaskOf<F> measured = !(verdict.kinked_at_min_pt | verdict.below_min_pt);
  const MaskOf<F> kinked = kink > error + (intercept2 / circle.norm2) * scattering.measured;
  verdict.kinked_at_measured_pt = all_of(measured, kinked);
  // An impact that has overflowed fails too, even with no limit: its curvature would be NaN.
  verdict.passes =
      all_of(measured, !kinked, circle.impact(middle_r) <= core::min(cuts.impact_max, 0x1p127F));
  return verdict;
}

/// The tests of one bottom against any top.
template <class F>
class TripletTest {
 public:
  DEKKO_INLINE TripletTest(const TripletCuts& cuts, const Middle& m, const Doublet<F>& bottom)
      : cuts_(cuts), m_(m), b_(bottom), scattering_(cuts, bottom.cot_theta) {}

  DEKKO_INLINE const Doublet<F>& bottom() const { return b_; }

  DEKKO_INLINE F kink2(F top_cot_theta) const {
    return (b_.cot_theta - top_cot_theta) * (b_.cot_theta - top_cot_theta);
  }

  /// A kink2 above this is kinked_at_min_pt for every top within the given extremes. Rounding is
  /// monotonic, so putting the extremes through the test's own operations bounds it exactly.
  DEKKO_INLINE F reach2(float max_abs_cot_theta, float max_error, float max_inverse_length) const {
    return error2(core::abs(b_.cot_theta) * max_abs_cot_theta, max_error, max_inverse_length) +
           scattering_.at_min_pt;
  }

  /// No kink2 up to this is: only rounding can make the variance of a kink negative.
  DEKKO_INLINE F sure2(F reach2) const { return scattering_.at_min_pt - (1e-5F * reach2 + 1e-30F); }

  DEKKO_INLINE TripletVerdict<F> operator()(const Doublet<F>& top) const {
    return judge(cuts_, scattering_,
                 error2(b_.cot_theta * top.cot_theta, top.error, top.inverse_length), b_, top,
                 m_.at.r);
  }

 private:
  template <class Top>
  DEKKO_INLINE F error2(F cot_theta_product, Top top_error, Top top_inverse_length) const {
    return kink_error(m_, top_error + b_.error, cot_theta_product, b_.inverse_length,
                      top_inverse_length);
  }

  const TripletCuts& cuts_;
  const Middle& m_;
  Doublet<F> b_;
  Scattering<F> scattering_;
};

// ---- Weights ----

/// What tells the layers of two tops apart.
template <class F>
DEKKO_INLINE F top_separation(const WeightCuts& cuts, const Middle& m, const Position<F>& top) {
  if (!cuts.separate_by_distance) return top.r;
  const F delta_r = top.r - m.at.r;
  const F delta_z = top.z - m.at.z;
  return core::sqrt(delta_r * delta_r + delta_z * delta_z);
}

/// Whether two tops lie in different layers.
template <class F>
DEKKO_INLINE MaskOf<F> are_distinct(const WeightCuts& cuts, F separation, F other) {
  return core::abs(separation - other) >= cuts.min_top_separation;
}

struct Weight {
  float value;
  int compatible;
};

/// The last term of a weight, once its compatible triplets are counted.
DEKKO_INLINE Weight incremented(const WeightCuts& cuts, Weight weight) {
  if (static_cast<float>(weight.compatible) > cuts.increment_above) weight.value += cuts.increment;
  return weight;
}

/// Weighs triplet `self` among triplets `begin` to `end` of one bottom, which rise in curvature.
/// `members` is scratch for compat-seed-limit values, or for end - begin if that is fewer.
DEKKO_INLINE Weight weigh(const WeightCuts& cuts, Span<const float> curvature,
                          Span<const float> separation, int begin, int end, int self, float impact,
                          Span<float> members) {
  const float lowest = curvature[self] - cuts.curvature_window;
  const float highest = curvature[self] + cuts.curvature_window;
  const float own = separation[self];
  int other = self;
  DEKKO_ROLLED
  while (other > begin && curvature[other - 1] >= lowest) --other;

  Weight weight{-impact * cuts.impact_factor, 0};
  DEKKO_ROLLED
  for (; other < end && curvature[other] <= highest; ++other) {
    const float candidate = separation[other];
    // The triplet itself fails here, as min_top_separation is positive.
    bool distinct = are_distinct(cuts, own, candidate);
    DEKKO_ROLLED
    for (int i = 0; distinct && i < weight.compatible; ++i) {
      distinct = are_distinct(cuts, members[i], candidate);
    }
    if (!distinct) continue;
    members[weight.compatible++] = candidate;
    weight.value += cuts.compatible_weight;
    if (weight.compatible == cuts.compatible_limit) break;
  }
  return incremented(cuts, weight);
}

/// How a triplet fares in the steps of confirmation that do not depend on other middles.
enum Grade : int {
  too_few_triplets = -3,    ///< Its bottom has too few.
  too_few_compatible = -2,  ///< It has fewer compatible triplets than its bottom needs.
  displaced = -1,           ///< It has just enough, but fails conf-min-impact.
  low_grade = 0,
  high_grade = 1,
  only_while_high_is_empty = 2,  ///< Added to either grade: its bottom has no triplet to spare.
};

/// Whether one triplet is enough for a bottom. The others need two.
template <class F>
DEKKO_INLINE MaskOf<F> may_stand_alone(const SelectionCuts& cuts, const Middle& m, F bottom_r) {
  return bottom_r > cuts.region(m.at.z).r_max;
}

/// Also adds the terms of confirmation to the weight.
DEKKO_INLINE int grade(const Cuts& cuts, const Middle& m, const Position<float>& bottom,
                       int bottom_triplets, float impact, Weight& weight) {
  const int spare_triplets =
      bottom_triplets - (may_stand_alone(cuts.selection, m, bottom.r) ? 1 : 2);
  if (spare_triplets < 0) return too_few_triplets;
  const ConfirmationRegion& region = cuts.selection.region(bottom.z);
  const int spare = weight.compatible + 1 - region.tops_needed(bottom.r);
  if (spare < 0) return too_few_compatible;
  const float origin = core::abs(z_vertex(m.at, Offset<float>(m, bottom, bottom_side).cot_theta));
  if (spare == 0 && impact > region.min_impact &&
      (bottom.r < region.min_bottom_radius || origin > region.max_z_origin)) {
    return displaced;
  }
  weight.value += cuts.weight.compatible_weight - origin * cuts.weight.z_origin_factor;
  return (spare > 0 ? high_grade : low_grade) |
         (spare_triplets == 0 ? only_while_high_is_empty : 0);
}

}  // namespace dekko::seeding
