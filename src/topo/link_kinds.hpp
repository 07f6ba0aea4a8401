/// Kinds for the links that a geometry gives none.
#pragma once

#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

/// The kind of every link, or nothing if the geometry's own column serves as it is.
std::vector<std::uint16_t> completed_kinds(const Geometry& geometry);

}  // namespace dekko::topo
