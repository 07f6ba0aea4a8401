// A GPU groups seeds before it knows their number, in the room that earlier batches have left.
#include <gtest/gtest.h>

#include "dekko/seeding/seed_finder.hpp"
#include "dekko/seeding/simulate.hpp"
#include "emulator/emulator.hpp"

namespace dekko::seeding {
namespace {

HostTable<Seeds> seeds_of(SeedFinder& finder, const HostTable<SpacePoints>& input) {
  const ExecutionSpace exec;
  Table<SpacePoints> points;
  points.upload(exec, input);
  Table<Seeds> seeds;
  finder.run(exec, points, seeds);
  return seeds.download(exec);
}

TEST(Emulator, AWarmSeedFinderGivesTheSeedsOfANewOne) {
  emulator::device = {};
  SeedFinder warm{SeedOptions{}};
  for (const int events : {1, 1, 3, 2}) {
    const HostTable<SpacePoints> points = simulate({.pile_up = 1}, events, events).points;
    SeedFinder fresh{SeedOptions{}};
    const HostTable<Seeds> expected = seeds_of(fresh, points), found = seeds_of(warm, points);
    ASSERT_GT(expected.rows(), 0);
    EXPECT_EQ(found.offsets, expected.offsets);
    EXPECT_EQ(found.bottom, expected.bottom);
    EXPECT_EQ(found.middle, expected.middle);
    EXPECT_EQ(found.top, expected.top);
  }
}

}  // namespace
}  // namespace dekko::seeding
