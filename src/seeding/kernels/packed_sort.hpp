/// Wave code: a sort of evenly spread keys, which moves one word for each.
///
/// The word has a key's place in their range, in fixed point, and below that its index. The highest
/// bits are its bucket, so once the words lie by bucket, each need only be compared with those near
/// it. The few whose places are equal are then put in order by their keys.
#pragma once

#include "seeding/kernels/grid.hpp"

namespace dekko::seeding {

class PackedSort {
  using Floats = kernel::Floats;
  using Ints = kernel::Ints;
  using Mask = kernel::Mask;

  /// Neighbours on each side that are compared before the next look at the buckets.
  static constexpr int window = 4;
  static constexpr int margin = tuning::max_ranked_bucket + kernel::wave_width;
  static constexpr int spare_words = 2 * margin + 1 + kernel::lane_padding;

 public:
  /// With more, too few bits would be left for the place.
  static constexpr int most_keys = 1 << 14;

  /// Of the memory that it writes at random.
  DEKKO_INLINE static constexpr int least_words(int n) { return n + n / 4 + spare_words; }
  DEKKO_INLINE static constexpr int most_words(int n) { return 2 * n + spare_words; }

  /// `sorted` has room for n values and `lane_padding`. `memory` has `words`, which are at least
  /// `least_words`.
  DEKKO_INLINE PackedSort(Span<const float> keys, int n, Span<int> sorted, Span<int> memory,
                          int words)
      : keys_(keys),
        n_(n),
        buckets_(core::min(n, words - n - spare_words) + 1),
        index_bits_(core::max(bit_width(n - 1), 8)),
        bucket_shift_(31 - bit_width(buckets_)),
        sorted_(sorted),
        by_bucket_(kernel::subspan(memory, 0, n + 2 * margin) + margin),
        cursors_(kernel::subspan(memory, n + 2 * margin, buckets_ + kernel::lane_padding)) {}

  /// The keys lie in `range`, and precedes(index, other) gives their whole order. False if a bucket
  /// has more than tuning::max_ranked_bucket keys.
  template <class Precedes>
  DEKKO_INLINE bool run(Interval range, const Precedes& precedes) const {
    distribute(range);
    if (!rank()) return false;
    settle_ties(precedes);
    return true;
  }

  /// Of the keys from place `first` on, in sorted order.
  DEKKO_INLINE Ints indices(int first, Mask live) const {
    return index_of(kernel::load(sorted_ + first, live));
  }

 private:
  DEKKO_INLINE static int bit_width(int x) {
    return x == 0 ? 0 : (core::bit_cast<int>(static_cast<float>(x)) >> 23) - 126;
  }

  template <class I>
  DEKKO_INLINE I index_of(I word) const {
    return word & ((1 << index_bits_) - 1);
  }

  DEKKO_INLINE void distribute(Interval range) const {
    using namespace kernel;
    const int places = buckets_ << (bucket_shift_ - index_bits_);
    const Axis axis{range.low, static_cast<float>(places) / max(range.high - range.low, 1e-20F), 0,
                    places};
    for_each_step(buckets_,
                  [&](int first, Mask live) { store_front(cursors_ + first, splat(0), live); });
    for_each_independent(0, margin, [&](int i) {
      by_bucket_[i - margin] = -1;
      by_bucket_[n_ + i] = INT_MAX;
    });
    sync_wave();
    const int shift = bucket_shift_;
    const auto fetch_keys = [&](int first, Mask live) { return load(keys_ + first, live); };
    for_each_fetched_step<tuning::sorted_steps>(
        n_, fetch_keys, [&](int first, Mask live, Floats key) DEKKO_INLINE_LAMBDA {
          const Ints word = axis.cell(key) << index_bits_ | (first + lane_index());
          store_front(sorted_ + first, word, live);
          for_first_lanes(
              n_ - first, [&](int bucket) { increment(&cursors_[bucket]); }, word >> shift);
        });
    sync_wave();
    exclusive_scan_in_parts(cursors_, buckets_);
    const auto fetch_words = [&](int first, Mask live) { return load(sorted_ + first, live); };
    for_each_fetched_step<tuning::sorted_steps>(
        n_, fetch_words, [&](int first, Mask, Ints words) DEKKO_INLINE_LAMBDA {
          for_first_lanes(
              n_ - first,
              [&](int bucket, int word) { by_bucket_[increment(&cursors_[bucket])] = word; },
              words >> shift, words);
        });
    sync_wave();
  }

  /// A word moves up for each later one that is smaller, and down likewise.
  DEKKO_INLINE bool rank() const {
    using namespace kernel;
    bool is_ranked = true;
    for_each_step(n_, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const Span<const int> own = by_bucket_ + first;
      const Ints word = load_whole(own);
      Ints up = first + lane_index(), down{};
      int distance = 0;
      bool goes_on = true;
      DEKKO_ROLLED
      for (; goes_on && distance < tuning::max_ranked_bucket; distance += window) {
        Ints left, right;
        DEKKO_UNROLLED
        for (int k = 1; k <= window; ++k) {
          left = load_whole(own - distance - k);
          right = load_whole(own + distance + k);
          count_if(up, right < word);
          count_if(down, left > word);
        }
        goes_on = any(live & ((((left ^ word) >> bucket_shift_) == 0) |
                              (((right ^ word) >> bucket_shift_) == 0)));
      }
      is_ranked &= !goes_on;
      if (!goes_on) scatter(sorted_, up - down, word, live);
    });
    sync_wave();
    return is_ranked;
  }

  template <class Precedes>
  DEKKO_INLINE void settle_ties(const Precedes& precedes) const {
    using namespace kernel;
    const Span<int> tied = by_bucket_;
    int count = 0;
    const auto fetch = [&](int first, Mask live) {
      return Kokkos::Array<Ints, 2>{load(sorted_ + first, live), load(sorted_ + first + 1, live)};
    };
    for_each_fetched_step<tuning::sorted_steps>(
        n_ - 1, fetch, [&](int first, Mask live, const auto& words) DEKKO_INLINE_LAMBDA {
          const Ints difference = words[0] ^ words[1];
          const Mask ties = live & ((difference >> index_bits_) == 0);
          if (!any(ties)) return;
          const Compaction found(ties);
          found.store(tied + count, first + lane_index());
          sync_wave();
          count += found.count();
        });
    // The first of each tie puts it in order.
    for_each(count, [&](int k) {
      const int begin = tied[k];
      if (k > 0 && tied[k - 1] == begin - 1) return;
      DEKKO_ROLLED
      for (int last = begin; k < count && tied[k] == last; ++k, ++last) {
        const int word = sorted_[last + 1];
        int place = last + 1;
        DEKKO_ROLLED
        for (; place > begin && precedes(index_of(word), index_of(sorted_[place - 1])); --place)
          sorted_[place] = sorted_[place - 1];
        sorted_[place] = word;
      }
    });
  }

  Span<const float> keys_;
  int n_, buckets_;
  int index_bits_, bucket_shift_;
  Span<int> sorted_;     ///< The words: at first by index, and in the end in order.
  Span<int> by_bucket_;  ///< With a margin on each side.
  Span<int> cursors_;
};

}  // namespace dekko::seeding
