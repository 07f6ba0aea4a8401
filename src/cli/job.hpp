/// What a subcommand gives the driver. The driver owns the flags, the loop and the output file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "cli/archive.hpp"
#include "dekko/core/option.hpp"
#include "dekko/io/hdf5_writer.hpp"
#include "formats/pending_file.hpp"

namespace dekko::cli {

/// Events or frames, by their place in the input.
struct ItemRange {
  std::int64_t first;
  std::int64_t count;
};

/// Some items on their way from the input to the output. The steps are called in this order.
///
/// Under MPI, and in a resumed run, the way is cut at `list_results`: one object goes as far as
/// that, and a new one in another process takes over its results for `write` and `merge`. So only
/// those two may change what the job later writes or reports.
class Batch {
 public:
  virtual ~Batch() = default;

  /// Runs on a reading thread, for one batch at a time.
  virtual void read() = 0;
  /// For benchmarks: repeats the items within the batch.
  virtual void replicate(std::int64_t /*copies*/) {}

  /// These use the device, and run on the main thread, for one batch at a time. `run` goes from
  /// resident input to resident final rows, and may be repeated. A MemoryLimitError from any of
  /// them makes the loop try the items again in two halves.
  virtual void upload() {}
  virtual void run() {}
  virtual void download() {}

  /// Names every member that `write` and `merge` need and the constructor does not set, as in
  /// `archive(seeds_, funnel_)`. It saves or loads them, and may run at the same time as `write`.
  virtual void list_results(Archive& archive) = 0;

  /// These run on another thread of the first rank, for one batch after another in the order of
  /// the input. `merge` adds the batch's partial result to its job's, and may move from it.
  virtual void write(io::Hdf5Writer& output) const = 0;
  virtual void merge() = 0;
};

/// A file that is written beside the main output, and is committed together with it.
struct SideOutput {
  std::string name;  ///< Such as "the MTZ file".
  std::filesystem::path path;
  std::function<std::unique_ptr<io::PendingFile>()> write;  ///< Is called after Job::finish.
};

/// One run of a subcommand on one input. Every rank opens a job of its own, which must therefore
/// read little and write nothing until it is asked to.
class Job {
 public:
  virtual ~Job() = default;

  /// What an item is called.
  virtual std::string item_name() const { return "event"; }
  virtual std::int64_t items() const = 0;
  /// Every file that is read. The output may replace none, and --resume refuses if one has changed.
  virtual std::vector<std::filesystem::path> inputs() const { return {}; }
  /// Names what shapes a batch's results beyond the options. --resume refuses if it has changed.
  virtual std::string method() const { return {}; }

  /// Estimates the memory that an item takes on its way through the loop, from the input alone.
  /// Runs on the reading thread, never at the same time as a batch's `read`.
  virtual std::int64_t item_bytes(std::int64_t item) = 0;
  /// The end of the run of items that cannot be parted from `item`.
  virtual std::int64_t unit_end(std::int64_t item) const { return item + 1; }
  /// Larger batches gain nothing, and overlap less with reading and writing.
  virtual std::int64_t ample_batch_bytes() const { return std::int64_t{1} << 30; }
  /// A batch that has read nothing yet. May be called on any thread, so it changes nothing.
  virtual std::unique_ptr<Batch> batch(ItemRange items) = 0;

  /// Frees the workspace, after a batch did not fit.
  virtual void release_memory() {}

  /// Writes what spans the input, once all batches are merged. Runs on the main thread of the first
  /// rank, which alone is asked for what follows.
  virtual void finish(io::Hdf5Writer& /*output*/) {}
  virtual std::vector<SideOutput> side_outputs() { return {}; }

  /// Lines for the closing summary.
  virtual std::string summary() const = 0;
  /// What the user asked to be told, which --quiet does not hide.
  virtual std::string answer() const { return {}; }
  virtual std::vector<std::string> warnings() const { return {}; }
};

struct JobContext {
  std::filesystem::path input;
  std::int64_t max_memory = 0;
  std::set<std::string> given;  ///< Names of the options that the user set.
  std::filesystem::path output;
  /// For an option `seed` that is not set. It is new in each run and the same on all its ranks, but
  /// a resumed run gets the seed of the run that it carries on.
  std::int64_t drawn_seed = 0;
};

/// A subcommand, holding its options.
class Command {
 public:
  virtual ~Command() = default;

  virtual std::string name() const = 0;
  virtual std::string description() const = 0;
  virtual std::vector<Option> options() = 0;
  /// The tables that it reads and writes, for the manual.
  virtual std::string table_reference() const { return {}; }

  virtual std::unique_ptr<Job> open(const JobContext& context) = 0;
};

/// An algorithm's subcommand, and its simulator, whose name is the area's.
struct Area {
  std::unique_ptr<Command> algorithm;
  std::unique_ptr<Command> simulator;
};

std::unique_ptr<Command> seed_command();
std::unique_ptr<Command> simulate_seeding_command();
std::unique_ptr<Command> cluster_command();
std::unique_ptr<Command> simulate_topo_command();
std::unique_ptr<Command> sensor_command();
std::unique_ptr<Command> simulate_sensor_command();
std::unique_ptr<Command> integrate_command();
std::unique_ptr<Command> simulate_bragg_command();
std::unique_ptr<Command> segments_command();
std::unique_ptr<Command> simulate_muon_command();

}  // namespace dekko::cli
