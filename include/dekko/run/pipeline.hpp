/// An algorithm or a simulator as every front end sees it: options, and named arrays in and out.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "dekko/core/error.hpp"
#include "dekko/core/option.hpp"
#include "dekko/core/units.hpp"
#include "dekko/run/source.hpp"

namespace dekko::run {

/// What a run has to tell the user.
struct Notes {
  using Lines = std::vector<std::pair<std::string, std::string>>;  ///< Each a label and a text.

  std::vector<std::string> warnings;
  Lines answers;  ///< What an option has asked for.
  Lines summary;  ///< Empty under the option quiet.
  /// Options whose values the run has chosen.
  std::map<std::string, OptionScalar> chosen;
};

struct Field {
  std::string name;
  /// With no size, an image of any width of that kind. The kind 'b' is a mask.
  NumberType type;
  ColumnInfo info = {};
  std::string unlabelled = {};  ///< The unit of an array that names none, if not `info`'s.
};

/// A table that a pipeline reads or writes. Images stand in one without a group.
struct TableInfo {
  enum class Use {
    fixed,   ///< Input that a pipeline is set up with, once.
    whole,   ///< Input that goes with a source as a whole.
    events,  ///< Input whose events are delimited by offsets, or named by a column.
    frames,  ///< Input images, as [frame, row, column].
    output
  };
  /// For each column that has another name among a table's `names`, that name.
  using Spellings = std::map<std::string_view, std::string> (*)(
      const std::vector<std::string>& names, const std::string& table);

  Use use;
  std::string group;
  std::vector<Field> fields;
  std::string heading = {};  ///< For the manual, which leaves out a table without one.
  std::string rows = {};     ///< What a row is.
  bool has_offsets = false;
  Spellings spellings = nullptr;
};

struct Plan;
class Trees;

/// What a run tells its pipeline.
struct Setting {
  std::int64_t max_memory = 0;
  bool memory_is_given = false;
  std::filesystem::path output;  ///< Empty if the results stay in memory.
  std::int64_t part = 0, parts = 1;
  /// For an option `seed` that is not set. All ranks get the same, and so does a resumed run.
  std::int64_t drawn_seed = 0;
  bool summarizes = false;
  bool is_open_ended = false;  ///< More items may arrive than the source has now.
  bool continues = false;      ///< This run has had an earlier source.
  bool converts = false;       ///< The run only writes down the input.
  bool shows_input = false;    ///< Nothing runs; the user gets the input.
  Trees* trees = nullptr;      ///< Set by the Python package.
  /// Is called during the survey. What it throws stops the run.
  std::function<void(std::int64_t done, const Plan& plan)> progress = {};

  /// The run's part of `all`.
  ItemRange part_of(ItemRange all) const {
    const std::int64_t first = all.count * part / parts;
    return {all.first + first, all.count * (part + 1) / parts - first};
  }
};

/// How a pipeline cuts its source.
struct Plan {
  ItemRange items;
  std::string item_name = "event";
  /// Larger batches gain nothing, and overlap less with reading and writing.
  std::int64_t ample_batch_bytes = std::int64_t{1} << 30;
  /// Item i is the source's item i + lead, for which it waits. Unset if items are something else.
  std::optional<std::int64_t> lead = {};
};

class FileSink;

/// Keeps its workspace from run to run, and serves one at a time. Destroy it before Kokkos is
/// finalized. A user sets its options and hands it to a `Run`, which calls the rest.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  virtual std::string name() const = 0;
  virtual std::string description() const = 0;
  virtual std::vector<Option> options() = 0;
  virtual std::vector<TableInfo> tables() const { return {}; }
  /// Of the input's columns that have no label.
  virtual Units units() const { return {}; }

  /// Throws InputError for an unknown name or a bad value.
  void set(const std::string& name, const OptionValue& value);
  /// For an option that was set through `options()`.
  void mark_given(const std::string& name);
  const std::vector<TableInfo>& known_tables();

  /// Every rank opens the input, so this reads little.
  std::unique_ptr<Source> open(const std::vector<std::filesystem::path>& inputs,
                               const Setting& setting);
  /// Takes what is fixed from the source, unless it has done so since an option was last set.
  void set_up_from(Source& source, const Setting& setting);
  bool is_set_up() const { return is_set_up_; }
  /// Sets up, surveys and plans. The source must outlive the calls below.
  Plan start(Source& source, const Setting& setting);
  /// The options as the output records them, with the defaults that the source has decided.
  virtual std::vector<Option> options_in_force() { return options(); }
  /// All that the algorithm would be given of the source, for a user to see; or some of its frames,
  /// where a count of 0 means all the rest.
  Arrays input_of(Source& source, const Setting& setting, std::optional<ItemRange> frames = {});

  /// For a source that is still growing, on the main thread: goes on with a survey that needs more
  /// items than there were at the start. No batch is run before this is true.
  virtual bool has_surveyed() { return true; }

  /// These run on the reading thread. An item's bytes are its share of the memory on its whole way.
  virtual std::int64_t item_bytes(std::int64_t item) = 0;
  /// The end of the run of items that cannot be parted from `item`.
  virtual std::int64_t unit_end(std::int64_t item) const { return item + 1; }
  /// In the plan's items. No unit beyond its file joins a batch that starts at `item`.
  virtual Origin origin_of(std::int64_t item) const { return source().origin(item); }
  virtual Arrays read(ItemRange items) { return source().read({items}); }
  /// For benchmarks: repeats the items within the batch.
  virtual Arrays replicate(const Arrays& in, std::int64_t copies);

  /// These use the device, on the main thread, for one batch at a time; `in` outlives them. `run`
  /// goes from resident input to resident rows, and may be repeated. A MemoryLimitError makes the
  /// run call `release_memory`, and try the items again in two halves.
  virtual void load(const Arrays& in, ItemRange items) = 0;
  virtual void run() {}
  virtual Arrays collect() = 0;
  virtual void release_memory() {}

  /// Runs on the writing thread of the first rank, in the order of the input. The results may come
  /// from another rank or a checkpoint, so only this may change what is later written or reported.
  /// It leaves in them what is to be written now.
  virtual void merge(ItemRange /*items*/, Arrays& /*results*/) {}
  /// Whether `merge` or a side output needs an array that `merge` leaves in the results. If not,
  /// a checkpoint does without it when the option columns drops it.
  virtual bool merge_reads(const Array& /*array*/) const { return true; }
  /// What spans the source, once all of it is merged. Runs on the main thread.
  virtual Arrays finish() { return {}; }
  /// The main output, if its name asks for a format other than HDF5 that the pipeline writes.
  virtual std::unique_ptr<FileSink> open_output(const std::filesystem::path& path);
  /// Files beside the main output. They get the same arrays, and are committed with it.
  virtual std::vector<FileSink*> side_outputs() { return {}; }
  /// Files that it reads itself, beside the source's.
  virtual std::vector<std::filesystem::path> files() const { return {}; }
  /// At the end of a run, when the source may be gone.
  virtual void report(Notes& notes) = 0;

 protected:
  Source& source() const { return *source_; }
  const Setting& setting() const { return setting_; }
  const std::set<std::string>& given() const { return given_; }

 private:
  virtual std::unique_ptr<Source> open_file(const std::filesystem::path& path);
  virtual Arrays whole_input() { return {}; }
  virtual Arrays frames_of_input(ItemRange frames) { return source().read({frames}); }
  virtual void set_up() {}
  /// A first pass, over what the input alone picks, for all that a batch cannot see by itself.
  virtual std::vector<Selection> surveyed() { return {}; }
  virtual void survey(const Arrays& /*in*/) {}
  virtual Plan plan() = 0;

  std::set<std::string> given_;
  std::vector<TableInfo> tables_;
  Source* source_ = nullptr;
  Setting setting_;
  bool is_set_up_ = false;
};

struct Area {
  std::unique_ptr<Pipeline> algorithm;
  std::unique_ptr<Pipeline> simulator;
};

/// New pipelines for each area. They need Kokkos only once they are run.
std::vector<Area> areas();
/// By the name of its subcommand, such as "seed" or "simulate seeding".
std::unique_ptr<Pipeline> pipeline(const std::string& name);

}  // namespace dekko::run
