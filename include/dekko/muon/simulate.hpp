/// Straight muons in chambers of drift tubes and strips, with truth.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "dekko/core/option.hpp"
#include "dekko/muon/columns.hpp"

namespace dekko::muon {

enum class Chambers { tubes, twin_tubes, strips };
constexpr std::array<std::string_view, 3> choices_of(Chambers /*tag*/) {
  return {"tubes", "twin-tubes", "strips"};
}

// clang-format off
#define DEKKO_MUON_SIMULATION_OPTIONS(OPTION) \
  OPTION(std::int64_t, seed, 1, "", valid::non_negative, "Seed of the random numbers") \
  OPTION(int, buckets, 50, "", valid::between(0, 1000000), "Buckets in each event") \
  OPTION(Chambers, chambers, Chambers::tubes, "", valid::any, \
         "Drift tubes with RPCs; the same with outer layers that measure x; or sTGCs and Micromegas") \
  OPTION(int, muons, 1, "", valid::between(0, 20), "Muons in each bucket") \
  OPTION(double, width, 450, "mm", valid::between(30, 20000), \
         "Extent in y of a bucket's muons and noise") \
  OPTION(double, occupancy, 0.05, "", valid::between(0, 1), \
         "Chance of a noise hit in each 30 mm of a precision layer; RPCs have a quarter of it") \
  OPTION(double, delta_rays, 0.05, "", valid::between(0, 1), \
         "Chance that a delta ray makes a muon's drift radius too small") \
  OPTION(double, efficiency, 0.96, "", valid::between(0, 1), "Chance that a crossing leaves a hit") \
  OPTION(double, max_t0, 0, "ns", valid::between(0, 200), \
         "A bucket's muons are early or late by up to this") \
  OPTION(double, turn_x, 0, "mrad", valid::between(-700, 700), \
         "Each chamber is turned with its muons, first by this about x") \
  OPTION(double, turn_y, 0, "mrad", valid::between(-140, 140), "Then about y") \
  OPTION(double, turn_z, 0, "mrad", valid::between(-140, 140), "Then about z")
// clang-format on

struct SimulationOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_MUON_SIMULATION_OPTIONS)
};

/// Events first_event to first_event + count, with truth. Each depends only on the options and its
/// number, and has the same bits on every machine. Throws InputError for bad options.
Events simulate(const SimulationOptions& options, std::int64_t first_event, std::int64_t count);

/// A generous estimate for one event.
double expected_points(const SimulationOptions& options);

}  // namespace dekko::muon
