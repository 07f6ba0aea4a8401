/// The rules of docs/topo-method.md at their plainest, as an oracle: whole sweeps over all links.
#pragma once

#include <map>
#include <vector>

#include "dekko/topo/columns.hpp"
#include "dekko/topo/geometry.hpp"
#include "dekko/topo/options.hpp"

namespace dekko::topo::oracle {

struct Cluster {
  int seed = 0;
  std::map<int, double> weights;  ///< By cell.
};

/// One event's clusters, by lead cell. `cells` names its cells by index, and has all columns but
/// id. The noise is single Gaussian, and there is no time cut.
std::map<int, Cluster> cluster(const Geometry& geometry, const ClusterOptions& options,
                               const HostTable<Cells>& cells, int number);

}  // namespace dekko::topo::oracle
