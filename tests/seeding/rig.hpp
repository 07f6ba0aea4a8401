/// A finder with its tables, and its comparison with the oracle.
#pragma once

#include <gtest/gtest.h>

#include "dekko/seeding/seed_finder.hpp"
#include "oracle.hpp"

namespace dekko::test {

// NOLINTNEXTLINE(readability-identifier-naming): GoogleTest looks this name up.
inline void PrintTo(const OracleSeed& s, std::ostream* out) {
  *out << s.bottom << "-" << s.middle << "-" << s.top << " " << s.weight;
}

struct Rig {
  explicit Rig(const seeding::SeedOptions& options, std::int64_t limit = unlimited_memory)
      : finder(options, limit) {}

  HostTable<seeding::Seeds> run(const HostTable<seeding::SpacePoints>& host) {
    points.upload(exec, host);
    finder.run(exec, points, seeds, funnel);
    return seeds.download(exec);
  }

  HostTable<seeding::Quality> measure(const HostTable<seeding::Particles>& host) {
    Table<seeding::Particles> particles;
    Table<seeding::Quality> quality;
    particles.upload(exec, host);
    finder.measure_quality(exec, points, particles, seeds, quality);
    return quality.download(exec);
  }

  ExecutionSpace exec;
  seeding::SeedFinder finder;
  Table<seeding::SpacePoints> points;
  Table<seeding::Seeds> seeds;
  Table<seeding::Funnel> funnel;
};

inline std::vector<OracleSeed> seeds_of(const HostTable<seeding::Seeds>& t, std::int64_t event) {
  std::vector<OracleSeed> seeds;
  for (std::int64_t i = t.offsets[event]; i < t.offsets[event + 1]; ++i) {
    seeds.push_back({t.bottom[i], t.middle[i], t.top[i], t.weight[i], t.z_vertex[i]});
  }
  return seeds;
}

/// Returns the number of seeds.
inline std::int64_t expect_oracle(const seeding::SeedOptions& options,
                                  const HostTable<seeding::SpacePoints>& points,
                                  std::int64_t limit = unlimited_memory) {
  Rig rig(options, limit);
  const HostTable<seeding::Seeds> seeds = rig.run(points);
  const HostTable<seeding::Funnel> funnel = rig.funnel.download(rig.exec);
  for (std::int64_t event = 0; event < points.events(); ++event) {
    const OracleResult want = seed_naively(options, points, event);
    EXPECT_EQ(seeds_of(seeds, event), want.seeds);
    EXPECT_EQ(funnel.n_points[event], std::ssize(want.accepted));
    EXPECT_EQ(funnel.n_accepted[event],
              std::count(want.accepted.begin(), want.accepted.end(), true));
    EXPECT_EQ(funnel.n_middles[event], want.middles);
    EXPECT_EQ(funnel.n_doublets[event], want.doublets);
    EXPECT_EQ(funnel.n_triplets[event], std::ssize(want.triplets));
  }
  return seeds.rows();
}

}  // namespace dekko::test
