/// A cell's eta and phi, and how they go with its position.
#pragma once

#include "core/special_functions.hpp"
#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

/// Stands for the infinite eta of the beam axis, so that et there is small but never 0.
inline constexpr double max_eta = 20;

/// 0 at the origin.
DEKKO_INLINE double pseudorapidity(double x, double y, double z) {
  if (z == 0) return 0;
  const double r = core::max(core::sqrt(x * x + y * y), 1e-9 * core::abs(z));
  return core::clamp(core::asinh(z / r), -max_eta, +max_eta);
}

/// Whether the beam axis passes through the cell or beside it, so that no eta and phi describe it.
/// The links must be sound.
bool is_near_axis(const Geometry& geometry, std::int64_t cell);

/// Throws InputError for an eta or a phi that contradicts its cell's position.
void check_angles(const Geometry& geometry);

}  // namespace dekko::topo
