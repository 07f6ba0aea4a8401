#include "cli/job.hpp"
#include "cli/report.hpp"
#include "cli/table_reference.hpp"
#include "core/text.hpp"
#include "dekko/io/seeding_input.hpp"
#include "dekko/seeding/explain.hpp"
#include "dekko/seeding/seed_finder.hpp"
#include "seeding/warnings.hpp"

namespace dekko::cli {

// clang-format off
#define DEKKO_POINT_ID_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, id, required, "", "The input's ids, if it has any")
// clang-format on
DEKKO_DECLARE_COLUMNS(PointIds, "spacepoints", many_per_event, DEKKO_POINT_ID_COLUMNS);

namespace {

using namespace seeding;
using core::concat;

// clang-format off
#define DEKKO_SEED_DRIVER_OPTIONS(OPTION) \
  OPTION(std::vector<std::int64_t>, explain, {}, "", valid::non_negative, \
         "EVENT,BOTTOM,MIDDLE,TOP, each counted from 0: name the first cut that removes this " \
         "triplet (driver only)")
// clang-format on

struct DriverOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SEED_DRIVER_OPTIONS)
};

/// A point's share of the workspace and of the tables in flight: usually, and at the least.
constexpr std::int64_t usual_point_bytes = 1000;
constexpr std::int64_t least_point_bytes = 400;
/// A seed's row on the device, and on the host in this batch and the one being written.
constexpr std::int64_t seed_bytes = 108;

struct Device {
  Device(const SeedOptions& options, std::int64_t max_memory) : finder(options, max_memory / 2) {}

  ExecutionSpace exec;
  SeedFinder finder;
  Table<SpacePoints> points;
  Table<Particles> particles;
  Table<Seeds> seeds;
  Table<Funnel> funnel;
  Table<Quality> quality;
};

class SeedJob final : public Job {
 public:
  SeedJob(const SeedOptions& options, const DriverOptions& driver, const JobContext& context)
      : options_(options), explain_(driver.explain), context_(context) {
    release_memory();
    if (!explain_.empty() && explain_.size() != 4) {
      core::refuse("explain must be EVENT,BOTTOM,MIDDLE,TOP, got ", core::join(explain_, ","));
    }
    input_ = io::SeedingInput::open(
        context.input, {!options.volumes.empty(), context.max_memory / least_point_bytes});
    has_ids_ = input_->has_ids();
    if (!explain_.empty() && explain_[0] >= items()) {
      core::refuse("explain: there is no event ", explain_[0], " in an input of ",
                   counted(items(), "event"), "; they count from 0, whatever their numbers");
    }
  }

  std::int64_t items() const override { return input_->events(); }
  std::vector<std::filesystem::path> inputs() const override { return input_->files(); }
  std::int64_t item_bytes(std::int64_t event) override {
    return (input_->estimated_rows(event) + 1) * usual_point_bytes;
  }
  std::unique_ptr<Batch> batch(ItemRange events) override;

  void release_memory() override {
    device_.reset();
    device_ = std::make_unique<Device>(options_, context_.max_memory);
  }

  /// The numbers follow from the input alone, so no rank or checkpoint has to carry them.
  void finish(io::Hdf5Writer& output) override {
    if (!input_->has_numbers()) return;
    constexpr std::int64_t block = 1 << 16;
    for (std::int64_t first = 0; first == 0 || first < items(); first += block) {
      output.append(input_->numbers(first, std::min(block, items() - first)));
    }
  }

  std::string summary() const override {
    std::string text = summary_line(
        "funnel",
        core::join(std::vector{counted(funnel_.n_points, "point"),
                               counted(funnel_.n_accepted, "accepted point"),
                               counted(funnel_.n_middles, "middle"),
                               counted(funnel_.n_doublets, "doublet"),
                               counted(funnel_.n_triplets, "triplet"), counted(seeds_, "seed")},
                   " > "));
    if (!input_->has_truth()) return text;
    return text +
           summary_line("quality",
                        concat("efficiency ", percentage(quality_.n_found, quality_.n_particles),
                               " of ", counted(quality_.n_particles, "particle"), ", fake rate ",
                               percentage(seeds_ - quality_.n_true, seeds_), ", duplicate rate ",
                               percentage(quality_.n_duplicate, quality_.n_true)));
  }

  std::string answer() const override { return explanation_; }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> all = input_->warnings();
    for (const std::optional<std::string>& warning :
         {funnel_warning(funnel_), limit_warning(options_, context_.given)}) {
      if (warning) all.push_back(*warning);
    }
    return all;
  }

 private:
  friend class SeedBatch;

  SeedOptions options_;
  std::vector<std::int64_t> explain_;
  JobContext context_;
  std::unique_ptr<io::SeedingInput> input_;
  bool has_ids_ = false;
  std::unique_ptr<Device> device_;

  Funnel<Totals> funnel_{};
  Quality<Totals> quality_{};
  std::int64_t seeds_ = 0;
  std::string explanation_;
};

class SeedBatch final : public Batch {
 public:
  SeedBatch(SeedJob& job, ItemRange range) : job_(job), range_(range) {}

  void read() override {
    events_ = job_.input_->read(range_.first, range_.count);
    ids_.offsets = events_.points.offsets;
    ids_.id = std::exchange(events_.points.id, {});
  }

  void replicate(std::int64_t copies) override {
    const HostTable<SpacePoints> original = events_.points;
    for (std::int64_t copy = 1; copy < copies; ++copy) events_.points.append(original);
  }

  void upload() override { job_.device_->points.upload(job_.device_->exec, events_.points); }

  void run() override {
    Device& d = *job_.device_;
    d.finder.run(d.exec, d.points, d.seeds, d.funnel);
  }

  void download() override {
    Device& d = *job_.device_;
    if (d.seeds.rows() * seed_bytes > job_.context_.max_memory) {
      throw MemoryLimitError(concat("has ", counted(d.seeds.rows(), "seed"), ", which need ",
                                    core::mebibytes(d.seeds.rows() * seed_bytes)));
    }
    if (job_.input_->has_truth()) {
      d.particles.upload(d.exec, events_.particles);
      d.finder.measure_quality(d.exec, d.points, d.particles, d.seeds, d.quality);
      quality_ = d.quality.download(d.exec);
    }
    seeds_ = d.seeds.download(d.exec);
    funnel_ = d.funnel.download(d.exec);
    explain_triplet();
  }

  void list_results(Archive& archive) override {
    archive(ids_, seeds_, funnel_, quality_, explanation_);
  }

  void write(io::Hdf5Writer& output) const override {
    output.append(seeds_);
    output.append(funnel_);
    if (job_.has_ids_) output.append(ids_);
    if (job_.input_->has_truth()) output.append(quality_);
  }

  void merge() override {
    add_up(job_.funnel_, funnel_);
    add_up(job_.quality_, quality_);
    job_.seeds_ += seeds_.rows();
    job_.explanation_ += explanation_;
  }

 private:
  void explain_triplet() {
    const std::vector<std::int64_t>& asked = job_.explain_;
    if (asked.empty() || asked[0] < range_.first || asked[0] >= range_.first + range_.count) return;
    const TripletIndices triplet{asked[0] - range_.first, asked[1], asked[2], asked[3]};
    const std::string number = job_.input_->has_numbers()
                                   ? concat(" (number ", events_.numbers.number[triplet.event], ")")
                                   : "";
    explanation_ = summary_line(
        "explain", concat("event ", asked[0], number, ", points ", asked[1], ", ", asked[2], ", ",
                          asked[3], ": ", explain(job_.options_, events_.points, seeds_, triplet)));
  }

  SeedJob& job_;
  ItemRange range_;
  Events events_;
  HostTable<PointIds> ids_;
  HostTable<Seeds> seeds_;
  HostTable<Funnel> funnel_;
  HostTable<Quality> quality_;
  std::string explanation_;
};

std::unique_ptr<Batch> SeedJob::batch(ItemRange events) {
  return std::make_unique<SeedBatch>(*this, events);
}

class SeedCommand final : public Command {
 public:
  std::string name() const override { return "seed"; }
  std::string description() const override { return "Find track seeds in space points"; }

  std::vector<Option> options() override {
    std::vector<Option> all = options_.describe();
    for (Option& option : driver_.describe()) all.push_back(std::move(option));
    return all;
  }

  std::string table_reference() const override {
    return cli::table_reference<SpacePoints>("Input") +
           cli::table_reference<Particles>("Input, optional") +
           cli::table_reference<Seeds>("Output") + cli::table_reference<Funnel>("Output") +
           cli::table_reference<EventNumbers>("Input, optional, and output") +
           cli::table_reference<PointIds>("Output") +
           cli::table_reference<Quality>("Output, with truth");
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<SeedJob>(options_, driver_, context);
  }

 private:
  SeedOptions options_;
  DriverOptions driver_;
};

}  // namespace

std::unique_ptr<Command> seed_command() { return std::make_unique<SeedCommand>(); }

}  // namespace dekko::cli
