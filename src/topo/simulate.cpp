/// A parametrised shower model: spots of equal energy, with a gamma profile in depth and a core and
/// a tail across, smeared by the sampling fluctuations.
#include "dekko/topo/simulate.hpp"

#include <algorithm>
#include <array>

#include "core/special_functions.hpp"
#include "core/text.hpp"
#include "dekko/core/random.hpp"

namespace dekko::topo {
namespace {

using core::pi;

struct Layer {
  const char* name;
  SplitRole role;
  double depth;      ///< Of its middle behind the front, in mm.
  double thickness;  ///< In mm.
  int eta_merge;     ///< Finest bins in one of its own.
  int phi_merge;
  double noise;  ///< Electronic, in MeV.
};

constexpr int em_layers = 4;
constexpr std::array<Layer, 7> layers{{{"PS", SplitRole::none, 10, 20, 1, 4, 40},
                                       {"EM1", SplitRole::secondary, 65, 90, 1, 2, 15},
                                       {"EM2", SplitRole::primary, 275, 330, 1, 1, 30},
                                       {"EM3", SplitRole::primary, 470, 60, 2, 1, 25},
                                       {"HAD1", SplitRole::secondary, 700, 400, 4, 4, 40},
                                       {"HAD2", SplitRole::secondary, 1300, 800, 4, 4, 40},
                                       {"HAD3", SplitRole::secondary, 1900, 400, 8, 4, 35}}};

/// Each layer has a block in each part, in this order.
constexpr std::array<double, 4> part_edges{-3, -1.5, 1.5, 3};
constexpr int parts = 3;
constexpr double barrel_radius = 1500;
constexpr double end_cap_z = 3200;

constexpr double radiation_length = 20;     // mm
constexpr double interaction_length = 220;  // mm
constexpr double moliere_radius = 35;       // mm
constexpr int particles_per_collision = 40;
constexpr double soft_et = 450;  // MeV
/// Streams of the crossings that measure the pile-up noise, far from those of events.
constexpr std::uint64_t calibration_stream = std::uint64_t{1} << 62;
constexpr int calibration_events = 4;

enum Kind { photon, pion, jet };

}  // namespace

class Simulator::Event {
 public:
  Event(const Simulator& detector, std::uint64_t number)
      : energy(detector.cells()),
        detector_(detector),
        random_(static_cast<std::uint64_t>(detector.options_.seed), number) {}

  void add_object(Kind kind, HostTable<Truth>& truth) {
    const auto [low, high] = detector_.options_.et_range;
    const double et = low * core::exp(random_.uniform() * core::log(high / low));
    const double eta = random_.uniform(-2.5, 2.5);
    const double phi = random_.uniform(-pi, pi);
    const double total = et * core::cosh(eta);
    const double deposit =
        kind == jet ? add_jet(total, eta, phi) : shower(kind, total, eta, phi, 1);
    truth.kind.push_back(kind);
    truth.energy.push_back(static_cast<float>(total));
    truth.deposit.push_back(static_cast<float>(deposit));
    truth.eta.push_back(static_cast<float>(eta));
    truth.phi.push_back(static_cast<float>(phi));
  }

  /// Bipolar shaping makes earlier crossings cancel the present one on average.
  void add_pile_up() {
    for (int i = 0; i < 2 * detector_.options_.pile_up * particles_per_collision; ++i) {
      const double eta = random_.uniform(part_edges.front(), part_edges.back());
      const double phi = random_.uniform(-pi, pi);
      const double total = soft_et * random_.exponential() * core::cosh(eta);
      shower(any_particle(), total, eta, phi, i % 2 == 0 ? 1 : -1);
    }
  }

  /// Adds the electronic noise. A cell's time resolution falls with its signal.
  void read_out(HostTable<Cells>& cells) {
    const double suppression = detector_.options_.zero_suppression;
    for (int block = 0; block < std::ssize(detector_.grid_.sigma); ++block) {
      const double noise = layers.at(block / parts).noise;
      for (int i = detector_.first_cell_[block]; i < detector_.first_cell_[block + 1]; ++i) {
        const double measured = energy[i] + noise * random_.normal();
        const bool timed = measured > 3 * noise;
        const double time = timed ? (0.2 + 15 * noise / measured) * random_.normal() : 0;
        if (std::abs(measured) < suppression * detector_.grid_.sigma[block]) continue;
        if (suppression > 0) cells.cell.push_back(i);
        cells.energy.push_back(static_cast<float>(measured));
        cells.time.push_back(static_cast<float>(time));
        cells.status.push_back(timed ? status::timed : 0);
      }
    }
    cells.offsets.push_back(std::ssize(cells.energy));
  }

  std::vector<double> energy;

 private:
  Kind any_particle() { return random_.uniform() < 0.3 ? photon : pion; }

  /// Each fragment takes a share of what is left, and the softer ones stray further.
  double add_jet(double total, double eta, double phi) {
    double deposit = 0;
    for (double left = total; left > 0;) {
      const double share = left < 0.01 * total ? left : left * random_.uniform(0.02, 0.4);
      const double spread = std::min(0.02 * core::sqrt(total / share), 0.2);
      const double own_eta = eta + spread * random_.normal();
      const double own_phi = phi + spread * random_.normal();
      deposit += shower(any_particle(), share, own_eta, own_phi, 1);
      left -= share;
    }
    return deposit;
  }

  /// Returns the energy that reached a cell.
  double shower(Kind kind, double total, double eta, double phi, double sign) {
    const bool em = kind == photon;
    const int spots = std::clamp(static_cast<int>(total / (em ? 50 : 200)), 3, 5000);
    const double resolution = (em ? 0.1 : 0.5) / core::sqrt(std::max(total / 1000, 4.));
    const double spot = total * std::max(1 + resolution * random_.normal(), 0.) / spots;
    const double start =
        (em ? 9. / 7 * radiation_length : interaction_length) * random_.exponential();
    // The maximum of the gamma profile moves in with the logarithm of the energy.
    const int shape = em ? 6 : 3;
    const double peak = em ? radiation_length * core::log(2 + total / 20)
                           : interaction_length * (0.3 + 0.2 * core::log(1 + total / 1000));
    const double radius =
        std::abs(eta) < part_edges[2] ? barrel_radius : end_cap_z / std::abs(core::sinh(eta));
    double deposit = 0;
    for (int i = 0; i < spots; ++i) {
      double depth = start;
      for (int term = 0; term < shape; ++term) depth += peak / (shape - 1) * random_.exponential();
      const double width =
          (em ? moliere_radius : interaction_length / 2) * (random_.uniform() < 0.8 ? 0.25 : 1);
      const double angle = width * random_.exponential() / radius;
      const core::SinCos turn = core::sincos(random_.uniform(-pi, pi));
      const int cell = cell_at(depth, eta + angle * turn.cos, phi + angle * turn.sin);
      if (cell < 0) continue;
      energy[cell] += sign * spot;
      deposit += spot;
    }
    return deposit;
  }

  /// -1 outside the calorimeter.
  int cell_at(double depth, double eta, double phi) const {
    const auto* const layer = std::find_if(layers.begin(), layers.end(), [&](const Layer& one) {
      return depth < one.depth + one.thickness / 2;
    });
    const auto part =
        std::upper_bound(part_edges.begin(), part_edges.end(), eta) - part_edges.begin() - 1;
    if (layer == layers.end() || part < 0 || part >= parts) return -1;
    const Vectors<Blocks>& grid = detector_.grid_;
    const auto block = (layer - layers.begin()) * parts + part;
    const auto bin = [](double fraction, int n) {
      return std::min(static_cast<int>(fraction * n), n - 1);
    };
    const double along = (eta - grid.eta_min[block]) / (grid.eta_max[block] - grid.eta_min[block]);
    const double turns = phi / (2 * pi) + 0.5;
    return detector_.first_cell_[block] + bin(along, grid.n_eta[block]) * grid.n_phi[block] +
           bin(turns - core::floor(turns), grid.n_phi[block]);
  }

  const Simulator& detector_;
  core::RandomStream random_;
};

Simulator::Simulator(const SimulationOptions& options) : options_(options) {
  for (const Option& option : options_.describe()) option.check();
  if (options.et_range[0] > options.et_range[1]) core::refuse("et-range must be low, high");
  const auto front_z = static_cast<float>(end_cap_z);
  front_ = {{-1.5F, -3, 1.5F},
            {1.5F, -1.5F, 3},
            {static_cast<float>(barrel_radius), 0, 0},
            {0, -front_z, front_z}};
  for (int number = 0; number < std::ssize(layers); ++number) {
    const Layer& layer = layers.at(number);
    const bool em = number < em_layers;
    samplings_.push_back({layer.name, em ? "ECAL" : "HCAL", layer.role});
    for (int part = 0; part < parts; ++part) {
      const bool barrel = part == 1;
      const int n_eta = std::max(options.n_phi / 4 / layer.eta_merge, 1) * (barrel ? 2 : 1);
      const int n_phi = options.n_phi / layer.phi_merge;
      grid_.sampling.push_back(number);
      grid_.layer.push_back(number);
      grid_.eta_min.push_back(part_edges.at(part));
      grid_.eta_max.push_back(part_edges.at(part + 1));
      grid_.n_eta.push_back(n_eta);
      grid_.n_phi.push_back(n_phi);
      grid_.r.push_back(barrel ? barrel_radius + layer.depth : 0);
      grid_.z.push_back((part - 1) * (end_cap_z + layer.depth));
      grid_.thickness.push_back(layer.thickness);
      grid_.flags.push_back((number == 0 ? flag::presampler : 0) |
                            (em ? flag::electromagnetic : 0));
      first_cell_.push_back(first_cell_.back() + n_eta * n_phi);
    }
  }

  // Crossings of random sign add up to one of that many times the variance.
  Event crossings(*this, calibration_stream);
  for (int i = 0; i < calibration_events; ++i) crossings.add_pile_up();
  for (int block = 0; block + 1 < std::ssize(first_cell_); ++block) {
    double squares = 0;
    for (int i = first_cell_[block]; i < first_cell_[block + 1]; ++i) {
      squares += crossings.energy[i] * crossings.energy[i];
    }
    const int cells = first_cell_[block + 1] - first_cell_[block];
    const double noise = layers.at(block / parts).noise;
    grid_.sigma.push_back(core::sqrt(noise * noise + squares / cells / calibration_events));
  }
}

Geometry Simulator::geometry() const {
  Geometry geometry = expand_grid(samplings_, grid_);
  geometry.front = front_;
  return geometry;
}

Events Simulator::events(std::int64_t first_event, std::int64_t count) const {
  if (first_event < 0 || count < 0) core::refuse("events count from 0");
  Events out;
  for (std::int64_t number = first_event; number < first_event + count; ++number) {
    Event event(*this, number);
    for (int i = 0; i < options_.photons; ++i) event.add_object(photon, out.truth);
    for (int i = 0; i < options_.pions; ++i) event.add_object(pion, out.truth);
    for (int i = 0; i < options_.jets; ++i) event.add_object(jet, out.truth);
    out.truth.offsets.push_back(std::ssize(out.truth.kind));
    event.add_pile_up();
    event.read_out(out.cells);
  }
  return out;
}

}  // namespace dekko::topo
