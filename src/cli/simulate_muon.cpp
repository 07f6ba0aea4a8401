#include "cli/job.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "dekko/muon/simulate.hpp"

namespace dekko::cli {
namespace {

class ChamberJob final : public Job {
 public:
  ChamberJob(const muon::SimulationOptions& options, std::int64_t events, std::int64_t max_memory)
      : options_(options), events_(events) {
    if (item_bytes(0) > max_memory) {
      throw MemoryLimitError("an event of these buckets needs " + core::mebibytes(item_bytes(0)));
    }
  }

  std::int64_t items() const override { return events_; }

  /// A point takes about 500 bytes while it is made and written.
  std::int64_t item_bytes(std::int64_t /*event*/) override {
    return static_cast<std::int64_t>(100 + 500 * muon::expected_points(options_));
  }

  std::unique_ptr<Batch> batch(ItemRange range) override {
    return std::make_unique<Crossings>(*this, range);
  }

  std::string summary() const override {
    return summary_line(
        "made", core::concat(counted(points_, "point"), " from ", counted(muons_, "muon"), " in ",
                             counted(events_ * options_.buckets, "bucket")));
  }

 private:
  struct Crossings final : Batch {
    Crossings(ChamberJob& owner, ItemRange items) : job(owner), range(items) {}

    void read() override { made = muon::simulate(job.options_, range.first, range.count); }
    void list_results(Archive& archive) override { archive(made.points, made.buckets, made.truth); }

    void write(io::Hdf5Writer& output) const override {
      output.append(made.points);
      output.append(made.buckets);
      output.append(made.truth);
    }
    void merge() override {
      job.points_ += made.points.rows();
      job.muons_ += made.truth.rows();
    }

    ChamberJob& job;
    ItemRange range;
    muon::Events made;
  };

  muon::SimulationOptions options_;
  std::int64_t events_;
  std::int64_t points_ = 0;
  std::int64_t muons_ = 0;
};

class SimulateMuon final : public Command {
 public:
  std::string name() const override { return "muon"; }
  std::string description() const override { return "Muons in drift-tube and strip chambers"; }

  std::vector<Option> options() override {
    std::vector<Option> all = options_.describe();
    detail::add_option(all, events_, "events", "", valid::between(0, io::OffsetReader::max_events),
                       "Events to simulate");
    return all;
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<ChamberJob>(options_, events_, context.max_memory);
  }

 private:
  std::int64_t events_ = 1;
  muon::SimulationOptions options_;
};

}  // namespace

std::unique_ptr<Command> simulate_muon_command() { return std::make_unique<SimulateMuon>(); }

}  // namespace dekko::cli
