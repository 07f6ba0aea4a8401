/// `dekko simulate AREA`, for an area whose simulator makes each event from its number alone.
#pragma once

#include <tuple>

#include "cli/job.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"

namespace dekko::cli {

/// A `Source` is made from its `Options`, and has
/// - `name` and `description`, and `size_option`, which says in an error what makes an event large;
/// - `event_bytes()`, the memory of an event while it is made and written;
/// - `events(first, count)`, which gives its `Events`, and `tables(events)`, a tuple of theirs;
/// - `count(events)` and `summary(events)`, for the closing lines;
/// - perhaps `finish(output)`.
template <class Source>
class EventSimulationJob final : public Job {
 public:
  EventSimulationJob(const typename Source::Options& options, std::int64_t events,
                     std::int64_t max_memory)
      : source_(options), events_(events) {
    if (source_.event_bytes() <= max_memory) return;
    throw MemoryLimitError(core::concat("an event of ", Source::size_option, " needs ",
                                        core::mebibytes(source_.event_bytes())));
  }

  std::int64_t items() const override { return events_; }
  std::int64_t item_bytes(std::int64_t /*event*/) override { return source_.event_bytes(); }
  std::unique_ptr<Batch> batch(ItemRange range) override {
    return std::make_unique<Simulated>(source_, range);
  }
  void finish(io::Hdf5Writer& output) override {
    if constexpr (has_finish) source_.finish(output);
  }
  std::string summary() const override { return summary_line("made", source_.summary(events_)); }

 private:
  static constexpr bool has_finish = requires(Source & source, io::Hdf5Writer& output) {
    source.finish(output);
  };

  class Simulated final : public Batch {
   public:
    Simulated(Source& source, ItemRange range) : source_(source), range_(range) {}

    void read() override { made_ = source_.events(range_.first, range_.count); }
    void list_results(Archive& archive) override { std::apply(archive, Source::tables(made_)); }
    void write(io::Hdf5Writer& output) const override {
      std::apply([&](const auto&... table) { (output.append(table), ...); }, Source::tables(made_));
    }
    void merge() override { source_.count(made_); }

   private:
    Source& source_;
    ItemRange range_;
    typename Source::Events made_;
  };

  Source source_;
  std::int64_t events_;
};

template <class Source>
class EventSimulation final : public Command {
 public:
  std::string name() const override { return Source::name; }
  std::string description() const override { return Source::description; }

  std::vector<Option> options() override {
    std::vector<Option> all;
    detail::add_option(all, events_, "events", "", valid::between(0, io::OffsetReader::max_events),
                       "Events to simulate");
    for (Option& option : options_.describe()) all.push_back(std::move(option));
    return all;
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<EventSimulationJob<Source>>(options_, events_, context.max_memory);
  }

 private:
  std::int64_t events_ = 1;
  typename Source::Options options_;
};

}  // namespace dekko::cli
