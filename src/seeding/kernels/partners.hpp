/// Wave code: finds the partners of one middle in the index, and applies the doublet cuts.
#pragma once

#include "seeding/kernels/grid.hpp"

namespace dekko::seeding {

using kernel::Floats;
using kernel::Ints;
using kernel::lane_padding;
using kernel::Mask;
using kernel::wave_width;

/// Offsets for a filter may be rough. Then a pair whose exact cot theta overflows may count as a
/// doublet.
enum class Offsets { exact, rough };

/// A crowded middle has more than this search has room for.
enum class Outcome { found, none, crowded };

/// The entries that may hold a middle's partners: a run for each row, first of tops and then of
/// bottoms. Counted through all runs, entry i lies in the first run whose end exceeds i, at i plus
/// that run's shift. One more run never ends.
struct Runs {
  static constexpr int room = 2 * max_rows + 4 + lane_padding;
  static constexpr int words = 2 * room;

  DEKKO_INLINE Span<int> ends() const { return memory; }
  DEKKO_INLINE Span<int> shifts() const { return memory + room; }
  DEKKO_INLINE int bottom_entries() const { return entries - top_entries; }

  Span<int> memory;
  int top_runs = 0;
  int top_entries = 0;
  int entries = 0;
};

template <Variant V>
class PartnerSearch {
 public:
  DEKKO_INLINE PartnerSearch(const GridView& grid, const Cuts& cuts, const EventIndex& index,
                             const Middle& middle, Time<float> time)
      : grid_(grid), cuts_(cuts), index_(index), m_(middle), time_(time) {
    const float steepest = core::min(cuts.doublet.cot_theta_max, 1e30F);
    const Interval origin = cuts.doublet.collision_region;
    const float low = core::max((origin.high - m_.at.z) * m_.u, -steepest);
    const float high = core::min((origin.low - m_.at.z) * m_.u, steepest);
    const float scale = core::abs(m_.at.z * m_.u);
    slope_ = {low - slack * (scale + core::abs(low)), high + slack * (scale + core::abs(high))};
    const ZBin& bin = grid.z_bins[static_cast<int>(m_.detail.z_bin)];
    top_z_ = bin.top_z;
    bottom_z_ = bin.bottom_z;
  }

  /// Doublets on both sides lie between two lines through the middle in the r-z plane.
  DEKKO_INLINE Interval slopes() const { return slope_; }

  /// `memory` has Runs::words.
  DEKKO_INLINE Runs find_runs(Span<int> memory) const {
    using namespace kernel;
    const DoubletCuts& cuts = cuts_.doublet;
    const Axis rows = index_.rows, slices = index_.slices;
    const float r_slack = slack * index_.r.high;
    const Interval top_dr{cuts.top_delta_r.low - r_slack, cuts.top_delta_r.high + r_slack};
    const Interval bottom_dr{cuts.bottom_delta_r.low - r_slack, cuts.bottom_delta_r.high + r_slack};
    const int first_top_row = rows.cell(m_.at.r + top_dr.low);
    const int top_rows = rows.cell(m_.at.r + top_dr.high) + 1 - first_top_row;
    const int first_bottom_row = rows.cell(m_.at.r - bottom_dr.high);
    const int all_rows = top_rows + rows.cell(m_.at.r - bottom_dr.low) + 1 - first_bottom_row;
    const int column_cell = index_.first_cell_of(index_.column(m_.detail.phi_bin));

    Runs runs{memory};
    int n = 0;
    for_each_step(all_rows, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const Ints nth = min(first + lane_index(), splat(all_rows - 1));
      const Mask top = nth < top_rows;
      const auto by_side = [&](auto of_top, auto of_bottom) {
        return select(top, splat(of_top), splat(of_bottom));
      };
      const Ints row = nth + by_side(first_top_row, first_bottom_row - top_rows);

      // Differences are outer minus inner, as in the cuts.
      const Floats row_start =
          approx_fma(to_float(row), splat(rows.mm_per_cell), splat(rows.low - m_.at.r));
      const Floats row_dr = select(top, row_start, -rows.mm_per_cell - row_start);
      const Floats dr0 = at_least(row_dr - r_slack, by_side(top_dr.low, bottom_dr.low));
      const Floats dr1 =
          at_most(row_dr + (rows.mm_per_cell + r_slack), by_side(top_dr.high, bottom_dr.high));
      const Floats dz0 =
          at_least(at_most(slope_.low * dr0, slope_.low * dr1), splat(cuts.delta_z.low));
      const Floats dz1 =
          at_most(at_least(slope_.high * dr0, slope_.high * dr1), splat(cuts.delta_z.high));
      const Floats down = select(top, dz0, -dz1), up = select(top, dz1, -dz0);
      const Floats z0 =
          at_least(approx_fma(core::abs(m_.at.z) + core::abs(down), splat(-slack), m_.at.z + down),
                   by_side(top_z_.low, bottom_z_.low));
      const Floats z1 =
          at_most(approx_fma(core::abs(m_.at.z) + core::abs(up), splat(+slack), m_.at.z + up),
                  by_side(top_z_.high, bottom_z_.high));

      const Ints row_cell = column_cell + row * slices.cells;
      const Ints begin = gather(grid_.edges, row_cell + slices.cell(z0));
      const Ints end = gather(grid_.edges + 1, row_cell + slices.cell(z1));
      const Mask filled = live & (dr0 <= dr1) & (z0 <= z1) & (begin < end);
      const Ints total = runs.entries + prefix_sum(select(filled, end - begin, splat(0)));
      const Compaction kept(filled);
      kept.store(runs.ends() + n, total);
      kept.store(runs.shifts() + n, end - total);
      n += kept.count();
      runs.top_runs += count(filled & top);
      if (first < top_rows) {
        runs.top_entries = broadcast(total, min(top_rows - first, +wave_width) - 1);
      }
      runs.entries = last_lane(total);
    });
    once([&] { runs.ends()[n] = INT_MAX; });
    return runs;
  }

  /// Calls f(entry, point, keep, offset) for each step of a side. `keep` is set for the doublets.
  template <Offsets How, bool FetchAhead = false, class F>
  DEKKO_INLINE void for_each_doublet(const Runs& runs, bool tops, const F& f) const {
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
    const Interval z{by_side(top_z_.low, bottom_z_.low), by_side(top_z_.high, bottom_z_.high)};
    const bool needs_phi_cut = index_.needs_phi_cut;
    // A GPU would issue the instructions of a short branch even where it is not taken.
    const bool has_rare_cuts = uniform(needs_phi_cut || cuts.interaction_point || cuts.itk_fast);
    const bool is_timed = V != Variant::plain && cuts_.extra.doublet_time;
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
      if (How == Offsets::rough && !has_rare_cuts) {
        const Offset<Floats> rough(Roughly{}, m, other, side);
        return f(first + lane_index(), point, keep & (rough.length2 > 0.F), rough);
      }
      Offset<Floats> offset(m, other, side);
      if (How == Offsets::rough && tuning::spares_root && !cuts.itk_fast) {
        offset.take_rough_root(dz);
        keep &= offset.length2 > 0.F;
      } else {
        keep &= core::abs(offset.cot_theta) < float_infinity;
      }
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
  }

 private:
  /// Relative slack of the index look-ups: about a hundred times the rounding of the exact cuts.
  static constexpr float slack = 1e-5F;

  const GridView& grid_;
  const Cuts& cuts_;
  const EventIndex& index_;
  const Middle& m_;
  Time<float> time_;
  Interval slope_, top_z_, bottom_z_;
};

}  // namespace dekko::seeding
