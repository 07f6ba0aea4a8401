/// Options of muon segment finding. docs/muon-method.md has the rules.
#pragma once

#include <vector>

#include "dekko/core/option.hpp"

namespace dekko::muon {

/// The r-t relation of ACTS's 30 mm tube, from 0 to 740.203 ns.
inline std::vector<double> default_rt_coefficients() {
  return {9.0077, 6.7416, -1.5805, 0.56482, -0.1911, 0.018885, 0.03027, -0.034393, 0.023613};
}

// clang-format off
#define DEKKO_SEGMENT_OPTIONS(OPTION) \
  OPTION(double, pull_cut, 4, "sigma", (ValueRange{0, 100, true, false}), \
         "A hit belongs to a line if its pull is below this") \
  OPTION(int, min_layers, 3, "", valid::between(3, 48), "Fewest precision layers on a segment") \
  OPTION(double, min_layer_fraction, 0.6, "", valid::between(0, 1), \
         "Least share of the bucket's precision layers on a segment") \
  OPTION(double, max_slope, 3, "", valid::positive, "Largest dy/dz, either way") \
  OPTION(double, max_slope_x, 1, "", valid::positive, "Largest dx/dz to start a fit from") \
  OPTION(double, min_lever_x, 50, "mm", valid::positive, \
         "dx/dz is fitted if the hits that measure x span this much in z") \
  OPTION(double, max_chi2_ndf, 5, "", valid::positive, \
         "Hits are removed while chi2 / ndf is above this") \
  OPTION(int, max_iterations, 20, "", valid::at_least(1), "Most steps of one fit") \
  OPTION(double, extra_sigma, 0, "mm", valid::non_negative, \
         "Added in quadrature to the error of each drift radius") \
  OPTION(bool, fit_t0, false, "", valid::any, "Fit the muon's delay too") \
  OPTION(Pair<double>, t0_range, pair_of(-75., 75.), "ns", valid::finite, \
         "Lowest and highest delay") \
  OPTION(double, t0_step, 25, "ns", valid::positive, "Largest step between the delays tried") \
  OPTION(Pair<double>, rt_range, pair_of(0., 740.203), "ns", valid::finite, \
         "The drift times that the r-t relation maps onto [-1, 1]") \
  OPTION(std::vector<double>, rt_coefficients, default_rt_coefficients(), "mm", valid::finite, \
         "2 to 16 Chebyshev coefficients of the r-t relation, which must rise") \
  OPTION(int, max_bucket_size, 4096, "", valid::between(1, 32767), \
         "A bucket of more points is refused")
// clang-format on

struct SegmentOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SEGMENT_OPTIONS)
};

/// Throws InputError, naming the option, if one is out of range or two contradict each other.
void validate(const SegmentOptions& options);

}  // namespace dekko::muon
