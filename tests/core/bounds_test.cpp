// Overruns that stay inside one allocation, where the address sanitizer sees nothing.
#include <gtest/gtest.h>

#include "kernel/scratch.hpp"

namespace dekko::kernel {
namespace {

constexpr int array_size = 4 * wave_width;

enum class Access {
  scalar,
  load,
  load_whole,
  gather,
  scatter,
  store_front,
  compaction,
  part_of_an_array,
  local_words,
  wave_scratch,
};

/// Makes one access whose highest element is `last`, in an array of `array_size`.
struct Reach {
  Access access;
  Span<int> values;
  WaveScratch<2 * array_size> scratch;
  int last;

  DEKKO_INLINE void operator()(int wave) const {
    LocalWords<array_size> local;
    const int first = last - (wave_width - 1);
    const Ints index = first + lane_index();
    const Mask lane_0 = lane_index() == 0;
    if (access == Access::scalar) values[last] = 0;
    if (access == Access::load) load(values + last, lane_0);
    if (access == Access::load_whole) load_whole(values + first);
    if (access == Access::gather) gather(values, index);
    if (access == Access::scatter) scatter(values, index, index, all_lanes());
    if (access == Access::store_front) store_front(values + last, index, lane_0);
    if (access == Access::compaction) Compaction(lane_0).store(values + last, index);
    if (access == Access::part_of_an_array) subspan(values, 0, array_size - 8)[last - 8] = 0;
    if (access == Access::local_words) store_whole(local.span() + first, index);
    if (access == Access::wave_scratch) store_whole(scratch.of(wave, array_size) + first, index);
  }
};

void reach(Access access, int last) {
  const ExecutionSpace exec;
  Workspace workspace(1 << 20);
  Buffer<int> values(workspace, "values"), words(workspace, "words");
  fill("clear", exec, values.reserve(exec, 10 * array_size), 10 * array_size, 0);
  const auto scratch = WaveScratch<2 * array_size>::reserve(exec, words, 2 * array_size, 1);
  launch_waves("reach", exec, 1, Reach{access, values.reserve(exec, array_size), scratch, last});
  exec.fence();
}

class BoundsDeathTest : public testing::TestWithParam<Access> {};

TEST_P(BoundsDeathTest, AnOverrunInsideTheWorkspaceStopsTheProgram) {
  if (!checks_bounds) GTEST_SKIP() << "this build does not check bounds";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  reach(GetParam(), array_size - 1);
  EXPECT_DEATH(reach(GetParam(), array_size), "out of bounds");
  EXPECT_DEATH(reach(GetParam(), -1), "out of bounds");
}

void PrintTo(Access access, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << static_cast<int>(access);
}

INSTANTIATE_TEST_SUITE_P(Each, BoundsDeathTest,
                         testing::Values(Access::scalar, Access::load, Access::load_whole,
                                         Access::gather, Access::scatter, Access::store_front,
                                         Access::compaction, Access::part_of_an_array,
                                         Access::local_words, Access::wave_scratch));

}  // namespace
}  // namespace dekko::kernel
