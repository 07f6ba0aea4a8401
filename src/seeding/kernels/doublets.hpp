/// Wave code: the doublets of one middle, sorted inside the wave's arena.
#pragma once

#include "seeding/kernels/bucket_sort.hpp"
#include "seeding/kernels/partners.hpp"

namespace dekko::seeding {

/// A wave's scratch memory, aligned for Quads. Each step lays its arrays out anew.
struct Arena {
  Span<int> words;
  int size;
  /// Faster words, for what is small and much used. A CPU has none.
  Span<int> on_chip;
  int on_chip_size;

  template <class T>
  DEKKO_INLINE Span<T> at(int word) const {
    return kernel::span_cast<T>(words + word);
  }
};

/// Both sides of a middle in rising order of (cot theta, point).
struct DoubletLists {
  int n_bottoms, n_tops;
  Span<int> bottoms;  ///< Points.
  Span<int> tops;
  /// For each bottom, its place among all doublets: its own index plus the tops whose cot theta is
  /// not above its own. The 1 + lane_padding words before the array are free.
  Span<int> places;
  float max_abs_cot_theta;
  int words_used;
};

template <Variant V>
inline constexpr LargeBuckets large_buckets = V != Variant::plain            ? LargeBuckets::merge
                                              : tuning::defers_large_buckets ? LargeBuckets::give_up
                                                                             : LargeBuckets::rank;

template <Variant V>
class DoubletFinder {
 public:
  DEKKO_INLINE DoubletFinder(const PartnerSearch<V>& partners, Arena arena)
      : partners_(partners), arena_(arena) {}

  DEKKO_INLINE Outcome find(const Runs& runs, int tops_needed, DoubletLists& lists) {
    using namespace kernel;
    const auto keys = arena_.at<float>(max_items() + array_gap);
    Floats lowest = splat(float_infinity), highest = -lowest;
    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      const bool tops = pass == 0;
      lists.n_tops = n_;
      bool fits = true;
      partners_.for_each_doublet(
          runs, tops, [&](int first, Mask keep, const Offset<Floats>& offset) {
            const Compaction kept(keep);
            fits &= n_ + kept.count() <= max_items();
            if (!fits) return;
            kept.store(arena_.words + n_, partners_.points(first, keep) | (tops ? 0 : bottom_flag));
            kept.store(keys + n_, offset.cot_theta);
            n_ += kept.count();
            lowest = select(keep, at_most(offset.cot_theta, lowest), lowest);
            highest = select(keep, at_least(offset.cot_theta, highest), highest);
          });
      if (!fits) return Outcome::crowded;
      if (n_ - lists.n_tops < (tops ? tops_needed : 1)) return Outcome::none;
    }
    lists.n_bottoms = n_ - lists.n_tops;
    const Interval cot_theta{reduce_min(lowest), reduce_max(highest)};
    lists.max_abs_cot_theta = max(-cot_theta.low, cot_theta.high);
    if (!sort(keys, cot_theta)) return Outcome::crowded;
    split(lists);
    return Outcome::found;
  }

 private:
  /// An item is a point, with this bit set for a bottom. So a top precedes a bottom of equal key.
  static constexpr int bottom_flag = 1 << 30;
  static constexpr int array_gap = 3 * lane_padding + 1;

  DEKKO_INLINE int stride() const { return n_ + array_gap; }
  /// The sort takes four arrays and at least half a bucket for each item.
  DEKKO_INLINE int max_items() const { return (arena_.size - 6 * array_gap) / 9 * 2; }

  struct ByCotTheta {
    Axis axis;
    template <class F, class I>
    DEKKO_INLINE I bucket(F key, I /*item*/) const {
      return axis.cell(key);
    }
    template <class I>
    DEKKO_INLINE static I tie(I item) {
      return item;
    }
  };

  /// Sorts both sides as one list, which also tells each bottom how many tops lie below it.
  /// The sorted items replace the keys.
  DEKKO_INLINE bool sort(Span<float> keys, Interval range) {
    const int keys_at = static_cast<int>(kernel::span_cast<int>(keys) - arena_.words);
    const int spare_at = keys_at + n_;
    const int edges_at = spare_at + 2 * n_;
    const bool on_chip = n_ < 4 * arena_.on_chip_size;
    const int room = on_chip ? arena_.on_chip_size : arena_.size - edges_at;
    const int buckets = core::min(tuning::buckets_per_doublet * n_, room - 1 - lane_padding);
    const float per_unit = static_cast<float>(buckets) / core::max(range.high - range.low, 1e-20F);
    sorted_ = arena_.words + keys_at;
    return bucket_sort<large_buckets<V>>({keys, arena_.words},
                                         {arena_.at<float>(spare_at), arena_.words + spare_at + n_},
                                         n_, on_chip ? arena_.on_chip : arena_.words + edges_at,
                                         buckets, ByCotTheta{{range.low, per_unit, 0, buckets}},
                                         [&](Ints rank, Floats /*key*/, Ints item, Mask live) {
                                           kernel::scatter(sorted_, rank, item, live);
                                         });
  }

  DEKKO_INLINE void split(DoubletLists& lists) const {
    using namespace kernel;
    lists.tops = arena_.words;
    lists.bottoms = lists.tops + lists.n_tops + lane_padding;
    lists.places = arena_.words + stride();  // At or before `sorted_`, which it overwrites.
    lists.words_used = stride() + lists.n_bottoms + lane_padding;
    int tops = 0;
    int bottoms = 0;
    const auto fetch = [&](int first, Mask live) { return load(sorted_ + first, live); };
    for_each_fetched_step(n_, fetch, [&](int first, Mask live, Ints item) {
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

  const PartnerSearch<V>& partners_;
  Arena arena_;
  int n_ = 0;  ///< Items at the start of the arena.
  Span<int> sorted_ = nullptr;
};

}  // namespace dekko::seeding
