#include "dekko/seeding/simulate.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <optional>

#include "dekko/core/random.hpp"
#include "seeding/cuts.hpp"

namespace dekko::seeding {
namespace {

using Eigen::Vector2d;

// The dimensions of TrackML's pixel detector, in mm.
constexpr std::array<double, 4> barrel_radii{32, 72, 116, 172};
constexpr double barrel_half_length = 490;
constexpr std::array<double, 7> disk_positions{600, 700, 820, 960, 1100, 1300, 1500};
constexpr double disk_inner_radius = 30;
constexpr double disk_outer_radius = 176;
constexpr double beam_width = 0.015;
constexpr double pion_mass = 0.13957;  // GeV

Vector2d unit_vector(double angle) {
  const core::SinCos v = core::sincos(angle);
  return {v.cos, v.sin};
}

double length(const Vector2d& v) { return core::sqrt(v.squaredNorm()); }

struct Point {
  Vector2d xy;
  double z;
  bool in_barrel;
  std::int64_t particle_id;
};

struct Track {
  Vector2d xy;
  double z;
  double phi;
  double cot_theta;
  double curvature;  ///< Turn to the left for each mm of transverse path.
  double momentum;

  /// After a transverse path s.
  Track advanced(double s) const {
    const double half_turn = curvature * s / 2;
    const double chord = half_turn == 0 ? s : s * core::sincos(half_turn).sin / half_turn;
    return {xy + chord * unit_vector(phi + half_turn),
            z + cot_theta * s,
            phi + 2 * half_turn,
            cot_theta,
            curvature,
            momentum};
  }

  /// The transverse path to a larger radius, unless the track curls up before.
  std::optional<double> path_to_radius(double radius) const {
    // In the track's frame, with t = tan(half turn) / half curvature, the crossing is a quadratic.
    const Vector2d forward = unit_vector(phi);
    const double k = curvature / 2;
    const double gap = radius * radius - xy.squaredNorm();
    const double along = xy.dot(forward);
    const double left = forward.x() * xy.y() - forward.y() * xy.x();
    const double a = 1 + 2 * k * left - gap * k * k;
    const double discriminant = along * along + a * gap;
    if (discriminant <= 0 || along + core::sqrt(discriminant) <= 0) return std::nullopt;
    const double t = gap / (along + core::sqrt(discriminant));
    return k == 0 ? t : core::atan2(k * t, 1) / k;
  }
};

class EventSimulator {
 public:
  EventSimulator(const SimulationOptions& options, std::int64_t event)
      : o_(options), random_(options.seed, event) {}

  void append_to(Events& events) {
    std::int64_t id = 0;
    for (int collision = 0; collision < o_.pile_up; ++collision) {
      const Vector2d xy{beam_width * random_.normal(), beam_width * random_.normal()};
      const double z = o_.beam_sigma_z * random_.normal();
      for (int i = 0; i < o_.particles_per_collision; ++i) shoot(++id, xy, z, events.particles);
    }
    add_noise();
    // Row order must not give the truth away.
    for (int i = static_cast<int>(points_.size()); i > 1; --i) {
      std::swap(points_[i - 1], points_[random_.below(i)]);
    }
    store(events.points);
    events.particles.offsets.push_back(events.particles.rows() + id);
  }

 private:
  void shoot(std::int64_t id, const Vector2d& xy, double z, HostTable<Particles>& particles) {
    // A gamma distribution of shape 2, as soft hadrons have, with a harder tail.
    const double scale = o_.mean_pt / 2 * (random_.uniform() < 0.05 ? 4 : 1);
    const double first = random_.exponential();
    const double pt = scale * (first + random_.exponential());
    const double eta = random_.uniform(-o_.eta_max, o_.eta_max);
    const double cot_theta = (core::exp(eta) - core::exp(-eta)) / 2;
    const double phi = random_.uniform(-core::pi, core::pi);
    const double charge = random_.uniform() < 0.5 ? -1 : 1;
    particles.particle_id.push_back(id);
    particles.px.push_back(static_cast<float>(pt * unit_vector(phi).x()));
    particles.py.push_back(static_cast<float>(pt * unit_vector(phi).y()));
    particles.pz.push_back(static_cast<float>(pt * cot_theta));
    propagate(id, {xy, z, phi, cot_theta, -charge * gev_per_tesla_mm * o_.b_field / pt,
                   pt * core::sqrt(1 + cot_theta * cot_theta)});
  }

  /// Follows the outgoing half turn only.
  void propagate(std::int64_t id, Track track) {
    for (const double radius : barrel_radii) {
      const std::optional<double> path = track.path_to_radius(radius);
      if (!path || core::abs(track.advanced(*path).z) > barrel_half_length) break;
      track = track.advanced(*path);
      cross(id, track, true);
    }
    for (const double position : disk_positions) {
      const double path =
          ((track.cot_theta < 0 ? -position : position) - track.z) / track.cot_theta;
      if (!(path > 0 && path < 1e4 && core::abs(track.curvature * path) < core::pi)) return;
      const Track there = track.advanced(path);
      if (length(there.xy) > disk_outer_radius || length(there.xy) < length(track.xy)) return;
      track = there;
      if (length(track.xy) >= disk_inner_radius) cross(id, track, false);
    }
  }

  void cross(std::int64_t id, Track& track, bool in_barrel) {
    const Vector2d outward = track.xy / length(track.xy);
    if (random_.uniform() < o_.hit_efficiency) {
      const double across = o_.resolution * random_.normal();
      const double along = o_.resolution * random_.normal();
      const Vector2d xy = track.xy + across * Vector2d(-outward.y(), outward.x());
      points_.push_back(in_barrel ? Point{xy, track.z + along, true, id}
                                  : Point{xy + along * outward, track.z, false, id});
    }
    const double normal_component =
        in_barrel ? outward.dot(unit_vector(track.phi)) : core::abs(track.cot_theta);
    scatter(track, normal_component);
  }

  /// Highland's formula. `normal_component` is the direction's, in units of its transverse part.
  void scatter(Track& track, double normal_component) {
    if (o_.layer_thickness == 0) return;
    const double inverse_sin = core::sqrt(1 + track.cot_theta * track.cot_theta);
    const double thickness = o_.layer_thickness / std::max(normal_component / inverse_sin, 0.05);
    const double p = track.momentum;
    const double beta_p = p * p / core::sqrt(p * p + pion_mass * pion_mass);
    const double sigma =
        std::min(0.0136 / beta_p * core::sqrt(thickness) * (1 + 0.038 * core::log(thickness)), 0.3);
    track.phi += sigma * inverse_sin * random_.normal();
    track.cot_theta += sigma * inverse_sin * inverse_sin * random_.normal();
    track.curvature *= core::sqrt(1 + track.cot_theta * track.cot_theta) / inverse_sin;
  }

  /// Noise follows the occupancy: each point lies on the ring of a particle's, at any azimuth.
  void add_noise() {
    const int signal = static_cast<int>(points_.size());
    for (int i = static_cast<int>(o_.noise_fraction * signal); i > 0; --i) {
      const Point model = points_[random_.below(signal)];
      const Vector2d direction = unit_vector(random_.uniform(-core::pi, core::pi));
      points_.push_back({length(model.xy) * direction, model.z, model.in_barrel, 0});
    }
  }

  void store(HostTable<SpacePoints>& table) const {
    const auto variance = static_cast<float>(o_.resolution * o_.resolution);
    for (const Point& point : points_) {
      table.x.push_back(static_cast<float>(point.xy.x()));
      table.y.push_back(static_cast<float>(point.xy.y()));
      table.z.push_back(static_cast<float>(point.z));
      table.variance_r.push_back(point.in_barrel ? 0 : variance);
      table.variance_z.push_back(point.in_barrel ? variance : 0);
      table.particle_id.push_back(point.particle_id);
      table.volume_id.push_back(point.in_barrel ? 8 : (point.z < 0 ? 7 : 9));
    }
    table.offsets.push_back(static_cast<std::int64_t>(table.x.size()));
  }

  const SimulationOptions& o_;
  core::RandomStream random_;
  std::vector<Point> points_;
};

}  // namespace

Events simulate(const SimulationOptions& options, std::int64_t first_event, std::int64_t count) {
  SimulationOptions checked = options;
  for (const Option& option : checked.describe()) option.check();
  Events events;
  for (std::int64_t i = 0; i < count; ++i)
    EventSimulator(checked, first_event + i).append_to(events);
  return events;
}

}  // namespace dekko::seeding
