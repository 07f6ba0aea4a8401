/// What the pipelines whose items are events share, and what simulators share.
#pragma once

#include "core/host_threads.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "run/tables.hpp"
#include "run/trees.hpp"

namespace dekko::run {

// clang-format off
#define DEKKO_EVENT_RANGE_OPTIONS(OPTION) \
  OPTION(std::optional<std::int64_t>, first_event, {}, "", valid::between(0, io::OffsetReader::max_events), \
         "The first event to take, counted from 0") \
  OPTION(std::optional<std::int64_t>, events, {}, "", valid::between(0, io::OffsetReader::max_events), \
         "How many events; by default all the rest of the input, or one of a simulation")
// clang-format on

struct EventRange {
  DEKKO_DECLARE_OPTIONS(DEKKO_EVENT_RANGE_OPTIONS)
};

/// The events' numbers and their like, which pass from the input to the output.
TableInfo event_table(TableInfo::Use use, std::string heading = {});

/// An HDF5 file or CSV files, of which each read gives whole events.
class EventFile : public Source {
 public:
  /// `units` are applied to CSV files here. A reader of HDF5 must heed them itself.
  EventFile(const std::filesystem::path& path, Units units);

  Origin origin(std::int64_t /*item*/) const final { return {name_}; }
  Arrays schema() final;
  Arrays read(const Selection& selection) final;

 private:
  virtual Arrays own_schema() = 0;
  virtual Arrays read_events(const Selection& selection) = 0;
  std::vector<std::string> listed_labels() const;

  std::string name_;
  Units units_;
  std::optional<io::Hdf5Reader> hdf5_;
};

class EventPipeline : public Pipeline {
 public:
  Units units() const final;
  std::unique_ptr<FileSink> open_output(const std::filesystem::path& path) final;

  /// For a run that converts: a batch, and then what holds for all, as the algorithm reads them.
  virtual Arrays converted_events(ItemRange events) { return read(events); }
  virtual Arrays converted_fixed() { return {}; }
  virtual void report_input(Notes& /*notes*/) {}

 protected:
  std::vector<Option> input_options();
  ItemRange chosen_events() const;
  const std::vector<std::string>& collections() const { return tree_options_.hits; }
  /// All events of the source in pieces that are like `model`, and that memory can bear.
  std::vector<Selection> parted_for_survey(const Selection& model, std::int64_t row_bytes) const;
  /// Throws InputError outside the Python package.
  Trees& trees_for(const std::filesystem::path& path) const;

 private:
  virtual void check_options() const {}
  virtual std::unique_ptr<Source> open_events(const std::filesystem::path& path) = 0;
  virtual Arrays fixed_input() { return {}; }
  std::unique_ptr<Source> open_file(const std::filesystem::path& path) final;
  Arrays whole_input() final;

  EventRange range_;
  TreeOptions tree_options_;
  UnitOptions units_;
};

/// Its `read` makes the results, on the host.
class Simulator : public Pipeline {
 public:
  void load(const Arrays& in, ItemRange /*items*/) final { made_ = in; }
  Arrays collect() final { return std::exchange(made_, {}); }

 protected:
  /// Results that stay in memory are made at once, as joining batches would double them.
  Plan simulating(Plan plan) const {
    if (setting().output.empty()) plan.ample_batch_bytes = unlimited_memory;
    return plan;
  }

 private:
  Arrays made_;
};

/// Makes each event from its number alone.
template <class Options>
class EventSimulator : public Simulator {
 public:
  std::vector<Option> options() final { return options_of(range_, options_); }
  std::int64_t item_bytes(std::int64_t /*event*/) final { return event_bytes(); }

  Arrays read(ItemRange events) final {
    std::vector<Arrays> parts(std::clamp<std::int64_t>(events.count, 1, threads_));
    core::on_threads(std::ssize(parts), threads_, [&](std::int64_t i) {
      const std::int64_t first = events.count * i / std::ssize(parts);
      parts[i] = make({events.first + first, events.count * (i + 1) / std::ssize(parts) - first});
    });
    return joined(parts);
  }

  void merge(ItemRange events, Arrays& made) final {
    events_ += events.count;
    for (const Array& array : made) {
      if (!array.is_offsets()) continue;
      rows_[std::string(array.group())] += array.span<std::int64_t>().back();
    }
  }
  void report(Notes& notes) final {
    if (setting().summarizes) notes.summary.emplace_back("made", summary());
  }

 protected:
  /// `size_option` says in an error what makes an event large.
  explicit EventSimulator(const char* size_option) : size_option_(size_option) {}

  Options options_;
  std::int64_t events_ = 0;
  std::map<std::string, std::int64_t> rows_;  ///< Of each table.

 private:
  /// Is called on several threads at once.
  virtual Arrays make(ItemRange events) const = 0;
  /// The memory of an event while it is made and written.
  virtual std::int64_t event_bytes() const = 0;
  virtual std::string summary() = 0;

  Plan plan() final {
    if (event_bytes() > setting().max_memory) {
      throw MemoryLimitError(
          core::concat("an event of ", size_option_, " needs ", core::mebibytes(event_bytes())));
    }
    // Joining would double results that stay in memory.
    threads_ = setting().output.empty() ? 1 : host_threads();
    events_ = 0;
    rows_.clear();
    range_.events = range_.events.value_or(1);
    return simulating({setting().part_of({range_.first_event.value_or(0), *range_.events})});
  }

  const char* size_option_;
  EventRange range_;
  int threads_ = 1;
};

}  // namespace dekko::run
