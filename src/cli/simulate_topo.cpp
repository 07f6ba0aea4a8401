#include "cli/job.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "dekko/io/topo_files.hpp"
#include "dekko/topo/simulate.hpp"

namespace dekko::cli {
namespace {

/// A cell while its event is made, in this batch and in the one being written.
constexpr std::int64_t cell_bytes = 80;

class CalorimeterJob final : public Job {
 public:
  CalorimeterJob(const topo::SimulationOptions& options, std::int64_t events,
                 std::int64_t max_memory)
      : simulator_(options), events_(events) {
    if (item_bytes(0) > max_memory) {
      throw MemoryLimitError("an event of this n-phi needs " + core::mebibytes(item_bytes(0)));
    }
  }

  std::int64_t items() const override { return events_; }
  std::int64_t item_bytes(std::int64_t /*event*/) override {
    return simulator_.cells() * cell_bytes;
  }

  std::unique_ptr<Batch> batch(ItemRange range) override {
    return std::make_unique<Showers>(*this, range);
  }

  void finish(io::Hdf5Writer& output) override {
    io::write_grid(output, simulator_.samplings(), simulator_.grid(), simulator_.front());
  }

  std::string summary() const override {
    return summary_line("made", core::concat(counted(rows_, "reading"), " of ",
                                             counted(simulator_.cells(), "cell")));
  }

 private:
  struct Showers final : Batch {
    Showers(CalorimeterJob& owner, ItemRange items) : job(owner), range(items) {}

    void read() override { events = job.simulator_.events(range.first, range.count); }
    void list_results(Archive& archive) override { archive(events.cells, events.truth); }

    void write(io::Hdf5Writer& output) const override {
      output.append(events.cells);
      output.append(events.truth);
    }
    void merge() override { job.rows_ += events.cells.rows(); }

    CalorimeterJob& job;
    ItemRange range;
    topo::Events events;
  };

  topo::Simulator simulator_;
  std::int64_t events_;
  std::int64_t rows_ = 0;
};

class SimulateTopo final : public Command {
 public:
  std::string name() const override { return "topo"; }
  std::string description() const override { return "Showers, jets and pile-up in a calorimeter"; }

  std::vector<Option> options() override {
    std::vector<Option> all = options_.describe();
    detail::add_option(all, events_, "events", "", valid::between(0, io::OffsetReader::max_events),
                       "Events to simulate");
    return all;
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<CalorimeterJob>(options_, events_, context.max_memory);
  }

 private:
  std::int64_t events_ = 1;
  topo::SimulationOptions options_;
};

}  // namespace

std::unique_ptr<Command> simulate_topo_command() { return std::make_unique<SimulateTopo>(); }

}  // namespace dekko::cli
