#include "dekko/bragg/simulate.hpp"

#include "bragg/geometry.hpp"
#include "core/special_functions.hpp"
#include "core/text.hpp"
#include "dekko/sensor/samplers.hpp"

namespace dekko::bragg {
namespace {

/// What a random stream is for.
enum Purpose : std::uint32_t { for_orientation, for_intensity, for_photons, for_noise };

/// As a PILATUS has them.
bool in_gap(int column, int row) { return column % (487 + 7) >= 487 || row % (195 + 17) >= 195; }

/// The share of a normal distribution between two distances from its centre, in sigmas.
double normal_share(double from, double to) {
  constexpr double per_root_two = 0.7071067811865476;
  return (core::erf(to * per_root_two) - core::erf(from * per_root_two)) / 2;
}

/// At the length of a scattering vector, as a share of its peaks. `pixel` is a pixel's step in it.
double ice_rings(double q, double pixel) {
  double sum = 0;
  for (const double d : {3.897, 3.669, 3.441}) {
    const double away = (q - 1 / d) / (1.2 * pixel);
    sum += core::abs(away) < 8 ? core::exp(-0.5 * away * away) : 0;
  }
  return sum;
}

SimulationOptions checked(SimulationOptions options) {
  for (const Option& option : options.describe()) option.check();
  if (options.bits % 16 != 0) core::refuse("bits must be 16 or 32, got ", options.bits);
  if (options.cell.size() != 3) core::refuse("cell must be 3 numbers, got ", options.cell.size());
  if (options.resolution < 0.75 * options.wavelength) {
    core::refuse("resolution must be at least 0.75 of the wavelength, got ", options.resolution);
  }
  return options;
}

}  // namespace

Simulation::Simulation(const SimulationOptions& options) : options_(checked(options)) {
  const Experiment first = experiment(0);
  const Geometry geometry(first, {});
  const Panel& panel = first.panel;
  detector_ = {panel.rows, panel.columns};
  detector_.max_valid = std::min<std::int64_t>(options_.saturation, pixel_type().highest() - 1);
  detector_.gain = options_.gain;
  if (options_.read_noise > 0 && pixel_type().is_signed) detector_.min_valid = -(1 << 30);
  const double pixel_q = geometry.k * panel.pixel_size[0] / -panel.origin[2];
  for (int row = 0; row < panel.rows; ++row) {
    for (int column = 0; column < panel.columns; ++column) {
      detector_.mask.push_back(in_gap(column, row) ? 1 : 0);
      const Vector3 at =
          as_eigen(panel.origin) + panel.pixel_size[0] * ((column + 0.5) * geometry.faces[0].fast +
                                                          (row + 0.5) * geometry.faces[0].slow);
      const double q = (geometry.k * at.normalized() - geometry.s0).norm();
      // Water scatters around 3.3 angstrom.
      const double off_ring = (q - 0.3) / 0.08;
      const double ice = options_.ice > 0 ? options_.ice * ice_rings(q, pixel_q) : 0;
      background_.push_back(
          static_cast<float>(options_.background * (1 + 1 / (1 + off_ring * off_ring)) + ice +
                             options_.slope * column));
    }
  }
  for (int i = 0; first.scan && i < lattices(); ++i) sweeps_.push_back(reflections(i));
}

Experiment Simulation::experiment(int index) const {
  Experiment e;
  e.beam.wavelength = options_.wavelength;
  constexpr double pixel = 0.172;
  const double half_width = options_.size[0] * pixel / 2,
               half_height = options_.size[1] * pixel / 2;
  const core::SinCos edge =
      core::sincos(2 * core::asin(options_.wavelength / (2 * options_.resolution)));
  e.panel.origin = {-half_width, half_height,
                    -core::min(half_width, half_height) * edge.cos / edge.sin};
  e.panel.pixel_size = {pixel, pixel};
  e.panel.columns = options_.size[0];
  e.panel.rows = options_.size[1];
  e.panel.thickness = 0.45;
  // Silicon's absorption goes as the cube of the wavelength.
  e.panel.mu = 4.2 * options_.wavelength * options_.wavelength * options_.wavelength;

  sensor::PhiloxStream stream(options_.seed, index / lattices(), for_orientation);
  Eigen::Quaterniond turn;
  for (double& part : turn.coeffs()) part = sensor::normal(stream);
  const Vector3 lengths(options_.cell[0], options_.cell[1], options_.cell[2]);
  e.crystal.cell = plain_matrix(lengths.asDiagonal() * turn.normalized().toRotationMatrix());
  if (index % lattices() == 1) {
    e.crystal.cell = plain_matrix(as_eigen(e.crystal.cell) *
                                  rotation_about(Vector3::UnitZ(), options_.split * degree));
  }
  e.crystal.hall_symbol = "P 2ac 2ab";
  e.crystal.is_absent = [](const Miller& hkl) {
    return std::count(hkl.begin(), hkl.end(), 0) == 2 && (hkl[0] + hkl[1] + hkl[2]) % 2 != 0;
  };
  if (options_.oscillation != 0) {
    e.crystal.sigma_m = options_.sigma_m;
    e.scan = Scan{};
    e.scan->frames = options_.frames;
    e.scan->oscillation = options_.oscillation;
  } else {
    e.crystal.domain_size = 1000;
    e.crystal.half_mosaicity = options_.sigma_m;
    e.first_frame = index / lattices();
  }
  return e;
}

Predicted Simulation::reflections(int experiment) const {
  return predict(this->experiment(experiment), {.n_sigma = 5});
}

Simulation::Spot Simulation::spot(const HostTable<Predictions>& rows, std::int64_t row,
                                  int experiment) const {
  const auto size = [row](const std::vector<std::int32_t>& index) {
    return static_cast<std::uint32_t>(std::abs(index[row]));
  };
  sensor::PhiloxStream stream(options_.seed, size(rows.h) << 16 | size(rows.k), for_intensity,
                              size(rows.l) | static_cast<std::uint32_t>(experiment % lattices())
                                                 << 16);
  const double fall = core::exp(-options_.b_factor / (2 * rows.d[row] * rows.d[row]));
  const double intensity = -core::log(sensor::uniform(stream)) * options_.intensity * fall;
  const double dose = core::clamp(rows.z[row] / options_.frames, 0., 1.);
  return {
      intensity, sensor::uniform(stream) < options_.misplaced ? 5. : 0.,
      options_.fading > 1 ? intensity * core::exp(-dose * core::log(options_.fading)) : intensity};
}

HostTable<Truth> Simulation::truth(int experiment) const {
  const HostTable<Predictions> rows =
      (options_.oscillation != 0 ? sweeps_[experiment] : reflections(experiment)).rows;
  HostTable<Truth> table;
  table.offsets = rows.offsets;
  table.h = rows.h;
  table.k = rows.k;
  table.l = rows.l;
  table.entering = rows.entering;
  table.z = rows.z;
  for (std::int64_t row = 0; row < rows.rows(); ++row) {
    const Spot one = spot(rows, row, experiment);
    table.intensity.push_back(one.intensity);
    table.i_true.push_back(one.recorded * rows.qe[row] / rows.lp[row]);
    table.x_offset.push_back(one.x_offset);
  }
  return table;
}

void Simulation::paint(std::vector<float>& photons, double x, double y, double sigma,
                       double count) const {
  const auto from = [&](double centre) {
    return std::max(static_cast<int>(centre - 6 * sigma), 0);
  };
  const auto to = [&](double centre, int size) {
    return std::min(static_cast<int>(centre + 6 * sigma) + 1, size);
  };
  std::vector<double> across;
  for (int i = from(x); i < to(x, detector_.columns); ++i) {
    across.push_back(count * normal_share((i - x) / sigma, (i + 1 - x) / sigma));
  }
  for (int j = from(y); j < to(y, detector_.rows); ++j) {
    const double share = normal_share((j - y) / sigma, (j + 1 - y) / sigma);
    std::size_t pixel = j * detector_.columns + from(x);
    for (const double part : across) photons[pixel++] += static_cast<float>(share * part);
  }
}

void Simulation::expose(std::vector<float>& photons, int experiment, int frame) const {
  const bool is_still = options_.oscillation == 0;
  const Predicted still = is_still ? reflections(experiment) : Predicted{};
  const Predicted& predicted = is_still ? still : sweeps_[experiment];
  const HostTable<Predictions>& rows = predicted.rows;
  // An arc is a row of round spots, no further apart than they are wide.
  const int parts = 1 + static_cast<int>(std::ceil(options_.arc / options_.spot_sigma));
  for (std::int64_t row = 0; row < rows.rows(); ++row) {
    if (frame < rows.frame_begin[row] || frame >= rows.frame_end[row]) continue;
    const double speed = core::abs(rows.zeta[row] * options_.oscillation) / options_.sigma_m;
    const double share =
        is_still ? 1
                 : normal_share((frame - rows.z[row]) * speed, (frame + 1 - rows.z[row]) * speed);
    const Spot one = spot(rows, row, experiment);
    const double count = share * one.recorded * rows.qe[row] / rows.lp[row] / parts;
    const Eigen::Vector2d outwards(rows.x[row] - predicted.setup.beam_x[0],
                                   rows.y[row] - predicted.setup.beam_y[0]);
    const double sigma =
        options_.spot_sigma *
        (1 + outwards.norm() / (1.5 * std::max(detector_.rows, detector_.columns)));
    for (int part = 0; part < parts; ++part) {
      const Eigen::Vector2d along =
          options_.arc * ((part + 0.5) / parts - 0.5) * outwards.normalized();
      const double x = rows.x[row] + one.x_offset - along.y(), y = rows.y[row] + along.x();
      paint(photons, x, y, sigma, (1 - options_.halo) * count);
      if (options_.halo > 0) paint(photons, x, y, 1.8 * sigma, options_.halo * count);
    }
  }
}

std::vector<std::int32_t> Simulation::frame(int index) const {
  std::vector<float> photons = background_;
  const bool is_blank = options_.blank_every > 0 && (index + 1) % options_.blank_every == 0;
  for (int lattice = 0; lattice < lattices() && !is_blank; ++lattice)
    expose(photons, (options_.oscillation == 0 ? index * lattices() : 0) + lattice, index);

  const auto highest = static_cast<double>(pixel_type().highest());
  std::vector<std::int32_t> counts(photons.size());
  for (std::uint32_t pixel = 0; pixel < counts.size(); ++pixel) {
    sensor::PhiloxStream stream(options_.seed, pixel, for_photons, index);
    double seen = sensor::poisson(stream, core::max(photons[pixel], 0.F));
    if (options_.read_noise > 0) {
      sensor::PhiloxStream noise(options_.seed, pixel, for_noise, index);
      seen += options_.read_noise * sensor::normal(noise);
    }
    const double count = core::max(core::floor(options_.gain * seen + 0.5) + options_.pedestal,
                                   static_cast<double>(detector_.min_valid));
    const bool saturated = count > static_cast<double>(detector_.max_valid);
    const int gap = pixel_type().is_signed ? -1 : static_cast<int>(highest);
    counts[pixel] =
        detector_.mask[pixel] != 0 ? gap : static_cast<std::int32_t>(saturated ? highest : count);
  }
  return counts;
}

}  // namespace dekko::bragg
