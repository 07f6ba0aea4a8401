/// The helix through a seed's three points, at the bottom one. Free of branches, so that a loop
/// over seeds vectorises.
#pragma once

#include <Eigen/Core>

#include "dekko/core/math.hpp"
#include "seeding/cuts.hpp"

namespace dekko::seeding {

struct TrackParameters {
  double phi, theta, q_over_p, pt;
};

template <ThetaEstimate Estimate>
DEKKO_INLINE TrackParameters estimate_parameters(const Eigen::Vector3d& bottom,
                                                 const Eigen::Vector3d& middle,
                                                 const Eigen::Vector3d& top, double b_field) {
  const Eigen::Vector2d inner = (middle - bottom).head<2>();
  const Eigen::Vector2d outer = (top - middle).head<2>();
  const Eigen::Vector2d whole = (top - bottom).head<2>();
  const double outer_length = core::sqrt(outer.squaredNorm());
  const double whole_length = core::sqrt(whole.squaredNorm());
  const double curvature = 2 * (inner.x() * whole.y() - inner.y() * whole.x()) /
                           (core::sqrt(inner.squaredNorm()) * whole_length * outer_length);
  const double q_over_pt = -curvature / (gev_per_tesla_mm * b_field);

  const Eigen::Vector2d tangent = whole.squaredNorm() * inner - inner.squaredNorm() * whole;
  const double forward = tangent.dot(inner) < 0 ? -1 : 1;

  double cot_theta = (top.z() - bottom.z()) / whole_length;
  if constexpr (Estimate == ThetaEstimate::arc) {
    const double sine = core::min(core::abs(curvature) * outer_length / 2, 1.);
    const double chord_over_arc = sine == 0 ? 1 : sine / core::asin(sine);
    cot_theta = (top.z() - middle.z()) / outer_length * chord_over_arc;
  }
  return {core::atan2(forward * tangent.y(), forward * tangent.x()), core::atan2(1, cot_theta),
          q_over_pt / core::sqrt(1 + cot_theta * cot_theta), 1 / core::abs(q_over_pt)};
}

}  // namespace dekko::seeding
