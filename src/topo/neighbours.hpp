/// Links from the cells' places. Each has its reverse. Both throw MemoryLimitError if there would
/// be more than `most_links`.
#pragma once

#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

/// The links get no kinds.
HostTable<Links> links_within_reach(const Vectors<GeometryCells>& cells, double reach,
                                    std::int64_t most_links);
HostTable<Links> links_from_sizes(const Geometry& geometry, double gap, std::int64_t most_links);

}  // namespace dekko::topo
