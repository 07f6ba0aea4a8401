/// Simulated events in a calorimeter of seven layers: showers, jets, pile-up and noise.
#pragma once

#include <cstdint>
#include <vector>

#include "dekko/core/option.hpp"
#include "dekko/topo/columns.hpp"
#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

// clang-format off
#define DEKKO_TOPO_SIMULATION_OPTIONS(OPTION) \
  OPTION(std::int64_t, seed, 1, "", valid::non_negative, "Seed of the random numbers") \
  OPTION(int, photons, 3, "", valid::between(0, 1000), "Single photons in each event") \
  OPTION(int, pions, 1, "", valid::between(0, 1000), "Single charged pions in each event") \
  OPTION(int, jets, 6, "", valid::between(0, 1000), "Jets in each event") \
  OPTION(Pair<double>, et_range, pair_of(20000., 200000.), "MeV", valid::between(100, 1e7), \
         "Lowest and highest transverse energy of those; its logarithm is uniform") \
  OPTION(int, pile_up, 60, "", valid::between(0, 1000), \
         "Soft collisions in time; as many from earlier crossings leave negative energy") \
  OPTION(int, n_phi, 256, "", valid::between(16, 2048), \
         "Phi bins of the finest layer; all layers scale with it, in eta too") \
  OPTION(double, zero_suppression, 0, "", valid::non_negative, \
         "Above 0, list only the cells beyond this many sigma, by index")

#define DEKKO_TOPO_TRUTH_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, kind, required, "", "0 photon, 1 pion, 2 jet") \
  COLUMN(float, energy, required, "MeV", "On entering the calorimeter") \
  COLUMN(float, deposit, required, "MeV", "Left in the cells") \
  COLUMN(float, eta, required, "", "Direction") \
  COLUMN(float, phi, required, "rad", "Direction")
// clang-format on

struct SimulationOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_TOPO_SIMULATION_OPTIONS)
};

DEKKO_DECLARE_COLUMNS(Truth, "truth", many_per_event, DEKKO_TOPO_TRUTH_COLUMNS);

struct Events {
  HostTable<Cells> cells;
  HostTable<Truth> truth;
};

class Simulator {
 public:
  /// Throws InputError for bad options.
  explicit Simulator(const SimulationOptions& options);

  const std::vector<Sampling>& samplings() const { return samplings_; }
  /// Each block's sigma holds the electronic noise and the spread of the pile-up.
  const Vectors<Blocks>& grid() const { return grid_; }
  const Vectors<Front>& front() const { return front_; }
  std::int64_t cells() const { return first_cell_.back(); }
  /// The three above, as explicit tables.
  Geometry geometry() const;

  /// Events first_event to first_event + count. Each depends only on the options and its number,
  /// and has the same bits on every machine.
  Events events(std::int64_t first_event, std::int64_t count) const;

 private:
  class Event;

  SimulationOptions options_;
  std::vector<Sampling> samplings_;
  Vectors<Blocks> grid_;
  Vectors<Front> front_;
  std::vector<int> first_cell_{0};  ///< By block.
};

}  // namespace dekko::topo
