#include "cli/backend.hpp"
#include "cli/job.hpp"
#include "cli/report.hpp"
#include "cli/table_reference.hpp"
#include "core/path_option.hpp"
#include "core/text.hpp"
#include "dekko/io/topo_files.hpp"
#include "dekko/topo/clusterer.hpp"

namespace dekko::cli {

/// The moments join the group of the clusters, which has its offsets already.
DEKKO_DECLARE_COLUMNS(MomentColumns, "clusters", one_per_event, DEKKO_MOMENT_COLUMNS);

namespace {

using namespace topo;
using core::concat;
using std::filesystem::path;

// clang-format off
#define DEKKO_CLUSTER_DRIVER_OPTIONS(OPTION) \
  OPTION(path, geometry, {}, "", valid::any, \
         "The file that holds /geometry; by default INPUT (driver only)") \
  OPTION(std::optional<std::string>, energy_dataset, {}, "", valid::any, \
         "An [event, cell] array of energies in INPUT, to read in place of /cells (driver only)") \
  OPTION(path, write_geometry, {}, "", valid::any, \
         "Also save the geometry to this file, as explicit tables (driver only)")
// clang-format on

struct DriverOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_CLUSTER_DRIVER_OPTIONS)
};

/// A row's usual share of the workspace and of the tables in flight, with room for the geometry;
/// and the same for each cell of the geometry in a sparse event.
constexpr std::int64_t row_bytes = 240;
constexpr std::int64_t slot_bytes = 16;
/// The same two in the workspace alone, with a margin.
constexpr std::int64_t workspace_row_bytes = 120;
constexpr std::int64_t workspace_slot_bytes = 5;
/// Output rows on the device, and on the host in this batch and the one being written.
constexpr std::int64_t cluster_bytes = 3 * 160;
constexpr std::int64_t member_bytes = 3 * 12;
constexpr std::int64_t sampling_bytes = 3 * 24;

struct Device {
  Device(const Geometry& geometry, const ClusterOptions& options, std::int64_t max_memory)
      : clusterer(exec, geometry, options, max_memory / 2) {}

  ExecutionSpace exec;
  Clusterer clusterer;
  Table<Cells> cells;
  Clustering out;
};

class ClusterJob final : public Job {
 public:
  ClusterJob(const ClusterOptions& options, const DriverOptions& driver, const JobContext& context)
      : options_(options),
        context_(context),
        input_(context.input),
        copy_path_(driver.write_geometry) {
    for (const auto& [name, file] :
         {std::pair{"geometry", driver.geometry}, {"write-geometry", copy_path_}}) {
      if (context.given.contains(name) && file.empty()) core::refuse(name, " must name a file");
    }
    validate(options);
    std::optional<io::Hdf5Reader> separate;
    if (!driver.geometry.empty()) separate.emplace(driver.geometry);
    const io::Hdf5Reader& source = separate ? *separate : input_;
    geometry_ = io::read_geometry(source, context.max_memory / 4);
    // A file that holds only a grid is input enough for writing its tables.
    if (copy_path_.empty() || driver.energy_dataset || input_.has("/cells")) {
      events_.emplace(input_, geometry_.size(), driver.energy_dataset.value_or(""));
    }
    files_ = io::calorimeter_files(input_);
    if (separate) {
      geometry_warnings_ = separate->warnings();
      for (const path& file : io::calorimeter_files(*separate)) files_.push_back(file);
    }
    try {
      device_ = std::make_unique<Device>(geometry_, options_, context.max_memory);
    } catch (const MemoryLimitError& error) {
      throw MemoryLimitError(concat(context.input.string(), ": the geometry ", error.what()));
    }
    free_workspace_ = context.max_memory / 2 - device_->clusterer.geometry_bytes();
    if (items() > 0 && events_->is_sparse() && !backend_info().is_gpu) {
      ample_bytes_ = std::min(ample_bytes_, ample_sparse_events() * item_bytes(0));
    }
  }

  std::int64_t items() const override { return events_ ? events_->events() : 0; }
  std::vector<path> inputs() const override { return files_; }
  std::int64_t item_bytes(std::int64_t event) override {
    const std::int64_t rows = std::min(events_->rows_of(event), geometry_.size()) + 1;
    if (!events_->is_sparse()) return rows * row_bytes;
    // A large geometry leaves little of the workspace, and that then bounds the batch.
    const double share =
        static_cast<double>(rows * workspace_row_bytes + geometry_.size() * workspace_slot_bytes) /
        static_cast<double>(free_workspace_);
    return std::max(
        rows * row_bytes + geometry_.size() * slot_bytes,
        static_cast<std::int64_t>(std::min(share, 1.) * static_cast<double>(context_.max_memory)));
  }
  std::int64_t ample_batch_bytes() const override { return ample_bytes_; }
  std::unique_ptr<Batch> batch(ItemRange events) override;

  void release_memory() override {
    device_->exec.fence();
    device_->cells = {};
    device_->out = {};
    device_->clusterer.release_workspace();
  }

  std::vector<SideOutput> side_outputs() override {
    if (copy_path_.empty()) return {};
    return {{"the geometry file", copy_path_, [this] {
               io::Hdf5Writer copy(copy_path_);
               io::write_geometry(copy, geometry_);
               return copy.close();
             }}};
  }

  std::string summary() const override {
    const std::vector<std::string> unmeasured = unmeasured_moments();
    return summary_line("geometry", concat(counted(geometry_.size(), "cell"), ", ",
                                           counted(geometry_.links.rows(), "link"), ", ",
                                           percentage(device_->clusterer.followed_links(),
                                                      geometry_.links.rows()),
                                           " of them followed")) +
           (unmeasured.empty()
                ? ""
                : summary_line("unknown", core::join(unmeasured, ", ") + ": left at 0")) +
           summary_line("found",
                        concat(counted(seeds_, "seed"), ", ", counted(clusters_, "cluster"), ", ",
                               counted(clustered_cells_, "clustered cell")));
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> all = device_->clusterer.warnings();
    all.insert(all.end(), geometry_warnings_.begin(), geometry_warnings_.end());
    if (events_) all.insert(all.end(), events_->warnings().begin(), events_->warnings().end());
    const std::vector<std::string> on_cells = device_->clusterer.warnings(cell_summary_);
    all.insert(all.end(), on_cells.begin(), on_cells.end());
    return all;
  }

 private:
  friend class ClusterBatch;

  /// For a CPU. Each event of a batch has a slot for every cell, which is cleared once for the job,
  /// and a batch costs about as much as clearing 2^18 slots. The root makes the sum of both least.
  std::int64_t ample_sparse_events() const {
    constexpr std::int64_t slots_worth_a_batch = 1 << 18;
    constexpr std::int64_t negligible_slots = 1 << 23;
    const double best = std::sqrt(items() * slots_worth_a_batch / geometry_.size());
    return std::max<std::int64_t>(
        {std::llround(best), negligible_slots / geometry_.size(), backend_info().threads});
  }

  /// Those for which the geometry has no input.
  std::vector<std::string> unmeasured_moments() const {
    if (!options_.moments) return {};
    const Vectors<GeometryCells>& cells = geometry_.cells;
    std::vector<std::string> moments;
    if (geometry_.front.r.empty()) moments.emplace_back("center_lambda (no front)");
    if (std::none_of(cells.volume.begin(), cells.volume.end(), [](float v) { return v > 0; })) {
      moments.emplace_back("densities (no volume)");
    }
    if (std::none_of(cells.flags.begin(), cells.flags.end(),
                     [](int flags) { return (flags & flag::electromagnetic) != 0; })) {
      moments.emplace_back("eng_frac_em (no flag 16)");
    }
    return moments;
  }

  ClusterOptions options_;
  JobContext context_;
  io::Hdf5Reader input_;
  Geometry geometry_;
  std::optional<io::CellReader> events_;
  std::vector<path> files_;
  std::vector<std::string> geometry_warnings_;
  path copy_path_;
  std::unique_ptr<Device> device_;
  std::int64_t free_workspace_ = 0;
  std::int64_t ample_bytes_ = Job::ample_batch_bytes();
  /// Once a batch draws no warning, the later ones are spared the pass that looks for causes.
  bool cells_look_right_ = false;

  CellSummary cell_summary_;
  std::int64_t seeds_ = 0;
  std::int64_t clusters_ = 0;
  std::int64_t clustered_cells_ = 0;
};

class ClusterBatch final : public Batch {
 public:
  ClusterBatch(ClusterJob& job, ItemRange range) : job_(job), range_(range) {}

  void read() override {
    if (job_.events_) cells_ = job_.events_->read(range_.first, range_.count);
  }

  void replicate(std::int64_t copies) override {
    const HostTable<Cells> original = cells_;
    for (std::int64_t copy = 1; copy < copies; ++copy) cells_.append(original);
  }

  void upload() override { job_.device_->cells.upload(job_.device_->exec, cells_); }

  void run() override {
    Device& d = *job_.device_;
    try {
      d.clusterer.run(d.exec, d.cells, d.out);
    } catch (const EventError& error) {
      throw error.placed(job_.context_.input.string(), range_.first);
    }
  }

  void download() override {
    cells_ = {};
    const ExecutionSpace& exec = job_.device_->exec;
    const Clustering& out = job_.device_->out;
    const std::int64_t bytes = out.clusters.rows() * cluster_bytes +
                               out.members.rows() * member_bytes +
                               out.samplings.rows() * sampling_bytes;
    if (bytes > job_.context_.max_memory / (out.clusters.events() > 1 ? 4 : 1)) {
      throw MemoryLimitError(concat("has ", counted(out.clusters.rows(), "cluster"),
                                    ", which need ", core::mebibytes(bytes)));
    }
    if (!job_.cells_look_right_) {
      Clusterer& clusterer = job_.device_->clusterer;
      summary_ = clusterer.summarize(exec, job_.device_->cells);
      job_.cells_look_right_ = summary_.rows > 0 && clusterer.warnings(summary_).empty();
    }
    clusters_ = out.clusters.download(exec);
    members_ = out.members.download(exec);
    samplings_ = out.samplings.download(exec);
    HostTable<Moments> moments = out.moments.download(exec);
    moments_.each_column([](const ColumnInfo&, auto& to, auto& from) { to.swap(from); }, moments_,
                         moments);
    seeds_ = out.seeds;
    clustered_cells_ = out.clustered_cells;
  }

  void list_results(Archive& archive) override {
    archive(clusters_, members_, moments_, samplings_, summary_, seeds_, clustered_cells_);
  }

  void write(io::Hdf5Writer& output) const override {
    output.append(clusters_);
    output.append(members_);
    if (!job_.options_.moments) return;
    output.append(moments_);
    output.append(samplings_);
  }

  void merge() override {
    job_.cell_summary_.merge(summary_);
    job_.seeds_ += seeds_;
    job_.clusters_ += clusters_.rows();
    job_.clustered_cells_ += clustered_cells_;
  }

 private:
  ClusterJob& job_;
  ItemRange range_;
  HostTable<Cells> cells_;
  HostTable<Clusters> clusters_;
  HostTable<Members> members_;
  HostTable<MomentColumns> moments_;
  HostTable<ClusterSamplings> samplings_;
  CellSummary summary_;
  std::int64_t seeds_ = 0;
  std::int64_t clustered_cells_ = 0;
};

std::unique_ptr<Batch> ClusterJob::batch(ItemRange events) {
  return std::make_unique<ClusterBatch>(*this, events);
}

class ClusterCommand final : public Command {
 public:
  std::string name() const override { return "cluster"; }
  std::string description() const override {
    return "Find topological clusters in calorimeter cells";
  }

  std::vector<Option> options() override {
    std::vector<Option> all = driver_.describe();
    const std::vector<Option> algorithm = options_.describe();
    all.insert(all.begin(), algorithm.begin(), algorithm.end());
    return all;
  }

  std::string table_reference() const override {
    using cli::table_reference;
    return table_reference<Cells>("Input") +
           "\n## Input: `/geometry/samplings`\n\nOne row for each sampling: the strings `name` and "
           "`calorimeter`, and an optional `split_role` (0 none, 1 primary, 2 secondary; by "
           "default "
           "1).\n" +
           table_reference<GeometryCells>("Input", "One row for each cell, by index.") +
           table_reference<Links>("Input", "`offsets` delimits each cell's outgoing links.") +
           table_reference<Noise>("Input", "`offsets` delimits the gains, each with all cells.") +
           table_reference<Blocks>("Input, in place of the last three", "One row for each block.") +
           table_reference<Front>("Input, optional", "The first row that holds an eta applies.") +
           table_reference<Clusters>("Output") +
           table_reference<Moments>("Output, with moments", "More columns of the same rows.") +
           table_reference<Members>("Output") +
           table_reference<ClusterSamplings>("Output, with moments");
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<ClusterJob>(options_, driver_, context);
  }

 private:
  ClusterOptions options_;
  DriverOptions driver_;
};

}  // namespace

std::unique_ptr<Command> cluster_command() { return std::make_unique<ClusterCommand>(); }

}  // namespace dekko::cli
