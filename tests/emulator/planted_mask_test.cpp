// Built with a copy of lanes/gpu/wave.hpp in which LaneBits has 32 bits on a wave of 64 lanes.
#include <gtest/gtest.h>

#include "kernel/lanes.hpp"
#include "verify/verify.hpp"

namespace dekko {
namespace {

TEST(Emulator, CatchesAMaskOf32Bits) {
  ASSERT_EQ(kernel::wave_width, 64);
  ASSERT_EQ(sizeof(kernel::LaneBits), 4U);
  // On a smaller GPU, rounds go step by step, and the fault would leave counts unset.
  emulator::device = {.properties = {.multiProcessorCount = 4}};
  const std::string difference = verify::compare(verify::muon_jobs()).difference;
  EXPECT_NE(difference.find("has the hash"), std::string::npos) << difference;
}

}  // namespace
}  // namespace dekko
