#include "dekko/muon/space_point.hpp"

#include <stdexcept>

#include "core/text.hpp"
#include "muon/vector3.hpp"

namespace dekko::muon {

std::uint32_t MuonId::pack() const {
  const auto check = [](std::string_view field, int value, int low, int high) {
    if (value >= low && value <= high) return;
    throw std::out_of_range(
        core::concat("muon id: ", field, " must be from ", low, " to ", high, ", got ", value));
  };
  check("station", static_cast<int>(station), 0, 15);
  check("technology", static_cast<int>(technology), 0, 7);
  check("sector", sector, 1, 64);
  check("layer", layer, 1, 16);
  check("channel", channel, 1, 2048);
  if (side != 1 && side != -1) {
    throw std::out_of_range(core::concat("muon id: side must be 1 or -1, got ", side));
  }
  return pack_wrapping();
}

void push_back(HostTable<SpacePoints>& points, const SpacePoint& point) {
  points.muon_id.push_back(point.id.pack());
  points.geometry_id.push_back(point.geometry_id);
  const auto push = [](const Vector3& v, auto& x, auto& y, auto& z) {
    x.push_back(v.x);
    y.push_back(v.y);
    z.push_back(v.z);
  };
  push(point.position, points.position_x, points.position_y, points.position_z);
  push(point.direction, points.direction_x, points.direction_y, points.direction_z);
  push(point.to_next, points.to_next_x, points.to_next_y, points.to_next_z);
  points.variance_phi.push_back(point.variances.phi);
  points.variance_eta.push_back(point.variances.eta);
  points.variance_time.push_back(point.variances.time);
  points.drift_radius.push_back(point.drift_radius);
  points.time.push_back(point.time);
}

Vector3 normal_of(const Vector3& direction, const Vector3& to_next) {
  const Vector3 normal = normalised(cross(direction, to_next));
  return core::is_finite(dot(normal, normal)) ? normal : Vector3{};
}

void complete(HostTable<SpacePoints>& points) {
  points.each_column([&](const ColumnInfo&, auto& column) { column.resize(points.rows()); },
                     points);
  for (std::int64_t i = 0; i < points.rows(); ++i) {
    const Vector3 normal =
        normal_of({points.direction_x[i], points.direction_y[i], points.direction_z[i]},
                  {points.to_next_x[i], points.to_next_y[i], points.to_next_z[i]});
    points.normal_x[i] = normal.x;
    points.normal_y[i] = normal.y;
    points.normal_z[i] = normal.z;
  }
}

}  // namespace dekko::muon
