/// The memory and the threads that reading and writing use.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <random>
#include <stdexcept>
#include <thread>

#include "core/host_threads.hpp"
#include "core/staging_pool.hpp"

namespace dekko::test {
namespace {

constexpr std::size_t mib = 1 << 20;

int uses_of(const std::shared_ptr<std::byte>& memory) {
  return core::staging_block_of(memory)->uses;
}

TEST(Staging, ServesTheNextBatchDuringARunAndNotAfterIt) {
  {
    const core::StagingReuse run;
    EXPECT_EQ(uses_of(staging_memory(4 * mib)), 1);
    EXPECT_EQ(uses_of(staging_memory(4 * mib + 1000)), 2);
    EXPECT_EQ(uses_of(staging_memory(mib / 2)), 1) << "a small array must not hold a large block";
  }
  EXPECT_EQ(uses_of(staging_memory(4 * mib)), 1);
}

TEST(Staging, ReleasesThePagesOfBlocksThatNoLongerFit) {
  const core::StagingReuse run;
  std::vector<std::weak_ptr<void>> locks;
  for (std::size_t bytes = mib; bytes < 200 * mib; bytes += bytes / 2) {
    const std::shared_ptr<std::byte> memory = staging_memory(bytes);
    locks.push_back(core::staging_block_of(memory)->page_lock = std::make_shared<int>());
  }
  locks.pop_back();
  for (const std::weak_ptr<void>& lock : locks) EXPECT_TRUE(lock.expired());
}

TEST(Staging, NeverGivesOutWhatAnotherThreadHolds) {
  const core::StagingReuse run;
  core::on_threads(4, 4, [](std::int64_t thread) {
    std::mt19937 random(thread);
    std::vector<Staged<std::int64_t>> held(3);
    for (int round = 0; round < 200; ++round) {
      Staged<std::int64_t>& column = held[random() % held.size()];
      EXPECT_EQ(std::count(column.begin(), column.end(), thread), std::ssize(column));
      column = Staged<std::int64_t>(random() % 100000);
      std::fill(column.begin(), column.end(), thread);
    }
  });
}

TEST(HostThreads, NestedLoopsVisitEachItemOnce) {
  std::vector<std::atomic<int>> visits(std::size_t{30} * 40);
  core::on_threads(30, 5, [&](std::int64_t i) {
    core::on_threads(40, 3, [&](std::int64_t j) { ++visits[40 * i + j]; });
  });
  for (const std::atomic<int>& count : visits) EXPECT_EQ(count, 1);
}

TEST(HostThreads, PassOnTheErrorOfTheLowestItem) {
  std::latch all_started(4);
  try {
    core::on_threads(4, 4, [&](std::int64_t i) {
      all_started.arrive_and_wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(10 - 3 * i));
      if (i > 0) throw std::runtime_error(std::to_string(i));
    });
    FAIL();
  } catch (const std::runtime_error& error) {
    EXPECT_STREQ(error.what(), "1");
  }
}

TEST(HostThreads, WorkInAForkedProcess) {
  const auto meet = [] {
    std::latch both(2);
    core::on_threads(2, 2, [&](std::int64_t /*i*/) { both.arrive_and_wait(); });
  };
  meet();
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    meet();
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace dekko::test
