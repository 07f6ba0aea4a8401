/// The simulator's modules: two sensors back to back, whose strips cross at a small angle.
#pragma once

#include <Eigen/Core>
#include <optional>

#include "dekko/core/random.hpp"
#include "dekko/seeding/columns.hpp"

namespace dekko::seeding {

/// A space point of two strips, as in the table's columns. That of a pixel is all 0.
struct StripHit {
  Eigen::Vector3d position = {0, 0, 0};
  Eigen::Vector3d center = {0, 0, 0}, outer = {0, 0, 0}, inner = {0, 0, 0}, separation = {0, 0, 0};
  double variance = 0;  ///< Along the strips.

  /// Turned about the beam line to the azimuth of a unit vector, and then shifted outwards.
  StripHit moved(const Eigen::Vector2d& to, double outwards) const;
  /// Only the columns of the strips.
  void append_to(HostTable<SpacePoints>& table) const;
};

/// The point that a track leaves in a module at `position`, unless it only grazes it. Like a real
/// one, it lies where a line from the origin would meet both strips, or else at a strip's end.
std::optional<StripHit> cross_strips(const Eigen::Vector3d& position,
                                     const Eigen::Vector3d& direction, bool in_barrel,
                                     double resolution, core::RandomStream& random);

}  // namespace dekko::seeding
