/// The helix through a seed's three points, at the bottom one and at the perigee. Free of branches,
/// so that a loop over seeds vectorises.
#pragma once

#include <Eigen/Core>

#include "dekko/core/math.hpp"
#include "seeding/cuts.hpp"

namespace dekko::seeding {

struct TrackParameters {
  double phi, theta, q_over_p, pt;
  double d0, z0, phi0;
};

/// Without a field, the track is the line from bottom to top, and `Estimate` must be the chord.
template <ThetaEstimate Estimate>
DEKKO_INLINE TrackParameters estimate_parameters(const Eigen::Vector3d& bottom,
                                                 const Eigen::Vector3d& middle,
                                                 const Eigen::Vector3d& top, double b_field,
                                                 const Eigen::Vector2d& beam) {
  const bool straight = Estimate == ThetaEstimate::chord && b_field == 0;
  const Eigen::Vector2d inner = (middle - bottom).head<2>();
  const Eigen::Vector2d outer = (top - middle).head<2>();
  const Eigen::Vector2d whole = (top - bottom).head<2>();
  const double outer_length = core::sqrt(outer.squaredNorm());
  const double whole_length = core::sqrt(whole.squaredNorm());
  const double curvature =
      straight ? 0
               : 2 * (inner.x() * whole.y() - inner.y() * whole.x()) /
                     (core::sqrt(inner.squaredNorm()) * whole_length * outer_length);
  const double q_over_pt = straight ? 0 : -curvature / (gev_per_tesla_mm * b_field);

  const Eigen::Vector2d tangent =
      (straight ? 0 : whole.squaredNorm()) * inner - inner.squaredNorm() * whole;
  const double forward = tangent.dot(inner) < 0 ? -1 : 1;
  const double phi = core::atan2(forward * tangent.y(), forward * tangent.x());

  double cot_theta = (top.z() - bottom.z()) / whole_length;
  if constexpr (Estimate == ThetaEstimate::arc) {
    const double half_sine = core::min(core::abs(curvature) * outer_length / 2, 1.);
    const double chord_over_arc = half_sine == 0 ? 1 : half_sine / core::asin(half_sine);
    cot_theta = (top.z() - middle.z()) / outer_length * chord_over_arc;
  }

  // The bottom as seen from the beam line, in the track's frame. No term grows as 1 / curvature.
  const Eigen::Vector2d from_beam = bottom.head<2>() - beam;
  const double scale = forward / core::sqrt(tangent.squaredNorm());
  const double ahead = from_beam.dot(tangent) * scale;
  const double left = (tangent.x() * from_beam.y() - tangent.y() * from_beam.x()) * scale;
  const double sine = curvature * ahead, cosine = 1 + curvature * left;
  const double turn = core::atan2(sine, cosine);
  const double path = curvature == 0 ? ahead : turn / curvature;
  const double phi0 = phi - turn;
  return {.phi = phi,
          .theta = core::atan2(1, cot_theta),
          .q_over_p = q_over_pt / core::sqrt(1 + cot_theta * cot_theta),
          .pt = 1 / core::abs(q_over_pt),
          .d0 = (2 * left + curvature * from_beam.squaredNorm()) /
                (1 + core::sqrt(sine * sine + cosine * cosine)),
          .z0 = bottom.z() - path * cot_theta,
          .phi0 = phi0 - (phi0 > core::pi ? 2 * core::pi : (phi0 < -core::pi ? -2 * core::pi : 0))};
}

}  // namespace dekko::seeding
