/// Finds x0 and a for a line that is known in the y-z plane.
#pragma once

#include "muon/selection.hpp"
#include "muon/squad.hpp"

namespace dekko::muon {

class SecondCoordinate {
 public:
  /// `xs` is scratch for one number a slot, and `lists` for two entries.
  DEKKO_INLINE SecondCoordinate(const BucketView& view, double* xs, Member* lists)
      : view_(view), xs_(xs), voters_(lists), points_(lists + view.bucket.size) {}

  DEKKO_INLINE Line complete(const Squad& squad, Line line) const {
    if (view_.bucket.x_hits == 0) return line;
    squad.for_each(0, view_.bucket.used_end, [&](int i) {
      if (view_.slots[i].kind.is(Kind::measures_x | Kind::free)) xs_[i] = locate(i, line);
    });
    const Counts counts = squad.lead([&] { return make_lists(); });
    if (counts.points == 1) line.x0 = xs_[points_[0].slot()];

    Best<Across> best;
    DEKKO_ROLLED
    for (int i = 0; i < counts.points && counts.points > 1; ++i) {
      squad.for_each(i, counts.points, [&](int j) {
        try_pair(points_[i].slot(), points_[j].slot(), line, counts.voters, best);
      });
    }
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

  DEKKO_INLINE double locate(int i, const Line& line) const {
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
    view_.rows_of(slot, line, 0, note, [](const Row&) {});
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
    DEKKO_ROLLED
    for (int i = 0; i < view_.bucket.used_end; ++i) {
      if (!view_.slots[i].kind.is(Kind::measures_x | Kind::free) || xs_[i] == cannot_pass) continue;
      voters_[counts.voters++] = {i << 1};
      if (xs_[i] != votes_only) points_[counts.points++] = {i << 1};
    }
    return counts;
  }

  /// The line through two points, or through one if they are the same.
  DEKKO_INLINE void try_pair(int one, int other, Line line, int voters, Best<Across>& best) const {
    const bool in_order = view_.slots[one].row < view_.slots[other].row;
    const int first = in_order ? one : other, second = in_order ? other : one;
    const int first_row = view_.slots[first].row, second_row = view_.slots[second].row;
    line.x0 = xs_[first];
    if (first != second) {
      const double z = view_.hits[first_row].position.z;
      const double lever = view_.hits[second_row].position.z - z;
      if (core::abs(lever) < view_.cuts.min_lever_x) return;
      line.a = (xs_[second] - xs_[first]) / lever;
      if (!(core::abs(line.a) <= view_.cuts.max_slope_x)) return;
      line.x0 -= line.a * z;
    }
    const auto nothing = [](int /*slot*/) {};
    Selection<decltype(nothing)> selection(nothing);
    DEKKO_ROLLED
    for (int i = 0; i < voters; ++i) {
      const int index = voters_[i].slot();
      const Slot slot = view_.slots[index];
      int side = 0;
      const double gain = view_.gain_of(slot, line, side);
      if (gain > 0) selection.offer(index, slot, gain);
    }
    selection.finish();
    const int order = (first == second ? 0 : 1 << 30) | first_row << 15 | second_row;
    best.merge({selection.score(), order, {line.x0, line.a}});
  }

  const BucketView& view_;
  double* xs_;
  Member* voters_;  ///< The free x hits that may pass.
  Member* points_;  ///< Those that give a point.
};

}  // namespace dekko::muon
