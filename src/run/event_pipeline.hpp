/// What the pipelines whose items are events share, and what simulators share.
#pragma once

#include "dekko/io/hdf5_reader.hpp"
#include "run/tables.hpp"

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

/// A file of which each read gives whole events.
class EventFile : public Source {
 public:
  explicit EventFile(const std::filesystem::path& path) : name_(path.string()) {}
  Origin origin(std::int64_t /*item*/) const final { return {name_}; }

 private:
  std::string name_;
};

class EventPipeline : public Pipeline {
 protected:
  ItemRange chosen_events() const {
    const std::int64_t first = range_.first_event.value_or(0), all = source().items();
    if (first + range_.events.value_or(0) > all) {
      core::refuse(source().origin(all).prefix(), "has only ", all, " events");
    }
    return setting().part_of({first, range_.events.value_or(all - first)});
  }

  EventRange range_;

 private:
  virtual Arrays fixed_input() { return {}; }
  Arrays whole_input() final {
    const ItemRange events = chosen_events();
    Arrays all = fixed_input();
    all.add(source().read({events}));
    return all;
  }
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
  /// The memory of an event while it is made and written.
  virtual std::int64_t event_bytes() const = 0;
  virtual std::string summary() = 0;

  Plan plan() final {
    if (event_bytes() > setting().max_memory) {
      throw MemoryLimitError(
          core::concat("an event of ", size_option_, " needs ", core::mebibytes(event_bytes())));
    }
    events_ = 0;
    rows_.clear();
    range_.events = range_.events.value_or(1);
    return simulating({setting().part_of({range_.first_event.value_or(0), *range_.events})});
  }

  const char* size_option_;
  EventRange range_;
};

}  // namespace dekko::run
