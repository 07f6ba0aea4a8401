#include "topo/automaton.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <tuple>

namespace dekko::topo::oracle {
namespace {

using Link = std::pair<int, int>;
using Clusters = std::map<int, Cluster>;

/// ATLAS's 64-bit tag as a tuple, which orders the same way and has no limits: in a cluster, links
/// counting down, the seed's significance, the seed.
using Tag = std::tuple<bool, int, float, int>;

struct Event {
  const Geometry& geometry;
  const ClusterOptions& options;
  int size = static_cast<int>(geometry.size());
  std::vector<float> energy = std::vector<float>(size);
  std::vector<float> significance = std::vector<float>(size);
  std::vector<bool> present = std::vector<bool>(size);
  std::vector<bool> bad = std::vector<bool>(size);

  int mask() const { return std::array{0x1F, 0x1FF, 0xDFF}[static_cast<int>(options.neighbours)]; }

  std::vector<Link> links(int kinds, int restricted_flags = 0) const {
    std::vector<Link> all;
    for (int u = 0; u < size; ++u) {
      const bool restricted =
          (mask() & 0x40) != 0 && (geometry.cells.flags[u] & restricted_flags) != 0;
      for (auto row = geometry.links.offsets[u]; row < geometry.links.offsets[u + 1]; ++row) {
        if ((geometry.links.kind[row] & (restricted ? 0x40 : kinds)) != 0) {
          all.emplace_back(u, geometry.links.cell[row]);
        }
      }
    }
    return all;
  }

  float value(int cell, bool absolute) const {
    return absolute ? std::abs(significance[cell]) : significance[cell];
  }
  bool passes(int cell, bool absolute, float threshold) const {
    return present[cell] && value(cell, absolute) > threshold;
  }
  bool earlier(int a, int b) const { return std::pair(energy[a], a) > std::pair(energy[b], b); }

  /// One sweep: each open cell without a tag takes the largest that comes from a neighbour.
  template <class Open>
  static bool sweep(const std::vector<Link>& links, std::vector<Tag>& tags, const Open& open) {
    const std::vector<Tag> before = tags;
    for (const auto& [u, v] : links) {
      Tag candidate = before[u];
      --std::get<1>(candidate);
      if (std::get<0>(candidate) && !std::get<0>(before[v]) && open(v))
        tags[v] = std::max(tags[v], candidate);
    }
    return tags != before;
  }

  Clusters grow() const {
    const ClusterOptions& o = options;
    const auto all = links(mask(), (o.restrict_presampler ? 1 : 0) | (o.restrict_forward ? 2 : 0));
    const auto grows = [&](int cell) { return passes(cell, o.abs_grow, o.grow_threshold); };
    std::vector<Tag> tags(size);
    std::vector<std::pair<float, int>> best(size);  // The best seed of each seed's cluster.
    for (int cell = 0; cell < size; ++cell) {
      if (!passes(cell, o.abs_seed, o.seed_threshold)) continue;
      tags[cell] = {true, 0, value(cell, o.abs_seed), cell};
      best[cell] = {value(cell, o.abs_seed), cell};
    }
    for (bool changed = true; changed;) {
      changed = sweep(all, tags, grows);
      for (const auto& [u, v] : all) {
        if (!std::get<0>(tags[u]) || !std::get<0>(tags[v]) || !grows(v)) continue;
        auto& a = best[std::get<3>(tags[u])];
        auto& b = best[std::get<3>(tags[v])];
        changed |= a != b;
        a = b = std::max(a, b);
      }
    }
    sweep(all, tags, [&](int cell) { return passes(cell, o.abs_terminal, o.terminal_threshold); });

    Clusters clusters;
    for (int cell = 0; cell < size; ++cell) {
      if (!std::get<0>(tags[cell])) continue;
      const int seed = best[std::get<3>(tags[cell])].second;
      clusters[seed].seed = seed;
      clusters[seed].weights[cell] = 1;
    }
    std::erase_if(clusters, [&](const auto& entry) { return !survives(entry.second); });
    return clusters;
  }

  bool survives(const Cluster& cluster) const {
    double sum = 0, absolute = 0, eta = 0;
    for (const auto& [cell, weight] : cluster.weights) {
      sum += energy[cell];
      absolute += std::abs(energy[cell]);
      eta += std::abs(double{energy[cell]}) * geometry.cells.eta[cell];
    }
    const auto et = static_cast<float>(sum / std::cosh(absolute > 0 ? eta / absolute : 0));
    return (options.abs_seed ? std::abs(et) : et) > options.et_cut;
  }

  SplitRole role(int cell) const {
    if (bad[cell] || !(energy[cell] > 0 || options.abs_energy)) return SplitRole::none;
    return geometry.samplings[geometry.cells.sampling[cell]].split_role;
  }
  float height(int cell) const {
    return role(cell) == SplitRole::none ? 0 : std::abs(energy[cell]);
  }

  std::set<int> maxima(const Clusters& parents) const {
    std::set<int> found;
    const auto all = links(mask());
    for (const auto& [seed, parent] : parents) {
      for (const auto& [cell, weight] : parent.weights) {
        int neighbours = 0;
        bool highest = height(cell) >= options.split_energy;
        for (const auto& [u, v] : all) {
          if (u != cell || !parent.weights.contains(v)) continue;
          ++neighbours;
          if (role(u) == SplitRole::secondary || role(v) == SplitRole::primary) {
            highest &= height(u) > height(v);
          }
        }
        if (highest && neighbours >= options.split_neighbours) found.insert(cell);
      }
    }
    return found;
  }

  bool vetoed(int maximum, const std::set<int>& all_maxima) const {
    if (role(maximum) == SplitRole::primary) return false;
    for (const int kinds : {0x420, 0x840}) {
      std::set<int> reached{maximum};
      const auto all = links(mask() & kinds);
      for (std::size_t before = 0; before != reached.size();) {
        before = reached.size();
        for (const auto& [u, v] : all) {
          if (reached.contains(u)) reached.insert(v);
        }
      }
      for (const int cell : reached) {
        if (all_maxima.contains(cell) &&
            (role(cell) == SplitRole::primary || earlier(cell, maximum))) {
          return true;
        }
      }
    }
    return false;
  }

  /// Each claimed cell's one or two maxima.
  std::map<int, std::vector<int>> regrow(const Cluster& parent, std::vector<int> frontier) const {
    std::multimap<int, int> inside;
    for (const auto& [u, v] : links(mask(), options.split_restrict_forward ? 2 : 0)) {
      if (parent.weights.contains(v)) inside.emplace(u, v);
    }
    std::map<int, std::vector<int>> owners;
    for (const int cell : frontier) owners[cell] = {cell};
    const auto order = [&](int a, int b) { return earlier(a, b); };
    std::sort(frontier.begin(), frontier.end(), order);
    std::vector<int> shared;
    for (const bool spreading : {false, true}) {
      if (spreading) frontier = shared;
      while (!frontier.empty()) {
        std::map<int, std::vector<int>> fresh;
        for (const int u : frontier) {
          for (auto [link, end] = inside.equal_range(u); link != end; ++link) {
            if (owners.contains(link->second)) continue;
            std::vector<int>& own = fresh[link->second];
            if (own.empty()) own = owners[u];
            if (options.share && own.size() == 1 && own != owners[u]) own.push_back(owners[u][0]);
          }
        }
        std::vector<int> cells;
        cells.reserve(fresh.size());
        for (const auto& [cell, own] : fresh) cells.push_back(cell);
        std::sort(cells.begin(), cells.end(), order);
        owners.merge(fresh);
        frontier.clear();
        for (const int cell : cells) {
          (spreading || owners[cell].size() == 1 ? frontier : shared).push_back(cell);
        }
      }
    }
    return owners;
  }

  /// A cluster's energy, and the distance of `cell` from its centroid.
  std::pair<double, double> pull(const Cluster& unshared, int cell) const {
    const auto& c = geometry.cells;
    double sum = 0, absolute = 0, x = 0, y = 0, z = 0;
    for (const auto& [member, weight] : unshared.weights) {
      const double size = std::abs(energy[member]);
      sum += energy[member];
      absolute += size;
      x += size * c.x[member];
      y += size * c.y[member];
      z += size * c.z[member];
    }
    if (options.abs_energy) sum = std::abs(sum);
    return {sum > 0 ? sum : 1, std::hypot(c.x[cell] - x / absolute, c.y[cell] - y / absolute,
                                          c.z[cell] - z / absolute)};
  }

  Clusters split(const Cluster& parent, const std::vector<int>& peaks) const {
    const auto owners = regrow(parent, peaks);
    Clusters children;
    int rest = -1;
    for (const auto& [cell, weight] : parent.weights) {
      if (!owners.contains(cell) && rest < 0) rest = cell;
      if (owners.contains(cell) && owners.at(cell).size() == 2) continue;
      Cluster& child = children[owners.contains(cell) ? owners.at(cell)[0] : rest];
      child.seed = parent.seed;
      child.weights[cell] = 1;
    }
    const Clusters unshared = children;
    for (const auto& [cell, own] : owners) {
      if (own.size() < 2) continue;
      const auto [e1, d1] = pull(unshared.at(own[0]), cell);
      const auto [e2, d2] = pull(unshared.at(own[1]), cell);
      const double second = e2 * std::exp(std::clamp((d1 - d2) / options.shower_scale, -10., 10.));
      children[own[0]].weights[cell] = e1 / (e1 + second);
      children[own[1]].weights[cell] = second / (e1 + second);
    }
    return children;
  }
};

}  // namespace

std::map<int, Cluster> cluster(const Geometry& geometry, const ClusterOptions& options,
                               const HostTable<Cells>& cells, int number) {
  Event event{geometry, options};
  for (auto row = cells.offsets[number]; row < cells.offsets[number + 1]; ++row) {
    const int cell = cells.cell[row];
    const float sigma = geometry.noise.sigma[cells.gain[row] * geometry.size() + cell];
    event.energy[cell] = cells.energy[row];
    event.bad[cell] = (cells.status[row] & (options.predicted_as_good ? 3 : 1)) == 1;
    event.present[cell] = !event.bad[cell] || options.bad_cells == BadCells::edge;
    event.significance[cell] = event.bad[cell] || sigma <= 0 ? 1e-5F : cells.energy[row] / sigma;
  }
  Clusters parents = event.grow();
  if (!options.split) return parents;
  const std::set<int> maxima = event.maxima(parents);
  Clusters result;
  for (const auto& [seed, parent] : parents) {
    std::vector<int> peaks;
    for (const int cell : maxima) {
      if (parent.weights.contains(cell) && !event.vetoed(cell, maxima)) peaks.push_back(cell);
    }
    result.merge(peaks.empty() ? Clusters{{seed, parent}} : event.split(parent, peaks));
  }
  return result;
}

}  // namespace dekko::topo::oracle
