#include "seeding/strip_detector.hpp"

#include <Eigen/Geometry>

namespace dekko::seeding {
namespace {

using Eigen::Vector3d;

// About those of the ATLAS ITk, in mm and rad.
constexpr double module_width = 98;
constexpr double sensor_gap = 6;
constexpr double barrel_stereo = 0.026, disk_stereo = 0.020;  // Of each sensor.
constexpr double short_strip = 24, long_strip = 48;
constexpr double long_strips_from_r = 660;

/// Whatever the order of Eigen's own sums.
double dot_product(const Vector3d& a, const Vector3d& b) {
  return a.x() * b.x() + a.y() * b.y() + a.z() * b.z();
}

}  // namespace

StripHit StripHit::moved(const Eigen::Vector2d& to, double outwards) const {
  const Eigen::Vector2d from = position.head<2>() / core::sqrt(position.head<2>().squaredNorm());
  const double cos = from.dot(to), sin = from.x() * to.y() - from.y() * to.x();
  StripHit hit = *this;
  for (Vector3d* v : {&hit.position, &hit.center, &hit.outer, &hit.inner, &hit.separation}) {
    *v = Vector3d(cos * v->x() - sin * v->y(), sin * v->x() + cos * v->y(), v->z());
  }
  hit.position.head<2>() += outwards * to;
  hit.center.head<2>() += outwards * to;
  return hit;
}

void StripHit::append_to(HostTable<SpacePoints>& table) const {
  const auto append = [](const Vector3d& v, auto& x, auto& y, auto& z) {
    x.push_back(static_cast<float>(v.x()));
    y.push_back(static_cast<float>(v.y()));
    z.push_back(static_cast<float>(v.z()));
  };
  append(center, table.strip_center_x, table.strip_center_y, table.strip_center_z);
  append(outer, table.outer_strip_x, table.outer_strip_y, table.outer_strip_z);
  append(inner, table.inner_strip_x, table.inner_strip_y, table.inner_strip_z);
  append(separation, table.strip_separation_x, table.strip_separation_y, table.strip_separation_z);
}

std::optional<StripHit> cross_strips(const Vector3d& position, const Vector3d& direction,
                                     bool in_barrel, double resolution,
                                     core::RandomStream& random) {
  const double r = core::sqrt(position.head<2>().squaredNorm());
  const double pitch = module_width / r;
  const core::SinCos azimuth =
      core::sincos((core::floor(core::atan2(position.y(), position.x()) / pitch) + 0.5) * pitch);
  const Vector3d outward(azimuth.cos, azimuth.sin, 0), sideways(-azimuth.sin, azimuth.cos, 0);
  const Vector3d away(0, 0, position.z() < 0 ? -1 : 1);
  const Vector3d normal = in_barrel ? outward : away, lengthwise = in_barrel ? away : outward;
  const double incidence = dot_product(direction, normal);
  if (incidence < 0.3) return std::nullopt;

  const double length = r < long_strips_from_r ? short_strip : long_strip;
  const core::SinCos stereo = core::sincos(in_barrel ? barrel_stereo : disk_stereo);
  const auto along = [&](double side) -> Vector3d {
    return stereo.cos * lengthwise + side * stereo.sin * sideways;
  };
  const auto center = [&](double side) -> Vector3d {
    const Vector3d hit = position + (side * sensor_gap / 2 / incidence) * direction;
    const double in_rows = dot_product(hit, lengthwise) / length;
    const Vector3d across = stereo.cos * sideways - side * stereo.sin * lengthwise;
    const double error = resolution * random.normal();
    return hit + ((core::floor(in_rows) + 0.5 - in_rows) * length / stereo.cos) * along(side) +
           error * across;
  };
  StripHit hit;
  const Vector3d inner_center = center(-1);
  hit.center = center(1);
  hit.separation = hit.center - inner_center;
  hit.inner = length / 2 * along(-1);
  hit.outer = length / 2 * along(1);
  // The plane through the origin and the inner strip.
  const Vector3d plane = inner_center.cross(hit.inner);
  const double on_outer = -dot_product(plane, hit.center) / dot_product(plane, hit.outer);
  hit.position = hit.center + core::clamp(on_outer, -1., 1.) * hit.outer;
  hit.variance = resolution * resolution / (2 * stereo.sin * stereo.sin);
  return hit;
}

}  // namespace dekko::seeding
