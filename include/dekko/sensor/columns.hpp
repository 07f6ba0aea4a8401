/// The shapes, flags and tables of the sensor.
#pragma once

#include <cstdint>

#include "dekko/core/columns.hpp"
#include "dekko/core/shape.hpp"

namespace dekko::sensor {

/// The bits of a site's flags.
namespace flag {
inline constexpr int full_well = 1;
inline constexpr int pre_adc = 2;
inline constexpr int white = 4;  ///< In counting mode, at the count limit.
inline constexpr int below_zero = 8;
inline constexpr int em_full_well = 16;
inline constexpr int negative = 32;  ///< Set by the option of this name, as is the next.
inline constexpr int undefined = 64;
inline constexpr int cosmic_ray = 128;
}  // namespace flag

// clang-format off
#define DEKKO_TALLY_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, frame, required, "", "The frame's number") \
  COLUMN(std::int64_t, full_well, required, "", "Sites with flag 1: charge above full-well") \
  COLUMN(std::int64_t, pre_adc, required, "", "Sites with flag 2: signal above pre-adc-limit") \
  COLUMN(std::int64_t, white, required, "", "Sites with flag 4: at white-level or count-limit") \
  COLUMN(std::int64_t, below_zero, required, "", "Sites with flag 8: code clipped at 0")

#define DEKKO_EXPOSURE_COLUMNS(COLUMN) \
  COLUMN(double, time, required, "s", "Exposure time") \
  COLUMN(double, photons, required, "", "Mean photons on each site; 0 for a dark frame") \
  COLUMN(std::uint8_t, spatial, required, "", "1 for the frames that measure non-uniformity")

#define DEKKO_TRANSFER_COLUMNS(COLUMN) \
  COLUMN(double, time, required, "s", "Exposure time") \
  COLUMN(double, photons, required, "", "Mean photons on each site") \
  COLUMN(double, mean, required, "DN", "Mean of the bright pair") \
  COLUMN(double, variance, required, "DN^2", "Temporal variance of the bright pair") \
  COLUMN(double, dark_mean, required, "DN", "Mean of the dark pair of that time") \
  COLUMN(double, dark_variance, required, "DN^2", "Temporal variance of that pair") \
  COLUMN(double, deviation, required, "%", "From the line of the linearity; NaN outside its fit") \
  COLUMN(std::int32_t, phase, required, "", "Its row in /emva")

#define DEKKO_DARK_CURVE_COLUMNS(COLUMN) \
  COLUMN(double, time, required, "s", "Exposure time") \
  COLUMN(double, mean, required, "DN", "Mean of the pair") \
  COLUMN(double, variance, required, "DN^2", "Temporal variance of the pair") \
  COLUMN(std::int32_t, phase, required, "", "Its row in /emva")

#define DEKKO_PHASE_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, column, required, "", "Of the phase's first site in the frames") \
  COLUMN(std::int32_t, row, required, "", "Of that site")

#define DEKKO_EMVA_COLUMNS(COLUMN) \
  COLUMN(double, system_gain, required, "DN/e-", "K, the inverse of the option gain") \
  COLUMN(double, quantum_efficiency, required, "%", "Electrons for each photon") \
  COLUMN(double, dark_noise, required, "e-", "Temporal noise in the dark, less quantisation") \
  COLUMN(double, saturation_capacity, required, "e-", "Signal at the peak of the variance") \
  COLUMN(double, dynamic_range, required, "dB", "Saturation over the sensitivity threshold") \
  COLUMN(double, dark_current, required, "e-/s", \
         "From all dark pairs; NaN with fewer than three exposure times") \
  COLUMN(double, linearity_min, required, "%", "Lowest deviation from the fitted line") \
  COLUMN(double, linearity_max, required, "%", "Highest deviation from the fitted line") \
  COLUMN(double, prnu, required, "%", "Spatial spread of the response, high-pass filtered") \
  COLUMN(double, dsnu, required, "e-", \
         "Spatial spread in the dark, offsets included, high-pass filtered") \
  COLUMN(double, dsnu_row, required, "e-", "The part of dsnu that is common to a row") \
  COLUMN(double, dsnu_column, required, "e-", "The part that is common to a column") \
  COLUMN(double, dsnu_pixel, required, "e-", "The rest") \
  COLUMN(double, prnu_unfiltered, required, "%", \
         "prnu without the filter, and so with the lamp's fall-off") \
  COLUMN(double, dsnu_unfiltered, required, "e-", "dsnu without the filter") \
  COLUMN(double, dsnu_row_unfiltered, required, "e-", "dsnu_row without the filter") \
  COLUMN(double, dsnu_column_unfiltered, required, "e-", "dsnu_column without the filter") \
  COLUMN(double, dsnu_pixel_unfiltered, required, "e-", "dsnu_pixel without the filter") \
  COLUMN(double, prnu_row, required, "%", "The part of prnu that is common to a row") \
  COLUMN(double, prnu_column, required, "%", "The part that is common to a column") \
  COLUMN(double, prnu_pixel, required, "%", "The rest") \
  COLUMN(double, saturation_photons, required, "", "Photons at saturation_capacity") \
  COLUMN(double, snr_max, required, "", "The greatest signal-to-noise ratio") \
  COLUMN(double, sensitivity_threshold, required, "e-", \
         "Sensitivity threshold: the signal that equals its own noise") \
  COLUMN(double, sensitivity_photons, required, "", "Photons at that threshold") \
  COLUMN(double, dark_current_from_variance, required, "e-/s", \
         "From the dark pairs' variances, for a camera that subtracts its dark signal") \
  COLUMN(double, linearity_error, required, "%", "Mean absolute deviation from the fitted line")
// clang-format on

DEKKO_DECLARE_COLUMNS(Tallies, "frames", one_per_event, DEKKO_TALLY_COLUMNS);
DEKKO_DECLARE_COLUMNS(Exposures, "exposures", one_per_event, DEKKO_EXPOSURE_COLUMNS);
/// The photon transfer curve. Rows go by phase, photons and time.
DEKKO_DECLARE_COLUMNS(TransferCurve, "ptc", one_per_event, DEKKO_TRANSFER_COLUMNS);
DEKKO_DECLARE_COLUMNS(DarkCurve, "emva_darks", one_per_event, DEKKO_DARK_CURVE_COLUMNS);
DEKKO_DECLARE_COLUMNS(Phases, "emva_phases", one_per_event, DEKKO_PHASE_COLUMNS);
DEKKO_DECLARE_COLUMNS(EmvaResults, "emva", one_per_event, DEKKO_EMVA_COLUMNS);

}  // namespace dekko::sensor
