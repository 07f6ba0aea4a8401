#include "run/batch_loop.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "dekko/core/error.hpp"

namespace dekko::run {
namespace {

using testing::ElementsAre;

/// Item i takes `bytes[i]`, and a batch runs only while its items add up to `device_bytes`.
struct FakeJob final : Pipeline {
  explicit FakeJob(std::vector<int> bytes) : bytes(std::move(bytes)) {}

  std::string name() const override { return "fake"; }
  std::string description() const override { return {}; }
  std::vector<Option> options() override { return {}; }
  Plan plan() override { return {{0, std::ssize(bytes)}}; }
  std::int64_t item_bytes(std::int64_t item) override { return bytes[item]; }
  Origin origin_of(std::int64_t item) const override {
    if (item < second_file) return {"in.h5", {0, second_file}};
    return {"more.h5", {second_file, 1000}};
  }

  Arrays read(ItemRange items) override {
    if (items.first == unreadable) throw InputError("bad event");
    return {};
  }
  void load(const Arrays& /*in*/, ItemRange items) override { loaded = items; }
  void run() override {
    const auto first = bytes.begin() + loaded.first;
    if (std::accumulate(first, first + loaded.count, 0) > device_bytes) {
      ++overruns;
      throw MemoryLimitError("is too large");
    }
  }
  Arrays collect() override { return {}; }
  void report(Notes& /*notes*/) override {}

  void run_with(BatchLimits limits) {
    const Plan whole = plan();
    Batches batches(*this, limits, whole.items);
    LoopTimes times;
    run_batches(
        {*this, whole, times}, [&] { return batches.next(); },
        [&](ItemRange items, const Arrays&) {
          if (items.first == unwritable) throw std::runtime_error("disk full");
          merged.emplace_back(items.first, items.count);
        });
  }

  std::vector<int> bytes;
  int device_bytes = 1000;
  int second_file = 1000;
  int overruns = 0;
  int unreadable = -1;
  int unwritable = -1;
  ItemRange loaded;
  std::vector<std::pair<int, int>> merged;
};

TEST(BatchLoop, EndsABatchWithItsFileAndCountsItemsWithinIt) {
  FakeJob job({1, 1, 1, 1, 7});
  job.second_file = 3;
  job.run_with({100, 100});
  EXPECT_THAT(job.merged, ElementsAre(std::pair(0, 3), std::pair(3, 2)));
  job.device_bytes = 5;
  EXPECT_THAT(
      [&] {
        job.run_with({100, 100});
      },
      testing::ThrowsMessage<MemoryLimitError>(testing::StrEq("more.h5: event 1 is too large")));
}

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
}  // namespace dekko::run
