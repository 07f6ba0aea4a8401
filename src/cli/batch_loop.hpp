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
/// sharing a job would agree on them without a word.
class BatchPlan {
 public:
  BatchPlan(Job& job, BatchLimits limits) : job_(job), limits_(limits) {}

  /// A job without items has one empty batch, which gives the output its tables.
  std::optional<ItemRange> next();

 private:
  Job& job_;
  BatchLimits limits_;
  std::int64_t planned_ = 0;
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

/// Runs all batches and the job's finish step. `on_progress` gets the number of items done.
/// `input_name` stands in the message for an item that does not fit the memory by itself.
LoopTimes run_batches(Job& job, BatchLimits limits, const std::string& input_name,
                      io::Hdf5Writer& output, const std::function<void(std::int64_t)>& on_progress);

}  // namespace dekko::cli
