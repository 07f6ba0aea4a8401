/// Wave code: tells which triplets may outweigh those that a middle has kept. Most cannot, and are
/// then only counted.
#pragma once

#include "kernel/lanes/approximate.hpp"
#include "seeding/kernels/partners.hpp"
#include "seeding/kernels/tuning.hpp"

namespace dekko::seeding {

using kernel::Words;

/// The weight to beat, as the least that a triplet must weigh by itself.
class WeightBar {
 public:
  /// Everything clears a `bar` that is NaN.
  DEKKO_INLINE WeightBar(const WeightCuts& cuts, float bar)
      : impact_factor_(cuts.impact_factor),
        with_none_(lowered(cuts, bar, 0)),
        with_one_(lowered(cuts, bar, 1)),
        with_many_(lowered(cuts, bar, cuts.compatible_limit)) {}

  /// The weight of a triplet with no compatible one, which the others take.
  DEKKO_INLINE Floats alone(Floats impact) const { return -impact * impact_factor_; }

  DEKKO_INLINE Mask cleared_by(Floats weight) const { return !(weight <= with_none_); }
  DEKKO_INLINE Mask cleared_with_one(Floats weight) const { return !(weight <= with_one_); }
  DEKKO_INLINE Mask cleared_with_many(Floats weight) const { return !(weight <= with_many_); }

 private:
  /// By the most that so many compatible triplets add, and by more than their sum can round.
  DEKKO_INLINE static float lowered(const WeightCuts& cuts, float bar, int compatible) {
    const auto n = static_cast<float>(compatible);
    const float added = n * core::max(cuts.compatible_weight, 0.F) +
                        core::max(incremented(cuts, {0, compatible}).value, 0.F);
    return added == 0 ? bar : bar - added - (n + 4) * 0x1p-21F * (core::abs(bar) + added);
  }

  float impact_factor_;
  float with_none_, with_one_, with_many_;
};

/// Sets of cells of curvature, which are wider than the window of compatible triplets. A word has a
/// bit for each cell, modulo 32.
class CurvatureCells {
 public:
  DEKKO_INLINE explicit CurvatureCells(const WeightCuts& cuts)
      : per_cell_(cuts.cells_per_curvature) {}

  /// Empty in the unset lanes.
  DEKKO_INLINE Words of(Mask lanes, Floats curvature) const {
    return kernel::as_words(kernel::one_if(lanes)) << number_of(curvature);
  }
  /// around(of(lanes, curvature)), in fewer operations.
  DEKKO_INLINE Words around(Mask lanes, Floats curvature) const {
    const Words first = kernel::blend(lanes, kernel::splat_word(0x80000003U), Words{});
    return first << number_of(curvature) | first >> (-number_of(curvature) & 31);
  }
  DEKKO_INLINE static Words around(Words cells) {
    return cells | (cells << 1 | cells >> 31) | (cells >> 1 | cells << 31);
  }

 private:
  DEKKO_INLINE Words number_of(Floats curvature) const {
    using namespace kernel;
    // Within 10^4 cells, all rounding is less than the cells' excess width.
    const Floats place = at_least(at_most(curvature * per_cell_, splat(1e4F)), splat(-1e4F));
    return as_words(as_ints(place + float_rounder) & 31);
  }

  float per_cell_;
};

/// Bounds all triplets of each lane's bottom.
class BottomBound {
 public:
  DEKKO_INLINE BottomBound(const WeightCuts& cuts, const WeightBar& bar)
      : bar_(bar), cells_(cuts) {}

  /// Extra triplets only loosen the bound.
  DEKKO_INLINE void add(Mask lanes, Floats curvature, Floats impact) {
    using kernel::set_unless;
    const Ints cell = kernel::as_ints(cells_.of(lanes, curvature));
    const Words around = cells_.around(lanes, curvature);
    near_three_ |= near_two_ & around;
    near_two_ |= near_one_ & around;
    near_one_ |= around;
    const Floats alone = bar_.alone(impact);
    set_unless(needs_none_, cell, !bar_.cleared_by(alone));
    set_unless(needs_one_, cell, !bar_.cleared_with_one(alone));
    set_unless(needs_many_, cell, !bar_.cleared_with_many(alone));
  }

  /// The cells of the triplets that may clear the bar, and of those that may lift them over it.
  DEKKO_INLINE Words cells_that_matter() const {
    using kernel::as_words;
    return CurvatureCells::around(as_words(needs_none_) | (as_words(needs_one_) & near_two_) |
                                  (as_words(needs_many_) & near_three_));
  }

 private:
  WeightBar bar_;
  CurvatureCells cells_;
  /// The cells of the triplets that may clear the bar with no compatible triplet, one or many.
  Ints needs_none_{}, needs_one_{}, needs_many_{};
  /// The cells that have at least so many triplets in or next to them.
  Words near_one_{}, near_two_{}, near_three_{};
};

}  // namespace dekko::seeding
