/// A segment's covariance as a matrix, in either basis.
#pragma once

#include <array>
#include <cstdint>

#include "dekko/muon/columns.hpp"

namespace dekko::muon {

using Covariance = std::array<std::array<double, 5>, 5>;

/// Of y0, tan_beta, x0, tan_alpha and t0. Throws std::out_of_range for a row that does not exist.
Covariance slope_covariance(const HostTable<Segments>& segments, std::int64_t row);

/// Of y0, theta, x0, phi and t0, as ACTS orders them. The angles are singular for a track along z,
/// and their entries are then NaN.
Covariance angle_covariance(const HostTable<Segments>& segments, std::int64_t row);

}  // namespace dekko::muon
