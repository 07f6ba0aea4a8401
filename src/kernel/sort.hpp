/// Sorts of many segments at once, whose results depend on the input alone. `merge_runs` is stable
/// and takes any order. `rank_sort` takes far fewer launches, but needs distinct integer keys.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <limits>
#include <numeric>
#include <utility>

#include "kernel/reduce.hpp"

namespace dekko::kernel {

struct Segment {
  int begin;
  int end;
};

/// Merges sorted runs in pairs.
template <class T, class SegmentOf, class Less>
struct MergePass {
  Span<const T> from;
  Span<T> to;
  int run;
  SegmentOf segment_of;
  Less less;

  KOKKOS_FUNCTION void operator()(int i) const {
    const T item = from[i];
    const Segment segment = segment_of(i, item);
    const int begin = i - (i - segment.begin) % (2 * run);
    const int end = begin + min(2 * run, segment.end - begin);
    const auto precedes = [&](int j) { return j < i ? !less(item, from[j]) : less(from[j], item); };
    const int split = min(begin + run, end);
    int low = i < split ? split : begin;
    for (int high = i < split ? end : split; low < high;) {
      const int middle = low + (high - low) / 2;
      if (precedes(middle)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    to[i + (low - split)] = item;
  }
};

/// Sorts each segment of `items` by `less`, if its runs of length `run` are sorted.
/// `segment_of(i, items[i])` gives the segment that holds element i, and none is longer than
/// `longest`. `spare` has room for n elements too. Returns whichever of the two arrays holds the
/// result. Work is n log^2(longest), one element to a thread, so uneven segments cost no balance.
template <class T, class SegmentOf, class Less>
Span<T> merge_runs(const char* label, const ExecutionSpace& exec, Span<T> items, Span<T> spare,
                   int n, int run, int longest, const SegmentOf& segment_of, const Less& less) {
  for (; run < longest; run *= 2) {
    Kokkos::parallel_for(label, range_policy(exec, n),
                         MergePass<T, SegmentOf, Less>{items, spare, run, segment_of, less});
    std::swap(items, spare);
  }
  return items;
}

template <class Key>
inline constexpr Key highest_key = std::numeric_limits<Key>::max();

/// In runs of this length, an item's place is the count of smaller keys.
inline constexpr int rank_run_length = 256;
inline constexpr int rank_fan_in = 16;

/// One item to a thread: orders runs (run == 1), or merges `rank_fan_in` sorted runs into one.
template <class T, class Layout>
struct RankPass {
  Span<const T> from;
  Span<T> to;
  int run;
  int block;  ///< The length of the runs that it leaves; a power of two.
  Layout layout;

  KOKKOS_FUNCTION void operator()(int i) const {
    const T item = from[i];
    const auto key = item.key();
    const Segment segment = layout.segment(layout.segment_of(item));
    const int begin = i - ((i - segment.begin) & (block - 1));
    const int end = begin + min(block, segment.end - begin);
    int place = begin;
    if (run == 1) {
      for (int j = begin; j < end; ++j) place += from[j].key() < key ? 1 : 0;
    } else if (end - begin <= run) {
      place = i;
    } else {
      for (std::int64_t first = begin; first < end; first += std::int64_t{side_by_side} * run) {
        place += smaller_in_runs(from + first, end - static_cast<int>(first), key);
      }
    }
    to[place] = item;
  }

  /// Searches in this many runs at once, so that their loads overlap.
  static constexpr int side_by_side = 4;

  template <class Key>
  DEKKO_INLINE int smaller_in_runs(Span<const T> items, int n, Key key) const {
    Kokkos::Array<int, side_by_side> smaller = {};
    for (int step = run; step > 0; step /= 2) {
      for (int k = 0; k < side_by_side; ++k) {
        const int next = smaller[k] + step;
        const bool inside = next <= min(run, n - k * run);
        if (inside & (items[inside ? k * run + next - 1 : 0].key() < key)) smaller[k] = next;
      }
    }
    int total = 0;
    for (int k = 0; k < side_by_side; ++k) total += smaller[k];
    return total;
  }
};

/// A wave gives a few items their places, by counting the smaller keys of their whole segments.
/// That is more work than RankPass does, but it takes one short launch.
template <class T, class Layout>
struct RankByWave {
  static constexpr int per_wave = 8, loads_at_once = 8;
  /// Pairs of keys, for each thread of the device, that take less time than a launch or two.
  static constexpr std::int64_t most_pairs = 1024;

  Span<const T> from;
  Span<T> to;
  Layout layout;

  DEKKO_INLINE void operator()(int first, int n) const {
    const int lane = for_each_worker();
    const T item = from[first + min(lane, n - 1)];
    const Segment own = layout.segment(layout.segment_of(item));
    using Key = decltype(item.key());
    Kokkos::Array<Key, per_wave> keys;
    for (int k = 0; k < per_wave; ++k) keys[k] = from_lane(item.key(), k);
    DEKKO_ROLLED
    for (int done = 0; done < n;) {
      const Segment segment = from_lane(own, done);
      Kokkos::Array<Ints, per_wave> smaller{};
      const auto fetch = [&](int step, Mask live) {
        return in_block(live, 0) ? from[segment.begin + step + lane].key() : highest_key<Key>;
      };
      for_each_fetched_step<loads_at_once>(segment.end - segment.begin, fetch,
                                           [&](int /*step*/, Mask /*live*/, Key other) {
                                             for (int k = 0; k < per_wave; ++k)
                                               count_if(smaller[k], other < keys[k]);
                                           });
      int place = 0;
      for (int k = 0; k < per_wave; ++k) {
        const auto sum = static_cast<int>(wrapping_sum(as_words(smaller[k])));
        place = lane == k ? sum : place;
      }
      if (lane < n && own.begin == segment.begin) to[segment.begin + place] = item;
      done = segment.end - first;
    }
  }
};

/// Sorts n items into `sorted` by the bytes of their keys in which they differ, and spoils `items`.
template <class T>
void radix_sort(Span<T> items, Span<T> sorted, int n) {
  using Bits = std::make_unsigned_t<decltype(items->key())>;
  const auto bits_of = [](const T& item) {
    return static_cast<Bits>(item.key()) ^ ~(~Bits{0} >> 1);
  };
  Bits differing = 0;
  for (int i = 1; i < n; ++i) differing |= bits_of(items[i]) ^ bits_of(items[0]);
  Span<T> from = items;
  Span<T> to = sorted;
  for (int shift = 0; shift < std::numeric_limits<Bits>::digits; shift += 8) {
    if ((differing >> shift & 0xFF) == 0) continue;
    std::array<int, 256> places{};
    for (int i = 0; i < n; ++i) ++places[bits_of(from[i]) >> shift & 0xFF];
    std::exclusive_scan(places.begin(), places.end(), places.begin(), 0);
    for (int i = 0; i < n; ++i) to[places[bits_of(from[i]) >> shift & 0xFF]++] = from[i];
    std::swap(from, to);
  }
  if (from != sorted) std::copy_n(checked(from, n), n, checked(sorted, n));
}

/// One segment to a thread, in place. Most are in order already.
template <class T, class Layout>
struct SerialRankSort {
  static constexpr int longest_counted = 96;

  Span<T> all;
  Span<T> spare;
  Layout layout;

  void operator()(int index) const {
    const Segment segment = layout.segment(index);
    const int n = segment.end - segment.begin;
    const Span<T> items = subspan(all, segment.begin, n);
    const Span<T> sorted = subspan(spare, segment.begin, n);
    const auto less = [](const T& a, const T& b) { return a.key() < b.key(); };
    if (std::is_sorted(address_of(items), address_of(items + n), less)) return;
    if (n > longest_counted) {
      radix_sort(items, sorted, n);
    } else {
      using Key = decltype(items->key());
      std::array<Key, longest_counted> keys;
      const int padded = ceil_div(n, 16) * 16;  // Spares the vectorised count its remainder.
      for (int i = 0; i < n; ++i) keys[i] = items[i].key();
      std::fill(keys.begin() + n, keys.begin() + padded, highest_key<Key>);
      for (int i = 0; i < n; ++i) {
        int place = 0;
        for (int j = 0; j < padded; ++j) place += keys[j] < keys[i] ? 1 : 0;
        sorted[place] = items[i];
      }
    }
    std::copy_n(address_of(sorted), n, address_of(items));
  }
};

struct SortSizes {
  int items;
  int segments;
  int longest;  ///< At least the length of the longest segment, and at most 2^28.
};

/// Sorts each segment of `items` by `item.key()`, and returns whichever of the two arrays holds the
/// result. `layout.segment(index)` is a Segment, and `layout.segment_of(item)` an item's index.
template <class T, class Layout>
Span<T> rank_sort(const char* label, const ExecutionSpace& exec, Span<T> items, Span<T> spare,
                  SortSizes sizes, const Layout& layout) {
  if constexpr (on_gpu) {
    using ByWave = RankByWave<T, Layout>;
    if (std::int64_t{sizes.items} * max(sizes.longest, 1024) <=
        ByWave::most_pairs * exec.concurrency()) {
      launch_runs<ByWave::per_wave>(label, exec, sizes.items, ByWave{items, spare, layout});
      return spare;
    }
    for (int run = 1, block = 0; run < sizes.longest; run = block) {
      // Longer first runs, if they spare a launch.
      block = run > 1 ? run * min(+rank_fan_in, (1 << 30) / run)
                      : (sizes.longest <= 2 * rank_run_length ? 2 : 1) * rank_run_length;
      Kokkos::parallel_for(label, range_policy(exec, sizes.items),
                           RankPass<T, Layout>{items, spare, run, block, layout});
      std::swap(items, spare);
    }
    return items;
  } else {
    launch_waves(label, exec, sizes.segments, SerialRankSort<T, Layout>{items, spare, layout});
    return items;
  }
}

}  // namespace dekko::kernel
