/// The geometry of an experiment, and the reflections that it predicts. Plain host code.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "dekko/bragg/columns.hpp"
#include "dekko/bragg/options.hpp"

namespace dekko::bragg {

/// In the laboratory's frame, with the crystal at the origin. Directions need not be of length 1.
using Vector = std::array<double, 3>;
/// Row by row.
using Matrix = std::array<double, 9>;
using Miller = std::array<int, 3>;

struct Beam {
  Vector direction{0, 0, -1};  ///< In which it travels.
  double wavelength = 1;       ///< angstrom
  Vector polarization_normal{0, 1, 0};
  double polarization_fraction = 0.999;
  bool is_x_ray = true;  ///< Electrons and neutrons get no polarization correction.
  /// Empty, or the wave vector at the start of each frame and the end of the last, in 1/angstrom.
  std::vector<Vector> scan_points = {};
};

struct Panel {
  Vector origin{};  ///< The outer corner of the first pixel, in mm.
  Vector fast_axis{1, 0, 0};
  Vector slow_axis{0, -1, 0};
  Pair<double> pixel_size{};  ///< Along those axes, in mm.
  int columns = 0;
  int rows = 0;
  double thickness = 0;  ///< mm
  double mu = 0;         ///< 1/mm
  bool parallax = true;  ///< Has no effect while mu is 0.
};

struct Crystal {
  Matrix cell{};  ///< Its rows are the vectors a, b and c, in angstrom.
  std::string hall_symbol = "P 1";
  std::function<bool(const Miller&)> is_absent = {};  ///< Empty if no reflection is.
  /// Empty, or the inverse of `cell` at the start of each frame and the end of the last.
  std::vector<Matrix> scan_points = {};
  double sigma_m = 0;         ///< degree; for a sweep
  double domain_size = 0;     ///< angstrom; for a still
  double half_mosaicity = 0;  ///< degree; for a still
};

struct Scan {
  Vector axis{1, 0, 0};                        ///< Right-handed.
  Matrix mounting{1, 0, 0, 0, 1, 0, 0, 0, 1};  ///< Turns the crystal to where it is at angle 0.
  int frames = 1;
  double start = 0;        ///< degree, at the start of the first frame
  double oscillation = 0;  ///< degree for each frame; not 0
  /// Empty, or the rotation by which the whole goniometer has drifted, at the same points.
  std::vector<Matrix> scan_points = {};
};

/// One lattice on one still, or in one sweep.
struct Experiment {
  Beam beam;
  Panel panel;
  Crystal crystal;
  int first_frame = 0;
  std::optional<Scan> scan = {};
  std::vector<Panel> more_panels = {};  ///< Those from number 1 on.

  int panels() const { return 1 + static_cast<int>(more_panels.size()); }
  const Panel& panel_at(int i) const { return i == 0 ? panel : more_panels[i - 1]; }
  Panel& panel_at(int i) { return i == 0 ? panel : more_panels[i - 1]; }
  int frames() const { return scan ? scan->frames : 1; }
};

/// Limits of one experiment, judged from its cell's volume.
inline constexpr double max_lattice_points = 1e9;
inline constexpr double max_reflections = 1e8;
inline constexpr int max_miller_index = 5000;

void override_model(Experiment& experiment, const ModelOptions& options);

/// Five degrees of a sweep, or one still.
int usual_block_frames(const Experiment& experiment);

/// Throws InputError for a geometry that means nothing or passes a limit.
void validate(const Experiment& experiment, const PredictOptions& options);

/// Where the beam meets each panel's plane, in that panel's pixels.
std::vector<Pair<double>> beam_centres(const Experiment& experiment);

/// Lets threads split one prediction: the rows of shares 0, 1, ... follow one another.
struct Share {
  int index = 0;
  int count = 1;
};

struct Predicted {
  HostTable<Predictions> rows;  ///< One event, sorted by h, k, l and z.
  HostTable<Setups> setup;      ///< Its beam centre is that of the first panel.
  std::int64_t near_axis = 0;   ///< Reflections in the scan and on the panel that min-zeta dropped.
};

/// Validates first. The column `panel` is filled only if there are several.
Predicted predict(const Experiment& experiment, const PredictOptions& options, Share share = {});

}  // namespace dekko::bragg
