#include "dekko/topo/clusterer.hpp"
#include "formats/event_files.hpp"
#include "run/outputs.hpp"
#include "run/staging.hpp"
#include "topo/pipeline/cell_file.hpp"
#include "topo/pipeline/geometry_input.hpp"
#include "topo/prepare.hpp"
#include "topo/warnings.hpp"

namespace dekko::topo {
namespace {

using core::concat;
using run::counted;
using run::ItemRange;
using std::filesystem::path;

// clang-format off
#define DEKKO_CLUSTER_FILE_OPTIONS(OPTION) \
  OPTION(std::optional<std::string>, energy_dataset, {}, "", valid::any, \
         "An [event, cell] array of energies in the input file, to read in place of /cells") \
  OPTION(path, write_geometry, {}, "", valid::any, \
         "Also save the geometry to this file, as explicit tables") \
  OPTION(std::optional<bool>, member_hits, {}, "", valid::any, \
         "Members name their hit's row and id; by default with ROOT or Parquet, or after a survey")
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
constexpr std::int64_t member_hit_bytes = 3 * 16;
constexpr std::int64_t sampling_bytes = 3 * 24;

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
  std::vector<Option> options() override {
    std::vector<Option> all = options_.describe();
    for (const auto& more : {geometry_.options(), files_.describe(), input_options()})
      run::append(all, more);
    return all;
  }

  std::vector<run::TableInfo> tables() const override {
    using enum run::TableInfo::Use;
    using run::table_info;
    run::TableInfo samplings =
        table_info<SplitRoles>(fixed, "Input, optional", "One row for each sampling.");
    samplings.fields.insert(
        samplings.fields.begin(),
        {{"name", text_type, {{}, Presence::required, "", "As the options name it"}},
         {"calorimeter", text_type, {{}, Presence::optional, "", "The part that it belongs to"}}});
    run::TableInfo hits = table_info<MemberHits>(output, "Output, with member-hits",
                                                 "More columns of the same rows.");
    hits.fields.push_back({"collection",
                           NumberType::of<std::int32_t>(),
                           {{}, Presence::optional, "", "Its place in the option hits"}});
    return {
        hit_table_info(),
        samplings,
        cell_table_info(),
        table_info<Links>(fixed, "Input, unless sizes or options give it",
                          "`offsets` delimits each cell's outgoing links."),
        table_info<Noise>(fixed, "Input, unless options give it",
                          "`offsets` delimits the gains, each with all cells."),
        table_info<Blocks>(fixed, "Input, in place of the last three", "One row for each block."),
        table_info<Front>(fixed, "Input, optional", "The first row that holds an eta applies."),
        table_info<SurveySize>(fixed, "Input, optional",
                               "One row, in a geometry that a survey has made."),
        run::event_table(whole),
        run::event_table(output, "Input, optional, and output"),
        table_info<Clusters>(output, "Output"),
        table_info<Moments>(output, "Output, with moments", "More columns of the same rows."),
        table_info<Members>(output, "Output"),
        hits,
        table_info<ClusterSamplings>(output, "Output, with moments")};
  }

  std::vector<path> files() const override { return geometry_.files(); }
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

  Arrays read(ItemRange events) override {
    run::Selection selection{events};
    selection.columns = {"energy", "cell",       "id",         "time",     "gain",
                         "status", "collection", "source_row", "source_id"};
    if (goes_by_position_) run::append(selection.columns, {"x", "y", "z"});
    Arrays in = source().read(selection);
    if (goes_by_position_) key_by_position(in);
    return in;
  }

  Arrays converted_events(ItemRange events) override {
    Arrays in = read(events);
    HostTable<Hits>::each_column([&in](const ColumnInfo& info) {
      if (info.name != "id" && info.name != "collection") in.take(concat("cells/", info.name));
    });
    return in;
  }
  Arrays converted_fixed() override { return std::exchange(converted_, {}); }

  void load(const Arrays& in, ItemRange /*events*/) override {
    in_ = &in;
    device_->cells = device_->in.table<Cells>(in);
    device_->out.next();
  }

  void run() override {
    Results& out = *device_->out;
    clusterer_->run(device_->in.exec(), device_->cells, out);
    if (names_hits_) clusterer_->find_hits(device_->in.exec(), out.members, out.hits);
  }

  Arrays collect() override {
    const run::OutputPool<Results>& out = device_->out;
    const std::int64_t bytes =
        out->clusters.rows() * cluster_bytes +
        out->members.rows() * (member_bytes + (names_hits_ ? member_hit_bytes : 0)) +
        out->samplings.rows() * sampling_bytes;
    if (bytes > setting().max_memory / (out->clusters.events() > 1 ? 4 : 1)) {
      throw MemoryLimitError(concat("has ", counted(out->clusters.rows(), "cluster"),
                                    ", which need ", core::mebibytes(bytes)));
    }
    Arrays results;
    out.list(out->clusters, results);
    out.list(out->members, results);
    if (names_hits_) {
      out.list(out->hits, results);
      copy_origins(*in_, results);
    }
    if (options_.moments) {
      out.list(out->moments, results);
      if (is_surveyed_) results.take("clusters/isolation");
      out.list(out->samplings, results);
    }
    results.add(Array::of<std::int64_t>("counts",
                                        {out->seeds, out->clusters.rows(), out->clustered_cells}));
    if (cells_are_judged_) return results;
    const CellSummary cells = clusterer_->summarize(device_->in.exec(), device_->cells);
    cells_are_judged_ = cells.rows > 0 && doubts_about(cells).empty();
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

  void report_input(run::Notes& notes) override {
    run::append(notes.warnings, geometry_.take_warnings());
    run::append(notes.warnings, std::exchange(warnings_, {}));
    if (setting().summarizes) notes.summary = geometry_summary_;
  }

  void report(run::Notes& notes) override {
    report_input(notes);
    if (cell_summary_.rows > 0) {
      run::append(notes.warnings, doubts_about(cell_summary_));
      cells_are_judged_ = true;
    }
    if (!setting().summarizes) return;
    notes.summary.emplace_back(
        "found", concat(counted(counts_[0], "seed"), ", ", counted(counts_[1], "cluster"), ", ",
                        counted(counts_[2], "clustered cell")));
  }

 private:
  struct Results : Clustering {
    Table<MemberHits> hits;
  };

  struct Device {
    run::Staging in;
    TableView<Cells> cells;
    run::OutputPool<Results> out;
  };

  /// A GPU's workspace is larger, and shares the card's memory with fewer tables.
  std::int64_t workspace_limit() const {
    return setting().max_memory / 4 * (run::has_gpu() ? 3 : 2);
  }

  std::vector<std::string> doubts_about(const CellSummary& cells) const {
    return units_are_stated_ ? time_warnings(cells, options_) : clusterer_->warnings(cells);
  }

  std::int64_t geometry_limit() const { return setting().max_memory / 4; }

  void check_options() const override {
    if (given().contains("write-geometry") && files_.write_geometry.empty()) {
      core::refuse("write-geometry must name a file");
    }
    geometry_.check_options(given());
    validate(options_);
  }

  std::unique_ptr<run::Source> open_events(const path& input) override {
    auto file = std::make_unique<io::Hdf5Reader>(input, units());
    if (!is_set_up()) geometry_.read(file.get(), geometry_limit());
    const std::int64_t cells = !is_set_up() ? geometry_.cells_read() : lacks_geometry_ ? 0 : cells_;
    // A file that holds only a grid is input enough for writing its tables.
    return std::make_unique<CellFile>(
        std::move(file),
        CellFile::Request{cells, files_.energy_dataset, !files_.write_geometry.empty(),
                          geometry_.is_separate() ? 0 : geometry_limit()});
  }

  Arrays fixed_input() override {
    std::optional<Geometry> geometry = geometry_.take(source(), geometry_limit());
    if (!geometry) return {};
    geometry_.finish(*geometry, geometry_limit(), false);
    return geometry_arrays(std::move(*geometry));
  }

  void set_up() override {
    check_options();
    copy_.reset();
    std::optional<Geometry> geometry = geometry_.take(source(), geometry_limit());
    lacks_geometry_ = !geometry;
    if (!geometry) return;
    geometry_.finish(*geometry, geometry_limit(), !setting().converts);
    prepare_for(std::move(*geometry));
  }

  void prepare_for(Geometry geometry) {
    cells_ = geometry.size();
    clusterer_.reset();
    if (!setting().converts) {
      device_ = std::make_unique<Device>();
      try {
        Prepared prepared = prepare(geometry, options_);
        clusterer_ = std::make_unique<Clusterer>(device_->in.exec(), geometry, std::move(prepared),
                                                 options_, workspace_limit());
      } catch (const MemoryLimitError& error) {
        throw MemoryLimitError(concat(origin_of(0).prefix(), "the geometry ", error.what()));
      }
      run::append(warnings_, clusterer_->warnings());
    }
    is_surveyed_ = lacks_geometry_ || geometry.surveyed_hits > 0;
    summarize(geometry);
    cells_are_judged_ = false;
    if (setting().converts) converted_ = geometry_arrays(geometry);
    if (files_.write_geometry.empty()) return;
    copy_ = std::make_unique<GeometryCopy>(files_.write_geometry, std::move(geometry));
  }

  void summarize(const Geometry& geometry) {
    const std::vector<std::int64_t>& offsets = geometry.links.offsets;
    std::int64_t alone = 0;
    for (std::size_t i = 1; i < offsets.size(); ++i) alone += offsets[i] == offsets[i - 1] ? 1 : 0;
    std::string line = concat(counted(cells_, "cell"), ", ", counted(offsets.back(), "link"));
    if (clusterer_) {
      line += concat(", ", run::percentage(clusterer_->followed_links(), offsets.back()),
                     " of them followed");
    }
    if (alone > 0) line += concat("; ", counted(alone, "cell"), " without a link");
    geometry_summary_ = {{"geometry", line}};
    if (lacks_geometry_) {
      std::vector<std::string> names(geometry.samplings.size());
      std::ranges::transform(geometry.samplings, names.begin(), &Sampling::name);
      geometry_summary_.emplace_back("survey", concat(counted(geometry.surveyed_hits, "hit"),
                                                      "; samplings: ", core::join(names, ", ")));
    }
    const std::vector<std::string> unmeasured = unmeasured_moments(geometry);
    if (clusterer_ && options_.moments && !unmeasured.empty()) {
      geometry_summary_.emplace_back("unknown", core::join(unmeasured, ", ") + ": left at 0");
    }
  }

  /// All events of the source, whatever part is asked for, so that the parts agree.
  std::vector<run::Selection> surveyed() override {
    const Arrays cells = source().schema().under("cells/");
    const Array* const energy = cells.find("energy");
    units_are_stated_ = geometry_.check_noise_unit(
        energy != nullptr && energy->data == nullptr ? energy->unit : units().energy);
    survey_.reset();
    if (!lacks_geometry_) return {};
    if (cells.find("x") == nullptr) {
      core::refuse(origin_of(0).prefix(),
                   "/geometry: is missing; the option geometry names a file ",
                   "that has it, unless /cells has x, y and z");
    }
    if (!setting().converts) geometry_.check_before_survey(cells, origin_of(0));
    if (setting().is_open_ended && !files_.write_geometry.empty()) {
      core::refuse("write-geometry needs all the hits at once, not batch by batch");
    }
    run::Selection each{};
    const bool needs_ids = !geometry_.goes_by_position(cells, true);
    HostTable<Hits>::each_column([&](const ColumnInfo& info) {
      if (needs_ids || info.name != "id") each.columns.emplace_back(info.name);
    });
    goes_by_position_ = !needs_ids;
    survey_.emplace(geometry_limit());
    surveyed_events_ = 0;
    return parted_for_survey(each, row_bytes);
  }

  void survey(const Arrays& in) override {
    const run::Origin origin = origin_of(surveyed_events_);
    auto hits = run::naming(origin, [&] { return run::host_table<HostTable<Hits>>(in); });
    if (goes_by_position_) hits.id = {};
    try {
      if (survey_) survey_->add(hits);
    } catch (const EventError& error) {
      throw error.placed(origin.prefix(), surveyed_events_ - origin.items.first);
    }
    surveyed_events_ += hits.events();
  }

  void end_survey() {
    Geometry geometry = survey_ ? survey_->geometry(collections()) : Geometry{};
    survey_.reset();
    if (geometry.size() > 0) {
      geometry_.finish(geometry, geometry_limit(), !setting().converts);
    } else {
      // No event has a hit, but a clusterer needs a cell.
      geometry = {};
      geometry.cells.x = geometry.cells.y = geometry.cells.z = {0};
      complete(geometry, {.noise = {"1"}, .reach = 1});
    }
    prepare_for(std::move(geometry));
  }

  /// Of cells in memory. A file's have been judged by its reader.
  void check_columns(const Arrays& cells) {
    std::vector<std::string> names;
    for (const Array& column : cells) names.push_back(column.name);
    const Array* const energy = cells.find("energy");
    if (energy == nullptr || energy->data == nullptr || energy->size() == 0 ||
        names == checked_columns_)
      return;
    run::append(warnings_,
                check_cell_columns(names, goes_by_position_, [&](const std::string& name) {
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
    if (survey_) end_survey();
    goes_by_position_ = geometry_.goes_by_position(cells, is_surveyed_);
    check_columns(cells);
    is_sparse_ = goes_by_position_ || cells.find("cell") != nullptr || cells.find("id") != nullptr;
    names_hits_ = files_.member_hits.value_or(is_surveyed_ || io::names_a_tree(setting().output) ||
                                              source().schema().find("events/entry") != nullptr);
    run::Plan plan{chosen_events()};
    if (setting().converts || plan.items.count == 0 || !is_sparse_ || run::has_gpu()) return plan;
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
  GeometryInput geometry_{[this](const path& file) -> run::Trees& { return trees_for(file); }};
  bool lacks_geometry_ = false;  ///< Then each source gets one from a survey.
  std::optional<CellSurvey> survey_;
  std::int64_t surveyed_events_ = 0;
  bool is_surveyed_ = false;  ///< By this run or an earlier one.
  std::int64_t cells_ = 0;
  run::Notes::Lines geometry_summary_;
  Arrays converted_;
  std::unique_ptr<GeometryCopy> copy_;
  std::unique_ptr<Clusterer> clusterer_;
  std::unique_ptr<Device> device_;

  const Arrays* in_ = nullptr;
  bool is_sparse_ = false, goes_by_position_ = false, names_hits_ = false;
  std::vector<std::string> checked_columns_;
  /// Once a batch draws no warning, or one has been given, the pass that looks for causes is
  /// spared.
  bool cells_are_judged_ = false;
  bool units_are_stated_ = false;
  CellSummary cell_summary_;
  std::array<std::int64_t, 3> counts_{};  ///< Seeds, clusters and clustered cells.
  std::vector<std::string> warnings_;
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<ClusterPipeline>(); }

}  // namespace dekko::topo
