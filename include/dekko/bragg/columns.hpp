/// Tables of Bragg integration. Pixel (i, j) covers [i, i + 1) x [j, j + 1), and frame n covers z
/// in [n, n + 1). A *slice* is one reflection on one frame.
#pragma once

#include <cstdint>

#include "dekko/core/columns.hpp"

namespace dekko::bragg {

/// Bits of the `flags` columns.
namespace flag {
inline constexpr int summed = 1;         ///< i_sum and var_sum were obtained.
inline constexpr int fitted = 2;         ///< i_prf and var_prf were obtained.
inline constexpr int overload = 4;       ///< A signal pixel is above the valid range.
inline constexpr int no_background = 8;  ///< Fewer than 10 pixels of the ring are left.
inline constexpr int incomplete = 16;    ///< A signal pixel cannot be read.
inline constexpr int overlap = 32;       ///< A signal pixel belongs to a neighbour.
inline constexpr int low_mass = 64;   ///< Too little of the profile is measured, or not its peak.
inline constexpr int capped = 128;    ///< The footprint would pass max-radius.
inline constexpr int gaussian = 256;  ///< The profile has no learned correction.
inline constexpr int powder_ring = 512;        ///< The background is modelled along the radius.
inline constexpr int rough_background = 1024;  ///< On a powder ring, and that model does not fit.
inline constexpr int displaced = 2048;  ///< Many counts lie beside the profile, and not in it.
/// A slice with any of these has no intensity.
inline constexpr int failed = overload | no_background | low_mass;
/// A reflection with any of these has intensities that scaling should not get.
inline constexpr int doubtful = rough_background | displaced;
}  // namespace flag

// clang-format off
#define DEKKO_PREDICTION_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, h, required, "", "Miller index") \
  COLUMN(std::int32_t, k, required, "", "Miller index") \
  COLUMN(std::int32_t, l, required, "", "Miller index") \
  COLUMN(std::int32_t, entering, required, "", "1 if the lattice point enters the Ewald sphere") \
  COLUMN(std::int32_t, frame_begin, required, "", "First frame, from 0") \
  COLUMN(std::int32_t, frame_end, required, "", "One past the last frame") \
  COLUMN(double, x, required, "pixel", "Predicted column") \
  COLUMN(double, y, required, "pixel", "Predicted row") \
  COLUMN(double, z, required, "frame", "Centre of the rocking curve") \
  COLUMN(double, d, required, "angstrom", "Lattice spacing") \
  COLUMN(double, zeta, required, "", "Speed through the Ewald sphere; 0 for a still") \
  COLUMN(double, lp, required, "", "Lorentz and polarisation correction, to multiply by") \
  COLUMN(double, qe, required, "", "Efficiency of the sensor, to divide by") \
  COLUMN(std::int32_t, panel, optional, "", "The panel of x and y, if a detector has several")

#define DEKKO_INTENSITY_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, flags, required, "", "What was obtained, and what was in the way") \
  COLUMN(std::int32_t, n_signal, required, "", "Signal pixels used, in all slices") \
  COLUMN(std::int32_t, n_background, required, "", "Background pixels used, in all slices") \
  COLUMN(double, partiality, required, "", "Share of the rocking curve on its frames") \
  COLUMN(double, background, required, "counts", "Mean of a pixel") \
  COLUMN(double, mass, required, "", "Share of the profile on usable pixels") \
  COLUMN(double, i_sum, required, "counts", "Summed intensity of the recorded part, uncorrected") \
  COLUMN(double, var_sum, required, "counts^2", "Its variance") \
  COLUMN(double, i_prf, required, "counts", "Profile-fitted intensity, likewise") \
  COLUMN(double, var_prf, required, "counts^2", "Its variance") \
  COLUMN(float, x_offset, required, "pixel", "Observed centroid less x, from a sum of 3 sigma on") \
  COLUMN(float, y_offset, required, "pixel", "The same for y") \
  COLUMN(float, z_offset, required, "frame", "The same for z") \
  COLUMN(float, correlation, required, "", "Of the pixels with the profile, in all slices")

#define DEKKO_SETUP_COLUMNS(COLUMN) \
  COLUMN(double, beam_x, required, "pixel", "Column of the beam centre") \
  COLUMN(double, beam_y, required, "pixel", "Row of the beam centre") \
  COLUMN(double, oscillation, required, "degree", "Rotation during a frame; 0 for a still") \
  COLUMN(double, sigma_m, required, "degree", "Rms width of the rocking curve; unused for a still")

#define DEKKO_SLICE_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, flags, required, "", "What was in the way") \
  COLUMN(std::int32_t, n_signal, required, "", "Signal pixels used") \
  COLUMN(std::int32_t, n_background, required, "", "Background pixels used") \
  COLUMN(float, mass, required, "", "Share of the profile on usable pixels") \
  COLUMN(double, background, required, "counts", "Mean of a pixel") \
  COLUMN(double, rescale, required, "", "Factor that makes up for the signal pixels left out") \
  COLUMN(double, i_sum, required, "counts", "Sum over the used pixels, less the background") \
  COLUMN(double, blank_var_sum, required, "counts^2", "Its variance if there were no signal") \
  COLUMN(double, i_prf, required, "counts", "Profile-fitted intensity") \
  COLUMN(double, var_prf, required, "counts^2", "Its variance") \
  COLUMN(double, blank_var_prf, required, "counts^2", "Its variance if there were no signal") \
  COLUMN(float, i_beside, required, "counts", "Sum between the signal region and the ring") \
  COLUMN(float, i_filled, required, "counts", "Sum of the footprint, with the fit in unused pixels") \
  COLUMN(float, moment_x, required, "counts pixel", "Its first moment about the prediction") \
  COLUMN(float, moment_y, required, "counts pixel", "The same for y") \
  COLUMN(float, pixel_squares, required, "counts^2", "Of the used pixels about their mean") \
  COLUMN(float, profile_squares, required, "", "The same for the profile") \
  COLUMN(float, products, required, "counts", "The same for the two multiplied")

#define DEKKO_PROFILE_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, block, required, "", "Block of frames") \
  COLUMN(std::int32_t, shell, required, "", "Resolution shell, from low resolution") \
  COLUMN(std::int32_t, n_references, required, "", "Slices of this shell that were learned from") \
  COLUMN(double, sigma_radial, required, "pixel", "Width of a spot, without the bandwidth's share") \
  COLUMN(double, sigma_tangential, required, "pixel", "Width across that") \
  COLUMN(double, halo, required, "", "Weight of the tails: 0 for a Gaussian, 1 if a ninth is twice as wide") \
  COLUMN(double, gain, required, "counts/photon", "Variance over mean of the block's background")

#define DEKKO_ROCKING_COLUMNS(COLUMN) \
  COLUMN(double, sigma_m, required, "degree", "The width that was used; 0 for a still") \
  COLUMN(double, significance, required, "", "I/sigma of all that it was fitted to; 0 if it was not")
// clang-format on

/// An event is an experiment: one lattice on one still or in one sweep.
DEKKO_DECLARE_COLUMNS(Predictions, "reflections", many_per_event, DEKKO_PREDICTION_COLUMNS);
/// One row for each experiment.
DEKKO_DECLARE_COLUMNS(Setups, "setups", one_per_event, DEKKO_SETUP_COLUMNS);
DEKKO_DECLARE_COLUMNS(Rocking, "rocking", one_per_event, DEKKO_ROCKING_COLUMNS);
/// One row for each prediction. A value that was not obtained is NaN.
DEKKO_DECLARE_COLUMNS(Intensities, "reflections", one_per_event, DEKKO_INTENSITY_COLUMNS);
/// An event is a prediction, and its rows are its frames in order.
DEKKO_DECLARE_COLUMNS(Slices, "slices", many_per_event, DEKKO_SLICE_COLUMNS);
/// One row for each shell of each block that has a slice.
DEKKO_DECLARE_COLUMNS(Profiles, "profiles", one_per_event, DEKKO_PROFILE_COLUMNS);

}  // namespace dekko::bragg
