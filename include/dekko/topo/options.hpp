/// Options of topological clustering. docs/topo-method.md has the rules.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "dekko/core/option.hpp"

namespace dekko::topo {

enum class Neighbourhood { all2d, all3d, super3d };
constexpr std::array<std::string_view, 3> choices_of(Neighbourhood /*tag*/) {
  return {"all2d", "all3d", "super3d"};
}

enum class BadCells { drop, edge };
constexpr std::array<std::string_view, 2> choices_of(BadCells /*tag*/) { return {"drop", "edge"}; }

// clang-format off
#define DEKKO_TOPO_OPTIONS(OPTION) \
  OPTION(float, seed_threshold, 4, "", valid::finite, "A cell above this significance is a seed") \
  OPTION(float, grow_threshold, 2, "", valid::finite, \
         "A cell above this significance spreads a cluster; at most seed-threshold") \
  OPTION(float, terminal_threshold, 0, "", valid::finite, \
         "A cell above this significance joins a cluster's edge; at most grow-threshold") \
  OPTION(bool, abs_seed, true, "", valid::any, \
         "The seed test, the ranking of seeds, et-cut and energy-cut take absolute values") \
  OPTION(bool, abs_grow, true, "", valid::any, "The grow test takes the absolute significance") \
  OPTION(bool, abs_terminal, true, "", valid::any, \
         "The terminal test takes the absolute significance") \
  OPTION(bool, two_gaussian, true, "", valid::any, \
         "Use the two-Gaussian noise of the cells that have sigma1 > 0") \
  OPTION(bool, predicted_as_good, true, "", valid::any, \
         "A bad cell whose energy is predicted counts as good") \
  OPTION(BadCells, bad_cells, BadCells::drop, "", valid::any, \
         "A bad cell joins no cluster, or joins a cluster's edge with its energy, as in Athena") \
  OPTION(Neighbourhood, neighbours, Neighbourhood::super3d, "", valid::any, \
         "The kinds of link to follow: 0x1F, 0x1FF or 0xDFF") \
  OPTION(bool, restrict_presampler, true, "", valid::any, \
         "Presampler cells grow only into the next sampling") \
  OPTION(bool, restrict_forward, false, "", valid::any, \
         "Forward cells grow only into the next sampling") \
  OPTION(std::vector<std::string>, calorimeters, {}, "", valid::any, \
         "Calorimeters whose cells take part; by default all") \
  OPTION(std::vector<std::string>, seed_samplings, {}, "", valid::any, \
         "Samplings whose cells may be seeds; by default all") \
  OPTION(bool, time_cut, false, "", valid::any, "Cut seeds that are out of time") \
  OPTION(float, time_threshold, 12.5F, "ns", valid::non_negative, \
         "A cell is in time if its time is nearer than this to time-offset") \
  OPTION(float, time_offset, 0, "ns", valid::finite, \
         "The time of a prompt signal, such as the time of flight if times include it") \
  OPTION(bool, exclude_cut_seeds, true, "", valid::any, \
         "A seed that the time cut removes joins no cluster") \
  OPTION(bool, keep_significant, true, "", valid::any, \
         "The time cut spares seeds above keep-threshold") \
  OPTION(float, keep_threshold, 20, "", valid::non_negative, "A signed significance") \
  OPTION(bool, crosstalk, false, "", valid::any, \
         "The time cut spares late seeds beside a much more energetic cell that is in time") \
  OPTION(float, crosstalk_delta, 15, "ns", valid::non_negative, \
         "How far beyond time-threshold such a seed may be") \
  OPTION(float, crosstalk_ratio, 4, "", valid::non_negative, \
         "Its neighbour in phi must have over this many times its energy") \
  OPTION(double, et_cut, 0, "MeV", valid::finite, \
         "A grown cluster stays only if its transverse energy is above this") \
  OPTION(std::optional<double>, energy_cut, {}, "MeV", valid::finite, \
         "A grown cluster stays only if its energy is above this") \
  OPTION(bool, split, true, "", valid::any, "Split clusters between their local maxima") \
  OPTION(std::vector<std::string>, split_primary, {}, "", valid::any, \
         "Samplings of primary maxima; by default those whose split_role is 1") \
  OPTION(std::vector<std::string>, split_secondary, {}, "", valid::any, \
         "Samplings of secondary maxima; by default those whose split_role is 2") \
  OPTION(float, split_energy, 500, "MeV", valid::positive, "Least energy of a maximum") \
  OPTION(int, split_neighbours, 4, "", valid::non_negative, \
         "Fewest neighbours that a maximum has in its cluster") \
  OPTION(bool, split_restrict_forward, false, "", valid::any, \
         "In splitting, forward cells regrow only into the next sampling") \
  OPTION(bool, share, true, "", valid::any, "Two clusters share the cells on their border") \
  OPTION(double, shower_scale, 50, "mm", valid::positive, \
         "The distance over which a shared cell's weights change by a factor e") \
  OPTION(bool, abs_energy, false, "", valid::any, \
         "Maxima, sharing and moments take absolute energies") \
  OPTION(bool, moments, true, "", valid::any, "Measure the moments and each sampling's part") \
  OPTION(double, max_axis_angle, 20, "degrees", valid::between(0, 90), \
         "The principal axis replaces the direction from the origin if it is closer than this") \
  OPTION(double, min_r_lateral, 40, "mm", valid::non_negative, \
         "Least distance from the axis given to the two hottest cells in lateral") \
  OPTION(double, min_l_longitudinal, 100, "mm", valid::non_negative, \
         "Least distance along the axis given to the two hottest cells in longitudinal")
// clang-format on

struct ClusterOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_TOPO_OPTIONS)
};

/// Throws InputError, naming the option, if one is out of range or two contradict each other.
void validate(const ClusterOptions& options);

}  // namespace dekko::topo
