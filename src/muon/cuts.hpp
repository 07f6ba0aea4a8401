#pragma once

#include "dekko/muon/options.hpp"
#include "muon/rt_relation.hpp"

namespace dekko::muon {

/// The options as kernels use them.
struct Cuts {
  double pull;
  double pull_squared;
  double close_score;  ///< Scores that differ by no more than this do not decide between lines.
  double min_layer_fraction;
  double max_slope;
  double max_slope_x;
  double min_lever_x;
  double max_chi2_ndf;
  double extra_variance;
  double t0_low, t0_high;
  double t0_cell;  ///< The width of a hypothesis; 0 without fit_t0.
  RtRelation rt;
  int hypotheses;
  int min_layers;
  int max_iterations;
  int max_bucket_size;
  bool fit_t0;

  DEKKO_INLINE double t0_of(int hypothesis) const {
    return fit_t0 ? t0_low + (hypothesis + 0.5) * t0_cell : 0;
  }
};

/// Validates the options. The r-t relation points into them.
Cuts make_cuts(const SegmentOptions& options);

/// Scores and pulls are compared in steps of 1/1024, so that rounding noise does not decide ties.
template <class Real>
DEKKO_INLINE Real quantised(const Real& x) {
  using core::floor;
  return floor(1024 * x + 0.5);
}

}  // namespace dekko::muon
