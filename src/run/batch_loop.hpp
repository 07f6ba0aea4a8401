/// The one loop of all pipelines. While the device works on a batch, one thread reads the next and
/// another writes the last.
#pragma once

#include <functional>
#include <optional>

#include "dekko/run/pipeline.hpp"

namespace dekko::run {

struct BatchLimits {
  std::int64_t bytes;  ///< With `unlimited_memory`, no item is weighed.
  std::int64_t items;
};

/// Cuts items into batches. They follow from the input and the limits alone, so that processes
/// sharing a job agree on them without a word.
class Batches {
 public:
  Batches(Pipeline& pipeline, BatchLimits limits, ItemRange items)
      : pipeline_(pipeline), limits_(limits), planned_(items.first), end_(items.end()) {}

  /// The first item of the next batch.
  std::int64_t planned() const { return planned_; }

  /// No items make one empty batch, which gives the output its tables.
  std::optional<ItemRange> next();

 private:
  Pipeline& pipeline_;
  BatchLimits limits_;
  std::int64_t planned_, end_;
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
using StoreBatch = std::function<void(ItemRange, Arrays)>;

/// A pipeline that has started on a source.
struct Job {
  Pipeline& pipeline;
  const Plan& plan;
  LoopTimes& times;
  std::function<void(std::int64_t end)> progress = {};  ///< After each batch, on the main thread.
  bool may_stay_on_gpu = false;                         ///< The results of a lone batch.
  std::function<void()> after_reading = {};  ///< On the reading thread, even if that has failed.
};

/// A batch that holds all of the plan's items needs no other thread.
void run_batches(const Job& job, const NextBatch& next, const StoreBatch& store);

}  // namespace dekko::run
