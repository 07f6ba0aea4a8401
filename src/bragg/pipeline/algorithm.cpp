#include "bragg/pipeline/finished_rows.hpp"
#include "bragg/pipeline/side_files.hpp"

namespace dekko::bragg {
namespace {

using core::concat;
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
    return side_files_ ? side_files_->sinks() : std::vector<run::FileSink*>{};
  }

  std::int64_t item_bytes(std::int64_t item) override {
    return stretches_.holding(item).item_bytes(item);
  }
  std::int64_t unit_end(std::int64_t item) const override { return stretches_.unit_end(item); }
  run::Origin origin_of(std::int64_t item) const override { return stretches_.origin_of(item); }

  bool has_surveyed() override {
    for (; surveyed_ < chosen_.end(); surveyed_ = end_of(stretches_.holding(surveyed_))) {
      Surveyor& surveyor = *stretches_.holding(surveyed_).surveyor;
      const bool is_done = surveyor.find_widths(*device_) && surveyor.find_shapes(*device_);
      surveyor.release_frames();
      if (!is_done) return false;
      // A wider rocking curve has more slices.
      if (end_of(stretches_.holding(surveyed_)) >= chosen_.end()) fit_memory_to_a_block();
    }
    return true;
  }

  Arrays read(ItemRange items) override {
    const Stretch& s = stretches_.holding(items.first);
    const ItemRange own = s.own(items);
    std::int64_t bytes = 0;
    for (std::int64_t item = own.first; item < own.end(); ++item)
      bytes += s.input->slice_bytes(item);
    if (bytes > memory_) {
      throw MemoryLimitError(concat(origin_of(items.first).prefix(), "the slices from frame ",
                                    s.input->frame_of(own.first), " on need ",
                                    core::mebibytes(bytes)));
    }
    return s.input->read(own);
  }

  Arrays replicate(const Arrays& in, std::int64_t copies) override {
    if (stretches_.all().size() > 1) core::refuse("copies need one sweep, or one file of stills");
    Blocks& blocks = stretches_.all()[0].blocks;
    Arrays one = in;
    one.take("surveyed");
    Arrays frames = joined_frames(std::vector(copies, one.take("images")));
    std::vector<Arrays> targets(copies, one);
    for (int i = 0; i < copies; ++i) shift_frames(targets[i], i * blocks.frames);
    frames.add(run::joined(targets));
    blocks.frames *= static_cast<int>(copies);
    blocks.count *= static_cast<int>(copies);
    return frames;
  }

  void load(const Arrays& in, ItemRange items) override {
    in_ = &in;
    loaded_ = &stretches_.holding(items.first);
    const Input& input = *loaded_->input;
    device_->turn_to(input.series());
    finishes_rows_ = loaded_->finishes_rows(items);
    device_->load_frames(in, input.frame_of(loaded_->own(items).first));
    device_->load_targets(in);
  }

  void run() override {
    device_->measure(device_->decode(), loaded_->blocks, loaded_->surveyor->shapes());
    if (finishes_rows_) device_->combine();
  }

  Arrays collect() override {
    Arrays results = finishes_rows_ ? device_->rows(*in_) : Arrays{};
    if (!finishes_rows_) device_->list_slices(results);
    device_->list_profiles(results);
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

  void merge(ItemRange items, Arrays& results) override { rows_.merge(items, results); }

  Arrays finish() override {
    // The frames make room for the slices.
    if (rows_.has_slices()) device_.reset();
    model_->opener.close();
    Arrays rows = rows_.finish(options_.engine);
    rows.add(model_->layout(setting().parts == 1));
    return rows;
  }

  void report(run::Notes& notes) override {
    run::append(notes.warnings, model_->warnings);
    rows_.report(options_.engine, notes);
    if (setting().summarizes) side_files_->summarize(notes.summary);
  }

 private:
  static std::int64_t end_of(const Stretch& s) { return s.first_item + s.blocks.frames; }

  void check_options() const {
    validate(options_.predict);
    validate(options_.model);
    validate(options_.engine);
    SideFiles::check(options_.files);
  }

  std::unique_ptr<run::Source> open_file(const std::filesystem::path& path) override {
    check_options();
    // Only the main thread may ask Kokkos, and files are opened again on others.
    if (threads_ == 0) threads_ = run::host_threads();
    const FileOptions& files = options_.files;
    if (io::is_experiment_list(existing_file(path))) return std::make_unique<ExperimentFile>(path);
    if (io::is_cbf(path)) return std::make_unique<CbfFiles>(std::vector{path}, threads_);
    const GeometrySource geometry = !files.xparm.empty()         ? GeometrySource::xparm
                                    : !files.experiments.empty() ? GeometrySource::experiments
                                                                 : GeometrySource::predictions;
    return std::make_unique<ImageFile>(path, geometry, threads_);
  }

  Arrays frames_of_input(ItemRange frames) override {
    if (is_list()) return source().read({frames});
    return decoded_frames(source(), frames);
  }

  Arrays whole_input() override {
    Model model(options_, source(), threads_);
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
    Device device(options_.engine, series, unlimited_memory);
    Surveyor(options_, model, input).find_widths(device);
    Arrays all = input.read_targets({0, input.blocks().frames});
    all.add(decoded_frames(input.source(), {input.lead(), input.blocks().frames}));
    all.add(detector_arrays(*series.detector, input.blocks()));
    all.add(Array::of_texts("notes/warning", model.warnings));
    return all;
  }

  bool is_list() const { return source().schema().find("format/expt") != nullptr; }

  void set_up() override {
    check_options();
    // These refer to the model.
    side_files_.reset();
    device_.reset();
    stretches_ = {};
    loaded_ = nullptr;
    model_ = std::make_unique<Model>(options_, source(), threads_);
    model_source_ = source().files();
    memory_ = setting().max_memory;
    release_memory();
  }

  void fit_memory_to_a_block() {
    const std::int64_t memory = stretches_.memory_for_a_block(setting());
    if (std::exchange(memory_, memory) != memory || !device_) release_memory();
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
        (!stretches_.all().empty() || source().files() != model_source_)) {
      set_up();
    }
    loaded_ = nullptr;
    stretches_ = {};
    stretches_ = Stretches(options_, *model_, source(), setting().is_open_ended);
    rows_.start(*model_, stretches_, setting());
    fit_memory_to_a_block();
    chosen_ = stretches_.chosen(setting(), options_.files);
    run::Plan plan{chosen_, "frame"};
    const Input& first = *stretches_.all()[0].input;
    plan.lead = first.lead();
    // A CPU passes over its frames several times, which is quicker while they stay in its cache.
    if (!run::has_gpu() && (!model_->geometry.experiments.empty() || !first.is_sweep())) {
      plan.ample_batch_bytes = std::int64_t{run::host_threads()} << 24;
    }
    side_files_.emplace(options_.files, *model_, stretches_.experiments_before(chosen_.first));
    surveyed_ = chosen_.first;
    has_surveyed();
    return plan;
  }

  AllOptions options_;
  int threads_ = 0;
  std::unique_ptr<Model> model_;
  std::vector<std::filesystem::path> model_source_;  ///< The files that it was made for.
  std::int64_t memory_ = 0;
  std::unique_ptr<Device> device_;

  Stretches stretches_;
  ItemRange chosen_;
  std::int64_t surveyed_ = 0;  ///< The series before this item have had their surveys.
  const Stretch* loaded_ = nullptr;
  const Arrays* in_ = nullptr;
  bool finishes_rows_ = false;

  FinishedRows rows_;
  std::optional<SideFiles> side_files_;
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<IntegratePipeline>(); }

}  // namespace dekko::bragg
