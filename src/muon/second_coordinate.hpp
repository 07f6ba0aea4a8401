/// Finds x0 and a for a line that is known in the y-z plane.
#pragma once

#include "muon/selection.hpp"
#include "muon/squads.hpp"

namespace dekko::muon {

class SecondCoordinate {
 public:
  /// `xs` is scratch for one number a slot, and `lists` for two entries.
  DEKKO_INLINE SecondCoordinate(const BucketView& view, double* xs, Member* lists)
      : view_(view), xs_(xs), voters_(lists), points_(lists + view.bucket.size) {}

  DEKKO_INLINE Line complete(const Squad& squad, Line line) const {
    if (view_.bucket.x_hits == 0) return line;
    const Track track(line);
    squad.for_each(0, view_.bucket.used_end, [&](int i) {
      if (view_.slots[i].kind.is(Kind::measures_x | Kind::free)) xs_[i] = locate(i, track);
    });
    const Counts counts = squad.lead([&] { return make_lists(); });
    if (counts.points == 1) line.x0 = xs_[points_[0].slot()];

    Best<Across> best;
    // In a ring, each point meets itself and those up to half way round: every pair, once.
    const int n = counts.points;
    squad.for_each(0, n > 1 ? n * (n + 1) / 2 : 0, [&](int pair) {
      const int one = pair % n, other = one + pair / n;
      try_pair(points_[one], points_[other < n ? other : other - n], track, counts.voters, best);
    });
    best = squad.merged(best);
    return best.found() ? Line{line.y0, line.b, best.payload.x0, best.payload.a, line.t0} : line;
  }

 private:
  struct Counts {
    int voters, points;
  };
  struct Across {
    double x0, a;
  };

  /// In place of an x: the hit gives no point, and can pass on some line or on none.
  static constexpr double votes_only = core::double_infinity;
  static constexpr double cannot_pass = -core::double_infinity;

  DEKKO_INLINE double locate(int i, const Track& track) const {
    const Slot slot = view_.slots[i];
    const double limit = view_.cuts.pull_squared;
    double first_chi2 = 0, residual = 0, by_x0 = 0;
    bool first = true;
    const auto note = [&](const Row& row) {
      if (first) first_chi2 = row.chi2();
      first = false;
      residual = row.residual;
      by_x0 = row.by.x0;
    };
    view_.rows_of(i, track, 0, note, [](const Row&) {});
    if (slot.kind.is(Kind::blind_to_x) && first_chi2 > (count_rows(slot.kind) + 1e-9) * limit) {
      return cannot_pass;
    }
    const double x = -residual / by_x0;
    const bool on_line = !slot.kind.is(Kind::bending) || first_chi2 < limit;
    return on_line && core::abs(by_x0) > negligible_component && core::is_finite(x) ? x
                                                                                    : +votes_only;
  }

  DEKKO_INLINE Counts make_lists() const {
    Counts counts{0, 0};
    const auto is_x_hit = [&](int i) {
      return view_.slots[i].kind.is(Kind::measures_x | Kind::free);
    };
    for_each_passing({0, view_.bucket.used_end}, is_x_hit, [&](int i) {
      if (xs_[i] == cannot_pass) return;
      const Member member = Member::of(view_.slots[i].row, i);
      voters_[counts.voters++] = member;
      if (xs_[i] != votes_only) points_[counts.points++] = member;
    });
    return counts;
  }

  /// The line through two points, or through one if they are the same.
  DEKKO_INLINE void try_pair(Member one, Member other, Track track, int voters,
                             Best<Across>& best) const {
    const Member first{core::min(one.bits, other.bits)}, second{core::max(one.bits, other.bits)};
    const bool alone = one.bits == other.bits;
    track.x0 = xs_[first.slot()];
    if (!alone) {
      const double z = view_.hits[first.row()].position.z;
      const double lever = view_.hits[second.row()].position.z - z;
      if (core::abs(lever) < view_.cuts.min_lever_x) return;
      track.a = (xs_[second.slot()] - track.x0) / lever;
      if (!(core::abs(track.a) <= view_.cuts.max_slope_x)) return;
      track.x0 -= track.a * z;
    }
    const auto nothing = [](int /*slot*/, bool /*line*/) {};
    Selection<double, decltype(nothing)> selection(view_.slots, nothing);
    DEKKO_ROLLED
    for (int i = 0; i < voters; ++i) {
      int side = 0;
      const double gain = view_.gain_of(voters_[i].slot(), track, side);
      if (gain > 0) selection.offer(voters_[i].slot(), gain, true);
    }
    selection.finish();
    const int order = (alone ? 0 : 1 << 30) | first.row() << 15 | second.row();
    best.merge({selection.score(), order, {track.x0, track.a}});
  }

  const BucketView& view_;
  double* xs_;
  Member* voters_;  ///< The free x hits that may pass.
  Member* points_;  ///< Those that give a point.
};

}  // namespace dekko::muon
