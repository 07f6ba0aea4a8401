/// The one loop of all subcommands. While the device works on a batch, one thread reads the next
/// and another writes the last.
#pragma once

#include <functional>
#include <optional>

#include "cli/job.hpp"
#include "cli/stage_times.hpp"

namespace dekko::cli {

struct BatchLimits {
  std::int64_t bytes;
  std::int64_t items;
};

/// Cuts a job into batches. They follow from the input and the limits alone, so that processes
/// sharing a job agree on them without a word.
class BatchPlan {
 public:
  BatchPlan(Job& job, BatchLimits limits, std::int64_t first_item = 0)
      : job_(job), limits_(limits), planned_(first_item) {}

  /// The first item of the next batch.
  std::int64_t planned() const { return planned_; }

  /// A job without items has one empty batch, which gives the output its tables.
  std::optional<ItemRange> next();

 private:
  Job& job_;
  BatchLimits limits_;
  std::int64_t planned_;
  bool started_ = false;
};

/// Seconds. Reading and writing overlap with the rest.
struct LoopTimes {
  double read = 0;
  double upload = 0;
  double run = 0;
  double download = 0;
  double write = 0;
};

/// Called on the reading thread.
using NextBatch = std::function<std::optional<ItemRange>()>;
/// Called on the writing thread, in the order of `NextBatch`; a halved batch comes in parts.
using StoreBatch = std::function<void(ItemRange, std::unique_ptr<Batch>)>;

/// `input_name` stands in the message for an item that does not fit the memory by itself.
LoopTimes run_batches(Job& job, const NextBatch& next, const std::string& input_name,
                      const StoreBatch& store);

}  // namespace dekko::cli
