/// Seeding as plainly as it can be written: one middle after another, every pair of points, and the
/// standard library's heap. It shares no arithmetic with the kernels.
#pragma once

#include <cstdint>
#include <vector>

#include "dekko/seeding/columns.hpp"
#include "dekko/seeding/options.hpp"

namespace dekko::test {

struct OracleSeed {
  int bottom, middle, top;
  float weight, z_vertex;

  bool operator==(const OracleSeed&) const = default;
};

struct OracleResult {
  std::vector<OracleSeed> seeds;     ///< In output order.
  std::vector<OracleSeed> triplets;  ///< All, before selection.
  std::vector<bool> accepted;
  std::int64_t middles = 0;
  std::int64_t doublets = 0;
};

OracleResult seed_naively(const seeding::SeedOptions& options,
                          const HostTable<seeding::SpacePoints>& points, std::int64_t event);

}  // namespace dekko::test
