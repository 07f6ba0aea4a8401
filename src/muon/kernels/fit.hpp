/// The chi2 fit of one thread, with the removal of outliers.
#pragma once

#include "muon/kernels/batch.hpp"
#include "muon/kernels/normal_equations.hpp"

namespace dekko::muon {

class SegmentFit {
 public:
  DEKKO_INLINE SegmentFit(const BucketView& view, Span<Member> members, int count)
      : view_(view), members_(members), count_(count) {}

  /// On success, the first `segment.members` members are left, and `segment` is set but for
  /// `first_member` and its ambiguity. A failure leaves it alone.
  DEKKO_INLINE bool run(Line line, FittedSegment& segment) {
    const Cuts& cuts = view_.cuts;
    DEKKO_ROLLED
    for (Plan plan = make_plan(); plan.layers >= view_.bucket.need && plan.ndf >= 1;
         plan = make_plan()) {
      if (!plan.fits(x0)) line.x0 = 0;
      if (!plan.fits(a)) line.a = 0;
      if (!plan.fits(t0)) line.t0 = 0;
      Evaluation at(cuts);
      if (!converge(plan, line, at)) return false;
      if (at.worst_ratio >= cuts.pull_squared || at.chi2 > cuts.max_chi2_ndf * plan.ndf) {
        --count_;
        DEKKO_ROLLED
        for (int i = at.worst; i < count_; ++i) members_[i] = members_[i + 1];
        continue;
      }
      if (core::abs(line.b) > cuts.max_slope) return false;
      if (plan.fits(t0) && (line.t0 < cuts.t0_low || line.t0 > cuts.t0_high)) return false;
      store(plan, line, at, segment);
      return true;
    }
    return false;
  }

  /// Without removing a hit. Infinite if the fit fails.
  DEKKO_INLINE double chi2_of_all(Line line) const {
    Evaluation at(view_.cuts);
    return converge(make_plan(), line, at) ? at.chi2 : core::double_infinity;
  }

 private:
  static constexpr int parameters = 5;
  static constexpr int x0 = 2, a = 3, t0 = 4;
  using Vector = double[parameters];  // NOLINT(modernize-avoid-c-arrays)

  struct Plan {
    int layers, ndf, fitted, first_row;
    bool shares_x;

    DEKKO_INLINE bool fits(int parameter) const { return (fitted >> parameter & 1) != 0; }
  };

  struct Evaluation {
    DEKKO_INLINE explicit Evaluation(const Cuts& cuts) : equations(cuts.fit_t0) {}

    NormalEquations<parameters> equations;
    double chi2 = 0;
    double worst_ratio = 0;  ///< chi2 for each row.
    int worst = 0;
  };

  DEKKO_INLINE Plan make_plan() const {
    Plan plan{0, 0, 0, INT_MAX, false};
    int last_group = -1, seen = 0;
    double low = core::double_infinity, high = -core::double_infinity;
    DEKKO_ROLLED
    for (int i = 0; i < count_; ++i) {
      const Member member = members_[i];
      const Slot slot = view_.slots[member.slot()];
      seen |= slot.kind.bits;
      plan.ndf += count_rows(slot.kind);
      if (slot.kind.is(Kind::precision)) {
        plan.layers += static_cast<int>(slot.kind.group() != last_group);
        plan.first_row = core::min(plan.first_row, slot.row);
        last_group = slot.kind.group();
      }
      if (slot.kind.is(Kind::measures_x)) {
        plan.shares_x |= !slot.kind.is(Kind::straw);
        low = core::min(low, view_.hits[member.row()].position.z);
        high = core::max(high, view_.hits[member.row()].position.z);
      }
    }
    const bool timed = view_.cuts.fit_t0 && (seen & (Kind::straw | Kind::time_row)) != 0;
    plan.fitted = 3 | ((seen & Kind::measures_x) != 0 ? 1 << x0 : 0) |
                  (high - low >= view_.cuts.min_lever_x ? 1 << a : 0) | (timed ? 1 << t0 : 0);
    plan.ndf -= kernel::popcount(plan.fitted);
    return plan;
  }

  /// Leaves the factored equations at the final parameters.
  DEKKO_INLINE bool converge(const Plan& plan, Line& line, Evaluation& at) const {
    bool converged = false;
    DEKKO_ROLLED
    for (int steps = 0; converged || steps < view_.cuts.max_iterations; ++steps) {
      at = evaluate(Track(line), converged);
      for (int i = x0; i < parameters; ++i) {
        if (!plan.fits(i)) at.equations.freeze(i);
      }
      if (!at.equations.factor() || !core::is_finite(at.chi2)) return false;
      if (converged) return true;
      Vector step;
      converged = at.equations.solve(step) < 1e-6;
      line = {line.y0 + step[0], line.b + step[1], line.x0 + step[x0], line.a + step[a],
              line.t0 + step[t0]};
    }
    return false;
  }

  DEKKO_INLINE Evaluation evaluate(const Track& track, bool find_worst) const {
    Evaluation at(view_.cuts);
    double worst_level = -1;
    int worst_row = 0;
    DEKKO_ROLLED
    for (int i = 0; i < count_; ++i) {
      const Member member = members_[i];
      kernel::await(view_.touch_hit(member.slot(), member.row()) |
                    kernel::touch(members_ + i + 1, i + 1 < count_));
      const Slot slot = view_.slots[member.slot()];
      double chi2 = 0;
      const auto spatial = [&](const Row& row) {
        const Vector by = {row.by.y0, row.by.b, row.by.x0, row.by.a, row.by.t0};
        chi2 += row.chi2();
        at.equations.add<x0>(by, row.residual, row.weight);
        // Most rows are blind to x.
        if (by[x0] != 0 || by[a] != 0) {
          at.equations.add_to_row(x0, by, row.residual, row.weight);
          at.equations.add_to_row(a, by, row.residual, row.weight);
        }
        if (view_.cuts.fit_t0) at.equations.add_to_row(t0, by, row.residual, row.weight);
      };
      const auto timed = [&](const Row& row) {
        chi2 += row.chi2();
        at.equations.add_to_row(t0, {0, 0, 0, 0, row.by.t0}, row.residual, row.weight);
      };
      view_.rows_of(member.slot(), track, member.side(), spatial, timed);
      at.chi2 += chi2;
      if (!find_worst) continue;
      const int rows = count_rows(slot.kind);
      const double ratio = rows == 1 ? chi2 : chi2 / rows, level = quantised(ratio);
      const bool worse = (level > worst_level) | ((level == worst_level) & (slot.row < worst_row));
      worst_level = worse ? level : worst_level;
      worst_row = worse ? slot.row : worst_row;
      at.worst = worse ? i : at.worst;
      at.worst_ratio = worse ? ratio : at.worst_ratio;
    }
    return at;
  }

  DEKKO_INLINE void store(const Plan& plan, const Line& line, const Evaluation& at,
                          FittedSegment& segment) const {
    segment.line = line;
    segment.chi2 = at.chi2;
    int entry = 0;
    for (int i = 0; i < parameters; ++i) {
      Vector column = {};
      column[i] = 1;
      at.equations.substitute(column);
      for (int j = i; j < parameters; ++j) {
        segment.covariance[entry++] = plan.fits(i) && plan.fits(j) ? column[j] : 0;
      }
    }
    segment.ndf = plan.ndf;
    segment.layers = plan.layers;
    segment.fitted = plan.fitted;
    segment.shares_x = plan.shares_x;
    segment.members = count_;
    segment.first_row = plan.first_row;
  }

  const BucketView& view_;
  Span<Member> members_;
  int count_;
};

}  // namespace dekko::muon
