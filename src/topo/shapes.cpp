#include "topo/shapes.hpp"

#include <map>

namespace dekko::topo {
namespace {

/// In r and z, where all azimuths fall together, so that even few hits trace the surface.
using Bin = std::pair<int, int>;
using Bins = std::map<Bin, bool>;

struct Spread {
  double in_r, in_z;
};

/// The variances of the occupied bins around one.
Spread spread_around(const Bins& bins, Bin centre, int reach) {
  double n = 0, r = 0, z = 0, rr = 0, zz = 0;
  for (int dr = -reach; dr <= reach; ++dr) {
    const auto end = bins.upper_bound({centre.first + dr, centre.second + reach});
    for (auto bin = bins.lower_bound({centre.first + dr, centre.second - reach}); bin != end;
         ++bin) {
      const double dz = bin->first.second - centre.second;
      n += 1;
      r += dr;
      z += dz;
      rr += dr * dr;
      zz += dz * dz;
    }
  }
  return {(rr - r * r / n) / n, (zz - z * z / n) / n};
}

}  // namespace

std::vector<bool> lie_in_endcaps(const Vectors<GeometryCells>& all, const std::vector<int>& cells,
                                 double pitch) {
  double least_z = infinity, most_z = 0, most_r = 0;
  for (const int cell : cells) {
    least_z = std::min<double>(least_z, std::abs(all.z[cell]));
    most_z = std::max<double>(most_z, std::abs(all.z[cell]));
    most_r = std::max(most_r, radius_of(all, cell));
  }
  const double step = std::max({pitch, most_z / 500, most_r / 500, 1e-9});
  const auto bin_of = [&](int cell) {
    return Bin{static_cast<int>(radius_of(all, cell) / step),
               static_cast<int>(std::abs(all.z[cell]) / step)};
  };
  Bins bins;
  for (const int cell : cells) bins[bin_of(cell)];

  std::size_t thick = 0;
  for (auto& [bin, is_endcap] : bins) {
    is_endcap = bin.second > 2 * bin.first;  // For a bin that is all alone.
    for (const int reach : {4, 12, 36}) {
      const auto [in_r, in_z] = spread_around(bins, bin, reach);
      // A surface may straddle two or three bins.
      if (std::max(in_r, in_z) < 1.5) continue;
      is_endcap = in_r > in_z;
      thick += std::min(in_r, in_z) > std::max(in_r, in_z) / 2 ? 1 : 0;
      break;
    }
  }
  std::vector<bool> answers(cells.size(), least_z > most_z / 4);
  if (2 * thick > bins.size()) return answers;
  for (std::size_t i = 0; i < cells.size(); ++i) answers[i] = bins[bin_of(cells[i])];
  return answers;
}

}  // namespace dekko::topo
