#include "bragg/geometry.hpp"

#include <tuple>

#include "core/text.hpp"
#include "dekko/bragg/frames.hpp"

namespace dekko::bragg {
namespace {

using core::refuse;

void require_positive(double value, const char* name, const char* advice = "") {
  if (!(value > 0 && core::is_finite(value)))
    refuse(name, " must be positive, got ", value, advice);
}

void require_within(double value, double low, double high, const char* name) {
  if (!(value >= low && value <= high)) {
    refuse(name, " must be from ", low, " to ", high, ", got ", value);
  }
}

Vector3 direction_of(const Vector& given, const char* name) {
  const double length = as_eigen(given).norm();
  if (!(length > 0 && core::is_finite(length))) refuse(name, " must be finite and not zero");
  return as_eigen(given) / length;
}

bool is_regular(const Matrix3& m) {
  const double scale = m.row(0).norm() * m.row(1).norm() * m.row(2).norm();
  return core::is_finite(scale) && core::abs(m.determinant()) > 1e-9 * scale &&
         m.inverse().allFinite();
}

void check_rotation(const Matrix& m) {
  if (!(as_eigen(m) * as_eigen(m).transpose()).isIdentity(1e-3)) {
    refuse("the goniometer's matrices are not rotations");
  }
}

void check_scan(const Experiment& experiment) {
  const Scan& scan = *experiment.scan;
  const Crystal& crystal = experiment.crystal;
  direction_of(scan.axis, "the rotation axis");
  check_rotation(scan.mounting);
  require_within(scan.start, -1e6, 1e6, "the start angle");
  require_within(core::abs(scan.oscillation), 1e-6, 360, "the size of the oscillation");
  require_within(scan.frames * core::abs(scan.oscillation), 0, 1e6, "the scan's whole angle");
  require_positive(crystal.sigma_m, "sigma_m");
  require_within(crystal.sigma_m, 0, 90, "sigma_m");
  const auto count = [&](const char* model, std::int64_t points) {
    if (points == 0 || points == scan.frames + 1) return;
    refuse("the ", model, " has ", points, " scan points, but a scan of ", scan.frames,
           " frames needs ", scan.frames + 1);
  };
  count("crystal", std::ssize(crystal.scan_points));
  count("beam", std::ssize(experiment.beam.scan_points));
  count("goniometer", std::ssize(scan.scan_points));
  for (const Matrix& point : scan.scan_points) check_rotation(point);
  for (const Vector& point : experiment.beam.scan_points) {
    require_within(as_eigen(point).norm() * experiment.beam.wavelength, 0.5, 2,
                   "the beam's length at a scan point, times the wavelength,");
  }
  for (const Matrix& point : crystal.scan_points) {
    if (!is_regular(as_eigen(point))) refuse("the cell is singular at a scan point");
  }
}

void check_size(const Experiment& experiment, const Geometry& g, const PredictOptions& options) {
  const Matrix3 cell = as_eigen(experiment.crystal.cell);
  const double volume = core::abs(cell.determinant());
  const double points = 4 * core::pi / 3 * g.q_max * g.q_max * g.q_max * volume;
  const double index = cell.rowwise().norm().maxCoeff() * g.q_max;
  if (!(index <= max_miller_index) || (experiment.scan && points > max_lattice_points)) {
    refuse("the cell is too large for d-min = ", static_cast<float>(g.d_min),
           ": the limits are an index of ", max_miller_index, " and, in a sweep, ",
           max_lattice_points, " lattice points");
  }
  double reflections = core::min(points, 2 * core::pi * g.q_max * g.q_max * g.shell_depth * volume);
  if (const auto& scan = experiment.scan) {
    const double margin = 2 * options.n_sigma * experiment.crystal.sigma_m;
    reflections = points * (scan->frames * core::abs(scan->oscillation) + margin) / 180;
  }
  if (!(reflections <= max_reflections)) {
    refuse("about ", static_cast<float>(reflections),
           " reflections would be predicted; the limit is ", max_reflections, ", so raise d-min");
  }
}

}  // namespace

Face::Face(const Panel& panel)
    : panel(panel),
      fast(direction_of(panel.fast_axis, "the fast axis")),
      slow(direction_of(panel.slow_axis, "the slow axis")),
      normal(fast.cross(slow).normalized()) {
  for (const double size : panel.pixel_size) require_within(size, 1e-6, 1e3, "the pixel size");
  require_within(panel.thickness, 0, 1e3, "the sensor's thickness");
  require_within(panel.mu, 0, 1e9, "the sensor's mu");
  check_format({}, {1, panel.rows, panel.columns});
  frame << fast, slow, as_eigen(panel.origin);
  if (!is_regular(frame.transpose()))
    refuse("the panel's axes are parallel, or its plane holds the crystal");
  to_panel = frame.inverse();
}

Pair<double> Face::beam_centre(const Vector3& s0) const {
  const Vector3 centre = to_panel * s0;
  // A panel along the beam has its centre as good as infinitely far.
  const double depth = core::abs(centre.z()) > 1e-100 ? centre.z() : 1e-100;
  return {centre.x() / depth / panel.pixel_size[0], centre.y() / depth / panel.pixel_size[1]};
}

Pair<double> Face::efficiency_and_depth(const Vector3& ray) const {
  if (!(panel.mu * panel.thickness > 0)) return {1, 0};
  const double path = panel.thickness / core::abs(ray.dot(normal));
  const double passing = core::exp(-panel.mu * path);
  return {1 - passing, panel.parallax ? 1 / panel.mu - (path + 1 / panel.mu) * passing : 0};
}

Pair<double> Face::entry_of(double x, double y) const {
  const Pair<double> recorded{x * panel.pixel_size[0], y * panel.pixel_size[1]};
  Pair<double> entry = recorded;
  // Each round cuts the error by the ratio of the panel's distance to the sensor's depth.
  for (int round = 0; round < 3; ++round) {
    const Vector3 ray = point(entry[0], entry[1]).normalized();
    const double depth = efficiency_and_depth(ray)[1];
    entry = {recorded[0] - depth * ray.dot(fast), recorded[1] - depth * ray.dot(slow)};
  }
  return entry;
}

std::vector<Face> faces_of(const Experiment& experiment) {
  std::vector<Face> faces;
  faces.reserve(experiment.panels());
  for (int i = 0; i < experiment.panels(); ++i) {
    try {
      faces.emplace_back(experiment.panel_at(i));
    } catch (const InputError& error) {
      refuse(experiment.panels() > 1 ? core::concat("panel ", i, ": ") : "", error.what());
    }
  }
  return faces;
}

std::vector<Pair<double>> beam_centres(const Experiment& experiment) {
  const Vector3 along_beam = direction_of(experiment.beam.direction, "the beam's direction");
  std::vector<Pair<double>> centres;
  for (const Face& face : faces_of(experiment))
    centres.push_back(face.beam_centre(1 / experiment.beam.wavelength * along_beam));
  return centres;
}

Geometry::Geometry(const Experiment& experiment, const PredictOptions& options)
    : beam(experiment.beam),
      k(1 / beam.wavelength),
      along_beam(direction_of(beam.direction, "the beam's direction")),
      polarization_normal(direction_of(beam.polarization_normal, "the polarization normal")),
      faces(faces_of(experiment)) {
  require_within(beam.wavelength, 1e-4, 1e4, "the wavelength");
  require_within(beam.polarization_fraction, 0, 1, "the polarization fraction");
  require_within(experiment.frames(), 1, Blocks::max_frames, "the number of frames");
  require_within(experiment.first_frame, 0, Blocks::max_frames, "the first frame");
  s0 = k * along_beam;
  beam_centre = faces[0].beam_centre(s0);

  const Crystal& crystal = experiment.crystal;
  if (!is_regular(as_eigen(crystal.cell))) refuse("the cell is singular");
  reciprocal = as_eigen(crystal.cell).inverse();

  double corner_q = 0;
  for (const Face& face : faces) {
    for (const double x : {0., face.panel.columns * face.panel.pixel_size[0]}) {
      for (const double y : {0., face.panel.rows * face.panel.pixel_size[1]}) {
        corner_q = core::max(corner_q, (k * face.point(x, y).normalized() - s0).norm());
      }
    }
  }
  d_min = options.d_min > 0 ? options.d_min : 1 / corner_q;
  q_max = core::min(1 / d_min, 2 * k);

  if (experiment.scan) {
    check_scan(experiment);
  } else {
    require_positive(crystal.domain_size, "the domain size", "; give domain-size");
    require_within(crystal.half_mosaicity, 0, 180, "the half mosaicity");
    shell_depth = 1 / crystal.domain_size + q_max * crystal.half_mosaicity * degree / 2;
  }
  check_size(experiment, *this, options);
}

std::optional<Impact> Geometry::impact(const Vector3& s1) const {
  int panel = -1;
  double nearness = 0, x = 0, y = 0;
  for (int i = 0; i < std::ssize(faces); ++i) {
    const Vector3 hit = faces[i].to_panel * s1;
    if (!(hit.z() > nearness)) continue;
    const Panel& p = faces[i].panel;
    const double u = hit.x() / hit.z(), v = hit.y() / hit.z();
    if (u >= 0 && v >= 0 && u < p.columns * p.pixel_size[0] && v < p.rows * p.pixel_size[1]) {
      std::tie(panel, nearness, x, y) = std::tuple(i, hit.z(), u, v);
    }
  }
  if (panel < 0) return std::nullopt;
  const Face& face = faces[panel];
  const Vector3 ray = s1 / k;
  const auto [qe, depth] = face.efficiency_and_depth(ray);
  x += depth * ray.dot(face.fast);
  y += depth * ray.dot(face.slow);
  const double p = beam.polarization_fraction;
  const double across = ray.dot(polarization_normal), along = ray.dot(along_beam);
  return Impact{panel, x / face.panel.pixel_size[0], y / face.panel.pixel_size[1], qe,
                beam.is_x_ray ? (1 - 2 * p) * (1 - across * across) + p * (1 + along * along) : 1};
}

void override_model(Experiment& experiment, const ModelOptions& options) {
  validate(options);
  const auto set = [](double& member, const std::optional<double>& given) {
    member = given.value_or(member);
  };
  set(experiment.crystal.sigma_m, options.sigma_m);
  set(experiment.crystal.domain_size, options.domain_size);
  set(experiment.crystal.half_mosaicity, options.half_mosaicity);
  for (int i = 0; i < experiment.panels(); ++i) {
    set(experiment.panel_at(i).thickness, options.sensor_thickness);
    set(experiment.panel_at(i).mu, options.sensor_mu);
  }
  set(experiment.beam.polarization_fraction, options.polarization_fraction);
  std::copy(options.polarization_normal.begin(), options.polarization_normal.end(),
            experiment.beam.polarization_normal.begin());
}

int usual_block_frames(const Experiment& experiment) {
  if (!experiment.scan) return 1;
  return static_cast<int>(
      core::clamp(std::nearbyint(5 / core::abs(experiment.scan->oscillation)), 1., 1e9));
}

void validate(const Experiment& experiment, const PredictOptions& options) {
  validate(options);
  const Geometry checked(experiment, options);
}

}  // namespace dekko::bragg
