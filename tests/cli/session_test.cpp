// A program of its own, as the session initializes Kokkos.
#include <gmock/gmock.h>

#include "cli/kokkos_session.hpp"
#include "kernel/kokkos_compat.hpp"
#include "run/device.hpp"
#include "support/kokkos_watch.hpp"

namespace dekko::cli {
namespace {

TEST(KokkosSession, TimesStagesWithoutFencingGlobally) {
  const KokkosSession session({}, std::nullopt);
  run::start_device();
  run::StageTimes times;
  const test::KokkosActivity activity = test::watch_kokkos([&] {
    { const kernel::ScopedRegion region("dekko::test::before"); }
    const StageTimer timer(times);
    const kernel::ScopedRegion region("dekko::test::timed");
  });
  EXPECT_THAT(times, testing::ElementsAre(testing::Key("timed")));
  if (!kernel::kokkos_reports_fences) GTEST_SKIP() << "this Kokkos does not report fences";
  EXPECT_THAT(activity.global_fences, testing::IsEmpty());
}

}  // namespace
}  // namespace dekko::cli
