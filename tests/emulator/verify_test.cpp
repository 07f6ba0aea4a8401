// The branches for GPUs, run on the emulator.
#include "verify/verify.hpp"

#include <gmock/gmock.h>

#include "kernel/team.hpp"

namespace dekko {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

struct Area {
  const char* name;
  std::vector<verify::Job> (*jobs)();
};

class Emulated : public testing::TestWithParam<Area> {};

TEST_P(Emulated, GivesTheListedBitsForwards) {
  emulator::device = {};
  EXPECT_EQ(verify::compare(GetParam().jobs()).difference, "");
}

TEST_P(Emulated, GivesThemBackwardsOnALargerGpu) {
  emulator::device = {.properties = {.multiProcessorCount = 4}, .backwards = true};
  EXPECT_EQ(verify::compare(GetParam().jobs()).difference, "");
}

void PrintTo(const Area& area, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << area.name;
}

INSTANTIATE_TEST_SUITE_P(Area, Emulated,
                         testing::Values(Area{"seeding", verify::seeding_jobs},
                                         Area{"topo", verify::topo_jobs},
                                         Area{"sensor", verify::sensor_jobs},
                                         Area{"bragg", verify::bragg_jobs},
                                         Area{"muon", verify::muon_jobs}));

/// There its batches count as small, and their large clusters get teams.
TEST(Emulator, GivesClusteringsBitsOnAVeryLargeGpu) {
  emulator::device = {.properties = {.multiProcessorCount = 128}};
  EXPECT_EQ(verify::compare(verify::topo_jobs()).difference, "");
}

TEST(Emulator, AGpuOfAnotherWaveWidthIsRefused) {
  emulator::device = {.properties = {.warpSize = 96 - kernel::wave_width}};
  EXPECT_THAT(verify::compare(verify::sensor_jobs()).difference,
              HasSubstr("lanes, but Kokkos was built for " + std::to_string(kernel::wave_width)));
}

TEST(Emulator, ReportsLanesThatDoNotMeet) {
  emulator::device = {};
  const auto complains = [](const char* words, const auto& body) {
    EXPECT_THAT([&] { kernel::launch_teams<128>("kernel", ExecutionSpace(), 1, body); },
                ThrowsMessage<std::logic_error>(HasSubstr(words)));
  };
  complains("kernel: a ballot", [](int, const kernel::Team&) {
    if (kernel::lane_index() != 5) kernel::ballot(true);
  });
  complains("kernel: a shuffle", [](int, const kernel::Team&) {
    if (kernel::lane_index() != 5) kernel::broadcast(1, 5);
  });
  complains("kernel: a shuffle in a divergent wave",
            [](int, const kernel::Team&) { kernel::once([] { kernel::broadcast(1, 0); }); });
  complains("kernel: a barrier", [](int, const kernel::Team& team) {
    if (!team.leads()) team.barrier();
  });
}

}  // namespace
}  // namespace dekko
