// Kokkos's rule for launching a team, applied to each kernel that the emulator sees.
#include <gtest/gtest.h>

#include <set>

#include "emulator/emulator.hpp"
#include "verify/verify.hpp"

namespace dekko {
namespace {

/// One multiprocessor's limits, from NVIDIA's table of compute capabilities.
struct Card {
  const char* name;
  int capability;
  int on_chip_kib;
  int threads;
  int blocks;
};

const std::vector<Card> cards{{"P100", 60, 64, 2048, 32},   {"V100", 70, 96, 2048, 32},
                              {"T4", 75, 64, 1024, 16},     {"A100", 80, 164, 2048, 32},
                              {"A40", 86, 100, 1536, 16},   {"Orin", 87, 164, 1536, 16},
                              {"L40", 89, 100, 1536, 24},   {"H100", 90, 228, 2048, 32},
                              {"B200", 100, 228, 2048, 32}, {"RTX 5090", 120, 100, 1536, 24}};

/// How many teams the card holds, if the compiler takes all the registers that the bounds allow.
int resident_teams(const Card& card, kernel::Bounds bounds, int threads, int bytes) {
  constexpr int registers = 65536;
  // Registers go to whole groups of four warps, and to each thread in eights.
  const int bound_threads = (bounds.threads * std::max(bounds.minimum, 1) + 127) / 128 * 128;
  const int per_thread = std::min(registers / bound_threads / 8 * 8, 256);
  const int reserved = card.capability >= 80 ? 1024 : 0;
  if (bytes > 48 * 1024) return 0;
  return std::min({registers / per_thread / 128 * 128 / threads, card.threads / threads,
                   card.blocks, card.on_chip_kib * 1024 / std::max(bytes + reserved, 1)});
}

bool kokkos_launches(const Card& card, kernel::Bounds bounds, int threads, int bytes) {
  return threads <= bounds.threads &&
         resident_teams(card, bounds, threads, bytes) >= std::max(bounds.minimum, 1);
}

TEST(Cards, TheRuleRefusesAMinimumOfTeamsThatDoesNotFit) {
  for (const Card& card : cards) {
    EXPECT_EQ(kokkos_launches(card, {128, 6}, 128, 36864), card.on_chip_kib == 228) << card.name;
  }
}

/// A build for one architecture may be run on any later card, and should fill its own.
void check(const emulator::Kernel& kernel, const Card& built_for) {
  SCOPED_TRACE(kernel.label + ", built for " + built_for.name);
  const kernel::Multiprocessor unit = kernel::nvidia_multiprocessor(built_for.capability);
  const kernel::Bounds bounds = kernel.wanted ? cuda_bounds(unit, *kernel.wanted) : kernel.bounds;
  const int threads = kernel.wanted ? unit.team_threads() : kernel.threads;
  const int bytes = kernel.on_chip_bytes * threads / kernel.threads;
  for (const Card& card : cards) {
    EXPECT_TRUE(kokkos_launches(card, bounds, threads, bytes)) << "on " << card.name;
  }
  if (!kernel.wanted || kernel.wanted->threads == 0) return;
  EXPECT_LE(bytes, threads / 32 * kernel.wanted->on_chip_words * 4) << "it understates its bytes";
  const int teams = teams_per_unit(unit, 32, *kernel.wanted);
  EXPECT_GE(resident_teams(built_for, bounds, threads, bytes), teams);
  EXPECT_GE(teams * threads, 128) << "a warp scheduler has no warp";
}

TEST(Cards, EveryKernelLaunchesOnEveryCard) {
  emulator::device = {};
  ASSERT_EQ(verify::compare(verify::all_jobs()).difference, "");
  std::set<std::string> on_chip;
  for (const emulator::Kernel& kernel : emulator::device.launches) {
    for (const Card& card : cards) check(kernel, card);
    if (kernel.on_chip_bytes > 0) on_chip.insert(kernel.label);
  }
  for (const char* label :
       {"seed::prefilter", "cluster::moments", "sensor::chain", "integrate::fit"}) {
    EXPECT_TRUE(on_chip.contains(std::string("dekko::") + label)) << label;
  }
}

TEST(Cards, HipIsAskedForNoMoreWavesThanItsMemoryHolds) {
  for (const int lanes : {32, 64}) {
    for (int words = 0; words <= 3072; words += 128) {
      const kernel::Bounds bounds = hip_bounds(kernel::amd_compute_unit, lanes, {1024, words});
      EXPECT_LE(4 * bounds.minimum * words * 4, 64 * 1024);
      EXPECT_LE(4 * bounds.minimum * lanes, 1024);
    }
  }
}

}  // namespace
}  // namespace dekko
