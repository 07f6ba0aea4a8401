/// Simulated collisions in a pixel detector of four barrel layers and seven disks at each end,
/// and on request in strips around it.
#pragma once

#include <cstdint>
#include <optional>

#include "dekko/core/option.hpp"
#include "dekko/seeding/columns.hpp"

namespace dekko::seeding {

// clang-format off
#define DEKKO_SEEDING_SIMULATION_OPTIONS(OPTION) \
  OPTION(std::int64_t, seed, 1, "", valid::non_negative, "Seed of the random numbers") \
  OPTION(int, pile_up, 200, "", valid::between(0, 10000), "Collisions in each event") \
  OPTION(int, particles_per_collision, 60, "", valid::between(0, 1000), \
         "Charged particles from each collision") \
  OPTION(double, mean_pt, 0.6, "GeV", valid::between(0.01, 1000), \
         "Mean transverse momentum of the soft particles; one in twenty has four times as much") \
  OPTION(double, eta_max, 4, "", valid::between(0, 6), "Largest pseudorapidity") \
  OPTION(double, b_field, 2, "T", valid::between(-20, 20), "Field along the beam") \
  OPTION(double, beam_sigma_z, 55, "mm", valid::between(0, 200), "Spread of collisions in z") \
  OPTION(double, layer_thickness, 0.015, "", valid::between(0, 1), \
         "Radiation lengths of each layer at normal incidence") \
  OPTION(double, resolution, 0.015, "mm", valid::between(0, 1), \
         "Smearing of each point in both directions of its layer") \
  OPTION(double, hit_efficiency, 0.99, "", valid::between(0, 1), \
         "Chance that a crossing leaves a point") \
  OPTION(double, noise_fraction, 0.15, "", valid::between(0, 10), \
         "Noise points for each point of a particle") \
  OPTION(std::optional<double>, time_resolution, {}, "ns", valid::between(1e-6, 100), \
         "Smearing of each point's time; by default points have no time") \
  OPTION(double, beam_sigma_t, 0.175, "ns", valid::between(0, 100), \
         "Spread of collisions in time") \
  OPTION(bool, strips, false, "", valid::any, \
         "Add four barrel layers and six disks at each end, of pairs of strips")
// clang-format on

struct SimulationOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SEEDING_SIMULATION_OPTIONS)
};

/// Events first_event to first_event + count, with truth. Each depends only on the options and its
/// number, and has the same bits on every machine. Throws InputError for bad options.
Events simulate(const SimulationOptions& options, std::int64_t first_event, std::int64_t count);

}  // namespace dekko::seeding
