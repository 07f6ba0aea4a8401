#include "dekko/seeding/simulate.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>

#include "dekko/core/random.hpp"
#include "seeding/cuts.hpp"
#include "seeding/strip_detector.hpp"

namespace dekko::seeding {
namespace {

using Eigen::Vector2d;

/// In mm.
struct Layers {
  std::span<const double> barrel_radii;
  double barrel_half_length;
  std::span<const double> disk_positions;
  double disk_inner_radius, disk_outer_radius;
};

// The pixels of TrackML, and strips of about the size of the ATLAS ITk's.
constexpr std::array<double, 4> pixel_radii{32, 72, 116, 172}, strip_radii{400, 560, 760, 980};
constexpr std::array<double, 7> pixel_disks{600, 700, 820, 960, 1100, 1300, 1500};
constexpr std::array<double, 6> strip_disks{1512, 1702, 1952, 2252, 2602, 2852};
constexpr Layers pixel_layers{pixel_radii, 490, pixel_disks, 30, 176};
constexpr Layers strip_layers{strip_radii, 1400, strip_disks, 385, 970};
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
  double time;
  std::shared_ptr<const StripHit> strips = {};  ///< Null for a pixel.
};

struct Track {
  Vector2d xy;
  double z;
  double phi;
  double cot_theta;
  double curvature;  ///< Turn to the left for each mm of transverse path.
  double momentum;
  double time;

  double ns_per_mm() const {
    return core::sqrt(1 + pion_mass * pion_mass / (momentum * momentum)) / mm_per_ns;
  }

  /// After a transverse path s.
  Track advanced(double s) const {
    const double half_turn = curvature * s / 2;
    const double chord = half_turn == 0 ? s : s * core::sincos(half_turn).sin / half_turn;
    return {xy + chord * unit_vector(phi + half_turn),
            z + cot_theta * s,
            phi + 2 * half_turn,
            cot_theta,
            curvature,
            momentum,
            time + s * core::sqrt(1 + cot_theta * cot_theta) * ns_per_mm()};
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
      : o_(options), random_(options.seed, event), clock_(options.seed, ~event) {}

  void append_to(Events& events) {
    std::int64_t id = 0;
    for (int collision = 0; collision < o_.pile_up; ++collision) {
      const Vector2d xy{beam_width * random_.normal(), beam_width * random_.normal()};
      const double z = o_.beam_sigma_z * random_.normal();
      const double time = o_.beam_sigma_t * clock_.normal();
      for (int i = 0; i < o_.particles_per_collision; ++i)
        shoot(++id, xy, z, time, events.particles);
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
  void shoot(std::int64_t id, const Vector2d& xy, double z, double time,
             HostTable<Particles>& particles) {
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
    Track track{xy,
                z,
                phi,
                cot_theta,
                -charge * gev_per_tesla_mm * o_.b_field / pt,
                pt * core::sqrt(1 + cot_theta * cot_theta),
                time};
    propagate(track, pixel_layers, [&](bool in_barrel) { hit_pixel(id, track, in_barrel); });
    if (!o_.strips) return;
    propagate(track, strip_layers, [&](bool in_barrel) { hit_strips(id, track, in_barrel); });
  }

  /// Follows the outgoing half turn only.
  template <class Hit>
  void propagate(Track& track, const Layers& layers, const Hit& hit) {
    const auto cross = [&](bool in_barrel) {
      if (random_.uniform() < o_.hit_efficiency) hit(in_barrel);
      scatter(track, in_barrel ? (track.xy / length(track.xy)).dot(unit_vector(track.phi))
                               : core::abs(track.cot_theta));
    };
    for (const double radius : layers.barrel_radii) {
      const std::optional<double> path = track.path_to_radius(radius);
      if (!path || core::abs(track.advanced(*path).z) > layers.barrel_half_length) break;
      track = track.advanced(*path);
      cross(true);
    }
    for (const double position : layers.disk_positions) {
      const double path =
          ((track.cot_theta < 0 ? -position : position) - track.z) / track.cot_theta;
      if (!(path > 0 && path < 1e4 && core::abs(track.curvature * path) < core::pi)) return;
      const Track there = track.advanced(path);
      if (length(there.xy) > layers.disk_outer_radius || length(there.xy) < length(track.xy))
        return;
      track = there;
      if (length(track.xy) >= layers.disk_inner_radius) cross(false);
    }
  }

  void hit_pixel(std::int64_t id, const Track& track, bool in_barrel) {
    const Vector2d outward = track.xy / length(track.xy);
    const double across = o_.resolution * random_.normal();
    const double along = o_.resolution * random_.normal();
    const Vector2d xy = track.xy + across * Vector2d(-outward.y(), outward.x());
    points_.push_back(in_barrel ? Point{xy, track.z + along, true, id, track.time}
                                : Point{xy + along * outward, track.z, false, id, track.time});
  }

  void hit_strips(std::int64_t id, const Track& track, bool in_barrel) {
    const Vector2d forward = unit_vector(track.phi);
    const std::optional<StripHit> hit = cross_strips({track.xy.x(), track.xy.y(), track.z},
                                                     {forward.x(), forward.y(), track.cot_theta},
                                                     in_barrel, o_.resolution, random_);
    if (hit) add_strip_point(*hit, in_barrel, id, track.time);
  }

  void add_strip_point(const StripHit& hit, bool in_barrel, std::int64_t id, double time) {
    points_.push_back({hit.position.head<2>(), hit.position.z(), in_barrel, id, time,
                       std::make_shared<StripHit>(hit)});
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
      if (!model.strips) {
        points_.push_back({length(model.xy) * direction, model.z, model.in_barrel, 0, model.time});
        continue;
      }
      // A copy would have the radius of its model, which real points hardly ever share.
      add_strip_point(model.strips->moved(direction, random_.uniform(-0.5, 0.5)), model.in_barrel,
                      0, model.time);
    }
  }

  void store(HostTable<SpacePoints>& table) {
    for (const Point& point : points_) {
      const auto variance =
          static_cast<float>(point.strips ? point.strips->variance : o_.resolution * o_.resolution);
      table.x.push_back(static_cast<float>(point.xy.x()));
      table.y.push_back(static_cast<float>(point.xy.y()));
      table.z.push_back(static_cast<float>(point.z));
      table.variance_r.push_back(point.in_barrel ? 0 : variance);
      table.variance_z.push_back(point.in_barrel ? variance : 0);
      table.particle_id.push_back(point.particle_id);
      table.volume_id.push_back((point.strips ? 13 : 8) +
                                (point.in_barrel ? 0 : (point.z < 0 ? -1 : 1)));
      if (const std::optional<double> sigma = o_.time_resolution) {
        table.t.push_back(static_cast<float>(point.time + *sigma * clock_.normal()));
        table.variance_t.push_back(static_cast<float>(*sigma * *sigma));
      }
      if (o_.strips) (point.strips ? *point.strips : StripHit{}).append_to(table);
    }
    table.offsets.push_back(static_cast<std::int64_t>(table.x.size()));
  }

  const SimulationOptions& o_;
  core::RandomStream random_;
  core::RandomStream clock_;  ///< A stream of its own, so that times move no point.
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
