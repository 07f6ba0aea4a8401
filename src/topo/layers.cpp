#include "topo/layers.hpp"

#include <map>
#include <numeric>
#include <optional>

#include "core/text.hpp"
#include "topo/angles.hpp"
#include "topo/shapes.hpp"

namespace dekko::topo {
namespace {

constexpr std::size_t most_layers = 4096;

bool is_usable(const std::vector<float>& sizes, int cell) {
  return !sizes.empty() && sizes[cell] > 0 && sizes[cell] < infinity;
}

std::optional<Coordinates> round_the_beam(const Vectors<CellSizes>& sizes, int cell) {
  if (!is_usable(sizes.dphi, cell)) return {};
  if (is_usable(sizes.deta, cell)) return Coordinates::eta_phi;
  if (is_usable(sizes.dtheta, cell)) return Coordinates::theta_phi;
  return is_usable(sizes.dz, cell) ? std::optional(Coordinates::z_phi) : std::nullopt;
}

Box box_of(const Geometry& geometry, int cell, Coordinates coordinates) {
  const Vectors<GeometryCells>& cells = geometry.cells;
  const Vectors<CellSizes>& sizes = geometry.sizes;
  const double x = cells.x[cell], y = cells.y[cell], z = cells.z[cell];
  const auto box = [cell](double u, double v, float du, float dv) {
    return Box{{static_cast<float>(u), static_cast<float>(v)}, {du, dv}, cell};
  };
  if (coordinates == Coordinates::x_y) return box(x, y, sizes.dx[cell], sizes.dy[cell]);
  // Nominal angles fit the nominal sizes best.
  const auto is_given = [cell](const std::vector<float>& angles) {
    return !angles.empty() && std::isfinite(angles[cell]);
  };
  const double phi =
      is_given(cells.phi) ? std::remainder(cells.phi[cell], 2 * core::pi) : core::atan2(y, x);
  if (coordinates == Coordinates::z_phi) return box(z, phi, sizes.dz[cell], sizes.dphi[cell]);
  if (coordinates == Coordinates::theta_phi) {
    // From the equator, so that it rises with z as eta does.
    return box(core::atan2(z, radius_of(cells, cell)), phi, sizes.dtheta[cell], sizes.dphi[cell]);
  }
  return box(is_given(cells.eta) ? cells.eta[cell] : pseudorapidity(x, y, z), phi, sizes.deta[cell],
             sizes.dphi[cell]);
}

double pitch_of(const Geometry& geometry, const std::vector<int>& cells, Coordinates coordinates) {
  const Vectors<CellSizes>& sizes = geometry.sizes;
  return median_over(cells, [&](int cell) -> double {
    if (coordinates == Coordinates::x_y) return std::min(sizes.dx[cell], sizes.dy[cell]);
    return radius_of(geometry.cells, cell) * sizes.dphi[cell];
  });
}

/// The cells of each sampling, by their coordinates.
std::map<std::pair<int, Coordinates>, std::vector<int>> groups_of(const Geometry& geometry) {
  const Vectors<CellSizes>& sizes = geometry.sizes;
  std::map<std::pair<int, Coordinates>, std::vector<int>> groups;
  std::map<int, std::vector<int>> undecided;
  for (int cell = 0; cell < geometry.size(); ++cell) {
    const std::optional<Coordinates> round = round_the_beam(sizes, cell);
    const bool is_flat = is_usable(sizes.dx, cell) && is_usable(sizes.dy, cell);
    if (!round && !is_flat) {
      core::refuse("the cell with id ", geometry.cells.id[cell], " has no pair of positive sizes: ",
                   "dx and dy, or dphi and one of deta, dtheta and dz; give the option reach");
    }
    const int sampling = geometry.cells.sampling[cell];
    (round && is_flat ? undecided[sampling] : groups[{sampling, round.value_or(Coordinates::x_y)}])
        .push_back(cell);
  }
  for (const auto& [sampling, cells] : undecided) {
    const std::vector<bool> in_endcap =
        lie_in_endcaps(geometry.cells, cells, pitch_of(geometry, cells, Coordinates::z_phi));
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const auto round = in_endcap[i] ? std::nullopt : round_the_beam(sizes, cells[i]);
      groups[{sampling, round.value_or(Coordinates::x_y)}].push_back(cells[i]);
    }
  }
  return groups;
}

enum class Depth { r, z, absolute_z };

double depth_of(const Vectors<GeometryCells>& cells, int cell, Depth axis) {
  if (axis == Depth::r) return radius_of(cells, cell);
  return axis == Depth::z ? cells.z[cell] : std::abs(cells.z[cell]);
}

/// Pairs of cells of which one lies behind the other: not all, but the near ones of each column.
std::vector<Pair<int>> stacked_pairs(const Vectors<GeometryCells>& cells, const CellLayer& group) {
  struct Place {
    Pair<double> column;
    double distance;
    int box;

    auto operator<=>(const Place&) const = default;
  };
  const auto square = [](double value) { return value * value; };
  const std::vector<Box>& boxes = group.boxes;
  std::vector<Place> places(boxes.size());
  for (int i = 0; i < std::ssize(boxes); ++i) {
    const int cell = boxes[i].cell;
    // A bin is a power of two, as the sizes in a column may differ a little. It is at most half a
    // cell wide, and its edges avoid round coordinates.
    const auto bin = [&](int axis) {
      return std::floor(
                 std::ldexp(double{boxes[i].centre[axis]}, 1 - std::ilogb(boxes[i].size[axis])) +
                 0.37) *
             std::ldexp(1., std::ilogb(boxes[i].size[axis]));
    };
    const double distance = group.coordinates == Coordinates::x_y
                                ? cells.z[cell]
                                : square(radius_of(cells, cell)) + square(cells.z[cell]);
    places[i] = {{bin(0), bin(1)}, distance, i};
  }
  std::sort(places.begin(), places.end());
  std::vector<Pair<int>> pairs;
  for (std::size_t i = 1; i < places.size(); ++i) {
    if (places[i].column != places[i - 1].column) continue;
    const Box &a = boxes[places[i - 1].box], &b = boxes[places[i].box];
    const double across = std::max(std::abs(a.centre[0] - b.centre[0]) / a.size[0],
                                   std::abs(a.centre[1] - b.centre[1]) / a.size[1]);
    const double distance = std::sqrt(square(cells.x[a.cell] - cells.x[b.cell]) +
                                      square(cells.y[a.cell] - cells.y[b.cell]) +
                                      square(cells.z[a.cell] - cells.z[b.cell]));
    if (distance > (2 * across + 0.05) * group.pitch) pairs.push_back({a.cell, b.cell});
  }
  return pairs;
}

/// Cuts a group at its gaps in depth. None if that leaves one cell behind another.
std::vector<CellLayer> cut_in_depth(const Vectors<GeometryCells>& cells, const CellLayer& group,
                                    const std::vector<Pair<int>>& stacked, Depth axis) {
  double least_gap = 20 * group.pitch;
  for (const auto& [a, b] : stacked) {
    least_gap =
        std::min(least_gap, std::abs(depth_of(cells, a, axis) - depth_of(cells, b, axis)) / 2);
  }
  if (least_gap < group.pitch / 100) return {};
  std::vector<double> depths(group.boxes.size()), cuts;
  std::ranges::transform(group.boxes, depths.begin(),
                         [&](const Box& box) { return depth_of(cells, box.cell, axis); });
  std::ranges::sort(depths);
  for (std::size_t i = 1; i < depths.size(); ++i) {
    if (depths[i] - depths[i - 1] > least_gap) cuts.push_back(depths[i]);
  }
  const auto layer_of = [&](int cell) {
    return std::ranges::upper_bound(cuts, depth_of(cells, cell, axis)) - cuts.begin();
  };
  for (const auto& [a, b] : stacked) {
    if (layer_of(a) == layer_of(b)) return {};
  }
  std::vector<CellLayer> layers(cuts.size() + 1, {group.coordinates, {}, group.pitch});
  for (const Box& box : group.boxes) layers[layer_of(box.cell)].boxes.push_back(box);
  return layers;
}

/// Whether the cells lie near one radius, round much of the beam and along it.
bool is_barrel(const Vectors<GeometryCells>& cells, const CellLayer& group) {
  Pair<double> r{infinity, 0}, z{infinity, -infinity}, direction{};
  for (const Box& box : group.boxes) {
    const double own_r = radius_of(cells, box.cell), own_z = std::abs(cells.z[box.cell]);
    r = {std::min(r[0], own_r), std::max(r[1], own_r)};
    z = {std::min(z[0], own_z), std::max(z[1], own_z)};
    direction = {direction[0] + box.centre[0] / own_r, direction[1] + box.centre[1] / own_r};
  }
  const double alignment = std::sqrt(direction[0] * direction[0] + direction[1] * direction[1]) /
                           static_cast<double>(group.boxes.size());
  return r[0] > 0.6 * r[1] && alignment < 0.9 && z[0] < z[1] / 2;
}

std::vector<CellLayer> split_in_depth(const Vectors<GeometryCells>& cells, const CellLayer& group) {
  const std::vector<Pair<int>> stacked = stacked_pairs(cells, group);
  const bool is_flat = group.coordinates == Coordinates::x_y;
  if (is_flat && is_barrel(cells, group)) {
    core::refuse(
        "the cell with id ", cells.id[group.boxes[0].cell], " lies in a barrel, which dx and dy ",
        "do not describe; give dphi and one of deta, dtheta and dz, or give the option reach");
  }
  if (stacked.empty() && !is_flat) return {group};
  std::vector<CellLayer> layers =
      cut_in_depth(cells, group, stacked, is_flat ? Depth::z : Depth::r);
  if (layers.empty() && group.is_projective())
    layers = cut_in_depth(cells, group, stacked, Depth::z);
  if (!layers.empty()) return layers;
  core::refuse("the cells with ids ", cells.id[stacked[0][0]], " and ", cells.id[stacked[0][1]],
               " lie behind one another, but their layers cannot be told from r or z; ",
               "give each layer a number of its own, or give the option reach");
}

/// The plane or the cylinder that holds a whole layer.
std::optional<std::pair<Depth, double>> surface_of(const Vectors<GeometryCells>& cells,
                                                   const CellLayer& layer) {
  const bool is_flat = layer.coordinates == Coordinates::x_y;
  for (const Depth axis :
       is_flat ? std::vector{Depth::z} : std::vector{Depth::r, Depth::absolute_z}) {
    const double first = depth_of(cells, layer.boxes[0].cell, axis);
    const auto is_level = [&](const Box& box) {
      return std::abs(depth_of(cells, box.cell, axis) - first) < layer.pitch / 100;
    };
    if (std::ranges::all_of(layer.boxes, is_level)) return std::pair(axis, first);
  }
  return {};
}

}  // namespace

bool has_two_kinds_of_size(const Vectors<CellSizes>& sizes) {
  return !sizes.dx.empty() && !sizes.dy.empty() && !sizes.dphi.empty();
}

std::vector<CellLayer> layers_of(const Geometry& geometry) {
  std::vector<CellLayer> layers;
  std::vector<std::optional<std::pair<Depth, double>>> surfaces;
  for (const auto& [key, cells] : groups_of(geometry)) {
    CellLayer group{key.second, {}, pitch_of(geometry, cells, key.second)};
    group.boxes.reserve(cells.size());
    for (const int cell : cells) group.boxes.push_back(box_of(geometry, cell, group.coordinates));
    const std::size_t earlier = layers.size();
    for (CellLayer& layer : split_in_depth(geometry.cells, group)) {
      const auto own = surface_of(geometry.cells, layer);
      const auto shares_it = [&](std::size_t i) {
        const auto& other = surfaces[i];
        return own && other && layers[i].coordinates == layer.coordinates &&
               own->first == other->first &&
               std::abs(own->second - other->second) < std::min(layer.pitch, layers[i].pitch) / 100;
      };
      std::size_t i = 0;
      while (i < earlier && !shares_it(i)) ++i;
      if (i < earlier) {
        layers[i].boxes.insert(layers[i].boxes.end(), layer.boxes.begin(), layer.boxes.end());
        continue;
      }
      layers.push_back(std::move(layer));
      surfaces.push_back(own);
      if (layers.size() > most_layers) {
        core::refuse("the cells make more than ", most_layers, " layers; give the option reach");
      }
    }
  }
  return layers;
}

}  // namespace dekko::topo
