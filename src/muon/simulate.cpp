#include "dekko/muon/simulate.hpp"

#include <cmath>
#include <map>
#include <set>

#include "dekko/core/random.hpp"
#include "dekko/muon/options.hpp"
#include "muon/residuals.hpp"

namespace dekko::muon {
namespace {

// The tubes of ATLAS, in mm.
constexpr double tube_pitch = 30.035;
constexpr double tube_layer_step = 26.011;
constexpr double gas_radius = 14.6;
constexpr double wire_length = 1600;
constexpr double twin_sigma = 50;

constexpr double rpc_eta_pitch = 26;
constexpr double rpc_phi_pitch = 35;
constexpr double rpc_time_sigma = 1.5;  // ns
constexpr double stereo_angle = 1.5 * core::pi / 180;

double square_of(double x) { return x * x; }

/// Worst at the wire.
double radius_sigma(double radius) { return 0.06 + 0.17 * core::exp(-radius / 3); }

/// Makes the hits of one bucket, layer by layer in rising z.
class Chamber {
 public:
  Chamber(const SimulationOptions& options, const RtRelation& rt, core::RandomStream& random,
          HostTable<SpacePoints>& points)
      : options_(options), rt_(rt), random_(random), points_(points) {
    const double t0 = options.max_t0 > 0 ? random.uniform(-options.max_t0, options.max_t0) : 0;
    for (int i = 0; i < options.muons; ++i) {
      muons_.push_back({across(options.width), random.uniform(-1.2, 1.2), across(wire_length),
                        random.uniform(-0.25, 0.25), t0});
    }
  }

  const std::vector<Line>& muons() const { return muons_; }

  /// Three stations take turns: 2 x 3 layers between two RPC doublets, 2 x 4 layers alone, and
  /// 2 x 3 layers under one doublet.
  void build(int bucket) {
    id_.sector = bucket % 16 + 1;
    if (options_.chambers == Chambers::strips) return build_wheel();
    const int kind = bucket % 3;
    id_.station = kind == 0 ? Station::bml : kind == 1 ? Station::bil : Station::bol;
    const int layers = kind == 1 ? 4 : 3;
    for (int gap = 0; gap < 2 && kind == 0; ++gap) add_rpc(1 + gap, -330 + 8 * gap);
    for (int i = 0; i < 2 * layers; ++i) {
      const double z = i < layers ? -100 - (layers - 1 - i) * tube_layer_step
                                  : 100 + (i - layers) * tube_layer_step;
      const bool outer = i == 0 || i == 2 * layers - 1;
      add_tubes(i + 1, z, outer && options_.chambers == Chambers::twin_tubes);
    }
    for (int gap = 0; gap < 2 && kind != 1; ++gap) add_rpc(3 + gap, 322 + 8 * gap);
  }

 private:
  struct Pulse {
    double time;  ///< With the muon's delay.
    double sigma;
    double x;
  };

  double across(double length) { return random_.uniform(-length / 2, length / 2); }
  bool happens(double chance) { return random_.uniform() < chance; }

  /// Calls f(y) for each noise hit of a layer, around where the first muon crosses it.
  template <class F>
  void add_noise(double z, double occupancy, const F& f) {
    const double low = (muons_.empty() ? 0 : muons_[0].b * z) - options_.width / 2;
    for (int cell = 0; cell * tube_pitch < options_.width; ++cell) {
      if (happens(occupancy)) f(low + (cell + random_.uniform()) * tube_pitch);
    }
  }

  SpacePoint start_point(Technology technology, int layer, double channel) const {
    SpacePoint point{.id = id_};
    point.id.technology = technology;
    point.id.measures_eta = true;
    point.id.layer = layer;
    point.id.channel = ((static_cast<int>(channel) + 1024) & 2047) + 1;
    return point;
  }

  double drift_time(double radius) const {
    const double time = rt_.time_of(radius);
    const Drift reached = rt_.at(time);
    return time + (radius - reached.radius) / reached.speed;  // Continues beyond the range.
  }

  void add_tubes(int layer, double z, bool twin) {
    const double stagger = layer % 2 * 0.5;
    std::map<int, Pulse> pulses;
    const auto fire = [&](int tube, double radius, double delay, double x) {
      const double sigma = radius_sigma(radius);
      const Pulse pulse{drift_time(std::abs(radius + sigma * random_.normal())) + delay, sigma, x};
      Pulse& first = pulses.emplace(tube, pulse).first->second;
      if (pulse.time < first.time) first = pulse;
    };
    const auto nearest = [&](double y) {
      return static_cast<int>(std::round(y / tube_pitch - stagger));
    };
    for (const Line& muon : muons_) {
      const double y = muon.y0 + muon.b * z, secant = std::sqrt(1 + muon.b * muon.b);
      for (int tube = nearest(y) - 1; tube <= nearest(y) + 1; ++tube) {
        const double distance = ((tube + stagger) * tube_pitch - y) / secant;
        if (std::abs(distance) > gas_radius || !happens(options_.efficiency)) continue;
        const double share = happens(options_.delta_rays) ? random_.uniform() : 1;
        const double closest_z = z + distance * muon.b / secant;
        fire(tube, share * std::abs(distance), muon.t0, muon.x0 + muon.a * closest_z);
      }
    }
    add_noise(z, options_.occupancy, [&](double y) {
      const double radius = random_.uniform(0, gas_radius);
      fire(nearest(y), radius, 0, across(wire_length));
    });
    for (const auto& [tube, pulse] : pulses) {
      SpacePoint point = start_point(Technology::mdt, layer, tube);
      point.id.measures_phi = twin;
      point.id.has_time = true;
      point.position = {twin ? pulse.x + twin_sigma * random_.normal() : 0,
                        (tube + stagger) * tube_pitch, z};
      point.variances = {twin ? square_of(twin_sigma) : 0, square_of(pulse.sigma), 0};
      point.drift_radius = std::abs(rt_.at(pulse.time).radius);
      point.time = pulse.time;
      push_back(points_, point);
    }
  }

  /// Each fired eta strip pairs with each fired phi strip, which makes ghosts.
  void add_rpc(int layer, double z) {
    // Planes at a fixed offset would round a track's position in step, and correlate their errors.
    const double eta_offset = random_.uniform(), phi_offset = random_.uniform();
    std::map<double, double> eta_times;
    std::set<double> phi_strips;
    const auto fire = [&](double x, double y, double time) {
      eta_times.emplace(std::round(y / rpc_eta_pitch - eta_offset) + eta_offset, time);
      phi_strips.insert(std::round(x / rpc_phi_pitch - phi_offset) + phi_offset);
    };
    for (const Line& muon : muons_) {
      if (!happens(options_.efficiency)) continue;
      fire(muon.x0 + muon.a * z, muon.y0 + muon.b * z, muon.t0 + rpc_time_sigma * random_.normal());
    }
    add_noise(z, options_.occupancy / 4, [&](double y) {
      const double x = across(wire_length);
      fire(x, y, random_.uniform(-100, 100));
    });
    for (const auto& [eta_strip, time] : eta_times) {
      for (const double phi_strip : phi_strips) {
        SpacePoint point = start_point(Technology::rpc, layer, eta_strip);
        point.id.measures_phi = point.id.has_time = true;
        point.position = {phi_strip * rpc_phi_pitch, eta_strip * rpc_eta_pitch, z};
        point.variances = {square_of(rpc_phi_pitch) / 12, square_of(rpc_eta_pitch) / 12,
                           square_of(rpc_time_sigma)};
        point.time = time;
        push_back(points_, point);
      }
    }
  }

  /// Two quadruplets of sTGCs around two of Micromegas, whose inner four planes are stereo.
  void build_wheel() {
    id_.station = Station::eil;
    for (int plane = 0; plane < 16; ++plane) {
      const int quadruplet = plane / 4;
      const double z = -180 + 110 * quadruplet + 10 * (plane % 4);
      if (quadruplet == 0 || quadruplet == 3) {
        add_strips(Technology::stgc, quadruplet == 0 ? plane + 1 : plane - 7, z, 0, 0.15);
      } else {
        const double angle = plane < 6 || plane > 9 ? 0 : (1 - 2 * (plane % 2)) * stereo_angle;
        add_strips(Technology::mm, plane - 3, z, angle, 0.1);
      }
    }
  }

  void add_strips(Technology technology, int layer, double z, double angle, double sigma) {
    const core::SinCos turn = core::sincos(angle);
    // A strip's position is where it crosses x = 0.
    const auto fire = [&](double y) {
      SpacePoint point = start_point(technology, layer, y / 3);
      point.position = {0, y, z};
      point.direction = {turn.cos, turn.sin, 0};
      point.to_next = {0 - turn.sin, turn.cos, 0};
      point.variances.eta = square_of(sigma);
      push_back(points_, point);
    };
    for (const Line& muon : muons_) {
      if (!happens(options_.efficiency)) continue;
      const double shift = sigma * random_.normal() - (muon.x0 + muon.a * z) * turn.sin;
      fire(muon.y0 + muon.b * z + shift / turn.cos);
    }
    add_noise(z, options_.occupancy, fire);
  }

  const SimulationOptions& options_;
  const RtRelation& rt_;
  core::RandomStream& random_;
  HostTable<SpacePoints>& points_;
  MuonId id_;
  std::vector<Line> muons_;
};

Frame turned_frame(const SimulationOptions& options) {
  const core::SinCos x = core::sincos(options.turn_x / 1000),
                     y = core::sincos(options.turn_y / 1000),
                     z = core::sincos(options.turn_z / 1000);
  const auto turn = [&](Vector3 v) {
    v = {v.x, x.cos * v.y - x.sin * v.z, x.sin * v.y + x.cos * v.z};
    v = {y.cos * v.x + y.sin * v.z, v.y, y.cos * v.z - y.sin * v.x};
    return Vector3{z.cos * v.x - z.sin * v.y, z.sin * v.x + z.cos * v.y, v.z};
  };
  return {turn({1, 0, 0}), turn({0, 1, 0}), turn({0, 0, 1})};
}

void turn(const Frame& frame, HostTable<SpacePoints>& p, HostTable<Truth>& truth) {
  const auto turn_columns = [&](std::vector<double>& x, std::vector<double>& y,
                                std::vector<double>& z) {
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Vector3 v = frame.out_of({x[i], y[i], z[i]});
      x[i] = v.x, y[i] = v.y, z[i] = v.z;
    }
  };
  turn_columns(p.position_x, p.position_y, p.position_z);
  turn_columns(p.direction_x, p.direction_y, p.direction_z);
  turn_columns(p.to_next_x, p.to_next_y, p.to_next_z);
  for (std::int64_t i = 0; i < truth.rows(); ++i) {
    const Vector3 at = frame.out_of({truth.x0[i], truth.y0[i], 0});
    const Vector3 d = frame.out_of({truth.tan_alpha[i], truth.tan_beta[i], 1});
    truth.tan_alpha[i] = d.x / d.z;
    truth.tan_beta[i] = d.y / d.z;
    truth.x0[i] = at.x - truth.tan_alpha[i] * at.z;
    truth.y0[i] = at.y - truth.tan_beta[i] * at.z;
  }
}

}  // namespace

Events simulate(const SimulationOptions& options, std::int64_t first_event, std::int64_t count) {
  SimulationOptions copy = options;
  for (const Option& option : copy.describe()) option.check();
  const SegmentOptions calibration;
  const RtRelation rt = make_cuts(calibration).rt;
  Events events;
  HostTable<Truth>& truth = events.truth;
  for (std::int64_t event = first_event; event < first_event + count; ++event) {
    core::RandomStream random(options.seed, event);
    const auto rows = [&] { return std::ssize(events.points.muon_id) - events.points.rows(); };
    for (int bucket = 0; bucket < options.buckets; ++bucket) {
      Chamber chamber(options, rt, random, events.points);
      events.buckets.start.push_back(rows());
      chamber.build(bucket);
      events.buckets.end.push_back(rows());
      for (const Line& muon : chamber.muons()) {
        truth.bucket.push_back(bucket);
        truth.y0.push_back(muon.y0);
        truth.tan_beta.push_back(muon.b);
        truth.x0.push_back(muon.x0);
        truth.tan_alpha.push_back(muon.a);
        truth.t0.push_back(muon.t0);
      }
    }
    events.points.offsets.push_back(std::ssize(events.points.muon_id));
    events.buckets.offsets.push_back(std::ssize(events.buckets.start));
    truth.offsets.push_back(std::ssize(truth.bucket));
  }
  if (const Frame frame = turned_frame(options); frame.is_turned())
    turn(frame, events.points, truth);
  return events;
}

double expected_points(const SimulationOptions& options) {
  const double noise = options.occupancy * (options.width / tube_pitch + 1);
  const double rpc_strips = options.muons + noise / 4;
  return options.buckets * (1 + 16 * (options.muons + noise) + 2 * square_of(rpc_strips));
}

}  // namespace dekko::muon
