#pragma once

#include "topo/prepare.hpp"

namespace dekko::topo {

/// Fills the lists of links that the options need, for a valid geometry.
void select_links(const Geometry& geometry, const ClusterOptions& options, Prepared& out);

}  // namespace dekko::topo
