/// The tables of topological clustering. A cell's index is its row in the geometry.
#pragma once

#include <cstdint>

#include "dekko/core/columns.hpp"

namespace dekko::topo {

/// Bits of a cell's `status`.
namespace status {
inline constexpr int bad = 1;
inline constexpr int predicted = 2;
inline constexpr int timed = 4;
}  // namespace status

// clang-format off
#define DEKKO_CELL_COLUMNS(COLUMN) \
  COLUMN(float, energy, required, "MeV", "Measured energy, of either sign") \
  COLUMN(std::int32_t, cell, optional, "", \
         "The cell's index. Without it and id, an event lists every cell in order, or none") \
  COLUMN(std::uint64_t, id, optional, "", "The cell's id, used if there is no column cell") \
  COLUMN(float, time, optional, "ns", "Time of the signal") \
  COLUMN(std::uint8_t, gain, optional, "", "Which part of the noise table applies; by default 0") \
  COLUMN(std::uint8_t, status, optional, "", \
         "Bits: 1 bad, 2 energy predicted, 4 time measured; by default 4 if there are times")

#define DEKKO_SIGNIFICANCE_COLUMNS(COLUMN) \
  COLUMN(float, sigma, required, "MeV", "The noise at the cell's gain and energy") \
  COLUMN(float, significance, required, "", "Energy over sigma; 1e-5 if either is unusable") \
  COLUMN(std::uint8_t, passes, required, "", "Bits, after all cuts: 1 terminal, 2 grow, 4 seed")

#define DEKKO_CLUSTER_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, lead_cell, required, "", \
         "The cluster's maximum; seed_cell if unsplit; the lowest cell of a rest cluster") \
  COLUMN(std::int32_t, seed_cell, required, "", "The best seed of the grown cluster") \
  COLUMN(std::int32_t, n_cells, required, "", "Members") \
  COLUMN(float, energy, required, "MeV", "Sum of weight times energy") \
  COLUMN(float, et, required, "MeV", "energy / cosh(eta)") \
  COLUMN(float, eta, required, "", \
         "Mean, weighted by weight times absolute energy; at the beam axis, that of the centre") \
  COLUMN(float, phi, required, "rad", "Likewise")

#define DEKKO_MEMBER_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, cluster, required, "", "The cluster's row in its event") \
  COLUMN(std::int32_t, cell, required, "", "The cell's index") \
  COLUMN(float, weight, required, "", "The cluster's share of the cell")

#define DEKKO_MEMBER_HIT_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, row, required, "", "The hit's row in its event") \
  COLUMN(std::uint64_t, id, required, "", "The cell's id")

#define DEKKO_MOMENT_COLUMNS(COLUMN) \
  COLUMN(float, time, required, "ns", "Mean of the usable times, weighted by energy squared") \
  COLUMN(float, second_time, required, "ns^2", "Their variance") \
  COLUMN(float, center_x, required, "mm", "Mean position of the active cells") \
  COLUMN(float, center_y, required, "mm", "Likewise") \
  COLUMN(float, center_z, required, "mm", "Likewise") \
  COLUMN(float, center_mag, required, "mm", "Distance of the centre from the origin") \
  COLUMN(float, center_lambda, required, "mm", \
         "Distance along the axis from the centre to the front face") \
  COLUMN(float, axis_x, required, "", "The shower's axis, a unit vector") \
  COLUMN(float, axis_y, required, "", "Likewise") \
  COLUMN(float, axis_z, required, "", "Likewise") \
  COLUMN(float, delta_alpha, required, "rad", \
         "Angle between the direction of the centre and the nearest principal axis") \
  COLUMN(float, delta_phi, required, "rad", "Their difference in azimuth") \
  COLUMN(float, delta_theta, required, "rad", "Their difference in polar angle") \
  COLUMN(float, first_eta, required, "", "Mean eta of the active cells, or at the axis their centre's") \
  COLUMN(float, first_phi, required, "rad", "Likewise") \
  COLUMN(float, second_r, required, "mm^2", "Mean squared distance from the axis") \
  COLUMN(float, second_lambda, required, "mm^2", "Mean squared distance along the axis") \
  COLUMN(float, lateral, required, "", "Share of second_r outside the two hottest cells") \
  COLUMN(float, longitudinal, required, "", "The same for second_lambda") \
  COLUMN(float, first_eng_dens, required, "MeV/mm^3", "Mean energy density of those with a volume") \
  COLUMN(float, second_eng_dens, required, "MeV^2/mm^6", "Mean squared energy density") \
  COLUMN(float, eng_pos, required, "MeV", "Energy of the active cells") \
  COLUMN(float, ptd, required, "", "Root of their summed squared energies, over eng_pos") \
  COLUMN(float, eng_frac_em, required, "", "Share of eng_pos in electromagnetic cells") \
  COLUMN(float, eng_frac_max, required, "", "Share in the hottest cell") \
  COLUMN(float, eng_frac_core, required, "", "Share in the hottest cells of all samplings") \
  COLUMN(float, mass, required, "MeV", "Of the active cells as massless particles; signed") \
  COLUMN(float, significance, required, "", "energy over the members' noise in quadrature") \
  COLUMN(float, cell_significance, required, "", "The members' largest in magnitude") \
  COLUMN(std::int32_t, cell_sig_sampling, required, "", "That member's sampling") \
  COLUMN(std::int32_t, n_bad_cells, required, "", "Members with status bit 1") \
  COLUMN(float, eng_bad_cells, required, "MeV", "Their energy") \
  COLUMN(float, isolation, required, "", \
         "Share of the surrounding cells that no cluster owns, weighted by sampling energy")

#define DEKKO_CLUSTER_SAMPLING_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, cluster, required, "", "The cluster's row in its event") \
  COLUMN(std::int32_t, sampling, required, "", "Row of the geometry's samplings") \
  COLUMN(std::int32_t, n_cells, required, "", "The cluster's members in this sampling") \
  COLUMN(float, energy, required, "MeV", "As for the cluster, over those members") \
  COLUMN(float, eta, required, "", "Likewise") \
  COLUMN(float, phi, required, "rad", "Likewise")
// clang-format on

DEKKO_DECLARE_COLUMNS(Cells, "cells", many_per_event, DEKKO_CELL_COLUMNS);
/// Row for row with Cells.
DEKKO_DECLARE_COLUMNS(Significances, "significances", many_per_event, DEKKO_SIGNIFICANCE_COLUMNS);
/// Within an event, rows go by falling et, then lead_cell.
DEKKO_DECLARE_COLUMNS(Clusters, "clusters", many_per_event, DEKKO_CLUSTER_COLUMNS);
/// Row for row with Clusters, whose group they share in a file.
DEKKO_DECLARE_COLUMNS(Moments, "clusters", many_per_event, DEKKO_MOMENT_COLUMNS);
/// Within an event, rows go by cluster, then cell.
DEKKO_DECLARE_COLUMNS(Members, "members", many_per_event, DEKKO_MEMBER_COLUMNS);
/// Row for row with Members, whose group they share in a file.
DEKKO_DECLARE_COLUMNS(MemberHits, "members", many_per_event, DEKKO_MEMBER_HIT_COLUMNS);
/// Within an event, rows go by cluster, then sampling.
DEKKO_DECLARE_COLUMNS(ClusterSamplings, "cluster_samplings", many_per_event,
                      DEKKO_CLUSTER_SAMPLING_COLUMNS);

}  // namespace dekko::topo
