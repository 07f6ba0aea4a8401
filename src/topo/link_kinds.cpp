#include "topo/link_kinds.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace dekko::topo {
namespace {

bool lacks_kind(int bits) { return (bits & 0xFFF) == 0; }

double distance_from_origin(const Vectors<GeometryCells>& cells, std::int64_t cell) {
  const auto square = [](double x) { return x * x; };
  return std::sqrt(square(cells.x[cell]) + square(cells.y[cell]) + square(cells.z[cell]));
}

/// f(row, from, to) for each link.
template <class F>
void for_each_link(const HostTable<Links>& links, const F& f) {
  for (int from = 0; from < links.events(); ++from) {
    for (std::int64_t row = links.offsets[from]; row < links.offsets[from + 1]; ++row) {
      f(row, from, links.cell[row]);
    }
  }
}

}  // namespace

std::vector<std::uint16_t> completed_kinds(const Geometry& geometry) {
  const HostTable<Links>& links = geometry.links;
  const std::vector<std::int32_t>& sampling = geometry.cells.sampling;
  // No detector has corners alone, so such a column is a filler too.
  const bool has_none = std::all_of(links.kind.begin(), links.kind.end(),
                                    [](int bits) { return bits == kind::corner; });
  if (!has_none && std::none_of(links.kind.begin(), links.kind.end(), lacks_kind)) return {};

  // All links between two samplings decide together which is the deeper, as a large cell's centre
  // may lie to the side. The key is (lower, higher), and the sum is positive if the higher is.
  std::map<std::pair<int, int>, double> depths;
  for_each_link(links, [&](std::int64_t /*row*/, int from, int to) {
    if (sampling[from] == sampling[to]) return;
    const double outward =
        distance_from_origin(geometry.cells, to) - distance_from_origin(geometry.cells, from);
    depths[std::minmax(sampling[from], sampling[to])] +=
        sampling[from] < sampling[to] ? outward : -outward;
  });
  const auto kind_between = [&](int from, int to) {
    if (from == to) return kind::corner;
    const bool deeper = (depths[std::minmax(from, to)] >= 0) == (from < to);
    if (geometry.samplings[from].calorimeter == geometry.samplings[to].calorimeter) {
      return deeper ? kind::next_sampling : kind::previous_sampling;
    }
    return deeper ? kind::next_calorimeter : kind::previous_calorimeter;
  };
  std::vector<std::uint16_t> kinds(links.cell.size());
  for_each_link(links, [&](std::int64_t row, int from, int to) {
    kinds[row] = has_none || lacks_kind(links.kind[row])
                     ? static_cast<std::uint16_t>(kind_between(sampling[from], sampling[to]))
                     : links.kind[row];
  });
  return kinds;
}

}  // namespace dekko::topo
