/// Wave code: tells which triplets may outweigh those that a middle has kept. Most cannot, and are
/// then only counted.
#pragma once

#include "seeding/kernels/partners.hpp"
#include "seeding/kernels/tuning.hpp"

namespace dekko::seeding {

/// The weight to beat. Rounding is monotonic, so putting the most compatible triplets through the
/// weight's own sum bounds it exactly.
class WeightBar {
 public:
  /// Everything clears a `bar` that is NaN.
  DEKKO_INLINE WeightBar(const WeightCuts& cuts, float bar)
      : impact_factor_(cuts.impact_factor),
        bar_(bar),
        limit_(cuts.compatible_limit),
        by_each_(core::max(cuts.compatible_weight, 0.F)),
        after_one_(increment(cuts, 1)),
        after_many_(increment(cuts, limit_)) {}

  /// The weight of a triplet with no compatible one, which the others take.
  DEKKO_INLINE Floats alone(Floats impact) const { return -impact * impact_factor_; }

  DEKKO_INLINE Mask cleared_by(Floats weight) const { return !(weight <= bar_); }
  DEKKO_INLINE Mask cleared_with_one(Floats weight) const {
    return cleared_by(weight + by_each_ + after_one_);
  }
  DEKKO_INLINE Mask cleared_with_many(Floats weight) const {
    if (limit_ > tuning::most_bounded_siblings) return kernel::all_lanes();
    DEKKO_ROLLED
    for (int i = 0; i < limit_; ++i) weight += by_each_;
    return cleared_by(weight + after_many_);
  }

 private:
  DEKKO_INLINE static float increment(const WeightCuts& cuts, int compatible) {
    return core::max(incremented(cuts, {0, compatible}).value, 0.F);
  }

  float impact_factor_, bar_;
  int limit_;
  float by_each_, after_one_, after_many_;
};

/// Bounds all triplets of each lane's bottom. Curvatures are cut into cells that are wider than the
/// window of compatible triplets, and a word has a bit for each cell, modulo 32.
class BottomBound {
  using Words = kernel::Words;

 public:
  DEKKO_INLINE BottomBound(const WeightCuts& cuts, float bar)
      : bar_(cuts, bar), per_cell_(core::min(0.98F / cuts.curvature_window, 1e15F)) {}

  /// Extra triplets only loosen the bound.
  DEKKO_INLINE void add(Mask lanes, Floats curvature, Floats impact) {
    using namespace kernel;
    // Within 10^4 cells, all rounding is less than the cells' excess width.
    const Floats place = at_least(at_most(curvature * per_cell_, splat(1e4F)), splat(-1e4F));
    const Words cell = as_words(one_if(lanes)) << as_words(to_int(place + 16384.F) & 31);
    const Words around = cell | cell << 1 | cell >> 31 | cell >> 1 | cell << 31;
    near_three_ |= near_two_ & around;
    near_two_ |= near_one_ & around;
    near_one_ |= around;
    filled_ |= cell;
    const Floats alone = bar_.alone(impact);
    best_alone_ = blend(lanes, at_least(alone, best_alone_), best_alone_);
    needs_one_ |= blend(bar_.cleared_with_one(alone), cell, Words{});
  }

  DEKKO_INLINE Mask may_clear_bar() const {
    return bar_.cleared_by(best_alone_) | ((needs_one_ & near_two_) != 0) |
           (bar_.cleared_with_many(best_alone_) & ((filled_ & near_three_) != 0));
  }

 private:
  WeightBar bar_;
  float per_cell_;
  Floats best_alone_ = kernel::splat(-core::float_infinity);
  /// The cells of all triplets, and of those that one compatible triplet may lift over the bar.
  Words filled_{}, needs_one_{};
  /// The cells that have at least so many triplets in or next to them.
  Words near_one_{}, near_two_{}, near_three_{};
};

}  // namespace dekko::seeding
