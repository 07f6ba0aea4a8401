/// A stable sort of many segments at once. The result depends on the input alone.
#pragma once

#include <utility>

#include "kernel/launch.hpp"

namespace dekko::core {

struct Segment {
  int begin;
  int end;
};

/// Runs of this length are ordered by counting; longer segments then merge them.
inline constexpr int sort_run_length = 16;

template <class T, class SegmentOf, class Less>
struct SortPass {
  const T* from;
  T* to;
  int run;  ///< Length of the sorted runs to merge in pairs; 0 in the first pass.
  SegmentOf segment_of;
  Less less;

  KOKKOS_FUNCTION void operator()(int i) const {
    const T item = from[i];
    const Segment segment = segment_of(i, item);
    const int block = run == 0 ? sort_run_length : 2 * run;
    const int begin = i - (i - segment.begin) % block;
    const int end = begin + min(block, segment.end - begin);
    const auto precedes = [&](int j) { return j < i ? !less(item, from[j]) : less(from[j], item); };
    if (run == 0) {
      int place = begin;
      for (int j = begin; j < end; ++j) place += precedes(j) ? 1 : 0;
      to[place] = item;
      return;
    }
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

/// Sorts each segment of `items` by `less`. `segment_of(i, items[i])` gives the segment that holds
/// element i, and none is longer than `longest`. `spare` has room for n elements too. Returns
/// whichever of the two arrays holds the result. Work is n log^2(longest), one element to a thread,
/// so uneven segments cost no balance.
template <class T, class SegmentOf, class Less>
T* segmented_sort(const char* label, const ExecutionSpace& exec, T* items, T* spare, int n,
                  int longest, const SegmentOf& segment_of, const Less& less) {
  for (int run = 0; run < longest; run = max(2 * run, +sort_run_length)) {
    launch_items(label, exec, n, SortPass<T, SegmentOf, Less>{items, spare, run, segment_of, less});
    std::swap(items, spare);
  }
  return items;
}

}  // namespace dekko::core
