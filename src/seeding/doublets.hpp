/// Wave code: the doublets of one middle, found, cut and sorted inside the wave's arena.
#pragma once

#include "core/bucket_sort.hpp"
#include "seeding/grid.hpp"

namespace dekko::seeding {

using core::Floats;
using core::Ints;
using core::lane_padding;
using core::Mask;
using core::wave_width;

/// A wave's scratch memory, aligned for Quads. Each step lays its arrays out anew.
struct Arena {
  int* words;
  int size;

  template <class T>
  DEKKO_INLINE T* at(int word) const {
    return reinterpret_cast<T*>(words + word);
  }
};

enum class Outcome { found, none, arena_full };

/// Both sides of a middle in rising order of (cot theta, point).
struct DoubletLists {
  int n_bottoms, n_tops;
  int* bottoms;  ///< Points.
  int* tops;
  /// For each bottom, its place among all doublets: its own index plus the tops whose cot theta is
  /// not above its own. The 1 + lane_padding words before the array are free.
  int* places;
  float max_abs_cot_theta;
  int words_used;
};

class DoubletFinder {
 public:
  DEKKO_INLINE DoubletFinder(const GridView& grid, const Cuts& cuts, const EventIndex& index,
                             const Middle& middle, Arena arena)
      : grid_(grid), cuts_(cuts), index_(index), m_(middle), arena_(arena) {}

  DEKKO_INLINE Outcome find(DoubletLists& lists) {
    const int tops_needed = cuts_.selection.confirmation
                                ? core::max(cuts_.selection.region(m_.at.z).tops_needed(m_.at.r), 1)
                                : 1;
    bound_slopes();
    const ZBin& z_bin = grid_.z_bins[static_cast<int>(m_.detail.z_bin)];
    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      const bool tops = pass == 0;
      const int before = n_;
      if (!collect(tops ? top_side : bottom_side,
                   tops ? cuts_.doublet.top_delta_r : cuts_.doublet.bottom_delta_r,
                   tops ? z_bin.top_z : z_bin.bottom_z)) {
        return Outcome::arena_full;
      }
      if (n_ - before < (tops ? tops_needed : 1)) return Outcome::none;
    }
    core::sync_wave();

    auto* const keys = arena_.at<float>(stride());
    const Interval cot_theta = cut_and_key(keys, lists.n_tops);
    lists.n_bottoms = n_ - lists.n_tops;
    if (lists.n_tops < tops_needed || lists.n_bottoms == 0) return Outcome::none;
    lists.max_abs_cot_theta = core::max(-cot_theta.low, cot_theta.high);
    sort(keys, cot_theta);
    split(lists);
    return Outcome::found;
  }

 private:
  /// An item is a point, with this bit set for a bottom. So a top precedes a bottom of equal key.
  static constexpr int bottom_flag = 1 << 30;
  /// Relative slack of the index look-ups: about a hundred times the rounding of the exact cuts.
  static constexpr float slack = 1e-5F;
  static constexpr int array_gap = 3 * lane_padding + 1;

  DEKKO_INLINE int stride() const { return n_ + array_gap; }
  /// The sort takes four arrays and at least half a bucket for each item.
  DEKKO_INLINE int max_items() const { return (arena_.size - 6 * array_gap) / 9 * 2; }

  /// Doublets on both sides lie between two lines through the middle in the r-z plane.
  DEKKO_INLINE void bound_slopes() {
    const DoubletCuts& cuts = cuts_.doublet;
    const float steepest = core::min(cuts.cot_theta_max, 1e30F);
    const float low = core::max((cuts.collision_region.high - m_.at.z) * m_.u, -steepest);
    const float high = core::min((cuts.collision_region.low - m_.at.z) * m_.u, steepest);
    const float scale = core::abs(m_.at.z * m_.u);
    slope_ = {low - slack * (scale + core::abs(low)), high + slack * (scale + core::abs(high))};
  }

  /// Appends the partners on one side that pass the cuts in r and z. False if they do not fit.
  DEKKO_INLINE bool collect(float side, Interval delta_r, Interval z_range) {
    using namespace core;
    const float r_slack = slack * index_.r.high;
    const float inner = min(side * delta_r.low, side * delta_r.high) - r_slack;
    const float outer = max(side * delta_r.low, side * delta_r.high) + r_slack;
    const Interval delta_z = cuts_.doublet.delta_z;
    const float lowest_dz = min(side * delta_z.low, side * delta_z.high);
    const float highest_dz = max(side * delta_z.low, side * delta_z.high);
    const int column_cell = index_.first_cell_of(index_.column(m_.detail.phi_bin));
    const int end_row = index_.rows.cell(m_.at.r + outer) + 1;

    bool fits = true;
    DEKKO_ROLLED
    for (int first = index_.rows.cell(m_.at.r + inner); first < end_row; first += wave_width) {
      const Ints row = min(first + lane_index(), splat(end_row - 1));
      const Floats row_dr = (index_.rows.low - m_.at.r) + to_float(row) * index_.rows.mm_per_cell;
      const Floats dr0 = max(row_dr - r_slack, splat(inner));
      const Floats dr1 = min(row_dr + (index_.rows.mm_per_cell + r_slack), splat(outer));
      const float down = side > 0 ? slope_.low : slope_.high;
      const float up = side > 0 ? slope_.high : slope_.low;
      const Floats dz0 = max(min(down * dr0, down * dr1), splat(lowest_dz));
      const Floats dz1 = min(max(up * dr0, up * dr1), splat(highest_dz));
      const Floats z0 =
          max(m_.at.z + dz0 - slack * (core::abs(m_.at.z) + core::abs(dz0)), splat(z_range.low));
      const Floats z1 =
          min(m_.at.z + dz1 + slack * (core::abs(m_.at.z) + core::abs(dz1)), splat(z_range.high));

      const Ints row_cell = column_cell + row * index_.slices.cells;
      const Ints begin = gather(grid_.edges, row_cell + index_.slices.cell(z0));
      const Ints end = gather(grid_.edges, row_cell + index_.slices.cell(z1) + 1);
      for_each_lane(
          lanes_before(first, end_row) & (dr0 <= dr1) & (z0 <= z1) & (begin < end), [&](int lane) {
            fits &=
                collect_run(side, delta_r, z_range, broadcast(begin, lane), broadcast(end, lane));
          });
    }
    return fits;
  }

  DEKKO_INLINE bool collect_run(float side, Interval delta_r, Interval z_range, int begin,
                                int end) {
    using namespace core;
    const DoubletCuts& cuts = cuts_.doublet;
    DEKKO_ROLLED
    for (int first = begin; first < end; first += wave_width) {
      const Mask live = lanes_before(first, end);
      const Floats z = load(grid_.entry_z + first, live);
      const Floats dr = (load(grid_.entry_r + first, live) - m_.at.r) * side;
      const Ints point = load(grid_.entry_point + first, live);
      const Floats dz = (z - m_.at.z) * side;
      const Compaction kept(live & delta_r.contains(dr) & cuts.delta_z.contains(dz) &
                            z_range.contains(z) & meets_collision_region(cuts, m_, dr, dz) &
                            within_cot_theta(cuts, dr, dz));
      if (n_ + kept.count() > max_items()) return false;
      kept.store(arena_.words + n_, point | (side > 0 ? 0 : bottom_flag));
      n_ += kept.count();
    }
    return true;
  }

  /// Applies the cuts that need x and y, and keys what is left by cot theta. Returns its range.
  DEKKO_INLINE Interval cut_and_key(float* keys, int& n_tops) {
    using namespace core;
    const int candidates = n_;
    Floats lowest = splat(float_infinity), highest = -lowest;
    n_ = n_tops = 0;
    for_each_step(candidates, [&](int first, Mask keep) {
      const Ints item = load(arena_.words + first, keep);
      const Ints point = item & (bottom_flag - 1);
      const Mask is_bottom = item >= bottom_flag;
      const Floats side = select(is_bottom, splat(bottom_side), splat(top_side));
      const Position<Floats> other = grid_.gather_positions(point);
      const Offset<Floats> offset(m_, other, side);

      keep &= core::abs(offset.cot_theta) < float_infinity;
      if (index_.needs_phi_cut) {
        keep &=
            are_phi_neighbors(cuts_.grid, m_.detail.phi_bin, grid_.gather_details(point).phi_bin);
      }
      if (cuts_.doublet.interaction_point) {
        keep &= !misses_interaction_point(cuts_.triplet, m_, offset, side);
      }
      if (cuts_.doublet.itk_fast) {
        keep &= !(is_bottom & fails_itk_fast_bottom_cut(other.r, offset.cot_theta));
      }
      lowest = select(keep, min(lowest, offset.cot_theta), lowest);
      highest = select(keep, max(highest, offset.cot_theta), highest);
      n_tops += count(keep & !is_bottom);
      const Compaction kept(keep);
      sync_wave();
      kept.store(arena_.words + n_, item);
      kept.store(keys + n_, offset.cot_theta);
      n_ += kept.count();
    });
    sync_wave();
    return {reduce_min(lowest), reduce_max(highest)};
  }

  struct ByCotTheta {
    Axis axis;
    template <class F, class I>
    DEKKO_INLINE I bucket(F key, I /*item*/) const {
      return axis.cell(key);
    }
    DEKKO_INLINE static Ints tie(Ints item) { return item; }
  };

  /// Sorts both sides as one list, which also tells each bottom how many tops lie below it.
  /// The sorted items replace the keys.
  DEKKO_INLINE void sort(float* keys, Interval range) {
    const int keys_at = static_cast<int>(reinterpret_cast<int*>(keys) - arena_.words);
    const int spare_at = keys_at + n_;
    const int edges_at = spare_at + 2 * n_;
    const int buckets =
        core::min((core::on_gpu ? 1 : 2) * n_, arena_.size - edges_at - 1 - lane_padding);
    const float per_unit = static_cast<float>(buckets) / core::max(range.high - range.low, 1e-20F);
    sorted_ = arena_.words + keys_at;
    core::bucket_sort(
        {keys, arena_.words}, {arena_.at<float>(spare_at), arena_.words + spare_at + n_}, n_,
        arena_.words + edges_at, buckets, ByCotTheta{{range.low, per_unit, 0, buckets}},
        [&](Ints rank, Floats /*key*/, Ints item, Mask live) {
          core::scatter(sorted_, rank, item, live);
        });
  }

  DEKKO_INLINE void split(DoubletLists& lists) const {
    using namespace core;
    lists.tops = arena_.words;
    lists.bottoms = lists.tops + lists.n_tops + lane_padding;
    lists.places = arena_.words + stride();  // At or before `sorted_`, which it overwrites.
    lists.words_used = stride() + lists.n_bottoms + lane_padding;
    int tops = 0;
    int bottoms = 0;
    for_each_step(n_, [&](int first, Mask live) {
      const Ints item = load(sorted_ + first, live);
      const Compaction as_top(live & (item < bottom_flag));
      const Compaction as_bottom(item >= bottom_flag);
      sync_wave();
      as_top.store(lists.tops + tops, item);
      as_bottom.store(lists.bottoms + bottoms, item - bottom_flag);
      as_bottom.store(lists.places + bottoms, first + lane_index());
      tops += as_top.count();
      bottoms += as_bottom.count();
    });
    sync_wave();
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const EventIndex& index_;
  const Middle& m_;
  Arena arena_;
  Interval slope_{};
  int n_ = 0;  ///< Items at the start of the arena.
  int* sorted_ = nullptr;
};

}  // namespace dekko::seeding
