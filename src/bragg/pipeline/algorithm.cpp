#include "bragg/pipeline/input.hpp"
#include "bragg/pipeline/row_totals.hpp"
#include "dekko/bragg/integrator.hpp"
#include "dekko/core/math.hpp"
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
            table_info<Profiles>(output, "Output",
                                 "One row for each shell of each block that has a slice.")};
  }

  std::vector<std::filesystem::path> files() const override {
    if (model_->geometry_path.empty()) return {};
    return {model_->geometry_path};
  }
  std::vector<run::FileSink*> side_outputs() override {
    return mtz_ ? std::vector<run::FileSink*>{mtz_.get()} : std::vector<run::FileSink*>{};
  }

  std::int64_t item_bytes(std::int64_t item) override {
    return input_->pixel_bytes() + input_->slice_bytes(item);
  }
  std::int64_t unit_end(std::int64_t item) const override {
    const Blocks& blocks = input_->blocks();
    return blocks.start(blocks.holding(input_->frame_of(item)) + 1) - blocks.first_frame;
  }
  run::Origin origin_of(std::int64_t item) const override {
    run::Origin file = source().origin(item + input_->lead());
    file.items.first -= input_->lead();
    return file;
  }

  Arrays read(ItemRange items) override {
    std::int64_t bytes = 0;
    for (std::int64_t item = items.first; item < items.end(); ++item)
      bytes += input_->slice_bytes(item);
    if (bytes > memory_) {
      throw MemoryLimitError(concat(origin_of(items.first).prefix(), "the slices from frame ",
                                    input_->frame_of(items.first), " on need ",
                                    core::mebibytes(bytes)));
    }
    return input_->read(items, frames_);
  }

  Arrays replicate(const Arrays& in, std::int64_t copies) override {
    Arrays one = in;
    Arrays frames = joined_frames(std::vector(copies, one.take("images")), frames_);
    std::vector<Arrays> targets(copies, one);
    for (int i = 0; i < copies; ++i) shift_frames(targets[i], i * blocks_.frames);
    frames.add(run::joined(targets));
    blocks_.frames *= static_cast<int>(copies);
    blocks_.count *= static_cast<int>(copies);
    return frames;
  }

  void load(const Arrays& in, ItemRange items) override {
    Device& d = *device_;
    in_ = &in;
    finishes_rows_ = finishes_rows(items);
    if (items.count < input_->blocks().frames) frames_.page_lock(in);
    const StoredView stored = stored_view(in, input_->frame_of(items.first));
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
    d.integrator.measure(d.in.exec, d.resident ? *d.resident : d.decoder.run(d.in.exec), blocks_,
                         d.targets, d.out->slices, d.out->profiles);
    if (finishes_rows_) d.combine(d.out->slices);
  }

  Arrays collect() override {
    Device& d = *device_;
    Arrays results = finishes_rows_ ? d.rows(*in_) : Arrays{};
    if (!finishes_rows_) d.out.list(d.out->slices, results);
    d.out.list(d.out->profiles, results);
    return results;
  }

  void release_memory() override {
    device_.reset();
    device_ = std::make_unique<Device>(options_.engine, model_->detector, memory_);
  }

  void merge(ItemRange items, Arrays& results) override {
    has_rows_ |= finishes_rows(items);
    if (!finishes_rows(items)) {
      return input_->sweep_rows().keep(input_->frame_of(items.first), static_cast<int>(items.count),
                                       run::host_table<HostTable<Slices>>(results.take("slices")));
    }
    if (input_->stills_in_order()) return count_rows(results);
    const Arrays rows = results.take("reflections");
    const Array sigma_m = results.take("rocking").at("rocking/sigma_m");
    const auto ends = run::values_of<std::int64_t>(rows.at("reflections/offsets"));
    const std::vector<int> experiments = input_->still_experiments(items);
    for (std::int64_t i = 0; i < std::ssize(experiments); ++i) {
      const ItemRange own{ends[i], ends[i + 1] - ends[i]};
      unordered_.resize(model_->geometry.experiments.size());
      Arrays& one = unordered_[experiments[i]] = {run::sliced(sigma_m, {i, 1})};
      for (const Array& column : rows) {
        one.add(column.is_offsets() ? Array::of<std::int64_t>(column.name, {0, own.count})
                                    : run::sliced(column, own));
      }
    }
  }

  Arrays finish() override {
    if (!setting().is_open_ended) frames_.clear();
    Arrays rows = run::joined(std::exchange(unordered_, {}));
    if (input_->is_sweep() && !has_rows_) rows = finish_sweep();
    if (!rows.empty()) count_rows(rows);
    if (!setting().output.empty()) rows.add(Array::of("reflections@sigma_m", sigma_m_));
    return rows;
  }

  void report(run::Notes& notes) override {
    run::append(notes.warnings, model_->geometry.warnings);
    if (options_.engine.profile == Profile::learned && totals_.mostly_gaussian()) {
      notes.warnings.emplace_back(
          "over half of the rows have too few strong spots to learn a profile from; "
          "check that the geometry fits the frames");
    }
    if (!setting().summarizes) return;
    std::string rows = counted(totals_.rows(), "reflection");
    if (input_->near_axis() > 0)
      rows += concat("; min-zeta dropped ", input_->near_axis(), " more");
    notes.summary.emplace_back("rows", rows);
    totals_.summarize(notes.summary);
    const std::vector<Experiment>& experiments = model_->geometry.experiments;
    for (std::size_t i = 0; i < experiments.size() && input_->is_sweep(); ++i) {
      notes.summary.emplace_back("rocking",
                                 concat("sigma-m ", run::rounded(sigma_m_[i], 3), " degrees, from ",
                                        run::rounded(experiments[i].crystal.sigma_m, 3)));
    }
    if (mtz_)
      notes.summary.emplace_back("mtz",
                                 counted(mtz_->rows(), "row") + " to " + mtz_->path.string());
  }

 private:
  struct Results : Integrated {
    Table<Slices> slices;
    run::Staging predictions;
  };

  struct Device {
    Device(const IntegrateOptions& options, const Detector& detector, std::int64_t memory)
        : decoder(memory), integrator(options, detector, memory) {}

    void load_targets(const Arrays& arrays) {
      targets = {
          in.table<Predictions>(arrays, {"x", "y", "z", "d", "zeta", "frame_begin", "frame_end"}),
          in.table<Setups>(arrays)};
      out.next();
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

    FrameDecoder decoder;
    Integrator integrator;
    run::Staging in;
    std::optional<Frames> resident;
    Targets targets;
    run::OutputPool<Results> out;
  };

  /// Otherwise they are part of a sweep, and yield slices.
  bool finishes_rows(ItemRange items) const {
    return !input_->is_sweep() || items.count == input_->blocks().frames;
  }

  void count_rows(const Arrays& rows) {
    totals_.add(rows, setting().summarizes);
    if (!setting().summarizes && setting().output.empty()) return;
    const std::vector<double> widths = run::values_of<double>(rows.at("rocking/sigma_m"));
    sigma_m_.insert(sigma_m_.end(), widths.begin(), widths.end());
  }

  Arrays finish_sweep() {
    // The frames make room for the slices, which the memory limit does not count.
    device_.reset();
    frames_.clear();
    Device d(options_.engine, {1, 1, {}, 0, 0, model_->detector.gain}, unlimited_memory);
    d.load_targets(input_->sweep());
    Arrays slices;
    slices.add_table(input_->sweep_rows().take_slices());
    d.combine(d.in.table<Slices>(slices));
    const Arrays rows = d.rows(input_->sweep());
    run::wait_for_device();
    return run::on_host(rows);
  }

  void check_options() const {
    validate(options_.predict);
    validate(options_.model);
    validate(options_.engine);
  }

  std::unique_ptr<run::Source> open_file(const std::filesystem::path& path) override {
    check_options();
    // Only the main thread may ask Kokkos, and files are opened again on others.
    if (threads_ == 0) threads_ = run::host_threads();
    const FileOptions& files = options_.files;
    return std::make_unique<ImageFile>(
        path, files.mask, files.experiments.empty() && files.xparm.empty(), frames_, threads_);
  }

  Arrays frames_of_input(ItemRange frames) override {
    Array images = source().schema().at("images");
    images.shape[0] = 1;
    const std::int64_t bytes = images.bytes();
    images.shape[0] = frames.count;
    std::byte* const pixels = run::allocate(images);
    const ExecutionSpace exec;
    FrameDecoder decoder;
    for (std::int64_t i = 0; i < frames.count; ++i) {
      const Arrays stored = source().read({{frames.first + i, 1}});
      stored.at("images").require(images.type);
      decoder.upload(exec, stored_view(stored, static_cast<int>(frames.first + i)));
      Kokkos::deep_copy(exec, detail::HostSpan<std::byte>(pixels + i * bytes, bytes),
                        View<const std::byte>(decoder.run(exec).pixels, bytes));
      exec.fence();
    }
    return {images};
  }

  Arrays whole_input() override {
    Model model(options_, source());
    Input input(options_, model, source(), false);
    Arrays all = input.read_targets({0, input.blocks().frames});
    all.add(frames_of_input({input.lead(), input.blocks().frames}));
    all.add(detector_arrays(std::move(model.detector), input.blocks()));
    all.add(Array::of_texts("notes/warning", model.geometry.warnings));
    return all;
  }

  void set_up() override {
    check_options();
    mtz_.reset();
    model_ = std::make_unique<Model>(options_, source());
    memory_ = setting().max_memory;
    release_memory();
  }

  /// A block cannot be split, so the default limit rises to hold one.
  void fit_memory_to_a_block() {
    constexpr std::int64_t highest_default = std::int64_t{16} << 30;
    const std::int64_t frames = core::ceil_div<std::int64_t>(blocks_.frames, blocks_.count);
    const std::int64_t needed =
        frames * (input_->is_sweep() ? item_bytes(0) : input_->pixel_bytes());
    const std::int64_t roomy =
        std::min(needed + needed / 4 + (std::int64_t{1} << 29), highest_default);
    const std::int64_t memory =
        std::max(setting().max_memory, setting().memory_is_given ? 0 : roomy);
    if (needed > memory) {
      throw MemoryLimitError(concat(origin_of(0).prefix(), "a block of ", counted(frames, "frame"),
                                    " needs ", core::mebibytes(needed),
                                    frames > 1 ? ", unless block-frames is lower" : ""));
    }
    if (std::exchange(memory_, memory) != memory || !device_) release_memory();
  }

  ItemRange chosen_frames() const {
    if (setting().parts == 1) return {0, blocks_.frames};
    if (input_->is_sweep()) {
      core::refuse("part cannot cut a sweep, whose rocking width is fitted to all its frames; ",
                   "share it among MPI ranks");
    }
    if (!input_->stills_in_order()) core::refuse("part needs stills in the order of their frames");
    const ItemRange part = setting().part_of({0, blocks_.count});
    if (part.count == 0)
      core::refuse("part: ", counted(blocks_.count, "block"), " make no ", setting().parts,
                   " parts");
    const int first = blocks_.start(static_cast<int>(part.first));
    return {first - blocks_.first_frame, blocks_.start(static_cast<int>(part.end())) - first};
  }

  run::Plan plan() override {
    const bool has_geometry = !model_->geometry.experiments.empty();
    if (setting().continues && has_geometry) {
      // As in a file, frames may follow those of the last experiment.
      if (setting().is_open_ended) return {{0, 0}, "frame"};
      core::refuse("a geometry file describes one input; give all its frames at once");
    }
    if (!setting().continues) {
      totals_ = {};
      sigma_m_.clear();
    }
    has_rows_ = false;
    unordered_.clear();
    input_ = std::make_unique<Input>(options_, *model_, source(), setting().is_open_ended);
    blocks_ = input_->blocks();
    fit_memory_to_a_block();
    run::Plan plan{chosen_frames(), "frame"};
    plan.lead = input_->lead();
    // A CPU passes over its frames four times, which is quicker while they stay in its cache.
    if (!run::has_gpu() && (has_geometry || !input_->is_sweep())) {
      plan.ample_batch_bytes = std::int64_t{run::host_threads()} << 24;
    }
    if (options_.files.mtz.empty()) return plan;
    const std::size_t passed =
        input_->is_sweep() ? 0 : input_->still_experiments({0, plan.items.first}).size();
    mtz_ = std::make_unique<MtzFile>(options_.files.mtz, model_->geometry.experiments, passed);
    return plan;
  }

  AllOptions options_;
  FramePool frames_;
  int threads_ = 0;
  std::unique_ptr<Model> model_;
  std::int64_t memory_ = 0;
  std::unique_ptr<Device> device_;

  std::unique_ptr<Input> input_;
  Blocks blocks_;
  const Arrays* in_ = nullptr;
  bool finishes_rows_ = false;

  bool has_rows_ = false;
  std::vector<Arrays> unordered_;  ///< By experiment, if their frames are out of order.
  RowTotals totals_;
  std::vector<double> sigma_m_;
  std::unique_ptr<MtzFile> mtz_;
};

}  // namespace

std::unique_ptr<run::Pipeline> algorithm() { return std::make_unique<IntegratePipeline>(); }

}  // namespace dekko::bragg
