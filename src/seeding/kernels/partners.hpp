/// Wave code: finds the partners of one middle in the index, and applies the doublet cuts.
#pragma once

#include "seeding/kernels/interaction_point_bound.hpp"
#include "seeding/kernels/runs.hpp"

namespace dekko::seeding {

/// Offsets for a filter may be rough. Then a pair whose exact cot theta overflows may count as a
/// doublet. Bounded ones are rough too, and take the InteractionPointBound for the cut.
enum class Offsets { exact, rough, bounded };

/// A crowded middle has more than this search has room for.
enum class Outcome { found, none, crowded };

template <Variant V>
class PartnerSearch {
 public:
  DEKKO_INLINE PartnerSearch(const GridView& grid, const Cuts& cuts, const EventIndex& index,
                             const Middle& middle, Time<float> time)
      : grid_(grid),
        cuts_(cuts),
        index_(index),
        m_(middle),
        time_(time),
        wedge_(cuts.doublet, middle.at.r, middle.at.z, middle.u) {
    const ZBin& bin = grid.z_bins[static_cast<int>(m_.detail.z_bin)];
    wedge_.top_z = {bin.top_z.low, bin.top_z.high};
    wedge_.bottom_z = {bin.bottom_z.low, bin.bottom_z.high};
  }

  DEKKO_INLINE Limits<float> slopes() const { return wedge_.slope; }

  /// `memory` has Runs::words.
  DEKKO_INLINE Runs find_runs(Span<int> memory) const {
    return runs_of_middle(grid_, cuts_.doublet, index_, wedge_, m_.detail.phi_bin, memory);
  }

  /// Whether a side may have Offsets::bounded: of the rare cuts, it needs only that one.
  DEKKO_INLINE bool can_bound(bool tops) const {
    return cuts_.doublet.interaction_point && !index_.needs_phi_cut &&
           (tops || !cuts_.doublet.itk_fast) && (V == Variant::plain || !cuts_.extra.straight);
  }

  /// Calls f(entry, point, keep, offset) for each step of a side. `keep` is set for the doublets.
  /// False if a bound was not sure, which makes all those calls void.
  template <Offsets How, bool FetchAhead = false, class F>
  DEKKO_INLINE bool for_each_doublet(const Runs& runs, bool tops, const F& f) const {
    using namespace kernel;
    // Copies, which a compiler knows that no store changes.
    const DoubletCuts cuts = cuts_.doublet;
    const TripletCuts triplet_cuts = cuts_.triplet;
    // nvcc would work these out anew in each step, unless they come from a shuffle.
    Middle m = m_;
    m.cos = uniform(m.cos);
    m.sin = uniform(m.sin);
    const Span<const Quad<float>> positions = grid_.entry_position;
    const Span<const int> points = grid_.entry_point;
    const auto by_side = [tops](auto of_tops, auto of_bottoms) {
      return uniform(tops ? of_tops : of_bottoms);
    };
    const float side = by_side(top_side, bottom_side);
    const Interval delta_r{by_side(cuts.top_delta_r.low, cuts.bottom_delta_r.low),
                           by_side(cuts.top_delta_r.high, cuts.bottom_delta_r.high)};
    const Interval z{by_side(wedge_.top_z.low, wedge_.bottom_z.low),
                     by_side(wedge_.top_z.high, wedge_.bottom_z.high)};
    const bool needs_phi_cut = index_.needs_phi_cut;
    // A GPU would issue the instructions of a short branch even where it is not taken.
    const bool has_rare_cuts = uniform(needs_phi_cut || cuts.interaction_point || cuts.itk_fast);
    const bool is_timed = V != Variant::plain && cuts_.extra.doublet_time;
    const InteractionPointBound bound(triplet_cuts, m, side);
    Mask unsure{};
    struct Entry {
      Quad<Floats> at;
      Ints point;
    };
    const auto fetch = [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      return Entry{load_front(positions, first, live), load(points, first, live)};
    };
    const auto test = [&](int first, Mask live, const Entry& entry) DEKKO_INLINE_LAMBDA {
      const Ints point = entry.point;
      const Position<Floats> other{entry.at.a, entry.at.b, entry.at.c, entry.at.d};
      const Floats dr = (other.r - m.at.r) * side;
      const Floats dz = (other.z - m.at.z) * side;
      Mask keep = live & delta_r.contains(dr) & cuts.delta_z.contains(dz) & z.contains(other.z) &
                  meets_collision_region(cuts, m, dr, dz) & within_cot_theta(cuts, dr, dz);
      if (is_timed) {
        const Time<Floats> time{load(grid_.entry_time, first, live),
                                load(grid_.entry_time_variance, first, live)};
        keep &= !fails_doublet_time(cuts_.extra, time_, lag_of(m, time_, other, time, side));
      }
      if (How == Offsets::bounded) {
        const Offset<Floats> rough(Roughly{}, m, other, side);
        const InteractionPointBound::Verdict verdict = bound(rough);
        unsure |= but(keep, verdict.is_sure);
        return f(first + lane_index(), point, but(keep, verdict.misses), rough);
      }
      if (How == Offsets::rough && !has_rare_cuts) {
        const Offset<Floats> rough(Roughly{}, m, other, side);
        return f(first + lane_index(), point, keep & (rough.length2 > 0.F), rough);
      }
      const Offset<Floats> offset(m, other, side);
      keep &= core::abs(offset.cot_theta) < float_infinity;
      if (How == Offsets::rough || has_rare_cuts) {
        if (needs_phi_cut) {
          const Floats phi_bin = grid_.gather_details(load(points, first, live)).phi_bin;
          keep &= are_phi_neighbors(cuts_.grid, m.detail.phi_bin, phi_bin);
        }
        if (cuts.interaction_point) {
          keep &= !misses_interaction_point(triplet_cuts, m, offset, splat(side),
                                            V == Variant::plain ? splat(triplet_cuts.min_diameter2)
                                                                : min_diameter2_of(cuts_, offset));
        }
        if (cuts.itk_fast && !tops) keep &= !fails_itk_fast_bottom_cut(other.r, offset.cot_theta);
      }
      f(first + lane_index(), point, keep, offset);
    };
    for_each_step_in_runs<FetchAhead>(runs.ends(), runs.shifts(), tops ? 0 : runs.top_runs,
                                      tops ? 0 : runs.top_entries,
                                      by_side(runs.top_entries, runs.entries), fetch, test);
    return How != Offsets::bounded || !any(unsure);
  }

 private:
  const GridView& grid_;
  const Cuts& cuts_;
  const EventIndex& index_;
  const Middle& m_;
  Time<float> time_;
  Wedge<float> wedge_;
};

}  // namespace dekko::seeding
