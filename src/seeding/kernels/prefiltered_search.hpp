/// The search of middles with few pairs, which is most of them under tight cuts.
#pragma once

#include "seeding/kernels/search.hpp"

namespace dekko::seeding {

/// Searches the middles of the sector, except those that it lists in `crowded` and counts in
/// `status->crowded`.
void search_prefiltered(const ExecutionSpace& exec, const GridView& grid, const Cuts& cuts,
                        const Pools& pools, PhiSector sector, Span<int> crowded,
                        Span<Status> status);

}  // namespace dekko::seeding
