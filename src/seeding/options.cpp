#include "dekko/seeding/options.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "seeding/cuts.hpp"

namespace dekko::seeding {
namespace {

using core::refuse;

void require_below(std::string_view low_name, float low, std::string_view high_name, float high) {
  if (low >= high) refuse(low_name, " (", low, ") must be below ", high_name, " (", high, ")");
}

void require_ordered(std::string_view low_name, float low, std::string_view high_name, float high) {
  if (low > high) refuse(low_name, " (", low, ") must not exceed ", high_name, " (", high, ")");
}

void check_side(const SeedOptions& o, const std::string& side, std::optional<float> low,
                std::optional<float> high) {
  require_ordered(low ? "delta-r-min-" + side : "delta-r-min", low.value_or(o.delta_r_min),
                  high ? "delta-r-max-" + side : "delta-r-max", high.value_or(o.delta_r_max));
}

template <class T>
void check_pairs_per_bin(const SeedOptions& o, std::string_view name, const std::vector<T>& list) {
  if (list.empty()) return;
  if (o.z_bin_edges.empty()) refuse(name, " needs z-bin-edges");
  const std::size_t bins = o.z_bin_edges.size() - 1;
  if (list.size() != 2 * bins) {
    refuse(name, " needs 2 values for each of the ", bins, " z bins, got ", list.size());
  }
  for (std::size_t bin = 0; bin < bins; ++bin) {
    if (list[2 * bin] > list[2 * bin + 1]) {
      refuse(name, ": the pair of z bin ", bin + 1, " (", list[2 * bin], ", ", list[2 * bin + 1],
             ") must be low, high");
    }
  }
}

void check_z_bins(const SeedOptions& o) {
  const auto& edges = o.z_bin_edges;
  if (edges.size() == 1) refuse("z-bin-edges needs at least 2 values");
  const auto fall = std::adjacent_find(edges.begin(), edges.end(), std::greater_equal<>());
  if (fall != edges.end()) refuse("z-bin-edges must rise, but ", fall[1], " follows ", fall[0]);
  if (!(z_bin_count(o) <= max_bins)) {
    refuse(
        edges.empty() ? "z-min, z-max, cot-theta-max and delta-r-max imply " : "z-bin-edges has ",
        z_bin_count(o), " z bins; the limit is ", max_bins);
  }
  check_pairs_per_bin(o, "z-bin-neighbors-bottom", o.z_bin_neighbors_bottom);
  check_pairs_per_bin(o, "z-bin-neighbors-top", o.z_bin_neighbors_top);
  check_pairs_per_bin(o, "r-range-middle", o.r_range_middle);

  if (!o.z_bins_custom_looping.empty() && edges.empty()) {
    refuse("z-bins-custom-looping needs z-bin-edges");
  }
  std::set<int> listed;
  for (const int bin : o.z_bins_custom_looping) {
    if (bin >= static_cast<int>(edges.size())) {
      refuse("z-bins-custom-looping names bin ", bin, ", but the z bins are 1 to ",
             edges.size() - 1);
    }
    if (!listed.insert(bin).second) refuse("z-bins-custom-looping names bin ", bin, " twice");
  }
}

}  // namespace

void validate(const SeedOptions& options) {
  SeedOptions o = options;
  for (const Option& option : o.describe()) option.check();

  require_below("r-min", o.r_min, "r-max", o.r_max);
  require_below("z-min", o.z_min, "z-max", o.z_max);
  require_below("phi-min", o.phi_min, "phi-max", o.phi_max);
  require_ordered("r-min-middle", o.r_min_middle, "r-max-middle", o.r_max_middle);
  require_ordered("delta-r-min", o.delta_r_min, "delta-r-max", o.delta_r_max);
  check_side(o, "bottom", o.delta_r_min_bottom, o.delta_r_max_bottom);
  check_side(o, "top", o.delta_r_min_top, o.delta_r_max_top);
  require_ordered("delta-z-min", o.delta_z_min, "delta-z-max", o.delta_z_max);
  require_ordered("collision-region-min", o.collision_region_min, "collision-region-max",
                  o.collision_region_max);
  require_ordered("the first value of conf-central-z", o.conf_central_z[0], "the second",
                  o.conf_central_z[1]);
  check_z_bins(o);
  if (phi_bin_count(o) > max_bins) {
    refuse("phi-bin-deflection-coverage and max-phi-bins imply ", phi_bin_count(o),
           " phi bins; the limit is ", max_bins);
  }
}

}  // namespace dekko::seeding
