#include "cli/batch_loop.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "dekko/core/error.hpp"

namespace dekko::cli {
namespace {

using testing::ElementsAre;

/// Item i takes `bytes[i]`, and a batch runs only while its items add up to `device_bytes`.
struct FakeJob final : Job {
  struct FakeBatch final : Batch {
    FakeBatch(FakeJob& job, ItemRange range) : job(job), range(range) {}

    void read() override {
      if (range.first == job.unreadable) throw InputError("bad event");
    }
    void list_results(Archive& /*archive*/) override {}
    void run() override {
      const auto first = job.bytes.begin() + range.first;
      if (std::accumulate(first, first + range.count, 0) > job.device_bytes) {
        ++job.overruns;
        throw MemoryLimitError("is too large");
      }
    }
    void write(io::Hdf5Writer& /*output*/) const override {
      if (range.first == job.unwritable) throw std::runtime_error("disk full");
    }
    void merge() override { job.merged.emplace_back(range.first, range.count); }

    FakeJob& job;
    ItemRange range;
  };

  explicit FakeJob(std::vector<int> bytes) : bytes(std::move(bytes)) {}

  std::int64_t items() const override { return std::ssize(bytes); }
  std::int64_t item_bytes(std::int64_t item) override { return bytes[item]; }
  std::unique_ptr<Batch> batch(ItemRange range) override {
    return std::make_unique<FakeBatch>(*this, range);
  }
  std::string summary() const override { return {}; }

  void run_with(BatchLimits limits) {
    io::Hdf5Writer output(testing::TempDir() + "batch_loop_test.h5");
    BatchPlan plan(*this, limits);
    run_batches(
        *this, [&] { return plan.next(); }, "in.h5",
        [&](ItemRange, std::unique_ptr<Batch> batch) {
          batch->write(output);
          batch->merge();
        });
  }

  std::vector<int> bytes;
  int device_bytes = 1000;
  int overruns = 0;
  int unreadable = -1;
  int unwritable = -1;
  std::vector<std::pair<int, int>> merged;
};

TEST(BatchLoop, KeepsToBothLimitsAndMergesInOrder) {
  FakeJob job({1, 1, 1, 1, 9, 50, 5, 5});
  job.run_with({10, 3});
  EXPECT_THAT(job.merged,
              ElementsAre(std::pair(0, 3), std::pair(3, 2), std::pair(5, 1), std::pair(6, 2)));
}

TEST(BatchLoop, GivesAnEmptyJobOneBatch) {
  FakeJob job({});
  job.run_with({10, 3});
  EXPECT_THAT(job.merged, ElementsAre(std::pair(0, 0)));
}

TEST(BatchLoop, HalvesBatchesThatDoNotFit) {
  FakeJob job({1, 1, 4, 4, 1, 1});
  job.device_bytes = 5;
  job.run_with({100, 4});
  EXPECT_THAT(job.merged, ElementsAre(std::pair(0, 2), std::pair(2, 1), std::pair(3, 1),
                                      std::pair(4, 1), std::pair(5, 1)));
}

TEST(BatchLoop, RemembersWhatFits) {
  FakeJob job(std::vector(640, 1));
  job.device_bytes = 5;
  job.run_with({1000, 32});
  // Three halvings at first, and then one try of twice the size for every 16 batches.
  EXPECT_THAT(job.merged, testing::SizeIs(160));
  EXPECT_LE(job.overruns, 3 + 160 / 16);
}

TEST(BatchLoop, GrowsAgainAfterALargeItem) {
  FakeJob job(std::vector(400, 1));
  job.bytes[0] = job.device_bytes;
  job.run_with({10000, 8});
  EXPECT_EQ(job.merged.front(), std::pair(0, 1));
  EXPECT_EQ(job.merged.back(), std::pair(392, 8));
}

TEST(BatchLoop, NamesAnItemThatDoesNotFitAlone) {
  FakeJob job({1, 1, 7, 1});
  job.device_bytes = 5;
  EXPECT_THAT(
      [&] {
        job.run_with({100, 4});
      },
      testing::ThrowsMessage<MemoryLimitError>(testing::StrEq("in.h5: event 2 is too large")));
}

TEST(BatchLoop, PassesOnErrorsOfTheOtherThreads) {
  for (int item = 0; item < 3; ++item) {
    FakeJob reading({1, 1, 1}), writing({1, 1, 1});
    reading.unreadable = writing.unwritable = item;
    EXPECT_THROW(reading.run_with({1, 1}), InputError);
    EXPECT_THROW(writing.run_with({1, 1}), std::runtime_error);
  }
}

}  // namespace
}  // namespace dekko::cli
