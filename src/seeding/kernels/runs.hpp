/// Wave code: looks up the runs of the index that may hold a middle's partners.
#pragma once

#include "seeding/kernels/grid.hpp"

namespace dekko::seeding {

using kernel::Floats;
using kernel::Ints;
using kernel::lane_padding;
using kernel::Mask;
using kernel::wave_width;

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

/// Relative slack of the index look-ups: about a hundred times the rounding of the exact cuts.
inline constexpr float index_slack = 1e-5F;

template <class F>
struct Limits {
  F low, high;
};

/// In the r-z plane, the doublets on both sides lie between two lines through the middle. F is a
/// float for one middle, or lanes of middles.
template <class F>
struct Wedge {
  /// `u` is that of the Middle.
  DEKKO_INLINE Wedge(const DoubletCuts& cuts, F r, F z, F u) : r(r), z(z) {
    const F steepest = core::min(cuts.cot_theta_max, 1e30F) - F{};
    const F low = core::max((cuts.collision_region.high - z) * u, -steepest);
    const F high = core::min((cuts.collision_region.low - z) * u, steepest);
    const F scale = core::abs(z * u);
    slope = {low - index_slack * (scale + core::abs(low)),
             high + index_slack * (scale + core::abs(high))};
  }

  F r, z;
  Limits<F> slope;
  Limits<F> top_z, bottom_z;  ///< Of the middle's ZBin.
};

/// For the middles of one event.
class RunFinder {
 public:
  DEKKO_INLINE RunFinder(const GridView& grid, const DoubletCuts& cuts, const EventIndex& index)
      : edges_(grid.edges),
        rows_(index.rows),
        slices_(index.slices),
        r_slack_(index_slack * index.r.high),
        top_dr_{cuts.top_delta_r.low - r_slack_, cuts.top_delta_r.high + r_slack_},
        bottom_dr_{cuts.bottom_delta_r.low - r_slack_, cuts.bottom_delta_r.high + r_slack_},
        dz_(cuts.delta_z) {}

  /// Entries `begin` to `end`, where it is `filled`.
  struct Run {
    Ints begin, end;
    Mask filled;
  };

  /// The rows that a middle at this radius looks up, with both ends. Takes a float or lanes.
  template <class F>
  DEKKO_INLINE auto top_rows(F r) const {
    return Limits<decltype(rows_.cell(r))>{rows_.cell(r + top_dr_.low),
                                           rows_.cell(r + top_dr_.high)};
  }
  template <class F>
  DEKKO_INLINE auto bottom_rows(F r) const {
    return Limits<decltype(rows_.cell(r))>{rows_.cell(r - bottom_dr_.high),
                                           rows_.cell(r - bottom_dr_.low)};
  }

  /// Of the tops where `top` is set, and otherwise of the bottoms. Idle lanes need a valid row too.
  template <class F, class Cell>
  DEKKO_INLINE Run run_in_row(const Wedge<F>& w, Cell column_cell, Ints row, Mask top,
                              Mask live) const {
    using namespace kernel;
    const auto by_side = [&](auto of_top, auto of_bottom) {
      return select(top, in_lanes(of_top), in_lanes(of_bottom));
    };
    // Differences are outer minus inner, as in the cuts.
    const Floats row_start =
        approx_fma(to_float(row), splat(rows_.mm_per_cell), in_lanes(rows_.low - w.r));
    const Floats row_dr = select(top, row_start, -rows_.mm_per_cell - row_start);
    const Floats dr0 = at_least(row_dr - r_slack_, by_side(top_dr_.low, bottom_dr_.low));
    const Floats dr1 =
        at_most(row_dr + (rows_.mm_per_cell + r_slack_), by_side(top_dr_.high, bottom_dr_.high));
    const Floats dz0 = at_least(at_most(w.slope.low * dr0, w.slope.low * dr1), splat(dz_.low));
    const Floats dz1 = at_most(at_least(w.slope.high * dr0, w.slope.high * dr1), splat(dz_.high));
    const Floats down = select(top, dz0, -dz1), up = select(top, dz1, -dz0);
    const Floats z0 =
        at_least(approx_fma(core::abs(w.z) + core::abs(down), splat(-index_slack), w.z + down),
                 by_side(w.top_z.low, w.bottom_z.low));
    const Floats z1 =
        at_most(approx_fma(core::abs(w.z) + core::abs(up), splat(+index_slack), w.z + up),
                by_side(w.top_z.high, w.bottom_z.high));

    const Ints row_cell = column_cell + row * slices_.cells;
    const Ints begin = gather(edges_, row_cell + slices_.cell(z0));
    const Ints end = gather(edges_ + 1, row_cell + slices_.cell(z1));
    const Mask filled = live & (dr0 <= dr1) & (z0 <= z1) & (begin < end);
    return {begin, end, filled};
  }

 private:
  template <class F>
  DEKKO_INLINE static Floats in_lanes(F x) {
    return x - Floats{};
  }

  Span<const int> edges_;
  Axis rows_, slices_;
  float r_slack_;
  Interval top_dr_, bottom_dr_, dz_;
};

/// With a lane for each row. `memory` has Runs::words.
DEKKO_INLINE Runs runs_of_middle(const GridView& grid, const DoubletCuts& cuts,
                                 const EventIndex& index, const Wedge<float>& wedge, float phi_bin,
                                 Span<int> memory) {
  using namespace kernel;
  const RunFinder finder(grid, cuts, index);
  const Limits<int> tops = finder.top_rows(wedge.r);
  const int top_rows = tops.high + 1 - tops.low;
  const Limits<int> bottoms = finder.bottom_rows(wedge.r);
  const int all_rows = top_rows + bottoms.high + 1 - bottoms.low;
  const int column_cell = index.first_cell_of(index.column(phi_bin));

  Runs runs{memory};
  int n = 0;
  for_each_step(all_rows, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
    const Ints nth = min(first + lane_index(), splat(all_rows - 1));
    const Mask top = nth < top_rows;
    const Ints row = nth + select(top, splat(tops.low), splat(bottoms.low - top_rows));
    const auto [begin, end, filled] = finder.run_in_row(wedge, column_cell, row, top, live);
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

/// The same with a lane for each of several middles. One middle's few rows make a single long chain
/// of operations, which a CPU would wait for.
class RunsAhead {
 public:
  /// Of middles[i], where i never falls from call to call, and is below `end`.
  DEKKO_INLINE Runs of(const GridView& grid, const DoubletCuts& cuts, Span<const int> middles,
                       int i, int end) {
    if (i >= end_) {
      first_ = i;
      end_ = i + find(grid, cuts, middles + i, end - i);
    }
    const int lane = i - first_;
    return {kernel::subspan(memory_ + 0, lane * Runs::words, Runs::words), top_runs_[lane],
            top_entries_[lane], entries_[lane]};
  }

 private:
  /// Returns how many of the n middles it has taken: a wave at most, and all of one event.
  DEKKO_INLINE int find(const GridView& grid, const DoubletCuts& cuts, Span<const int> middles,
                        int n) {
    using namespace kernel;
    const int event = grid.event_of_point[middles[0]];
    const Ints listed = gather(middles, min(lane_index(), splat(n - 1)));
    // The middles are listed by event.
    const Mask taken = lanes_before(0, n) & (listed < static_cast<int>(grid.offsets[event + 1]));
    const Ints point = select(taken, listed, splat(middles[0]));
    const Position<Floats> at = grid.gather_positions(point);
    const Detail<Floats> detail = grid.gather_details(point);
    const auto of_z_bin = [&](Interval ZBin::*side) DEKKO_INLINE_LAMBDA {
      const auto lanes_of = [&](float Interval::*end) DEKKO_INLINE_LAMBDA {
        return bit_cast<Floats>(
            map_lanes([&](int bin) { return bit_cast<int>(grid.z_bins[bin].*side.*end); },
                      to_int(detail.z_bin)));
      };
      return Limits<Floats>{lanes_of(&Interval::low), lanes_of(&Interval::high)};
    };
    Wedge<Floats> wedge(cuts, at.r, at.z, -1.F / at.r);
    wedge.top_z = of_z_bin(&ZBin::top_z);
    wedge.bottom_z = of_z_bin(&ZBin::bottom_z);
    const EventIndex index = grid.indices[event];
    const Ints column_cell = map_lanes(
        [&](float phi_bin) { return index.first_cell_of(index.column(phi_bin)); }, detail.phi_bin);

    const RunFinder finder(grid, cuts, index);
    const Ints first_slot = lane_index() * Runs::words;
    Ints slot = first_slot, total{};
    const auto add_side = [&](Limits<Ints> rows, Mask top) DEKKO_INLINE_LAMBDA {
      const int last = reduce_max(rows.high - rows.low);
      for (int nth = 0; nth <= last; ++nth) {
        const Ints row = rows.low + nth;
        const auto [begin, end, filled] =
            finder.run_in_row(wedge, column_cell, min(row, rows.high), top, row <= rows.high);
        total += only(filled, end - begin);
        // The next run overwrites an empty one.
        scatter(memory_ + 0, slot, total, all_lanes());
        scatter(memory_ + Runs::room, slot, end - total, all_lanes());
        count_if(slot, filled);
      }
    };
    add_side(finder.top_rows(at.r), all_lanes());
    store_whole(top_runs_ + 0, slot - first_slot);
    store_whole(top_entries_ + 0, total);
    add_side(finder.bottom_rows(at.r), no_lanes());
    store_whole(entries_ + 0, total);
    scatter(memory_ + 0, slot, splat(INT_MAX), all_lanes());
    sync_wave();
    return count(taken);
  }

  kernel::FixedArray<int, wave_width * Runs::words> memory_;
  kernel::FixedArray<int, wave_width> top_runs_, top_entries_, entries_;
  int first_ = 0, end_ = 0;
};

}  // namespace dekko::seeding
