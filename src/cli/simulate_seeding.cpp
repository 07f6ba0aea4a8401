#include "cli/job.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/seeding/simulate.hpp"

namespace dekko::cli {
namespace {

// clang-format off
#define DEKKO_EVENT_COUNT_OPTIONS(OPTION) \
  OPTION(std::int64_t, events, 1, "", valid::between(0, io::OffsetReader::max_events), \
         "Events to simulate")
// clang-format on

struct EventCount {
  DEKKO_DECLARE_OPTIONS(DEKKO_EVENT_COUNT_OPTIONS)
};

class SimulationJob final : public Job {
 public:
  SimulationJob(const seeding::SimulationOptions& options, std::int64_t events,
                std::int64_t max_memory)
      : options_(options), events_(events) {
    if (item_bytes(0) > max_memory) {
      throw MemoryLimitError("an event of this pile-up needs " + core::mebibytes(item_bytes(0)));
    }
  }

  std::int64_t items() const override { return events_; }

  /// A particle leaves about six points, of 150 bytes each while they are made and written.
  std::int64_t item_bytes(std::int64_t /*event*/) override {
    const double particles = 1. * options_.pile_up * options_.particles_per_collision;
    return static_cast<std::int64_t>(100 + 900 * particles * (1 + options_.noise_fraction));
  }

  std::unique_ptr<Batch> batch(ItemRange range) override {
    return std::make_unique<Simulated>(*this, range);
  }

  std::string summary() const override {
    return summary_line("made",
                        counted(points_, "point") + " from " + counted(particles_, "particle"));
  }

 private:
  class Simulated final : public Batch {
   public:
    Simulated(SimulationJob& job, ItemRange range) : job_(job), range_(range) {}

    void read() override { events_ = seeding::simulate(job_.options_, range_.first, range_.count); }

    void list_results(Archive& archive) override { archive(events_.points, events_.particles); }

    void write(io::Hdf5Writer& output) const override {
      output.append(events_.points);
      output.append(events_.particles);
    }

    void merge() override {
      job_.points_ += events_.points.rows();
      job_.particles_ += events_.particles.rows();
    }

   private:
    SimulationJob& job_;
    ItemRange range_;
    seeding::Events events_;
  };

  seeding::SimulationOptions options_;
  std::int64_t events_;
  std::int64_t points_ = 0;
  std::int64_t particles_ = 0;
};

class SimulateSeeding final : public Command {
 public:
  std::string name() const override { return "seeding"; }
  std::string description() const override { return "Collisions in a pixel detector"; }

  std::vector<Option> options() override {
    std::vector<Option> all = count_.describe();
    for (Option& option : options_.describe()) all.push_back(std::move(option));
    return all;
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<SimulationJob>(options_, count_.events, context.max_memory);
  }

 private:
  EventCount count_;
  seeding::SimulationOptions options_;
};

}  // namespace

std::unique_ptr<Command> simulate_seeding_command() { return std::make_unique<SimulateSeeding>(); }

}  // namespace dekko::cli
