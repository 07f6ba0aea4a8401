#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "dekko/core/option.hpp"

namespace dekko::bragg {

enum class Footprint { measured, fixed };
constexpr std::array<std::string_view, 2> choices_of(Footprint /*kind*/) {
  return {"measured", "fixed"};
}

enum class Profile { learned, gaussian };
constexpr std::array<std::string_view, 2> choices_of(Profile /*kind*/) {
  return {"learned", "gaussian"};
}

enum class Overlap { exclude, reject, off, fit };
constexpr std::array<std::string_view, 4> choices_of(Overlap /*kind*/) {
  return {"exclude", "reject", "off", "fit"};
}

inline constexpr double largest_radius = 500;
inline constexpr ValueRange valid_gain = valid::between(1e-6, 1e6);
inline constexpr ValueRange valid_share{0, 1, true, false};

// clang-format off
#define DEKKO_INTEGRATE_OPTIONS(OPTION) \
  OPTION(double, r1, 4, "pixel", valid::between(1, largest_radius), \
         "Least radius of the signal region") \
  OPTION(double, r2, 6, "pixel", valid::between(1, largest_radius), \
         "Inner radius of the background ring, which grows with the signal region") \
  OPTION(double, r3, 10, "pixel", valid::between(1, largest_radius), "Outer radius of that ring") \
  OPTION(double, max_radius, 40, "pixel", valid::between(1, largest_radius), \
         "Largest half-axis of a footprint") \
  OPTION(Footprint, footprint, Footprint::measured, "", valid::any, \
         "Sum over the measured ellipse, or over a disk of radius r1") \
  OPTION(double, footprint_sigmas, 4, "sigma", valid::between(2, 8), "Half-axes of a footprint") \
  OPTION(double, spot_sigma, 1, "pixel", valid::between(0.4, largest_radius), \
         "Width of a spot from which its measurement starts") \
  OPTION(double, bandwidth, 0, "", valid::between(0, 0.1), \
         "Rms relative spread of the wavelength, which draws spots out radially") \
  OPTION(Profile, profile, Profile::learned, "", valid::any, \
         "Whether the spots correct the Gaussian profile") \
  OPTION(Overlap, overlap, Overlap::fit, "", valid::any, \
         "Leave out a neighbour's pixels, fail a slice that it covers, ignore it, or fit both") \
  OPTION(int, shells, 6, "", valid::between(1, 64), "Resolution shells with shapes of their own") \
  OPTION(double, strong, 10, "", valid::positive, "I/sigma of a strong spot; weaker ones count as a part of one") \
  OPTION(int, min_references, 20, "", valid::at_least(1), "Strong spots that are enough to learn from") \
  OPTION(double, min_mass, 0.75, "", valid_share, "Least share of a profile that must be measured") \
  OPTION(double, clip_sigma, 4, "sigma", valid::positive, "Background pixels above this are dropped") \
  OPTION(bool, fit_rocking, true, "", valid::any, "Fit sigma-m to the reflections of a sweep")

#define DEKKO_PREDICT_OPTIONS(OPTION) \
  OPTION(double, d_min, 0, "angstrom", valid::non_negative, "Finest spacing; 0 reaches the corners") \
  OPTION(double, d_max, 0, "angstrom", valid::non_negative, "Coarsest spacing; 0 sets no limit") \
  OPTION(double, n_sigma, 3, "sigma-m", valid::between(1, 10), "Half the rotation range of a reflection") \
  OPTION(double, min_zeta, 0.05, "", valid::between(0.001, 1), \
         "Reflections nearer than this to the rotation axis are dropped")

#define DEKKO_MODEL_OPTIONS(OPTION) \
  OPTION(std::optional<double>, sigma_m, {}, "degree", valid::positive, \
         "Rms width of the rocking curve, from which its measurement starts") \
  OPTION(std::optional<double>, domain_size, {}, "angstrom", valid::positive, \
         "Size of a still's mosaic domains") \
  OPTION(std::optional<double>, half_mosaicity, {}, "degree", valid::non_negative, \
         "Half the spread of a still's mosaic domains") \
  OPTION(std::optional<double>, sensor_thickness, {}, "mm", valid::non_negative, \
         "Else the model's, else 0") \
  OPTION(std::optional<double>, sensor_mu, {}, "1/mm", valid::non_negative, \
         "The sensor's absorption coefficient; else the model's, else 0") \
  OPTION(std::optional<double>, polarization_fraction, {}, "", valid::between(0, 1), \
         "Else the model's, else 0.999") \
  OPTION(std::vector<double>, polarization_normal, {}, "", valid::finite, \
         "X,Y,Z; else the model's, else 0,1,0")
// clang-format on

struct IntegrateOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_INTEGRATE_OPTIONS)
};

struct PredictOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_PREDICT_OPTIONS)
};

/// Values that replace those of a geometry file.
struct ModelOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_MODEL_OPTIONS)
};

/// These throw InputError, naming the option.
void validate(IntegrateOptions options);
void validate(PredictOptions options);
void validate(ModelOptions options);

}  // namespace dekko::bragg
