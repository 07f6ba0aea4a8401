/// Options of the triplet seeder. The defaults are ACTS 48.1's. See docs/seeding-method.md.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dekko/core/option.hpp"

namespace dekko::seeding {

enum class TripletSearch { window, exhaustive };
constexpr std::array<std::string_view, 2> choices_of(TripletSearch /*tag*/) {
  return {"window", "exhaustive"};
}

enum class ThetaEstimate { chord, arc };
constexpr std::array<std::string_view, 2> choices_of(ThetaEstimate /*tag*/) {
  return {"chord", "arc"};
}

inline constexpr float max_phi = 3.14159274F;  ///< pi, rounded to float32.

// clang-format off
#define DEKKO_SEEDING_OPTIONS(OPTION) \
  OPTION(double, b_field, 2, "T", valid::finite, \
         "Field along the beam, with its sign; 0 for straight tracks") \
  OPTION(float, min_pt, 0.4F, "GeV", valid::positive, \
         "Lowest transverse momentum sought") \
  OPTION(Pair<float>, beam_position, pair_of(0.F, 0.F), "mm", valid::finite, \
         "x and y of the beam line") \
  OPTION(float, cot_theta_max, 10.01788F, "", valid::positive_or_infinite, \
         "Largest slope dz/dr of a doublet: sinh of the largest pseudorapidity") \
  OPTION(float, impact_max, 20, "mm", valid::positive_or_infinite, \
         "Largest transverse impact parameter") \
  OPTION(float, r_min, 0, "mm", valid::non_negative, "Smallest radius of a point") \
  OPTION(float, r_max, 600, "mm", valid::positive, "Points lie below this radius") \
  OPTION(float, z_min, -2800, "mm", valid::finite, "Smallest z of a point, without z-bin-edges") \
  OPTION(float, z_max, 2800, "mm", valid::finite, "Points lie below this z, without z-bin-edges") \
  OPTION(float, phi_min, -max_phi, "rad", valid::between(-max_phi, max_phi), \
         "Smallest azimuth of a point") \
  OPTION(float, phi_max, max_phi, "rad", valid::between(-max_phi, max_phi), \
         "Points lie below this azimuth") \
  OPTION(int, phi_bin_deflection_coverage, 1, "", valid::at_least(1), \
         "Phi bins that the deflection of a min-pt track spans") \
  OPTION(int, max_phi_bins, 10000, "", valid::at_least(1), "Most phi bins") \
  OPTION(int, num_phi_neighbors, 1, "", valid::non_negative, \
         "Phi bins on each side of a middle in which partners are sought") \
  OPTION(std::vector<float>, z_bin_edges, {}, "mm", valid::finite, \
         "Rising edges of the z bins; by default bins of about cot-theta-max x delta-r-max") \
  OPTION(std::vector<int>, z_bin_neighbors_bottom, {}, "", valid::any, \
         "For each z bin, the first and last relative bin of its bottoms; by default -1, 1") \
  OPTION(std::vector<int>, z_bin_neighbors_top, {}, "", valid::any, \
         "For each z bin, the first and last relative bin of its tops; by default -1, 1") \
  OPTION(std::vector<int>, z_bins_custom_looping, {}, "", valid::at_least(1), \
         "The z bins that hold middles, counted from 1, in order of confirmation; by default all") \
  OPTION(std::vector<float>, r_range_middle, {}, "mm", valid::non_negative_or_infinite, \
         "For each z bin, the smallest and largest radius of a middle") \
  OPTION(float, r_min_middle, 60, "mm", valid::non_negative, "Smallest radius of a middle") \
  OPTION(float, r_max_middle, 120, "mm", valid::non_negative_or_infinite, \
         "Largest radius of a middle") \
  OPTION(bool, variable_middle_range, false, "", valid::any, \
         "Take the radii of middles from each event's extreme radii instead") \
  OPTION(Pair<float>, middle_range_margins, pair_of(10.F, 10.F), "mm", valid::finite, \
         "Inner and outer margin of variable-middle-range") \
  OPTION(float, delta_r_min, 5, "mm", valid::positive, \
         "Smallest radial step of a doublet, and between compatible tops") \
  OPTION(float, delta_r_max, 270, "mm", valid::positive_or_infinite, \
         "Largest radial step of a doublet; also sizes the grid") \
  OPTION(std::optional<float>, delta_r_min_bottom, {}, "mm", valid::positive, \
         "Replaces delta-r-min for bottoms") \
  OPTION(std::optional<float>, delta_r_max_bottom, {}, "mm", valid::positive_or_infinite, \
         "Replaces delta-r-max for bottoms") \
  OPTION(std::optional<float>, delta_r_min_top, {}, "mm", valid::positive, \
         "Replaces delta-r-min for tops") \
  OPTION(std::optional<float>, delta_r_max_top, {}, "mm", valid::positive_or_infinite, \
         "Replaces delta-r-max for tops") \
  OPTION(float, delta_z_min, -infinity, "mm", valid::any, \
         "Smallest signed step in z, outer minus inner point") \
  OPTION(float, delta_z_max, infinity, "mm", valid::any, "Largest signed step in z") \
  OPTION(float, collision_region_min, -150, "mm", valid::any, \
         "Smallest z at which a doublet may meet the beam line") \
  OPTION(float, collision_region_max, 150, "mm", valid::any, \
         "Largest z at which a doublet may meet the beam line") \
  OPTION(bool, interaction_point_cut, false, "", valid::any, \
         "Drop doublets that no track above min-pt and within impact-max can make, as is " \
         "always done for pixels without phi bins") \
  OPTION(bool, itk_fast_cuts, false, "", valid::any, \
         "Apply the point and doublet cuts of ATLAS ITk fast tracking") \
  OPTION(float, sigma_scattering, 5, "", valid::positive, \
         "Largest kink, in standard deviations of multiple scattering") \
  OPTION(float, rad_length_per_seed, 0.05F, "", valid::positive, \
         "Material that a seed crosses, in radiation lengths") \
  OPTION(float, helix_cut_tolerance, 1, "", valid::positive, \
         "Factor on the square of the smallest helix diameter") \
  OPTION(TripletSearch, triplet_search, TripletSearch::window, "", valid::any, \
         "Test the moving window of tops that ACTS tests, or all tops, as is always done with " \
         "strips and without phi bins") \
  OPTION(ThetaEstimate, theta_estimate, ThetaEstimate::arc, "", valid::any, \
         "Theta from the arc, which is exact for a helix, or from the chord, as in ACTS 45.5") \
  OPTION(float, delta_inv_helix_diameter, 3e-5F, "1/mm", valid::non_negative_or_infinite, \
         "Largest difference in curvature between compatible triplets") \
  OPTION(float, compat_seed_weight, 200, "", valid::finite, \
         "Weight gained for each compatible triplet") \
  OPTION(float, impact_weight_factor, 1, "1/mm", valid::finite, \
         "Weight lost to the impact parameter") \
  OPTION(float, z_origin_weight_factor, 1, "1/mm", valid::finite, \
         "Weight lost to the distance of z_vertex from 0, with seed-confirmation") \
  OPTION(int, compat_seed_limit, 2, "", valid::at_least(1), "Most compatible triplets counted") \
  OPTION(int, max_seeds_per_spm, 5, "", valid::non_negative, \
         "A middle gives at most this many seeds plus one, as in ACTS") \
  OPTION(std::optional<int>, max_seeds_per_spm_conf, {}, "", valid::at_least(1), \
         "Triplets that a middle keeps to choose from, which limits its seeds too; by default " \
         "max-seeds-per-spm + 1, or 5 with seed-confirmation") \
  OPTION(int, max_quality_seeds_per_spm_conf, 5, "", valid::at_least(1), \
         "High-quality triplets that a middle keeps, with seed-confirmation") \
  OPTION(float, num_seed_increment, infinity, "", valid::non_negative_or_infinite, \
         "More compatible triplets than this earn seed-weight-increment") \
  OPTION(float, seed_weight_increment, 0, "", valid::finite, "See num-seed-increment") \
  OPTION(bool, use_delta_r_instead_of_top_radius, false, "", valid::any, \
         "Tell compatible tops apart by their distance from the middle, not their radius") \
  OPTION(bool, seed_confirmation, false, "", valid::any, \
         "Select as ATLAS ITk does. The conf- pairs below are central, forward") \
  OPTION(Pair<float>, conf_central_z, pair_of(-infinity, infinity), "mm", valid::any, \
         "Smallest and largest z of the central region") \
  OPTION(Pair<float>, conf_r_max, pair_of(infinity, infinity), "mm", valid::any, \
         "Radius above which a point counts as at large r") \
  OPTION(Pair<int>, conf_n_top_large_r, pair_of(0, 0), "", valid::non_negative, \
         "Tops needed at large r") \
  OPTION(Pair<int>, conf_n_top_small_r, pair_of(0, 0), "", valid::non_negative, \
         "Tops needed at small r") \
  OPTION(Pair<float>, conf_min_bottom_radius, pair_of(60.F, 60.F), "mm", \
         valid::non_negative_or_infinite, \
         "A barely confirmed triplet with its bottom below this radius must pass conf-min-impact") \
  OPTION(Pair<float>, conf_max_z_origin, pair_of(150.F, 150.F), "mm", \
         valid::non_negative_or_infinite, \
         "So must one whose z_vertex is further than this from 0") \
  OPTION(Pair<float>, conf_min_impact, pair_of(1.F, 1.F), "mm", valid::non_negative_or_infinite, \
         "Largest impact parameter of those triplets") \
  OPTION(float, variance_r, 0, "mm^2", valid::non_negative, \
         "Variance of r, for input without that column") \
  OPTION(float, variance_z, 0, "mm^2", valid::non_negative, \
         "Variance of z, for input without that column") \
  OPTION(std::vector<int>, volumes, {}, "", valid::any, \
         "The values of volume_id to accept; by default all") \
  OPTION(float, truth_min_pt, 1, "GeV", valid::non_negative, \
         "Lowest transverse momentum of a particle that counts towards the efficiency") \
  OPTION(std::optional<float>, doublet_time_sigmas, {}, "", valid::positive, \
         "Largest error in a doublet's time of flight, in standard deviations; by default no cut") \
  OPTION(std::optional<float>, triplet_time_chi2, {}, "", valid::positive, \
         "Largest chi-square of a triplet's three times; by default no cut") \
  OPTION(std::optional<float>, variance_t, {}, "ns^2", valid::positive, \
         "Variance of t, for input without that column") \
  OPTION(bool, allow_missing_times, false, "", valid::any, \
         "Take a t of NaN for a point without a time, which agrees with any other") \
  OPTION(bool, strips, false, "", valid::any, \
         "Accept only points made of two strips, and place them anew for each triplet") \
  OPTION(float, strip_tolerance, 1.1F, "", valid::positive, \
         "How far from a strip's centre a track may cross it, in half lengths")
// clang-format on

struct SeedOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SEEDING_OPTIONS)
};

inline bool has_time_cuts(const SeedOptions& options) {
  return options.doublet_time_sigmas || options.triplet_time_chi2;
}

/// Throws InputError, naming the option, if one is out of range or two contradict each other.
void validate(const SeedOptions& options);

}  // namespace dekko::seeding
