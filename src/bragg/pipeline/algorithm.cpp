#include "bragg/kernels/spreader.hpp"
#include "bragg/pipeline/input.hpp"
#include "bragg/pipeline/row_totals.hpp"
#include "dekko/bragg/integrator.hpp"
#include "dekko/core/math.hpp"
#include "formats/output_paths.hpp"
#include "run/staging.hpp"

namespace dekko::bragg {
namespace {

using core::concat;
using run::counted;
using run::ItemRange;

class IntegratePipeline final : public run::Pipeline {
 public:
  std::string name() const override { return "integrate"; }
  std::string description() const override { return "Integrate Bragg spots on diffraction frames"; }
  std::vector<Option> options() override {
    return run::options_of(options_.files, options_.predict, options_.model, options_.engine);
  }

  std::vector<run::TableInfo> tables() const override {
    using enum run::TableInfo::Use;
    using run::table_info;
    return {{frames, "", {{"images", {'i', 0}}}},
            {fixed, "", {{"mask", {'b', 0}}}},
            table_info<Predictions>(whole),
            table_info<Setups>(whole, "Input in memory, with reflections",
                               "One row for each experiment."),
            table_info<DetectorRow>(fixed, "Input in memory", "One row."),
            table_info<Predictions>(output, "Output",
                                    "`offsets` delimits the experiments, or a table's frames."),
            table_info<Intensities>(output, "Output, continued",
                                    "The same rows. A value that was not obtained is NaN."),
            table_info<Rocking>(output, "Output", "One row for each experiment."),
            table_info<SweepNumbers>(output, "Output, if there are several sweeps or files",
                                     "One row for each experiment."),
            table_info<PanelPlaces>(output, "Output, if a detector has several panels",
                                    "One row for each panel of each sweep, in order."),
            table_info<Profiles>(output, "Output",
                                 "One row for each shell of each block that has a slice.")};
  }

  std::vector<std::filesystem::path> files() const override { return model_->files; }
  std::vector<run::FileSink*> side_outputs() override {
    std::vector<run::FileSink*> all{mtz_.get(), list_.get(), refl_.get()};
    std::erase(all, nullptr);
    return all;
  }

  std::int64_t item_bytes(std::int64_t item) override {
    const Stretch& s = holding(item);
    return s.input->pixel_bytes() + s.input->slice_bytes(item - s.first_item);
  }
  std::int64_t unit_end(std::int64_t item) const override {
    const Stretch& s = holding(item);
    const Blocks& blocks = s.input->blocks();
    return s.item_of(blocks.holding(s.input->frame_of(item - s.first_item)) + 1);
  }
  run::Origin origin_of(std::int64_t item) const override {
    const Stretch& s = holding(item);
    const std::int64_t lead = s.input->lead();
    run::Origin file = s.input->source().origin(item - s.first_item + lead);
    // A batch stays within its series.
    const std::int64_t end = std::min(file.items.end(), lead + s.input->blocks().frames);
    file.items = {file.items.first - lead + s.first_item, end - file.items.first};
    return file;
  }

  Arrays read(ItemRange items) override {
    const Stretch& s = holding(items.first);
    const ItemRange own = s.own(items);
    std::int64_t bytes = 0;
    for (std::int64_t item = own.first; item < own.end(); ++item)
      bytes += s.input->slice_bytes(item);
    if (bytes > memory_) {
      throw MemoryLimitError(concat(origin_of(items.first).prefix(), "the slices from frame ",
                                    s.input->frame_of(own.first), " on need ",
                                    core::mebibytes(bytes)));
    }
    return s.input->read(own, frames_);
  }

  Arrays replicate(const Arrays& in, std::int64_t copies) override {
    if (stretches_.size() > 1) core::refuse("copies need one sweep, or one file of stills");
    Blocks& blocks = stretches_[0].blocks;
    Arrays one = in;
    Arrays frames = joined_frames(std::vector(copies, one.take("images")), frames_);
    std::vector<Arrays> targets(copies, one);
    for (int i = 0; i < copies; ++i) shift_frames(targets[i], i * blocks.frames);
    frames.add(run::joined(targets));
    blocks.frames *= static_cast<int>(copies);
    blocks.count *= static_cast<int>(copies);
    return frames;
  }

  void load(const Arrays& in, ItemRange items) override {
    Device& d = *device_;
    in_ = &in;
    loaded_ = &holding(items.first);
    const Input& input = *loaded_->input;
    d.turn_to(input.series());
    finishes_rows_ = loaded_->finishes_rows(items);
    if (items.count < input.blocks().frames) frames_.page_lock(in);
    const StoredView stored = stored_view(in, input.frame_of(loaded_->own(items).first));
    d.resident.reset();
    if (in.at("images").on_gpu) {
      d.resident = {stored.bytes.data(), stored.type, stored.shape, stored.shape.sites(),
                    stored.first_frame};
    } else {
      d.decoder.upload(d.in.exec, stored);
    }
    d.load_targets(in);
  }

  void run() override {
    Device& d = *device_;
    d.measure(loaded_->blocks);
    if (finishes_rows_) d.combine(d.out->slices);
  }

  Arrays collect() override {
    Device& d = *device_;
    Arrays results = finishes_rows_ ? d.rows(*in_) : Arrays{};
    if (!finishes_rows_) d.out.list(d.out->slices, results);
    d.out.list(d.out->profiles, results);
    if (loaded_->first_block == 0) return results;
    std::vector<std::int32_t> blocks = run::values_of<std::int32_t>(results.at("profiles/block"));
    for (std::int32_t& block : blocks) block += loaded_->first_block;
    results.add(Array::of("profiles/block", std::move(blocks)));
    return results;
  }

  void release_memory() override {
    device_.reset();
    const Series& series = loaded_ != nullptr ? loaded_->input->series() : model_->series[0];
    device_ = std::make_unique<Device>(options_.engine, series, memory_);
  }

  void merge(ItemRange items, Arrays& results) override {
    Stretch& s = stretches_[index_holding(items.first)];
    const ItemRange own = s.own(items);
    if (!s.finishes_rows(items)) {
      return s.input->sweep_rows().keep(s.input->frame_of(own.first), static_cast<int>(own.count),
                                        run::host_table<HostTable<Slices>>(results.take("slices")));
    }
    s.has_rows = true;
    if (is_in_order_) return count_rows(results);
    keep_for_later(results, s.input->experiments_on(own));
  }

  Arrays finish() override {
    if (!setting().is_open_ended) frames_.clear();
    model_->opener.close();
    Arrays rows;
    for (const Stretch& s : stretches_) {
      if (!s.input->is_sweep() || s.has_rows) continue;
      rows = finish_sweep(*s.input);
      if (!is_in_order_) keep_for_later(rows, s.input->series().experiments);
    }
    if (!is_in_order_) rows = run::joined(std::exchange(unordered_, {}));
    if (!rows.empty()) count_rows(rows);
    sweep_lines_.clear();
    for (const Stretch& s : stretches_) {
      if (!setting().summarizes || is_in_order_ || !s.input->is_sweep()) continue;
      const Blocks& blocks = s.input->blocks();
      sweep_lines_.push_back(concat(s.input->source().origin(s.input->lead()).prefix(), "frames ",
                                    blocks.first_frame, " to ", blocks.start(blocks.count) - 1,
                                    ", ", rows_in_words(rows, s.input->series().experiments)));
    }
    rows.add(model_->layout(setting().parts == 1));
    if (!setting().output.empty()) rows.add(Array::of("reflections@sigma_m", sigma_m_));
    return rows;
  }

  void report(run::Notes& notes) override {
    run::append(notes.warnings, model_->warnings);
    if (options_.engine.profile == Profile::learned && totals_.mostly_gaussian()) {
      notes.warnings.emplace_back(
          "over half of the rows have too few strong spots to learn a profile from; "
          "check that the geometry fits the frames");
    }
    if (!setting().summarizes) return;
    std::string rows = counted(totals_.rows(), "reflection");
    std::int64_t near_axis = 0;
    for (const Stretch& s : stretches_) near_axis += s.input->near_axis();
    if (near_axis > 0) rows += concat("; min-zeta dropped ", near_axis, " more");
    notes.summary.emplace_back("rows", rows);
    totals_.summarize(notes.summary);
    for (std::size_t sweep = 0; sweep < stretches_.size(); ++sweep) {
      const Input& input = *stretches_[sweep].input;
      if (!input.is_sweep()) continue;
      if (!sweep_lines_.empty())
        notes.summary.emplace_back(concat("sweep ", sweep), sweep_lines_[sweep]);
      for (const int i : input.series().experiments) {
        notes.summary.emplace_back(
            "rocking", concat("sigma-m ", run::rounded(sigma_m_[i], 3), " degrees, from ",
                              run::rounded(model_->geometry.experiments[i].crystal.sigma_m, 3)));
      }
    }
    if (mtz_)
      notes.summary.emplace_back("mtz",
                                 counted(mtz_->rows(), "row") + " to " + mtz_->path.string());
    if (refl_) {
      notes.summary.emplace_back(
          "refl", concat(counted(refl_->rows(), "row"), " to ", refl_->path.string(), ", with ",
                         list_->path.string()));
    }
  }

 private:
  /// A series among the plan's items.
  struct Stretch {
    ItemRange own(ItemRange items) const { return {items.first - first_item, items.count}; }
    /// The first item of one of its own blocks.
    std::int64_t item_of(int block) const {
      return first_item + input->blocks().start(block) - input->blocks().first_frame;
    }
    /// Otherwise they are part of a sweep, and yield slices.
    bool finishes_rows(ItemRange items) const {
      return !input->is_sweep() || items.count == input->blocks().frames;
    }

    std::unique_ptr<Input> input;
    Blocks blocks;  ///< The input's, unless a benchmark has repeated them.
    std::int64_t first_item;
    int first_block;
    bool has_rows = false;
  };

  struct Results : Integrated {
    Table<Slices> slices;
    run::Staging predictions;
  };

  struct Device {
    Device(const IntegrateOptions& options, const Series& series, std::int64_t memory)
        : options(options),
          memory(memory),
          series(&series),
          decoder(memory),
          spreader(memory),
          integrator(integrator_for(series)) {}

    Integrator integrator_for(const Series& one) const {
      if (one.mosaic) return {options, one.mosaic->detector(*one.detector), memory};
      return {options, *one.detector, memory};
    }
    void turn_to(const Series& next) {
      const bool is_alike = next.detector == series->detector && !next.mosaic && !series->mosaic;
      if (&next != series && !is_alike) integrator = integrator_for(next);
      series = &next;
    }

    static Targets targets_in(run::Staging& staging, const Arrays& arrays) {
      return {staging.table<Predictions>(arrays,
                                         {"x", "y", "z", "d", "zeta", "frame_begin", "frame_end"}),
              staging.table<Setups>(arrays)};
    }
    void load_targets(const Arrays& arrays) {
      measured = targets = targets_in(in, arrays);
      out.next();
      if (!series->mosaic || !series->has_panels()) return;
      auto predictions = run::host_table<HostTable<Predictions>>(arrays);
      auto setups = run::host_table<HostTable<Setups>>(arrays);
      series->mosaic->place(predictions, setups, arrays.at("beam_centres").span<double>());
      placed = {};
      placed.add_table(std::move(predictions));
      placed.add_table(std::move(setups));
      measured = targets_in(placed_in, placed);
    }
    void measure(const Blocks& blocks) {
      Frames frames = resident ? *resident : decoder.run(in.exec);
      if (series->mosaic) frames = spreader.run(in.exec, frames, *series->mosaic);
      integrator.measure(in.exec, frames, blocks, measured, out->slices, out->profiles);
    }
    void combine(const TableView<Slices>& slices) {
      integrator.combine(in.exec, targets, slices, out->intensities, out->rocking);
    }
    Arrays rows(const Arrays& arrays) const {
      Arrays all;
      for (const Array& column : arrays) {
        if (column.group() != "reflections") continue;
        all.add(column.on_gpu ? out.held(out->predictions.copy(column)) : column);
      }
      out.list(out->intensities, all);
      out.list(out->rocking, all);
      return all;
    }

    const IntegrateOptions& options;
    std::int64_t memory;
    const Series* series;
    FrameDecoder decoder;
    Spreader spreader;
    Integrator integrator;
    run::Staging in, placed_in;
    Arrays placed;  ///< The targets in their mosaic.
    std::optional<Frames> resident;
    Targets targets, measured;
    run::OutputPool<Results> out;
  };

  std::size_t index_holding(std::int64_t item) const {
    return std::partition_point(stretches_.begin() + 1, stretches_.end(),
                                [item](const Stretch& s) { return s.first_item <= item; }) -
           stretches_.begin() - 1;
  }
  const Stretch& holding(std::int64_t item) const { return stretches_[index_holding(item)]; }

  /// Takes the rows of these experiments out of the results, until all can be put in order.
  void keep_for_later(Arrays& results, const std::vector<int>& experiments) {
    const Arrays rows = run::on_host(results.take("reflections"));
    const Array sigma_m = run::on_host(results.take("rocking").at("rocking/sigma_m"));
    const auto ends = run::values_of<std::int64_t>(rows.at("reflections/offsets"));
    unordered_.resize(model_->geometry.experiments.size());
    for (std::int64_t i = 0; i < std::ssize(experiments); ++i) {
      const ItemRange own{ends[i], ends[i + 1] - ends[i]};
      Arrays& one = unordered_[experiments[i]] = {run::sliced(sigma_m, {i, 1})};
      for (const Array& column : rows) {
        one.add(column.is_offsets() ? Array::of<std::int64_t>(column.name, {0, own.count})
                                    : run::sliced(column, own));
      }
    }
  }

  void count_rows(const Arrays& rows) {
    totals_.add(rows, setting().summarizes);
    if (!setting().summarizes && setting().output.empty()) return;
    const std::vector<double> widths = run::values_of<double>(rows.at("rocking/sigma_m"));
    sigma_m_.insert(sigma_m_.end(), widths.begin(), widths.end());
  }

  Arrays finish_sweep(Input& input) {
    // The frames make room for the slices, which the memory limit does not count.
    device_.reset();
    frames_.clear();
    Series blind;
    blind.detector =
        std::make_shared<Detector>(Detector{1, 1, {}, 0, 0, input.series().detector->gain});
    Device d(options_.engine, blind, unlimited_memory);
    d.load_targets(input.sweep());
    Arrays slices;
    slices.add_table(input.sweep_rows().take_slices());
    d.combine(d.in.table<Slices>(slices));
    const Arrays rows = d.rows(input.sweep());
    run::wait_for_device();
    return run::on_host(rows);
  }

  void check_options() const {
    validate(options_.predict);
    validate(options_.model);
    validate(options_.engine);
    const FileOptions& files = options_.files;
    if (files.refl.empty()) return;
    if (!files.xparm.empty()) core::refuse("refl needs an experiment list, and not xparm");
    if (files.refl.extension() != ".refl")
      core::refuse("refl must end in .refl, got ", core::quote(files.refl.string()));
    for (const char* ending : {".refl", ".expt"}) {
      if (!files.mtz.empty() &&
          io::is_same_file(files.mtz, std::filesystem::path(files.refl).replace_extension(ending)))
        core::refuse(files.mtz.string(), ": the MTZ file would replace a file of the option refl");
    }
  }

  std::unique_ptr<run::Source> open_file(const std::filesystem::path& path) override {
    check_options();
    // Only the main thread may ask Kokkos, and files are opened again on others.
    if (threads_ == 0) threads_ = run::host_threads();
    const FileOptions& files = options_.files;
    if (io::is_experiment_list(existing_file(path))) return std::make_unique<ExperimentFile>(path);
    if (io::is_cbf(path)) return std::make_unique<CbfFiles>(std::vector{path}, frames_, threads_);
    const GeometrySource geometry = !files.xparm.empty()         ? GeometrySource::xparm
                                    : !files.experiments.empty() ? GeometrySource::experiments
                                                                 : GeometrySource::predictions;
    return std::make_unique<ImageFile>(path, geometry, frames_, threads_);
  }

  Arrays frames_of_input(ItemRange frames) override {
    if (is_list()) return source().read({frames});
    return decoded(source(), frames);
  }

  static Arrays decoded(run::Source& from, ItemRange frames) {
    Array images = from.schema().at("images");
    images.shape[0] = 1;
    const std::int64_t bytes = images.bytes();
    images.shape[0] = frames.count;
    std::byte* const pixels = run::allocate(images);
    const ExecutionSpace exec;
    FrameDecoder decoder;
    for (std::int64_t i = 0; i < frames.count; ++i) {
      const Arrays stored = from.read({{frames.first + i, 1}});
      stored.at("images").require(images.type);
      decoder.upload(exec, stored_view(stored, static_cast<int>(frames.first + i)));
      Kokkos::deep_copy(exec, detail::HostSpan<std::byte>(pixels + i * bytes, bytes),
                        View<const std::byte>(decoder.run(exec).pixels, bytes));
      exec.fence();
    }
    return {images};
  }

  Arrays whole_input() override {
    Model model(options_, source(), frames_, threads_);
    const Series& series = model.series[0];
    if (model.series.size() > 1) {
      core::refuse(model.geometry_path.string(), ": has several sweeps or files, which cannot be ",
                   "read as one stack; dials.split_experiments parts them");
    }
    if (series.mosaic && !series.has_panels()) {
      core::refuse(model.geometry_path.string(), ": has a pedestal, excluded images or a cropped ",
                   "panel, which tables cannot describe; give the file itself to integrate");
    }
    Input input(options_, model, series, source(), false);
    Arrays all = input.read_targets({0, input.blocks().frames});
    all.add(decoded(input.source(), {input.lead(), input.blocks().frames}));
    all.add(detector_arrays(*series.detector, input.blocks()));
    all.add(Array::of_texts("notes/warning", model.warnings));
    return all;
  }

  bool is_list() const { return source().schema().find("format/expt") != nullptr; }

  void set_up() override {
    check_options();
    // These refer to the model.
    mtz_.reset();
    refl_.reset();
    list_.reset();
    device_.reset();
    stretches_.clear();
    loaded_ = nullptr;
    model_ = std::make_unique<Model>(options_, source(), frames_, threads_);
    model_source_ = source().files();
    memory_ = setting().max_memory;
    release_memory();
  }

  /// A block cannot be split, so the default limit rises to hold one.
  void fit_memory_to_a_block() {
    constexpr std::int64_t highest_default = std::int64_t{16} << 30;
    std::int64_t memory = setting().max_memory;
    for (const Stretch& s : stretches_) {
      const std::int64_t frames = core::ceil_div<std::int64_t>(s.blocks.frames, s.blocks.count);
      const std::int64_t needed =
          frames * (s.input->is_sweep() ? item_bytes(s.first_item) : s.input->pixel_bytes());
      const std::int64_t roomy =
          std::min(needed + needed / 4 + (std::int64_t{1} << 29), highest_default);
      memory = std::max(memory, setting().memory_is_given ? 0 : roomy);
      if (needed > memory) {
        throw MemoryLimitError(concat(origin_of(s.first_item).prefix(), "a block of ",
                                      counted(frames, "frame"), " needs ", core::mebibytes(needed),
                                      frames > 1 ? ", unless block-frames is lower" : ""));
      }
    }
    if (std::exchange(memory_, memory) != memory || !device_) release_memory();
  }

  ItemRange chosen_frames() const {
    const Stretch& last = stretches_.back();
    if (setting().parts == 1) return {0, last.first_item + last.blocks.frames};
    if (last.input->is_sweep()) {
      core::refuse("part cannot cut a sweep, whose rocking width is fitted to all its frames; ",
                   "share it among MPI ranks");
    }
    if (!is_in_order_) core::refuse("part needs stills in the order of their frames");
    if (!options_.files.refl.empty())
      core::refuse("refl needs all the experiments, and not a part");
    const int blocks = last.first_block + last.blocks.count;
    const ItemRange part = setting().part_of({0, blocks});
    if (part.count == 0)
      core::refuse("part: ", counted(blocks, "block"), " make no ", setting().parts, " parts");
    const auto item_of = [this](std::int64_t block) {
      const auto s =
          std::partition_point(stretches_.begin() + 1, stretches_.end(),
                               [block](const Stretch& t) { return t.first_block <= block; }) -
          1;
      return s->item_of(static_cast<int>(block) - s->first_block);
    };
    return {item_of(part.first), item_of(part.end()) - item_of(part.first)};
  }

  void lay_out_series() {
    if (setting().is_open_ended && model_->series.size() > 1)
      core::refuse(model_->geometry_path.string(),
                   ": has several sweeps or detectors, so it needs all the frames at once");
    loaded_ = nullptr;
    stretches_.clear();
    is_in_order_ = true;
    std::int64_t items = 0;
    int blocks = 0, next_experiment = 0;
    for (const Series& series : model_->series) {
      auto input =
          std::make_unique<Input>(options_, *model_, series, source(), setting().is_open_ended);
      const Blocks own = input->blocks();
      is_in_order_ &= input->is_sweep() ? model_->series.size() == 1 : input->stills_in_order();
      for (const int i : series.experiments) is_in_order_ &= i == next_experiment++;
      stretches_.push_back({std::move(input), own, items, blocks});
      items += own.frames;
      blocks += own.count;
      if (items > Blocks::max_frames)
        core::refuse("the input has over ", Blocks::max_frames, " frames, which is the limit");
    }
  }

  void open_side_outputs(std::int64_t first_item) {
    const FileOptions& files = options_.files;
    if (!files.mtz.empty()) {
      const Stretch& s = holding(first_item);
      std::int64_t passed = 0;
      if (first_item > 0) {
        passed = s.input->series().experiments[0] +
                 std::ssize(s.input->experiments_on({0, first_item - s.first_item}));
      }
      mtz_ = std::make_unique<MtzFile>(files.mtz, model_->geometry.experiments, passed);
    }
    if (files.refl.empty()) return;
    refl_ = std::make_unique<ReflectionFile>(files.refl, model_->geometry);
    list_ = std::make_unique<ExperimentCopy>(
        files.refl, io::copied_experiment_list(model_->geometry_path, model_->geometry));
  }

  run::Plan plan() override {
    const bool names_frames = is_list() || source().schema().find("format/cbf") != nullptr;
    if (setting().continues && (names_frames || !model_->geometry.experiments.empty())) {
      // As in a file, frames may follow those of the last experiment.
      if (setting().is_open_ended) return {{0, 0}, "frame"};
      core::refuse("a geometry file describes one input; give all its frames at once");
    }
    // A model that has frames of its own serves one input, once.
    if ((names_frames || model_->series[0].frames) &&
        (!stretches_.empty() || source().files() != model_source_)) {
      set_up();
    }
    if (!setting().continues) {
      totals_ = {};
      sigma_m_.clear();
    }
    unordered_.clear();
    lay_out_series();
    fit_memory_to_a_block();
    run::Plan plan{chosen_frames(), "frame"};
    const Input& first = *stretches_[0].input;
    plan.lead = first.lead();
    // A CPU passes over its frames four times, which is quicker while they stay in its cache.
    if (!run::has_gpu() && (!model_->geometry.experiments.empty() || !first.is_sweep())) {
      plan.ample_batch_bytes = std::int64_t{run::host_threads()} << 24;
    }
    open_side_outputs(plan.items.first);
    return plan;
  }

  AllOptions options_;
  FramePool frames_;
  int threads_ = 0;
  std::unique_ptr<Model> model_;
  std::vector<std::filesystem::path> model_source_;  ///< The files that it was made for.
  std::int64_t memory_ = 0;
  std::unique_ptr<Device> device_;

  std::vector<Stretch> stretches_;
  const Stretch* loaded_ = nullptr;
  const Arrays* in_ = nullptr;
  bool finishes_rows_ = false;

  bool is_in_order_ = true;        ///< Whether rows are finished in the order of the experiments.
  std::vector<Arrays> unordered_;  ///< By experiment, if they are not.
  RowTotals totals_;
  std::vector<double> sigma_m_;
  std::vector<std::string> sweep_lines_;
  std::unique_ptr<MtzFile> mtz_;
  std::unique_ptr<ReflectionFile> refl_;
  std::unique_ptr<ExperimentCopy> list_;
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<IntegratePipeline>(); }

}  // namespace dekko::bragg
