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
  OPTION(std::int64_t, seed, 1, "", valid::non_negative, "Selects the crystal and the noise") \
  OPTION(double, halo, 0, "", valid::between(0, 1), "Share of a spot that is 1.8 times as wide") \
  OPTION(double, arc, 0, "pixel", valid::between(0, 50), "Length over which a spot is drawn out across the radius") \
  OPTION(double, fading, 1, "", valid::between(1, 1e6), "Factor by which the intensities fall over all frames") \
  OPTION(double, ice, 0, "photons", valid::between(0, 1e4), "Height of three sharp rings of ice") \
  OPTION(double, slope, 0, "photons/pixel", valid::between(0, 100), \
         "Rise of the background from one column to the next") \
  OPTION(double, split, 0, "degree", valid::between(0, 180), \
         "Adds a second lattice, turned by this angle about the beam") \
  OPTION(double, misplaced, 0, "", valid::between(0, 1), \
         "Share of the spots that lie 5 columns beside their predictions") \
  OPTION(int, blank_every, 0, "frames", valid::non_negative, \
         "The last of each so many frames has no diffraction; 0 for none") \
  OPTION(double, gain, 1, "counts/photon", valid::between(1, 1e4), "Of an integrating detector") \
  OPTION(double, read_noise, 0, "photons", valid::between(0, 100), "Rms, in each pixel") \
  OPTION(int, pedestal, 0, "counts", valid::between(0, 30'000), "Is added to each pixel")

#define DEKKO_BRAGG_TRUTH_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, h, required, "", "Miller index") \
  COLUMN(std::int32_t, k, required, "", "Miller index") \
  COLUMN(std::int32_t, l, required, "", "Miller index") \
  COLUMN(std::int32_t, entering, required, "", "As in the predictions") \
  COLUMN(double, z, required, "frame", "As in the predictions") \
  COLUMN(double, intensity, required, "photons", "Corrected, and equal for equivalent indices") \
  COLUMN(double, i_true, required, "photons", "Expected on the detector, over all frames") \
  COLUMN(double, x_offset, required, "pixel", "From the prediction to the spot")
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
  int lattices() const { return options_.split > 0 ? 2 : 1; }
  /// One for each lattice of the sweep, or of each still.
  int experiments() const { return lattices() * (options_.oscillation != 0 ? 1 : options_.frames); }
  Experiment experiment(int index) const;
  /// Includes reflections that only their tails bring into the sweep.
  HostTable<Truth> truth(int experiment) const;
  /// Row by row.
  std::vector<std::int32_t> frame(int index) const;

 private:
  Predicted reflections(int experiment) const;
  /// Adds an experiment's photons on one frame.
  void expose(std::vector<float>& photons, int experiment, int frame) const;
  void paint(std::vector<float>& photons, double x, double y, double sigma, double count) const;

  struct Spot {
    double intensity, x_offset;
    double recorded;  ///< What the fading leaves.
  };
  Spot spot(const HostTable<Predictions>& rows, std::int64_t row, int experiment) const;

  SimulationOptions options_;
  Detector detector_;
  std::vector<Predicted> sweeps_;
  std::vector<float> background_;
};

}  // namespace dekko::bragg
