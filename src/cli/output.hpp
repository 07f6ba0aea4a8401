/// Where the first rank puts finished batches: the HDF5 file, and the checkpoint beside it.
#pragma once

#include <future>
#include <optional>

#include "cli/arguments.hpp"
#include "cli/checkpoint.hpp"
#include "cli/report.hpp"

namespace dekko::cli {

/// The subcommand, its input, its options and its items. With `dated`, the files' times too.
std::vector<Fact> facts_of(const Invocation& invocation, const Job& job, bool dated);

/// The seed of the run that has left a checkpoint for this output, if it had one.
std::optional<std::int64_t> checkpointed_seed(const std::filesystem::path& output);

/// While it lives, a signal that ends the process removes the file first.
class RemoveOnSignal {
 public:
  explicit RemoveOnSignal(const std::filesystem::path& path);
  ~RemoveOnSignal();
  RemoveOnSignal(const RemoveOnSignal&) = delete;
  RemoveOnSignal& operator=(const RemoveOnSignal&) = delete;

 private:
  std::string path_;
};

class Output {
 public:
  Output(const Invocation& invocation, Job& job);

  /// Stores the batches that an earlier run has finished, and returns the number of their items.
  std::int64_t resume();
  /// For each further batch, in the order of the input.
  void store(ItemRange items, std::unique_ptr<Batch> batch);
  /// Runs the job's finish step, and gives the file its name.
  void commit();

  /// After a failure. Returns what to tell the user if a checkpoint remains.
  std::string abandon(bool input_is_bad);

 private:
  void merge(ItemRange items, Batch& batch);

  Job& job_;
  bool saves_checkpoint_;
  io::Hdf5Writer file_;
  RemoveOnSignal cleanup_{file_.temporary()};
  Checkpoint checkpoint_;
  ProgressBar progress_;
  std::future<void> flushing_;
};

}  // namespace dekko::cli
