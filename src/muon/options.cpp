#include "dekko/muon/options.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "muon/cuts.hpp"

namespace dekko::muon {
namespace {

constexpr int max_hypotheses = 1024;

double count_hypotheses(const SegmentOptions& options) {
  if (!options.fit_t0) return 1;
  return std::max(1.,
                  std::ceil((options.t0_range[1] - options.t0_range[0]) / options.t0_step - 1e-9));
}

RtRelation rt_relation_of(const SegmentOptions& options) {
  return {options.rt_coefficients.data(), static_cast<int>(options.rt_coefficients.size()),
          options.rt_range[0], options.rt_range[1]};
}

void check_rises(std::string_view name, const Pair<double>& range) {
  if (range[0] < range[1]) return;
  core::refuse(name, " must rise, got ", range[0], " and ", range[1]);
}

}  // namespace

void validate(const SegmentOptions& options) {
  SegmentOptions copy = options;
  for (const Option& option : copy.describe()) option.check();
  check_rises("t0-range", options.t0_range);
  check_rises("rt-range", options.rt_range);
  if (count_hypotheses(options) > max_hypotheses) {
    core::refuse("t0-step = ", options.t0_step, " cuts t0-range into more than ", max_hypotheses,
                 " cells");
  }
  const RtRelation rt = rt_relation_of(options);
  if (rt.terms < 2 || rt.terms > 16) {
    core::refuse("rt-coefficients must be 2 to 16 numbers, got ", rt.terms);
  }
  constexpr int steps = 256;
  for (int step = 0; step <= steps; ++step) {
    const double time = rt.low + (rt.high - rt.low) * step / steps;
    if (rt.at(time).speed > 0) continue;
    core::refuse("rt-coefficients must give a rising radius, but do not at ", time, " ns");
  }
}

Cuts make_cuts(const SegmentOptions& options) {
  validate(options);
  const double hypotheses = count_hypotheses(options);
  const auto [t0_low, t0_high] = options.t0_range;
  return {.pull = options.pull_cut,
          .pull_squared = options.pull_cut * options.pull_cut,
          .close_score = quantised(options.pull_cut * options.pull_cut / 2),
          .min_layer_fraction = options.min_layer_fraction,
          .max_slope = options.max_slope,
          .max_slope_x = options.max_slope_x,
          .min_lever_x = options.min_lever_x,
          .max_chi2_ndf = options.max_chi2_ndf,
          .extra_variance = options.extra_sigma * options.extra_sigma,
          .t0_low = t0_low,
          .t0_high = t0_high,
          .t0_cell = options.fit_t0 ? (t0_high - t0_low) / hypotheses : 0,
          .rt = rt_relation_of(options),
          .hypotheses = static_cast<int>(hypotheses),
          .min_layers = options.min_layers,
          .max_iterations = options.max_iterations,
          .max_bucket_size = options.max_bucket_size,
          .fit_t0 = options.fit_t0};
}

}  // namespace dekko::muon
