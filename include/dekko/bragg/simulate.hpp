/// Diffraction from a crystal in P 21 21 21 whose intensities are known. Plain host code.
#pragma once

#include <cstdint>
#include <vector>

#include "dekko/bragg/experiment.hpp"
#include "dekko/bragg/frames.hpp"

namespace dekko::bragg {

// clang-format off
#define DEKKO_BRAGG_SIMULATION_OPTIONS(OPTION) \
  OPTION(int, frames, 50, "", valid::between(1, 10'000'000), "Frames to simulate") \
  OPTION(double, oscillation, 0.2, "degree", valid::between(-10, 10), \
         "Rotation during a frame; 0 gives stills, each in an orientation of its own") \
  OPTION(Pair<int>, size, pair_of(981, 1043), "pixel", valid::between(16, 16'384), "COLUMNS,ROWS") \
  OPTION(int, bits, 32, "", valid::between(16, 32), "Of a pixel: 16 (unsigned) or 32 (signed)") \
  OPTION(std::vector<double>, cell, std::vector<double>({45, 60, 75}), "angstrom", \
         valid::between(3, 3000), "A,B,C") \
  OPTION(double, wavelength, 1, "angstrom", valid::between(0.1, 3), "Of the beam") \
  OPTION(double, resolution, 2, "angstrom", valid::between(0.2, 100), \
         "Spacing at the nearer edges of the detector, which sets its distance") \
  OPTION(double, intensity, 3000, "photons", valid::between(0, 1e8), \
         "Mean corrected intensity at low resolution") \
  OPTION(double, b_factor, 25, "angstrom^2", valid::between(0, 1000), "Wilson's fall-off") \
  OPTION(double, background, 0.5, "photons", valid::between(0, 1e4), \
         "Mean of a pixel, away from the solvent ring") \
  OPTION(double, spot_sigma, 0.9, "pixel", valid::between(0.2, 20), \
         "Width of a spot at the centre; at the edges it is a third more") \
  OPTION(double, sigma_m, 0.1, "degree", valid::between(0.001, 5), "Rms width of the rocking curve") \
  OPTION(int, saturation, 60'000, "counts", valid::at_least(1), "Highest valid count") \
  OPTION(std::int64_t, seed, 1, "", valid::non_negative, "Selects the crystal and the noise")

#define DEKKO_BRAGG_TRUTH_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, h, required, "", "Miller index") \
  COLUMN(std::int32_t, k, required, "", "Miller index") \
  COLUMN(std::int32_t, l, required, "", "Miller index") \
  COLUMN(std::int32_t, entering, required, "", "As in the predictions") \
  COLUMN(double, z, required, "frame", "As in the predictions") \
  COLUMN(double, intensity, required, "photons", "Corrected, and equal for equivalent indices") \
  COLUMN(double, i_true, required, "photons", "Expected on the detector, over all frames")
// clang-format on

struct SimulationOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_BRAGG_SIMULATION_OPTIONS)
};

/// An event is an experiment.
DEKKO_DECLARE_COLUMNS(Truth, "truth", many_per_event, DEKKO_BRAGG_TRUTH_COLUMNS);

/// A detector of modules with gaps, in which a pixel has all bits set. All results follow from the
/// options alone, and threads may share one object.
class Simulation {
 public:
  /// Throws InputError for bad options.
  explicit Simulation(const SimulationOptions& options);

  PixelType pixel_type() const { return {options_.bits / 8, options_.bits == 32}; }
  const Detector& detector() const { return detector_; }
  /// One for a sweep; otherwise one for each frame.
  int experiments() const { return options_.oscillation != 0 ? 1 : options_.frames; }
  Experiment experiment(int index) const;
  /// Includes reflections that only their tails bring into the sweep.
  HostTable<Truth> truth(int experiment) const;
  /// Row by row.
  std::vector<std::int32_t> frame(int index) const;

 private:
  Predicted reflections(int experiment) const;
  double intensity(const HostTable<Predictions>& rows, std::int64_t row) const;
  void paint(std::vector<float>& photons, const Predicted& predicted, std::int64_t row,
             double count) const;

  SimulationOptions options_;
  Detector detector_;
  Predicted sweep_;
  std::vector<float> background_;
};

}  // namespace dekko::bragg
