/// Wave code: filters the pairs of bottom and top of one middle, for strips.
///
/// Placing may move a point by centimetres, so the nominal slopes bound nothing. But a pair of
/// strips admits only a narrow fan of directions, and few helices meet both the middle's and the
/// bottom's. The prefilter keeps those, by bounds that need no division and only the top's u and v.
#pragma once

#include "seeding/kernels/prefilter.hpp"

namespace dekko::seeding {

class StripPrefilter {
 public:
  struct Scratch {
    PrefilteredDoublets<max_prefiltered_bottoms> bottoms;
    PrefilteredDoublets<max_prefiltered_tops> tops;
    Padded<int, Runs::words> runs;
  };

  DEKKO_INLINE StripPrefilter(const PartnerSearch<Variant::strips>& partners, const GridView& grid,
                              const Cuts& cuts, const Middle& middle, int point, Scratch& scratch,
                              PrefilteredPairs& pairs)
      : partners_(partners),
        grid_(grid),
        tolerance_(cuts.extra.strip_tolerance),
        m_(middle),
        point_(point),
        s_(scratch),
        pairs_(pairs) {}

  DEKKO_INLINE Outcome run(const Runs& runs, int tops_needed, Interval /*doubted*/) {
    if (runs.top_entries == 0 || runs.bottom_entries() == 0) return Outcome::none;
    n_tops_ = collect(runs, true, s_.tops);
    if (n_tops_ < tops_needed) return Outcome::none;
    n_bottoms_ = collect(runs, false, s_.bottoms);
    if (n_bottoms_ == 0) return Outcome::none;
    const bool fits = n_tops_ <= max_prefiltered_tops && n_bottoms_ <= max_prefiltered_bottoms;
    return fits && !kernel::any(unbounded_) && meet() ? Outcome::found : Outcome::crowded;
  }

  DEKKO_INLINE int doublets() const { return n_tops_ + n_bottoms_; }
  DEKKO_INLINE int pairs() const { return n_pairs_; }

 private:
  /// Over ten times the rounding of the exact test and of the bound, in units of their terms.
  static constexpr float slack = 5e-5F;

  /// The test of Crossing::misses, for the direction (along, across, cot_theta norm) in the
  /// middle's frame, where norm is the length of (along, across). Each triple product is linear in
  /// the three.
  class Fan {
   public:
    DEKKO_INLINE Fan(const StripPair<Floats>& s, const Middle& m, Floats cot_theta,
                     float tolerance) {
      const auto in_frame = [&m, cot_theta](const Vector<Floats>& v, float factor) {
        return Vector<Floats>{(v.x * m.cos + v.y * m.sin) * factor,
                              (v.y * m.cos - v.x * m.sin) * factor, v.z * cot_theta * factor};
      };
      limit_ = in_frame(cross(s.inner, s.outer), tolerance);
      on_inner_ = in_frame(cross(s.separation, s.outer), 1);
      on_outer_ = in_frame(cross(s.separation, s.inner), 1);
      const Floats inner = size(s.inner), outer = size(s.outer);
      margin_ = slack * (1.F + core::abs(cot_theta)) *
                (tolerance * inner * outer + size(s.separation) * (inner + outer));
    }

    /// Whether nothing can overflow, and the margin outweighs any underflow.
    DEKKO_INLINE Mask is_bounded() const { return (margin_ > 1e-15F) & (margin_ < 1e6F); }

    DEKKO_INLINE Mask may_admit(Floats along, Floats across, Floats norm) const {
      using namespace kernel;
      const auto product = [along, across, norm](const Vector<Floats>& v) {
        return abs(approx_fma(v.x, along, approx_fma(v.y, across, v.z * norm)));
      };
      return approx_max(product(on_inner_), product(on_outer_)) <=
             approx_fma(margin_, norm, product(limit_));
    }

   private:
    DEKKO_INLINE static Floats size(const Vector<Floats>& v) {
      return core::abs(v.x) + core::abs(v.y) + core::abs(v.z);
    }

    Vector<Floats> limit_, on_inner_, on_outer_;
    Floats margin_;
  };

  template <int Size>
  DEKKO_INLINE int collect(const Runs& runs, bool tops, PrefilteredDoublets<Size>& list) {
    using namespace kernel;
    int n = 0;
    partners_.for_each_doublet<Offsets::exact>(
        runs, tops,
        [&](Ints entry, Ints /*point*/, Mask keep, const Offset<Floats>& offset)
            DEKKO_INLINE_LAMBDA {
              const Compaction kept(keep);
              const int at = n;
              n += kept.count();
              if (n > Size) return;
              if (!tops) kept.store(list.cot_theta + at, offset.cot_theta);
              kept.store(list.u + at, offset.u());
              kept.store(list.v + at, offset.v());
              kept.store(list.entry + at, entry);
              // With u rising from bottom to top, and not by too little, the helix cannot overflow.
              const Floats outwards = offset.u() * (tops ? top_side : bottom_side);
              unbounded_ |= keep & !((outwards > 1e-6F) & (offset.inverse_length2 < 1e4F) &
                                     (abs(offset.cot_theta) < 1e4F));
            });
    return n;
  }

  DEKKO_INLINE bool meet() {
    using namespace kernel;
    const auto in_all_lanes = [](const Vector<float>& v) {
      return Vector<Floats>{splat(v.x), splat(v.y), splat(v.z)};
    };
    const StripPair<float> own = grid_.strips(point_);
    const StripPair<Floats> middle_strips{in_all_lanes(own.center), in_all_lanes(own.outer),
                                          in_all_lanes(own.inner), in_all_lanes(own.separation)};
    int n = 0;
    DEKKO_ROLLED
    for (int first = 0; first < n_bottoms_; first += wave_width) {
      const Mask live = lanes_before(first, n_bottoms_);
      const Ints entry =
          select(live, load(s_.bottoms.entry + first, live), splat(s_.bottoms.entry[0]));
      const Floats cot_theta = load(s_.bottoms.cot_theta + first, live);
      const Floats u = select(live, load(s_.bottoms.u + first, live), splat(-1.F));
      const Floats v = load(s_.bottoms.v + first, live);
      const Fan middle(middle_strips, m_, cot_theta, tolerance_);
      const Fan bottom(grid_.strips(gather(grid_.entry_point, entry)), m_, cot_theta, tolerance_);
      if (any(live & !(middle.is_bounded() & bottom.is_bounded()))) return false;
      // The direction at the bottom is that at the middle, mirrored in their chord.
      const Floats inverse = 1.F / (u * u + v * v);
      const Floats cos = (u * u - v * v) * inverse, sin = 2.F * u * v * inverse;

      DEKKO_ROLLED
      for (int top = 0; top < n_tops_; ++top) {
        const Floats du = s_.tops.u[top] - u, dv = s_.tops.v[top] - v;
        const Floats norm = approx_sqrt(approx_fma(du, du, dv * dv));
        const Compaction listed(
            live & middle.may_admit(du, dv, norm) &
            bottom.may_admit(approx_fma(cos, du, sin * dv), approx_fma(sin, du, -cos * dv), norm));
        if (n + listed.count() > max_prefiltered_pairs) return false;
        listed.store(pairs_.bottom + n, entry);
        listed.store(pairs_.top + n, splat(s_.tops.entry[top]));
        n += listed.count();
      }
    }
    n_pairs_ = n;
    sync_wave();
    return true;
  }

  const PartnerSearch<Variant::strips>& partners_;
  const GridView& grid_;
  float tolerance_;
  const Middle& m_;
  int point_;
  Scratch& s_;
  PrefilteredPairs& pairs_;
  Mask unbounded_ = kernel::no_lanes();
  int n_tops_ = 0, n_bottoms_ = 0, n_pairs_ = 0;
};

}  // namespace dekko::seeding
