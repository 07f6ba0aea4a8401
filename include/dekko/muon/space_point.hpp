/// One row of the table SpacePoints, as a value.
#pragma once

#include <cstdint>

#include "dekko/muon/columns.hpp"
#include "dekko/muon/muon_id.hpp"

namespace dekko::muon {

struct Vector3 {
  double x = 0;
  double y = 0;
  double z = 0;
};

struct Variances {
  double phi = 0;
  double eta = 0;
  double time = 0;
};

struct SpacePoint {
  std::uint64_t geometry_id = 0;
  MuonId id = {};
  Vector3 position = {};
  Vector3 direction = {1, 0, 0};
  Vector3 to_next = {0, 1, 0};
  Variances variances = {};
  double drift_radius = 0;
  double time = 0;
};

/// Adds a row to all columns but the normals, and leaves `offsets` to the caller.
/// Throws std::out_of_range for an id that does not fit.
void push_back(HostTable<SpacePoints>& points, const SpacePoint& point);

/// The unit vector along direction x to_next, or zeros if there is none.
Vector3 normal_of(const Vector3& direction, const Vector3& to_next);

/// Computes the normals, and fills any other absent column with zeros.
void complete(HostTable<SpacePoints>& points);

}  // namespace dekko::muon
