#pragma once

#include "dekko/core/math.hpp"

namespace dekko::topo {

/// Sums over the rows that have an energy and are not bad. Their last bits depend on the backend.
struct CellSummary {
  double rows = 0;
  double energy = 0;        ///< Sum of absolute values.
  double largest = 0;       ///< Absolute energy.
  double timed_energy = 0;  ///< Of the rows with a positive energy and a measured time.
  double weighted_time = 0;

  DEKKO_INLINE void merge(const CellSummary& other) {
    rows += other.rows;
    energy += other.energy;
    largest = core::max(largest, other.largest);
    timed_energy += other.timed_energy;
    weighted_time += other.weighted_time;
  }
};

}  // namespace dekko::topo
