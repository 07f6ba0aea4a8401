#include "topo/prepare.hpp"

#include <algorithm>

#include "core/text.hpp"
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
    out.unusable_noise_rows += usable ? 0 : 1;
    const bool selected = (out.addresses[row % out.addresses.size()].traits & role::selected) != 0;
    out.plain_sigma.push_back(!selected ? -1 : single && usable ? noise.sigma[row] : 0);
  }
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
  const Vectors<GeometryCells>& cells = geometry.cells;
  Prepared out;
  out.positions.reserve(geometry.size());
  out.addresses.reserve(geometry.size());
  for (std::int64_t i = 0; i < geometry.size(); ++i) {
    out.positions.push_back({cells.x[i], cells.y[i], cells.z[i], cells.volume[i]});
    out.addresses.push_back(
        {cells.eta[i], cells.phi[i], cells.sampling[i], cells.flags[i] | roles[cells.sampling[i]]});
  }
  select_links(geometry, options, out);
  prepare_noise(geometry.noise, options, out);
  index_ids(cells.id, out);
  const Vectors<Front>& front = geometry.front;
  for (std::size_t i = 0; i < front.r.size(); ++i) {
    out.front.push_back({front.eta_min[i], front.eta_max[i], front.r[i], front.z[i]});
  }
  return out;
}

}  // namespace dekko::topo
