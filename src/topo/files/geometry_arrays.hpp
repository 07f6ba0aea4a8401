#pragma once

#include "dekko/core/arrays.hpp"
#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

// clang-format off
#define DEKKO_SPLIT_ROLE_COLUMNS(COLUMN) \
  COLUMN(std::uint8_t, split_role, optional, "", "0 none, 1 primary, 2 secondary; by default 1")

#define DEKKO_SURVEY_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, hits, required, "", "The cells are only those of this many hits")
// clang-format on
DEKKO_DECLARE_COLUMNS(SplitRoles, "geometry/samplings", one_per_event, DEKKO_SPLIT_ROLE_COLUMNS);
DEKKO_DECLARE_COLUMNS(SurveySize, "geometry/survey", one_per_event, DEKKO_SURVEY_COLUMNS);

/// Throws InputError unless the columns agree. By default all are primary, and of one calorimeter.
std::vector<Sampling> samplings_of(const std::vector<std::string>& names,
                                   const std::optional<std::vector<std::string>>& calorimeters,
                                   const std::optional<std::vector<std::uint8_t>>& roles);

/// The tables that explicit cells and a grid have alike.
Arrays layout_arrays(const std::vector<Sampling>& samplings, const Vectors<Front>& front);
Arrays geometry_arrays(Geometry geometry);

}  // namespace dekko::topo
