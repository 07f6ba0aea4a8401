/// The arithmetic of triplets of strip points, for the kernels and for `explain`. As in
/// formulas.hpp, the order of operations is the one that gives ACTS's bits.
#pragma once

#include "seeding/kernels/formulas.hpp"

namespace dekko::seeding {

template <class F>
struct Vector {
  F x, y, z;
};

template <class A, class B>
DEKKO_INLINE auto dot(const Vector<A>& a, const Vector<B>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class A, class F>
DEKKO_INLINE Vector<F> cross(const Vector<A>& a, const Vector<F>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

DEKKO_INLINE bool is_zero(const Vector<float>& v) { return v.x == 0 && v.y == 0 && v.z == 0; }
DEKKO_INLINE bool all_finite(const Vector<float>& v) {
  return core::is_finite(v.x) && core::is_finite(v.y) && core::is_finite(v.z);
}

/// The two strips of a point.
template <class F>
struct StripPair {
  Vector<F> center;        ///< Of the outer strip, relative to the beam line.
  Vector<F> outer, inner;  ///< From the centre to one end.
  Vector<F> separation;    ///< The outer centre minus the inner one.
};

/// `in` holds the columns of the space points.
template <class Columns>
DEKKO_INLINE StripPair<float> strips_of(const GridCuts& cuts, const Columns& in, std::int64_t row) {
  return {{in.strip_center_x[row] - cuts.beam_x, in.strip_center_y[row] - cuts.beam_y,
           in.strip_center_z[row]},
          {in.outer_strip_x[row], in.outer_strip_y[row], in.outer_strip_z[row]},
          {in.inner_strip_x[row], in.inner_strip_y[row], in.inner_strip_z[row]},
          {in.strip_separation_x[row], in.strip_separation_y[row], in.strip_separation_z[row]}};
}

DEKKO_INLINE bool is_pixel(const StripPair<float>& s) {
  return is_zero(s.outer) && is_zero(s.inner);
}
DEKKO_INLINE bool are_parallel(const StripPair<float>& s) {
  return is_zero(cross(s.inner, s.outer));
}

/// Where a line of the given direction meets both strips. S is F, or float for all lanes.
template <class F, class S>
struct Crossing {
  DEKKO_INLINE Crossing(const StripPair<S>& strips, const Vector<F>& direction)
      : strips(strips),
        scale(dot(strips.inner, cross(strips.outer, direction))),
        on_inner(dot(strips.separation, cross(strips.outer, direction))),
        on_outer(dot(strips.separation, cross(strips.inner, direction))) {}

  DEKKO_INLINE MaskOf<F> misses(float tolerance) const {
    const F limit = core::abs(scale) * tolerance;
    return (core::abs(on_inner) > limit) | (core::abs(on_outer) > limit);
  }

  DEKKO_INLINE Vector<F> position() const {
    const F along = on_outer / scale;
    return {strips.center.x + strips.outer.x * along, strips.center.y + strips.outer.y * along,
            strips.center.z + strips.outer.z * along};
  }

  const StripPair<S>& strips;
  F scale;
  F on_inner, on_outer;  ///< From each centre in half lengths, times `scale`.
};

/// A doublet of the nominal positions, and its partner's strips.
template <class F>
struct StripDoublet {
  Doublet<F> nominal;
  F along, across;
  StripPair<F> strips;
};

template <class F>
DEKKO_INLINE StripDoublet<F> make_strip_doublet(const Middle& m, const Position<F>& other,
                                                const Detail<F>& detail, const StripPair<F>& strips,
                                                float side) {
  const Offset<F> offset(m, other, side);
  return {make_doublet(m, other, detail, side), offset.along, offset.across, strips};
}

struct StripMiddle {
  DEKKO_INLINE StripMiddle(const Middle& middle, const StripPair<float>& strips)
      : nominal(middle),
        cos(middle.at.x / middle.at.r),
        sin(middle.at.y / middle.at.r),
        strips(strips) {}

  const Middle& nominal;
  float cos, sin;  ///< These round otherwise than the nominal middle's.
  StripPair<float> strips;
};

/// The helix through the nominal points, which gives a direction at each of them.
template <class F>
class NominalHelix {
 public:
  DEKKO_INLINE NominalHelix(const StripMiddle& m, const Doublet<F>& bottom, const Doublet<F>& top) {
    const F sin_theta = 1.F / core::sqrt(inverse_sin2(bottom.cot_theta));
    const Circle<F> circle(bottom.u, bottom.v, top.u, top.v);
    cos_ = m.cos * sin_theta;
    sin_ = m.sin * sin_theta;
    slope_ = circle.slope;
    bend_ = 2.F * circle.intercept;
    z_ = (bottom.cot_theta * sin_theta) * core::sqrt(circle.norm2);
  }

  DEKKO_INLINE Vector<F> at_middle() const {
    return {cos_ - sin_ * slope_, cos_ * slope_ + sin_, z_};
  }

  DEKKO_INLINE Vector<F> at(const StripDoublet<F>& partner) const {
    const F along = 1.F - bend_ * partner.across;
    const F across = slope_ + bend_ * partner.along;
    return {cos_ * along - sin_ * across, cos_ * across + sin_ * along, z_};
  }

 private:
  F cos_, sin_, slope_, bend_, z_;
};

/// A pair of doublets with its three points placed on their strips, and the tests that follow.
template <class F>
struct PlacedTriplet {
  DEKKO_INLINE PlacedTriplet(const Cuts& cuts, const StripMiddle& m, const StripDoublet<F>& b,
                             const StripDoublet<F>& t) {
    const NominalHelix<F> helix(m, b.nominal, t.nominal);
    const Crossing<F, float> at_middle(m.strips, helix.at_middle());
    const Crossing<F, F> at_bottom(b.strips, helix.at(b)), at_top(t.strips, helix.at(t));
    misses_middle = at_middle.misses(cuts.extra.strip_tolerance);
    misses_bottom = at_bottom.misses(cuts.extra.strip_tolerance);
    misses_top = at_top.misses(cuts.extra.strip_tolerance);

    const Vector<F> middle = at_middle.position();
    middle_r = core::sqrt(middle.x * middle.x + middle.y * middle.y);
    const F inverse_r = 1.F / middle_r;
    const F cos = middle.x * inverse_r, sin = middle.y * inverse_r;
    const auto doublet = [middle, cos, sin](const Vector<F>& other, float side) {
      const F dx = other.x - middle.x, dy = other.y - middle.y;
      const F inverse_length2 = 1.F / (dx * dx + dy * dy);
      const F inverse_length = core::sqrt(inverse_length2);
      return Doublet<F>{((other.z - middle.z) * side) * inverse_length, F{},
                        (dx * cos + dy * sin) * inverse_length2,
                        (dy * cos - dx * sin) * inverse_length2, inverse_length};
    };
    bottom = doublet(at_bottom.position(), bottom_side);
    top = doublet(at_top.position(), top_side);

    const F mean = 0.5F * (bottom.cot_theta + top.cot_theta);
    const F error = kink_error(m.nominal, t.nominal.error + b.nominal.error, mean * mean,
                               b.nominal.inverse_length, t.nominal.inverse_length);
    verdict = judge(cuts.triplet, Scattering<F>(cuts.triplet, b.nominal.cot_theta), error, bottom,
                    top, middle_r);
    verdict.passes &= !((t.nominal.u == b.nominal.u) | misses_middle | misses_bottom | misses_top);
  }

  DEKKO_INLINE Circle<F> circle() const { return {bottom.u, bottom.v, top.u, top.v}; }
  DEKKO_INLINE F impact() const { return circle().impact(middle_r); }

  MaskOf<F> misses_middle, misses_bottom, misses_top;
  F middle_r;
  Doublet<F> bottom, top;  ///< Without errors.
  TripletVerdict<F> verdict;
};

}  // namespace dekko::seeding
