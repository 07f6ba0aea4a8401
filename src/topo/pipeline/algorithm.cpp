#include "core/path_option.hpp"
#include "dekko/topo/clusterer.hpp"
#include "run/outputs.hpp"
#include "run/staging.hpp"
#include "topo/pipeline/cell_file.hpp"
#include "topo/warnings.hpp"

namespace dekko::topo {
namespace {

using core::concat;
using run::counted;
using run::host_table;
using run::ItemRange;
using std::filesystem::path;

// clang-format off
#define DEKKO_CLUSTER_FILE_OPTIONS(OPTION) \
  OPTION(path, geometry, {}, "", valid::any, "The file that holds /geometry; by default the input") \
  OPTION(std::optional<std::string>, energy_dataset, {}, "", valid::any, \
         "An [event, cell] array of energies in the input file, to read in place of /cells") \
  OPTION(path, write_geometry, {}, "", valid::any, \
         "Also save the geometry to this file, as explicit tables")
// clang-format on

struct FileOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_CLUSTER_FILE_OPTIONS)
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

Geometry geometry_in(const Arrays& fixed) {
  const Array* const roles = fixed.find("geometry/samplings/split_role");
  const std::vector<std::string> names = fixed.at("geometry/samplings/name").texts();
  Geometry geometry;
  geometry.samplings = samplings_of(
      names, fixed.at("geometry/samplings/calorimeter").texts(),
      roles != nullptr ? std::optional(run::values_of<std::uint8_t>(*roles)) : std::nullopt);
  const bool gridded = fixed.has_group("geometry/grid") && !fixed.has_group("geometry/cells");
  if (gridded) {
    geometry = expand_grid(geometry.samplings, host_table<Vectors<Blocks>>(fixed));
  } else {
    geometry.cells = host_table<Vectors<GeometryCells>>(fixed);
    geometry.links = host_table<HostTable<Links>>(fixed);
  }
  if (!gridded || fixed.has_group("geometry/noise")) {
    geometry.noise = host_table<HostTable<Noise>>(fixed);
  }
  if (fixed.has_group("geometry/front")) geometry.front = host_table<Vectors<Front>>(fixed);
  return geometry;
}

/// The moments for which the geometry has no input.
std::vector<std::string> unmeasured_moments(const Geometry& geometry) {
  std::vector<std::string> moments;
  if (geometry.front.r.empty()) moments.emplace_back("center_lambda (no front)");
  if (std::ranges::none_of(geometry.cells.volume, [](float volume) { return volume > 0; })) {
    moments.emplace_back("densities (no volume)");
  }
  if (std::ranges::none_of(geometry.cells.flags,
                           [](int flags) { return (flags & flag::electromagnetic) != 0; })) {
    moments.emplace_back("eng_frac_em (no flag 16)");
  }
  return moments;
}

class GeometryCopy final : public run::FileSink {
 public:
  GeometryCopy(const std::filesystem::path& path, Geometry geometry)
      : FileSink("the geometry file", path), geometry_(std::move(geometry)) {}

  void write(const Arrays& /*batch*/) override {}
  std::unique_ptr<io::PendingFile> close() override {
    io::Hdf5Writer copy(path);
    io::write_geometry(copy, geometry_);
    return copy.close();
  }

 private:
  Geometry geometry_;
};

class ClusterPipeline final : public run::EventPipeline {
 public:
  std::string name() const override { return "cluster"; }
  std::string description() const override {
    return "Find topological clusters in calorimeter cells";
  }
  std::vector<Option> options() override { return run::options_of(options_, files_, range_); }

  std::vector<run::TableInfo> tables() const override {
    using enum run::TableInfo::Use;
    using run::table_info;
    run::TableInfo samplings = table_info<SplitRoles>(fixed, "Input", "One row for each sampling.");
    samplings.fields.insert(
        samplings.fields.begin(),
        {{"name", text_type, {{}, Presence::required, "", "As the options name it"}},
         {"calorimeter", text_type, {{}, Presence::required, "", "The part that it belongs to"}}});
    const run::Field number{"number", NumberType::of<std::int64_t>()};
    return {
        table_info<Cells>(events, "Input"),
        samplings,
        table_info<GeometryCells>(fixed, "Input", "One row for each cell, by index."),
        table_info<Links>(fixed, "Input", "`offsets` delimits each cell's outgoing links."),
        table_info<Noise>(fixed, "Input", "`offsets` delimits the gains, each with all cells."),
        table_info<Blocks>(fixed, "Input, in place of the last three", "One row for each block."),
        table_info<Front>(fixed, "Input, optional", "The first row that holds an eta applies."),
        {whole, "events", {number}},
        {output, "events", {number}},
        table_info<Clusters>(output, "Output"),
        table_info<Moments>(output, "Output, with moments", "More columns of the same rows."),
        table_info<Members>(output, "Output"),
        table_info<ClusterSamplings>(output, "Output, with moments")};
  }

  std::vector<path> files() const override { return geometry_files_; }
  std::vector<run::FileSink*> side_outputs() override {
    return copy_ ? std::vector<run::FileSink*>{copy_.get()} : std::vector<run::FileSink*>{};
  }

  std::int64_t item_bytes(std::int64_t event) override {
    const std::int64_t rows = std::min(source().rows_of(event)[0], cells_) + 1;
    if (!is_sparse_) return rows * row_bytes;
    // A large geometry leaves little of the workspace, and that then bounds the batch.
    const std::int64_t memory = setting().max_memory;
    const double share =
        static_cast<double>(rows * workspace_row_bytes + cells_ * workspace_slot_bytes) /
        static_cast<double>(workspace_limit() - clusterer_->geometry_bytes());
    return std::max(
        rows * row_bytes + cells_ * slot_bytes,
        static_cast<std::int64_t>(std::clamp(share, 0., 1.) * static_cast<double>(memory)));
  }

  void load(const Arrays& in, ItemRange /*events*/) override {
    device_->cells = device_->in.table<Cells>(in);
    device_->out.next();
  }

  void run() override { clusterer_->run(device_->in.exec, device_->cells, *device_->out); }

  Arrays collect() override {
    const run::OutputPool<Clustering>& out = device_->out;
    const std::int64_t bytes = out->clusters.rows() * cluster_bytes +
                               out->members.rows() * member_bytes +
                               out->samplings.rows() * sampling_bytes;
    if (bytes > setting().max_memory / (out->clusters.events() > 1 ? 4 : 1)) {
      throw MemoryLimitError(concat("has ", counted(out->clusters.rows(), "cluster"),
                                    ", which need ", core::mebibytes(bytes)));
    }
    Arrays results;
    out.list(out->clusters, results);
    out.list(out->members, results);
    if (options_.moments) {
      out.list(out->moments, results);
      out.list(out->samplings, results);
    }
    results.add(Array::of<std::int64_t>("counts",
                                        {out->seeds, out->clusters.rows(), out->clustered_cells}));
    if (cells_are_judged_) return results;
    const CellSummary cells = clusterer_->summarize(device_->in.exec, device_->cells);
    cells_are_judged_ = cells.rows > 0 && clusterer_->warnings(cells).empty();
    results.add(Array::of<double>("cell_summary", {cells.rows, cells.energy, cells.largest,
                                                   cells.timed_energy, cells.weighted_time}));
    return results;
  }

  void release_memory() override {
    device_.reset();
    device_ = std::make_unique<Device>();
    clusterer_->release_workspace();
  }

  bool merge_reads(const Array& /*array*/) const override { return false; }

  void merge(ItemRange /*events*/, Arrays& results) override {
    const auto counts = run::values_of<std::int64_t>(results.take("counts").at("counts"));
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += counts[i];
    for (const Array& array : results.take("cell_summary")) {
      const std::span<const double> sums = array.span<double>();
      cell_summary_.merge({sums[0], sums[1], sums[2], sums[3], sums[4]});
    }
  }

  void report(run::Notes& notes) override {
    run::append(notes.warnings, std::exchange(warnings_, {}));
    if (cell_summary_.rows > 0) {
      run::append(notes.warnings, clusterer_->warnings(cell_summary_));
      cells_are_judged_ = true;
    }
    if (!setting().summarizes) return;
    notes.summary.emplace_back(
        "geometry",
        concat(counted(cells_, "cell"), ", ", counted(links_, "link"), ", ",
               run::percentage(clusterer_->followed_links(), links_), " of them followed"));
    if (options_.moments && !unmeasured_.empty()) {
      notes.summary.emplace_back("unknown", core::join(unmeasured_, ", ") + ": left at 0");
    }
    notes.summary.emplace_back(
        "found", concat(counted(counts_[0], "seed"), ", ", counted(counts_[1], "cluster"), ", ",
                        counted(counts_[2], "clustered cell")));
  }

 private:
  struct Device {
    run::Staging in;
    TableView<Cells> cells;
    run::OutputPool<Clustering> out;
  };

  /// A GPU's workspace is larger, and shares the card's memory with fewer tables.
  std::int64_t workspace_limit() const {
    return setting().max_memory / 4 * (run::has_gpu() ? 3 : 2);
  }

  void check_options() const {
    for (const auto& [name, file] :
         {std::pair{"geometry", files_.geometry}, {"write-geometry", files_.write_geometry}}) {
      if (given().contains(name) && file.empty()) core::refuse(name, " must name a file");
    }
    validate(options_);
  }

  /// From the option's file, or else from the first input.
  void read_geometry(const io::Hdf5Reader* input) {
    if (geometry_ || (input == nullptr && files_.geometry.empty())) return;
    std::optional<io::Hdf5Reader> separate;
    if (!files_.geometry.empty()) input = &separate.emplace(files_.geometry);
    geometry_ = io::read_geometry(*input, setting().max_memory / 4);
    cells_ = geometry_->size();
    if (!separate) return;
    run::append(warnings_, separate->warnings());
    geometry_files_ = io::calorimeter_files(*separate);
  }

  std::unique_ptr<run::Source> open_file(const path& input) override {
    check_options();
    auto file = std::make_unique<io::Hdf5Reader>(input);
    if (!is_set_up()) read_geometry(file.get());
    const bool has_geometry = files_.geometry.empty() && (!is_set_up() || file->has("/geometry"));
    // A file that holds only a grid is input enough for writing its tables.
    return std::make_unique<CellFile>(
        std::move(file),
        CellFile::Request{cells_, files_.energy_dataset, !files_.write_geometry.empty(),
                          has_geometry ? setting().max_memory / 4 : 0});
  }

  Arrays fixed_input() override {
    return geometry_ ? geometry_arrays(*std::exchange(geometry_, {})) : Arrays{};
  }

  void set_up() override {
    check_options();
    read_geometry(nullptr);
    Geometry geometry = geometry_ ? *std::exchange(geometry_, {}) : geometry_in(source().fixed());
    clusterer_.reset();
    device_ = std::make_unique<Device>();
    try {
      clusterer_ =
          std::make_unique<Clusterer>(device_->in.exec, geometry, options_, workspace_limit());
    } catch (const MemoryLimitError& error) {
      throw MemoryLimitError(concat(origin_of(0).prefix(), "the geometry ", error.what()));
    }
    run::append(warnings_, clusterer_->warnings());
    cells_ = geometry.size();
    links_ = geometry.links.rows();
    unmeasured_ = unmeasured_moments(geometry);
    cells_are_judged_ = false;
    copy_.reset();
    if (files_.write_geometry.empty()) return;
    copy_ = std::make_unique<GeometryCopy>(files_.write_geometry, std::move(geometry));
  }

  /// Of cells in memory. A file's have been judged by its reader.
  void check_columns(const Arrays& cells) {
    std::vector<std::string> names;
    for (const Array& column : cells) names.push_back(column.name);
    const Array* const energy = cells.find("energy");
    if (energy == nullptr || energy->size() == 0 || names == checked_columns_) return;
    run::append(warnings_, check_cell_columns(names, [&](const std::string& name) {
                  const Array& column = cells.at(name);
                  try {
                    if (column.shape != energy->shape) return std::vector<std::int64_t>{};
                    const Array first =
                        run::on_host(run::sliced(column, {0, std::min(column.size(), cells_)}));
                    return run::values_of<std::int64_t>(
                        run::converted(first, NumberType::of<std::int64_t>()));
                  } catch (const InputError&) {
                    return std::vector<std::int64_t>{};  // It is no list of whole numbers.
                  }
                }));
    checked_columns_ = names;
  }

  run::Plan plan() override {
    if (!setting().continues) {
      counts_ = {};
      cell_summary_ = {};
    }
    const Arrays cells = source().schema().under("cells/");
    check_columns(cells);
    is_sparse_ = cells.find("cell") != nullptr || cells.find("id") != nullptr;
    run::Plan plan{chosen_events()};
    if (plan.items.count == 0 || !is_sparse_ || run::has_gpu()) return plan;
    // Each event of a batch has a slot for every cell, which is cleared once for the job, and on a
    // CPU a batch costs about as much as clearing 2^18 slots. The root makes the sum of both least.
    constexpr std::int64_t slots_worth_a_batch = 1 << 18;
    constexpr std::int64_t negligible_slots = 1 << 23;
    const double best = std::sqrt(plan.items.count * slots_worth_a_batch / cells_);
    const auto events = std::max<std::int64_t>(
        {std::llround(best), negligible_slots / cells_, run::host_threads()});
    plan.ample_batch_bytes =
        std::min(plan.ample_batch_bytes, events * item_bytes(plan.items.first));
    return plan;
  }

  ClusterOptions options_;
  FileOptions files_;
  std::optional<Geometry> geometry_;  ///< From its reading until the set-up.
  std::vector<path> geometry_files_;
  std::int64_t cells_ = 0, links_ = 0;
  std::vector<std::string> unmeasured_;
  std::unique_ptr<GeometryCopy> copy_;
  std::unique_ptr<Clusterer> clusterer_;
  std::unique_ptr<Device> device_;

  bool is_sparse_ = false;
  std::vector<std::string> checked_columns_;
  /// Once a batch draws no warning, or one has been given, the pass that looks for causes is
  /// spared.
  bool cells_are_judged_ = false;
  CellSummary cell_summary_;
  std::array<std::int64_t, 3> counts_{};  ///< Seeds, clusters and clustered cells.
  std::vector<std::string> warnings_;
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<ClusterPipeline>(); }

}  // namespace dekko::topo
