/// Weighs the triplets of bottoms that have many.
///
/// `weigh` scans all triplets of like curvature unless it reaches compat-seed-limit, so coincident
/// or collinear tops cost the square of their number. But those share their range of curvature, and
/// the scans of two tops in one layer end alike. So the last few scans are remembered, each with
/// the separations for which it holds.
#pragma once

#include "seeding/kernels/formulas.hpp"

namespace dekko::seeding {

/// Scalar code, for one list of triplets.
class Weigher {
 public:
  /// The arguments are those of `weigh`.
  DEKKO_INLINE Weigher(const WeightCuts& cuts, Span<const float> curvature,
                       Span<const float> separation)
      : cuts_(cuts), curvature_(curvature), separation_(separation) {}

  DEKKO_INLINE Weight operator()(int begin, int end, int self, float impact, Span<float> members) {
    const float lowest = curvature_[self] - cuts_.curvature_window;
    const float highest = curvature_[self] + cuts_.curvature_window;
    begin = first_where(begin, self, [lowest](float other) { return other >= lowest; });
    end = first_where(self, end, [highest](float other) { return other > highest; });

    Weight weight{-impact * cuts_.impact_factor, count(begin, end, separation_[self], members)};
    DEKKO_ROLLED
    for (int i = 0; i < weight.compatible; ++i) weight.value += cuts_.compatible_weight;
    return incremented(cuts_, weight);
  }

 private:
  static constexpr int remembered = 4;

  struct Scan {
    int begin = 0, end = 0;
    int compatible = 0;
    /// The extremes of the separations that only its own has barred.
    Interval barred{core::float_infinity, -core::float_infinity};
    /// The counted separations that are next to its own.
    Interval counted{-core::float_infinity, core::float_infinity};
  };

  /// The first triplet whose curvature passes a test that all later ones pass, or `end`.
  template <class Test>
  DEKKO_INLINE int first_where(int begin, int end, const Test& passes) const {
    if (begin == end || passes(curvature_[begin])) return begin;
    if (!passes(curvature_[end - 1])) return end;
    DEKKO_ROLLED
    while (begin < end) {
      const int middle = begin + (end - begin) / 2;
      if (passes(curvature_[middle])) {
        end = middle;
      } else {
        begin = middle + 1;
      }
    }
    return end;
  }

  /// Rounding is monotonic, so every comparison of the scan would come out the same.
  DEKKO_INLINE bool holds_for(const Scan& scan, float own) const {
    const float least = cuts_.min_top_separation;
    return own - scan.barred.low < least && scan.barred.high - own < least &&
           own - scan.counted.low >= least && scan.counted.high - own >= least;
  }

  DEKKO_INLINE int count(int begin, int end, float own, Span<float> members) {
    // Without an early exit, a GPU keeps the scans in registers.
    int known = -1;
    DEKKO_UNROLLED
    for (int i = 0; i < remembered; ++i) {
      const Scan scan = scans_[i];
      if (scan.begin == begin && scan.end == end && holds_for(scan, own)) known = scan.compatible;
    }
    if (known >= 0) return known;
    Scan scan{begin, end};
    DEKKO_ROLLED
    for (int other = begin; other < end && scan.compatible < cuts_.compatible_limit; ++other) {
      const float candidate = separation_[other];
      bool distinct = true;
      DEKKO_ROLLED
      for (int i = 0; distinct && i < scan.compatible; ++i) {
        distinct = are_distinct(cuts_, members[i], candidate);
      }
      if (!distinct) continue;
      if (!are_distinct(cuts_, own, candidate)) {
        scan.barred = {core::min(scan.barred.low, candidate),
                       core::max(scan.barred.high, candidate)};
        continue;
      }
      members[scan.compatible++] = candidate;
      if (candidate < own) {
        scan.counted.low = core::max(scan.counted.low, candidate);
      } else {
        scan.counted.high = core::min(scan.counted.high, candidate);
      }
    }
    DEKKO_UNROLLED
    for (int i = remembered - 1; i > 0; --i) scans_[i] = scans_[i - 1];
    scans_[0] = scan;
    return scan.compatible;
  }

  const WeightCuts& cuts_;
  Span<const float> curvature_, separation_;
  Kokkos::Array<Scan, remembered> scans_ = {};
};

}  // namespace dekko::seeding
