/// Wave code: tells which triplets may outweigh those that a middle has kept. Most cannot, and are
/// then only counted.
#pragma once

#include "seeding/kernels/partners.hpp"
#include "seeding/kernels/tuning.hpp"

namespace dekko::seeding {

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
    const Floats alone = bar_.alone(impact);
    clears_alone_ |= lanes & bar_.cleared_by(alone);
    needs_one_ |= blend(bar_.cleared_with_one(alone), cell, Words{});
    needs_many_ |= blend(bar_.cleared_with_many(alone), cell, Words{});
  }

  DEKKO_INLINE Mask may_clear_bar() const {
    return clears_alone_ | (((needs_one_ & near_two_) | (needs_many_ & near_three_)) != 0);
  }

 private:
  WeightBar bar_;
  float per_cell_;
  Mask clears_alone_{};
  /// The cells of the triplets that one compatible triplet may lift over the bar, or many may.
  Words needs_one_{}, needs_many_{};
  /// The cells that have at least so many triplets in or next to them.
  Words near_one_{}, near_two_{}, near_three_{};
};

}  // namespace dekko::seeding
