#pragma once

#include <cstdint>
#include <string>

#include "dekko/seeding/columns.hpp"
#include "dekko/seeding/options.hpp"

namespace dekko::seeding {

/// Three points of one event, by their index in it.
struct TripletIndices {
  std::int64_t event;
  std::int64_t bottom;
  std::int64_t middle;
  std::int64_t top;
};

/// One sentence: that the triplet is a seed, or the first cut that removes it, with the values
/// compared. `seeds` is what SeedFinder gave for these options and points. Runs on the host.
/// Throws InputError if an index is out of range.
std::string explain(const SeedOptions& options, const HostTable<SpacePoints>& points,
                    const HostTable<Seeds>& seeds, const TripletIndices& triplet);

}  // namespace dekko::seeding
