#include "seeding/cuts.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

#include "dekko/core/math.hpp"

namespace dekko::seeding {
namespace {

float squared(float x) { return x * x; }

/// [low, high) with both ends included.
Interval half_open(float low, float high) { return {low, std::nextafter(high, -infinity)}; }

float pt_per_radius(const SeedOptions& o) {
  return static_cast<float>(std::abs(o.b_field) * gev_per_tesla_mm);
}

double min_helix_diameter(const SeedOptions& o) {
  return 2 * double{o.min_pt} / double{pt_per_radius(o)};
}

/// ACTS's phi bins follow from the turn of a min-pt track at r-max.
bool has_phi_bins(const SeedOptions& o) { return has_field(o) && min_helix_diameter(o) >= o.r_max; }

std::vector<float> z_edges(const SeedOptions& o) {
  if (!o.z_bin_edges.empty()) return o.z_bin_edges;
  const float bins = z_bin_count(o);
  std::vector<float> edges;
  for (int i = 0; i <= static_cast<int>(bins); ++i) {
    edges.push_back(o.z_min + static_cast<float>(i) * ((o.z_max - o.z_min) / bins));
  }
  return edges;
}

Interval neighborhood(const std::vector<float>& edges, const std::vector<int>& pairs,
                      std::size_t bin) {
  const auto edge = [&](std::int64_t relative) {
    return edges[std::clamp<std::int64_t>(static_cast<std::int64_t>(bin) + relative, 0,
                                          static_cast<std::int64_t>(edges.size()) - 1)];
  };
  if (pairs.empty()) return half_open(edge(-1), edge(2));
  return half_open(edge(pairs[2 * bin]), edge(std::int64_t{pairs[2 * bin + 1]} + 1));
}

GridCuts grid_cuts(const SeedOptions& o) {
  const std::vector<float> edges = z_edges(o);
  const int phi_bins = phi_bin_count(o);
  return {.beam_x = o.beam_position[0],
          .beam_y = o.beam_position[1],
          .r = half_open(o.r_min, o.r_max),
          .phi = half_open(o.phi_min, o.phi_max),
          .z = half_open(edges.front(), edges.back()),
          .phi_bin_width = (double{o.phi_max} - double{o.phi_min}) / phi_bins,
          .phi_bins = phi_bins,
          .z_bins = static_cast<int>(edges.size()) - 1,
          .phi_neighbors = std::min(o.num_phi_neighbors, phi_bins),
          .itk_fast = o.itk_fast_cuts,
          .variable_middle_range = o.variable_middle_range,
          .strips_only = o.strips,
          .inner_margin = o.middle_range_margins[0],
          .outer_margin = o.middle_range_margins[1],
          .variance_r = o.variance_r,
          .variance_z = o.variance_z};
}

DoubletCuts doublet_cuts(const SeedOptions& o) {
  return {.bottom_delta_r = {o.delta_r_min_bottom.value_or(o.delta_r_min),
                             o.delta_r_max_bottom.value_or(o.delta_r_max)},
          .top_delta_r = {o.delta_r_min_top.value_or(o.delta_r_min),
                          o.delta_r_max_top.value_or(o.delta_r_max)},
          .delta_z = {o.delta_z_min, o.delta_z_max},
          .collision_region = {o.collision_region_min, o.collision_region_max},
          .cot_theta_max = o.cot_theta_max,
          // It bounds the search in place of the phi bins. Strips may move into what it drops.
          .interaction_point = o.interaction_point_cut || (!has_phi_bins(o) && !o.strips),
          .itk_fast = o.itk_fast_cuts};
}

TripletCuts triplet_cuts(const SeedOptions& o) {
  const double root = std::sqrt(double{o.rad_length_per_seed});
  const auto highland = static_cast<float>(0.0136 * root * (1 + 0.076 * core::log(root)));
  const float beta = pt_per_radius(o);
  // Without a field, neither the curvature nor the momentum that it would measure is a cut.
  const float min_diameter2 =
      has_field(o) ? squared(2 * o.min_pt / beta) * o.helix_cut_tolerance : 0;
  return {
      .impact_max = o.impact_max,
      .min_diameter2 = min_diameter2,
      .max_curvature = 1 / std::sqrt(min_diameter2),
      .scattering_min_pt = squared(highland / o.min_pt) * squared(o.sigma_scattering),
      .scattering_measured = squared(highland / beta) * squared(2 * o.sigma_scattering),
      .exhaustive = o.triplet_search == TripletSearch::exhaustive || o.strips || !has_phi_bins(o)};
}

WeightCuts weight_cuts(const SeedOptions& o) {
  return {.curvature_window = o.delta_inv_helix_diameter,
          .cells_per_curvature = std::min(0.98F / o.delta_inv_helix_diameter, 1e15F),
          .min_top_separation = o.delta_r_min,
          .compatible_weight = o.compat_seed_weight,
          .impact_factor = o.impact_weight_factor,
          .z_origin_factor = o.z_origin_weight_factor,
          .compatible_limit = o.compat_seed_limit,
          .increment_above = o.num_seed_increment,
          .increment = o.seed_weight_increment,
          .separate_by_distance = o.use_delta_r_instead_of_top_radius};
}

SelectionCuts selection_cuts(const SeedOptions& o) {
  const auto region = [&](std::size_t i) {
    return ConfirmationRegion{o.conf_r_max[i],         o.conf_n_top_large_r[i],
                              o.conf_n_top_small_r[i], o.conf_min_bottom_radius[i],
                              o.conf_max_z_origin[i],  o.conf_min_impact[i]};
  };
  // The size of the list also decides which of equal weights stay, so it must be ACTS's.
  const int list = o.max_seeds_per_spm_conf.value_or(
      o.seed_confirmation ? 5 : std::min(o.max_seeds_per_spm, INT_MAX - 1) + 1);
  const int longest_list =
      std::max(list, o.seed_confirmation ? o.max_quality_seeds_per_spm_conf : 0);
  return {.seeds_per_middle = std::min(o.max_seeds_per_spm, longest_list - 1) + 1,
          .list_capacity = list,
          .high_capacity = o.max_quality_seeds_per_spm_conf,
          .confirmation = o.seed_confirmation,
          .central_z = {o.conf_central_z[0], o.conf_central_z[1]},
          .central = region(0),
          .forward = region(1)};
}

ExtraCuts extra_cuts(const SeedOptions& o) {
  return {.doublet_time = o.doublet_time_sigmas.has_value(),
          .triplet_time = o.triplet_time_chi2.has_value(),
          .unbinned = !has_phi_bins(o),
          .straight = !has_field(o),
          .doublet_time_sigmas2 = squared(o.doublet_time_sigmas.value_or(0)),
          .triplet_time_chi2 = o.triplet_time_chi2.value_or(0),
          .strip_tolerance = o.strip_tolerance};
}

}  // namespace

bool has_field(const SeedOptions& o) { return pt_per_radius(o) > 0; }

float z_bin_count(const SeedOptions& o) {
  if (!o.z_bin_edges.empty()) return static_cast<float>(o.z_bin_edges.size() - 1);
  return core::max(1.F, std::floor((o.z_max - o.z_min) / (o.cot_theta_max * o.delta_r_max)));
}

int phi_bin_count(const SeedOptions& o) {
  if (!has_phi_bins(o)) return 1;
  const auto angle = [](double sine) { return core::asin(std::min(1., sine)); };
  const double diameter = min_helix_diameter(o);
  const double outer = o.r_max;
  const double inner = outer - o.delta_r_max;
  double deflection = angle(outer / diameter);
  if (inner > 0) {
    deflection += std::abs(angle(o.impact_max / inner) - angle(o.impact_max / outer)) -
                  angle(inner / diameter);
  }
  if (deflection <= 0) return o.max_phi_bins;
  return static_cast<int>(std::min<double>(
      o.max_phi_bins, std::ceil(2 * core::pi * o.phi_bin_deflection_coverage / deflection)));
}

Cuts make_cuts(const SeedOptions& o) {
  return {grid_cuts(o),   doublet_cuts(o),   triplet_cuts(o),
          weight_cuts(o), selection_cuts(o), extra_cuts(o)};
}

std::vector<ZBin> make_z_bins(const SeedOptions& o) {
  const std::vector<float> edges = z_edges(o);
  std::vector<ZBin> bins;
  for (std::size_t bin = 0; bin + 1 < edges.size(); ++bin) {
    bins.push_back({.lower_edge = edges[bin],
                    .loop_position = o.z_bins_custom_looping.empty() ? static_cast<int>(bin) : -1,
                    .middle_r = o.r_range_middle.empty() ? Interval{o.r_min_middle, o.r_max_middle}
                                                         : Interval{o.r_range_middle[2 * bin],
                                                                    o.r_range_middle[2 * bin + 1]},
                    .bottom_z = neighborhood(edges, o.z_bin_neighbors_bottom, bin),
                    .top_z = neighborhood(edges, o.z_bin_neighbors_top, bin)});
  }
  int position = 0;
  for (const int bin : o.z_bins_custom_looping) bins[bin - 1].loop_position = position++;
  return bins;
}

}  // namespace dekko::seeding
