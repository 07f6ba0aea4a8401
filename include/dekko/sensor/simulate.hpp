/// Test scenes of mean electrons, and an exposure series for EMVA 1288.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "dekko/core/option.hpp"
#include "dekko/sensor/columns.hpp"

namespace dekko::sensor {

enum class SceneKind { stars, chart, flat, emva };
constexpr std::array<std::string_view, 4> choices_of(SceneKind /*tag*/) {
  return {"stars", "chart", "flat", "emva"};
}

// clang-format off
#define DEKKO_SENSOR_SIMULATION_OPTIONS(OPTION) \
  OPTION(SceneKind, scene, SceneKind::stars, "", valid::any, \
         "Drifting stars, a chart of 16 steps of a factor 2, a flat field, or an EMVA series") \
  OPTION(Pair<int>, size, pair_of(512, 384), "sites", valid::between(1, 65535), \
         "Width and height") \
  OPTION(int, frames, 1, "", valid::between(1, 1'000'000), "Frames, except for emva") \
  OPTION(double, peak, 20000, "e-", valid::between(0, 1e12), \
         "Mean of the brightest star, step or exposure") \
  OPTION(std::int64_t, seed, 1, "", valid::non_negative, "Seed of the stars") \
  OPTION(double, sky, 5, "e-", valid::between(0, 1e12), "Mean between the stars") \
  OPTION(double, seeing, 1.5, "sites", valid::between(0.3, 4), "Sigma of a star's image") \
  OPTION(int, steps, 50, "", valid::between(2, 10000), "Exposure times of emva, up to 0.1 s") \
  OPTION(int, spatial_frames, 16, "", valid::between(3, 65535), \
         "Frames in each spatial group of emva") \
  OPTION(double, quantum_efficiency, 0.6, "", valid::between(0.001, 1), \
         "Electrons for each photon of emva") \
  OPTION(double, dark_current, 500, "e-/s", valid::between(0, 1e12), "Dark current of emva")
// clang-format on

struct SimulationOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SENSOR_SIMULATION_OPTIONS)
};

/// A slab of stars, the chart or the flat field, in mean electrons. A value depends only on the
/// options and its place, and has the same bits on every machine. Throws InputError for bad
/// options.
std::vector<float> simulate(const SimulationOptions& options, const Slab& slab);

/// Flat fields, with a row or a mean for each frame.
struct ExposureSeries {
  HostTable<Exposures> exposures;
  std::vector<double> photo;
  std::vector<double> dark;
};

ExposureSeries simulate_series(const SimulationOptions& options);

}  // namespace dekko::sensor
