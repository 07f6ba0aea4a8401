/// Where the first rank puts finished batches: the HDF5 file, and the checkpoint beside it.
#pragma once

#include <future>
#include <optional>

#include "cli/arguments.hpp"
#include "cli/checkpoint.hpp"
#include "cli/report.hpp"

namespace dekko::cli {

/// The seed of the run that has left a checkpoint for this output, if it had one.
std::optional<std::int64_t> checkpointed_seed(const std::filesystem::path& output);

class Output {
 public:
  Output(const Invocation& invocation, Job& job);

  /// Stores the batches that an earlier run has finished, and returns the number of their items.
  std::int64_t resume();
  /// For each further batch, in the order of the input.
  void store(ItemRange items, std::unique_ptr<Batch> batch);
  /// Runs the job's finish step, and gives all its files their names.
  void commit();

  /// After a failure. Returns how many items the checkpoint keeps, in words, if any.
  std::optional<std::string> abandon();

 private:
  void merge(ItemRange items, Batch& batch);

  Job& job_;
  std::filesystem::path path_;
  bool saves_checkpoint_;
  io::Hdf5Writer file_;
  Checkpoint checkpoint_;
  ProgressBar progress_;
  std::future<void> flushing_;
};

}  // namespace dekko::cli
