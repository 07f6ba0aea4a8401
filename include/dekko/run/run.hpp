/// Runs a pipeline as the program does: in batches, in bounded memory, and able to resume.
/// You initialize Kokkos, and call these from the thread that did.
#pragma once

#include <functional>

#include "dekko/run/pipeline.hpp"

namespace dekko::run {

// clang-format off
#define DEKKO_RUN_OPTIONS(OPTION) \
  OPTION(std::optional<std::string>, max_memory, {}, "", valid::any, \
         "Most memory for data, such as 512MiB or 4GiB; by default 1GiB from file to file") \
  OPTION(std::int64_t, batch_size, 0, "", valid::non_negative, \
         "Most events or frames in a batch; 0 takes as many as fit 1 GiB or max-memory") \
  OPTION(std::optional<std::string>, part, {}, "", valid::any, \
         "I/N: do only part I, from 0, of N nearly equal parts of the input") \
  OPTION(std::vector<std::string>, columns, {}, "", valid::any, \
         "Give only these: each is TABLE/COLUMN, a table, an image, or a column of any table") \
  OPTION(bool, compress, false, "", valid::any,                                               \
         "Pack the output with shuffle and gzip, which any reader of HDF5 can undo")          \
  OPTION(bool, resume, false, "", valid::any, \
         "Carry on from the finished batches of a run that was stopped, if there was one") \
  OPTION(bool, checkpoint, true, "", valid::any, \
         "Keep the finished batches for the option resume until the output is whole") \
  OPTION(bool, quiet, false, "", valid::any, "Give no progress and no summary")
// clang-format on

class Ranks;

struct RunOptions {
  std::filesystem::path output = {};  ///< Its ending picks the format, by default HDF5.
  DEKKO_DECLARE_OPTIONS(DEKKO_RUN_OPTIONS)
  /// Is called between batches, on the calling thread. What it throws stops the run.
  std::function<void(std::int64_t done, const Plan& plan)> progress = {};
  std::vector<std::filesystem::path> spared = {};  ///< More files that no output may replace.
  Ranks* ranks = nullptr;                          ///< Set by the program under MPI.
  Trees* trees = nullptr;                          ///< Set by the Python package.

  /// What a pipeline is told of them.
  Setting setting(bool reads_files) const;
};

/// Takes its input piece by piece, and gives the results to the output and the sinks. The files
/// take their names at `finish`, all or none. After an error a run can only be destroyed.
class Run {
 public:
  Run(Pipeline& pipeline, RunOptions options, std::vector<Sink*> sinks = {});
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// As one input, in order. A simulator takes none.
  void add_files(const std::vector<std::filesystem::path>& inputs);
  void add_source(Source& source);
  /// A whole input in memory. Columns of another type are converted, if nothing is lost.
  void add_arrays(const Arrays& arrays);
  /// The next events or frames of an input that arrives bit by bit. Frames that must wait for the
  /// rest of their block are copied, so the caller's memory is free again on return.
  void add_batch(const Arrays& arrays);

  Notes finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// From files to `options.output`.
Notes run_files(Pipeline& pipeline, const std::vector<std::filesystem::path>& inputs,
                RunOptions options);

}  // namespace dekko::run
