/// Fills in what a geometry leaves out.
#include <numeric>
#include <set>

#include "core/units.hpp"
#include "topo/geometry_checks.hpp"
#include "topo/layers.hpp"
#include "topo/neighbours.hpp"
#include "topo/shapes.hpp"

namespace dekko::topo {
namespace {

struct NoiseEntry {
  std::string name;  ///< Empty for a bare value.
  float sigma;
};

std::vector<NoiseEntry> noise_entries(const std::vector<std::string>& texts) {
  std::vector<NoiseEntry> entries;
  for (const std::string& text : texts) {
    const std::size_t start = text.rfind('=') + 1;
    const std::string value =
        text.substr(std::min(text.find_first_not_of(' ', start), text.size()));
    const double sigma =
        core::quantity(value, "MeV").value_or(core::quantity(value + "MeV", "MeV").value_or(0));
    if (!(static_cast<float>(sigma) > 0 && static_cast<float>(sigma) < infinity)) {
      core::refuse(
          "noise must be positive energies, such as 80MeV or barrel=80MeV,endcap=0.3GeV, got ",
          core::quote(text), "; a file goes in noise-map");
    }
    std::string name = text.substr(0, start);
    name.erase(name.find_last_not_of(" =") + 1);
    entries.push_back({core::lower_case(name), static_cast<float>(sigma)});
  }
  return entries;
}

/// For each sampling.
std::vector<float> sigmas_of(const std::vector<Sampling>& samplings,
                             std::vector<NoiseEntry> entries) {
  std::vector<std::string> names, calorimeters;
  for (const Sampling& sampling : samplings) {
    names.push_back(sampling.name);
    if (std::ranges::count(calorimeters, sampling.calorimeter) == 0)
      calorimeters.push_back(sampling.calorimeter);
  }
  const auto refuse = [&](const auto&... cause) {
    core::refuse("noise: ", cause..., "; the samplings are ", core::join(names, ", "));
  };
  const auto bare = std::ranges::count(entries, "", &NoiseEntry::name);
  if (bare > 1) {
    const std::vector<std::string>& listed = bare == std::ssize(names) ? names : calorimeters;
    if (bare != std::ssize(entries) || bare != std::ssize(listed)) {
      refuse("has ", bare, " values, but needs one, or one for each sampling or calorimeter");
    }
    if (bare == std::ssize(names)) {
      std::vector<float> sigmas(bare);
      std::ranges::transform(entries, sigmas.begin(), &NoiseEntry::sigma);
      return sigmas;
    }
    for (std::size_t i = 0; i < listed.size(); ++i) entries[i].name = core::lower_case(listed[i]);
  }
  std::vector<float> sigmas(samplings.size());
  std::vector<int> precision(samplings.size());
  for (const NoiseEntry& entry : entries) {
    bool is_used = false;
    for (std::size_t i = 0; i < samplings.size(); ++i) {
      const int own = entry.name == core::lower_case(samplings[i].name) ? 3
                      : entry.name == core::lower_case(samplings[i].calorimeter)
                          ? 2
                          : int{entry.name.empty()};
      is_used |= own > 0;
      if (own == 0 || own < precision[i]) continue;
      precision[i] = own;
      sigmas[i] = entry.sigma;
    }
    if (!is_used) refuse("there is no ", core::quote(entry.name));
  }
  for (std::size_t i = 0; i < sigmas.size(); ++i) {
    if (precision[i] == 0) refuse("has no value for ", names[i]);
  }
  return sigmas;
}

/// Names the samplings of cells that have only numbers for them.
void rank_samplings(Geometry& geometry) {
  std::vector<std::int32_t>& column = geometry.cells.sampling;
  const std::set distinct(column.begin(), column.end());
  const std::vector numbers(distinct.begin(), distinct.end());
  for (std::int32_t& sampling : column) {
    sampling =
        static_cast<std::int32_t>(std::ranges::lower_bound(numbers, sampling) - numbers.begin());
  }
  for (const int number : numbers) {
    geometry.samplings.push_back(
        {numbers.size() > 1 ? core::concat("layer", number) : "", "calorimeter"});
  }
}

/// A barrel and end-caps differ in their noise and in the sizes that describe them.
void name_the_only_sampling(Geometry& geometry, const GeometryOptions& options) {
  geometry.samplings[0].name = "all";
  if (options.noise.size() < 2 && !has_two_kinds_of_size(geometry.sizes)) return;
  std::vector<int> cells(geometry.size());
  std::iota(cells.begin(), cells.end(), 0);
  const std::vector<float>& dphi = geometry.sizes.dphi;
  const double pitch =
      dphi.empty() ? options.reach.value_or(0) / 2 : median_over(cells, [&](int cell) {
        return std::isfinite(dphi[cell]) ? radius_of(geometry.cells, cell) * dphi[cell] : 0;
      });
  const std::vector<bool> in_endcap = lie_in_endcaps(geometry.cells, cells, pitch);
  geometry.samplings = {{"barrel", geometry.samplings[0].calorimeter},
                        {"endcap", geometry.samplings[0].calorimeter}};
  geometry.cells.sampling.assign(in_endcap.begin(), in_endcap.end());
}

}  // namespace

void validate(const GeometryOptions& options) {
  GeometryOptions copy = options;
  for (const Option& option : copy.describe()) option.check();
  noise_entries(options.noise);
}

void complete(Geometry& geometry, const GeometryOptions& options, std::int64_t memory_limit) {
  validate(options);
  Vectors<GeometryCells>& cells = geometry.cells;
  const std::int64_t n = geometry.size();
  check_cells(geometry);
  if (cells.id.empty()) {
    cells.id.resize(n);
    std::iota(cells.id.begin(), cells.id.end(), 0);
  }
  if (cells.sampling.empty() && geometry.samplings.size() > 1) {
    core::refuse("/geometry/cells/sampling: is missing, but there are several samplings");
  }
  cells.sampling.resize(n);
  cells.volume.resize(n);
  cells.flags.resize(n);
  if (geometry.samplings.empty()) rank_samplings(geometry);
  check_samplings_of(cells, std::ssize(geometry.samplings));
  if (geometry.samplings.size() == 1 && geometry.samplings[0].name.empty()) {
    name_the_only_sampling(geometry, options);
  }

  if (!options.noise.empty()) {
    const std::vector<float> sigmas = sigmas_of(geometry.samplings, noise_entries(options.noise));
    geometry.noise = {};
    geometry.noise.offsets.push_back(n);
    for (const int sampling : cells.sampling) geometry.noise.sigma.push_back(sigmas[sampling]);
  }
  const Vectors<CellSizes>& sizes = geometry.sizes;
  const std::int64_t most_links =
      std::max<std::int64_t>(memory_limit - n * cell_bytes, 0) / link_bytes;
  if (options.reach) {
    geometry.links = {};
    geometry.links = links_within_reach(cells, *options.reach, most_links);
  } else if (geometry.links.events() == 0 && !(sizes.dphi.empty() && sizes.dx.empty())) {
    geometry.links = links_from_sizes(geometry, options.gap, most_links);
  }
  geometry.sizes = {};
}

}  // namespace dekko::topo
