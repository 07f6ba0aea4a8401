#include "topo/prepare.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "topo/angles.hpp"
#include "topo/links.hpp"

namespace dekko::topo {
namespace {

/// For each sampling, whether `names` holds its `field`.
std::vector<bool> named(const std::vector<Sampling>& samplings, std::string Sampling::*field,
                        std::string_view option, const std::vector<std::string>& names) {
  std::vector<bool> chosen(samplings.size());
  for (const std::string& name : names) {
    const auto choose = [&](const auto& matches) {
      bool found = false;
      for (std::size_t i = 0; i < samplings.size(); ++i) {
        if (matches(samplings[i].*field)) chosen[i] = found = true;
      }
      return found;
    };
    if (choose([&](const std::string& known) { return known == name; }) ||
        choose([&](const std::string& known) {
          return core::lower_case(known) == core::lower_case(name);
        })) {
      continue;
    }
    std::vector<std::string> valid;
    for (const Sampling& sampling : samplings) {
      if (std::count(valid.begin(), valid.end(), sampling.*field) == 0) {
        valid.push_back(sampling.*field);
      }
    }
    core::refuse(option, ": the geometry has no ", core::quote(name), "; it has ",
                 core::join(valid, ", "));
  }
  return chosen;
}

std::vector<int> sampling_roles(const std::vector<Sampling>& samplings, const ClusterOptions& o) {
  const auto selected = named(samplings, &Sampling::calorimeter, "calorimeters", o.calorimeters);
  const auto seeding = named(samplings, &Sampling::name, "seed-samplings", o.seed_samplings);
  const auto primary = named(samplings, &Sampling::name, "split-primary", o.split_primary);
  const auto secondary = named(samplings, &Sampling::name, "split-secondary", o.split_secondary);
  std::vector<int> roles(samplings.size());
  for (std::size_t i = 0; i < samplings.size(); ++i) {
    const SplitRole given = samplings[i].split_role;
    if (o.calorimeters.empty() || selected[i]) roles[i] |= role::selected;
    if (o.seed_samplings.empty() || seeding[i]) roles[i] |= role::may_seed;
    if (o.split_primary.empty() ? given == SplitRole::primary : primary[i]) {
      roles[i] |= role::primary;
    } else if (o.split_secondary.empty() ? given == SplitRole::secondary : secondary[i]) {
      roles[i] |= role::secondary;
    }
  }
  return roles;
}

void prepare_noise(const HostTable<Noise>& noise, const ClusterOptions& o, Prepared& out) {
  const bool mixed = o.two_gaussian && std::any_of(noise.sigma1.begin(), noise.sigma1.end(),
                                                   [](float sigma1) { return sigma1 > 0; });
  if (std::ranges::count(noise.offset, 0.F) < std::ssize(noise.offset))
    out.noise_offsets = noise.offset;
  out.plain_sigma.reserve(noise.rows());
  out.two_gaussians.reserve(mixed ? noise.rows() : 0);
  for (std::int64_t row = 0; row < noise.rows(); ++row) {
    const auto value = [row](const std::vector<float>& column) {
      return column.empty() ? 0 : column[row];
    };
    const TwoGaussians two{value(noise.sigma1), value(noise.sigma2), value(noise.ratio),
                           value(noise.pileup)};
    if (mixed) out.two_gaussians.push_back(two);
    const bool single = !(mixed && two.sigma1 > 0);
    const bool usable = single ? core::is_finite(noise.sigma[row]) && noise.sigma[row] > 0
                               : core::is_finite(two.sigma1 + two.sigma2 + two.ratio + two.pileup);
    out.findings.unusable_noise_rows += usable ? 0 : 1;
    const bool selected = (out.addresses[row % out.addresses.size()].traits & role::selected) != 0;
    const bool plain = single && usable && value(noise.offset) == 0;
    out.plain_sigma.push_back(!selected ? -1 : plain ? noise.sigma[row] : 0);
  }
  if (const std::int64_t rows = out.findings.unusable_noise_rows; rows > 0) {
    out.findings.warnings.push_back(
        core::concat("sigma is not finite and positive in ", rows, rows == 1 ? " row" : " rows",
                     " of the noise table; cells get the significance 1e-5 there"));
  }
}

/// At the first gain, which cells without a signal have.
double typical_sigma(const Geometry& geometry) {
  constexpr std::int64_t sample_size = 4093;
  const HostTable<Noise>& noise = geometry.noise;
  std::vector<float> sample;
  for (std::int64_t cell = 0; cell < geometry.size(); cell += geometry.size() / sample_size + 1) {
    const bool mixed = !noise.sigma1.empty() && noise.sigma1[cell] > 0;
    const float sigma = mixed ? noise.sigma1[cell] : noise.sigma[cell];
    if (core::is_finite(sigma) && sigma > 0) sample.push_back(sigma);
  }
  if (sample.empty()) return 0;
  const auto middle = sample.begin() + std::ssize(sample) / 2;
  std::nth_element(sample.begin(), middle, sample.end());
  return *middle;
}

void prepare_cells(const Geometry& geometry, const std::vector<int>& roles, Prepared& out) {
  const Vectors<GeometryCells>& cells = geometry.cells;
  out.positions.reserve(geometry.size());
  out.addresses.reserve(geometry.size());
  for (std::int64_t i = 0; i < geometry.size(); ++i) {
    const Position at{cells.x[i], cells.y[i], cells.z[i], cells.volume[i]};
    const bool near_axis = is_near_axis(geometry, i);
    const float eta = near_axis || cells.eta.empty()
                          ? static_cast<float>(pseudorapidity(at.x, at.y, at.z))
                          : cells.eta[i];
    const float phi = near_axis || cells.phi.empty()
                          ? static_cast<float>(core::atan2(double{at.y}, double{at.x}))
                          : cells.phi[i];
    out.cells_near_axis += near_axis ? 1 : 0;
    out.positions.push_back(at);
    out.addresses.push_back(
        {eta, phi, cells.sampling[i],
         cells.flags[i] | roles[cells.sampling[i]] | (near_axis ? role::near_axis : 0)});
  }
}

/// A column of zeros says that no volume is known, and needs no warning.
void warn_of_volumes(const std::vector<float>& volumes, Findings& findings) {
  const auto unknown =
      std::count_if(volumes.begin(), volumes.end(), [](float v) { return v <= 0; });
  const bool all_zero = std::count(volumes.begin(), volumes.end(), 0.F) == std::ssize(volumes);
  if (unknown == 0 || all_zero) return;
  findings.warnings.push_back(core::concat("volume is not positive in ", unknown, " of ",
                                           volumes.size(),
                                           " cells; the energy densities leave those out"));
}

void index_ids(const std::vector<std::uint64_t>& ids, Prepared& out) {
  while ((std::size_t{1} << out.id_bits) < 2 * ids.size()) ++out.id_bits;
  const int places = 1 << out.id_bits;
  out.cell_by_id.assign(places, -1);
  for (int cell = 0; cell < std::ssize(ids); ++cell) {
    int place = id_hash(ids[cell], out.id_bits);
    while (out.cell_by_id[place] >= 0) place = (place + 1) & (places - 1);
    out.cell_by_id[place] = cell;
  }
}

}  // namespace

Prepared prepare(const Geometry& geometry, const ClusterOptions& options) {
  validate(options);
  validate(geometry);
  const std::vector<int> roles = sampling_roles(geometry.samplings, options);
  Prepared out;
  // The links come first, as they need the most scratch.
  select_links(geometry, options, out);
  prepare_cells(geometry, roles, out);
  prepare_noise(geometry.noise, options, out);
  out.findings.typical_sigma = typical_sigma(geometry);
  if (options.moments) warn_of_volumes(geometry.cells.volume, out.findings);
  index_ids(geometry.cells.id, out);
  const Vectors<Front>& front = geometry.front;
  for (std::size_t i = 0; i < front.r.size(); ++i) {
    out.front.push_back({front.eta_min[i], front.eta_max[i], front.r[i], front.z[i]});
  }
  return out;
}

}  // namespace dekko::topo
