/// A sort of many segments whose keys are distinct integers. It takes far fewer launches than
/// segmented_sort, whose stability and general comparison it gives up.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <limits>
#include <utility>

#include "core/segmented_sort.hpp"

namespace dekko::core {

/// In runs of this length, an item's place is the count of smaller keys.
inline constexpr int rank_run_length = 256;
inline constexpr int rank_fan_in = 16;

/// One item to a thread: orders runs (run == 1), or merges `rank_fan_in` sorted runs into one.
template <class T, class Layout>
struct RankPass {
  const T* from;
  T* to;
  int run;
  Layout layout;

  KOKKOS_FUNCTION void operator()(int i) const {
    const T item = from[i];
    const auto key = item.key();
    const Segment segment = layout.segment(layout.segment_of(item));
    const int block = run == 1 ? rank_run_length : min(run, INT_MAX / rank_fan_in) * rank_fan_in;
    const int begin = i - (i - segment.begin) % block;
    const int end = begin + min(block, segment.end - begin);
    int place = begin;
    if (run == 1) {
      for (int j = begin; j < end; ++j) place += from[j].key() < key ? 1 : 0;
    } else if (end - begin <= run) {
      place = i;
    } else {
      for (int first = begin; first < end; first += run) {
        int smaller = 0;
        for (int step = run; step > 0; step /= 2) {
          const int next = smaller + step;
          if (next <= min(run, end - first) && from[first + next - 1].key() < key) smaller = next;
        }
        place += smaller;
      }
    }
    to[place] = item;
  }
};

/// One segment to a thread.
template <class T, class Layout>
struct SerialRankSort {
  const T* from;
  T* to;
  Layout layout;

  void operator()(int index) const {
    const Segment segment = layout.segment(index);
    const int n = segment.end - segment.begin;
    const T* const items = from + segment.begin;
    T* const sorted = to + segment.begin;
    const auto less = [](const T& a, const T& b) { return a.key() < b.key(); };
    if (std::is_sorted(items, items + n, less)) {
      std::copy_n(items, n, sorted);
    } else if (n > rank_run_length) {
      std::sort(sorted, std::copy_n(items, n, sorted), less);
    } else {
      using Key = decltype(items->key());
      std::array<Key, rank_run_length> keys;
      const int padded = ceil_div(n, 16) * 16;  // Spares the vectorised count its remainder.
      for (int i = 0; i < n; ++i) keys[i] = items[i].key();
      std::fill(keys.begin() + n, keys.begin() + padded, std::numeric_limits<Key>::max());
      for (int i = 0; i < n; ++i) {
        int place = 0;
        for (int j = 0; j < padded; ++j) place += keys[j] < keys[i] ? 1 : 0;
        sorted[place] = items[i];
      }
    }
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
T* rank_sort(const char* label, const ExecutionSpace& exec, T* items, T* spare, SortSizes sizes,
             const Layout& layout) {
  if constexpr (on_gpu) {
    for (std::int64_t run = 1; run < sizes.longest;
         run *= run == 1 ? +rank_run_length : +rank_fan_in) {
      launch_items(label, exec, sizes.items,
                   RankPass<T, Layout>{items, spare, static_cast<int>(run), layout});
      std::swap(items, spare);
    }
    return items;
  } else {
    launch_items(label, exec, sizes.segments, SerialRankSort<T, Layout>{items, spare, layout});
    return spare;
  }
}

}  // namespace dekko::core
