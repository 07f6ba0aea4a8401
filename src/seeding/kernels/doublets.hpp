/// Wave code: the doublets of one middle, sorted inside the wave's arena.
#pragma once

#include "seeding/kernels/bucket_sort.hpp"
#include "seeding/kernels/packed_sort.hpp"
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
      : partners_(partners), arena_(arena), room_((arena.size - fixed_words) / arrays) {}

  /// Sets the numbers of `lists`, and calls place(lists) for its arrays, which it then fills unless
  /// that returns false.
  template <class Place>
  DEKKO_INLINE Outcome find(const Runs& runs, int tops_needed, DoubletLists& lists,
                            const Place& place) {
    const Outcome collected = collect(runs, tops_needed, lists);
    if (collected != Outcome::found) return collected;
    const auto sort_packed = [&](Span<int> sorted, Span<int> memory,
                                 int words) DEKKO_INLINE_LAMBDA {
      const PackedSort sort(keys(), n_, sorted, memory, words);
      if (!sort.run(range_, [&](int a, int b) { return precedes(a, b); })) return false;
      if (place(lists))
        split(lists, [&](int first, Mask live) { return sort.indices(first, live); });
      return true;
    };
    // Two calls, so that a GPU's compiler knows the memory of the usual one.
    const int least = PackedSort::least_words(n_), room = arena_.on_chip_size;
    if (tuning::doublet_words > 0 && least + n_ <= room) {
      if (sort_packed(arena_.on_chip, arena_.on_chip + n_, room - n_)) return Outcome::found;
    } else if (n_ <= PackedSort::most_keys &&
               sort_packed(array(sort_array),
                           least <= room ? arena_.on_chip : array(sort_array + 1),
                           least <= room ? room : PackedSort::most_words(n_))) {
      return Outcome::found;
    }
    if constexpr (V == Variant::plain) {
      return Outcome::crowded;
    } else {
      const Span<const int> sorted = sort_any();
      if (place(lists))
        split(lists, [&](int first, Mask live) { return kernel::load(sorted + first, live); });
      return Outcome::found;
    }
  }

  /// A `place` for the start of the arena.
  DEKKO_INLINE bool place_in_arena(DoubletLists& lists) const {
    lists.tops = arena_.words;
    lists.bottoms = lists.tops + lists.n_tops + lane_padding;
    lists.places = arena_.words + n_ + array_gap;
    lists.words_used = n_ + array_gap + lists.n_bottoms + lane_padding;
    return true;
  }

 private:
  /// Each has room for all doublets. The lists take the first two, and a sort the last three.
  enum Array { list_array, item_array = 2, key_array, sort_array, arrays = sort_array + 3 };
  static constexpr int array_gap = 3 * lane_padding + 1;
  static constexpr int fixed_words = arrays * array_gap + PackedSort::most_words(0);
  /// An item is a point, with this bit set for a bottom. So a top precedes a bottom of equal key.
  static constexpr int bottom_flag = 1 << 30;

  DEKKO_INLINE Span<int> array(int which) const {
    return arena_.words + which * (room_ + array_gap);
  }
  DEKKO_INLINE Span<int> items() const { return array(item_array); }
  DEKKO_INLINE Span<float> keys() const { return kernel::span_cast<float>(array(key_array)); }

  DEKKO_INLINE Outcome collect(const Runs& runs, int tops_needed, DoubletLists& lists) {
    using namespace kernel;
    Floats lowest = splat(float_infinity), highest = -lowest;
    const Span<int> items = precomputed(this->items());
    const Span<float> keys = precomputed(this->keys());
    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      const bool tops = pass == 0;
      lists.n_tops = n_;
      partners_.template for_each_doublet<Offsets::exact, true>(
          runs, tops, [&](Ints /*entry*/, Ints point, Mask keep, const Offset<Floats>& offset) {
            const Compaction kept(keep);
            const int at = n_;
            n_ += kept.count();
            if (n_ > room_) return;
            kept.store(items, at, point | (tops ? 0 : bottom_flag));
            kept.store(keys, at, offset.cot_theta);
            lowest = select(keep, at_most(offset.cot_theta, lowest), lowest);
            highest = select(keep, at_least(offset.cot_theta, highest), highest);
          });
      if (n_ > room_) return Outcome::crowded;
      if (n_ - lists.n_tops < (tops ? tops_needed : 1)) return Outcome::none;
    }
    lists.n_bottoms = n_ - lists.n_tops;
    range_ = {reduce_min(lowest), reduce_max(highest)};
    lists.max_abs_cot_theta = max(-range_.low, range_.high);
    return Outcome::found;
  }

  /// Both sides are sorted as one list, which also tells each bottom how many tops lie below it.
  DEKKO_INLINE bool precedes(int a, int b) const {
    return keys()[a] != keys()[b] ? keys()[a] < keys()[b] : items()[a] < items()[b];
  }

  struct ByCotTheta {
    Axis axis;
    Span<const int> items;

    template <class F, class I>
    DEKKO_INLINE I bucket(F key, I /*index*/) const {
      return axis.cell(key);
    }
    template <class I>
    DEKKO_INLINE I tie(I index) const {
      return kernel::gather(items, index);
    }
  };

  /// However many doublets there are, and however alike. Returns their indices in order.
  DEKKO_INLINE Span<const int> sort_any() const {
    const Span<int> indices = array(sort_array);
    kernel::for_each_independent(0, n_, [&](int i) { indices[i] = i; });
    const float per_unit = static_cast<float>(n_) / core::max(range_.high - range_.low, 1e-20F);
    bucket_sort<LargeBuckets::merge>(
        {keys(), indices}, {kernel::span_cast<float>(array(sort_array + 1)), array(sort_array + 2)},
        n_, array(list_array), n_, ByCotTheta{{range_.low, per_unit, 0, n_}, items()},
        [&](Ints rank, Floats /*key*/, Ints index, Mask live) {
          kernel::scatter(indices, rank, index, live);
        });
    return indices;
  }

  template <class IndicesAt>
  DEKKO_INLINE void split(const DoubletLists& lists, const IndicesAt& indices_at) const {
    using namespace kernel;
    int tops = 0;
    int bottoms = 0;
    const Span<const int> items = precomputed(this->items());
    const Span<int> top_list = precomputed(lists.tops), bottom_list = precomputed(lists.bottoms),
                    places = precomputed(lists.places);
    const auto fetch = [&](int first, Mask live) { return gather(items, indices_at(first, live)); };
    for_each_fetched_step<tuning::sorted_steps>(
        n_, fetch, [&](int first, Mask live, Ints item) DEKKO_INLINE_LAMBDA {
          const Compaction as_top(live & (item < bottom_flag));
          const Compaction as_bottom(live & (item >= bottom_flag));
          as_top.store(top_list, tops, item);
          as_bottom.store(bottom_list, bottoms, item - bottom_flag);
          as_bottom.store(places, bottoms, first + lane_index());
          tops += as_top.count();
          bottoms += as_bottom.count();
        });
    sync_wave();
  }

  const PartnerSearch<V>& partners_;
  Arena arena_;
  int room_;
  int n_ = 0;
  Interval range_{};  ///< Of cot theta.
};

}  // namespace dekko::seeding
