#include <future>

#include "cli/backend.hpp"
#include "cli/integrate_rows.hpp"
#include "cli/report.hpp"
#include "cli/table_reference.hpp"
#include "core/text.hpp"
#include "dekko/bragg/integrator.hpp"
#include "dekko/core/math.hpp"

namespace dekko::cli {
namespace {

struct IntegrateDevice {
  IntegrateDevice(const bragg::IntegrateOptions& options, const bragg::Detector& detector,
                  std::int64_t memory)
      : decoder(memory), integrator(options, detector, memory) {}

  void upload(const HostTargets& targets) {
    predictions.upload(exec, targets.predictions);
    setups.upload(exec, targets.setups);
  }
  void combine() { integrator.combine(exec, {predictions, setups}, slices, intensities, rocking); }
  void download(FinishedRows& rows) const {
    rows.intensities = intensities.download(exec);
    rows.sigma_m = rocking.download(exec).sigma_m;
  }

  ExecutionSpace exec;
  bragg::FrameDecoder decoder;
  bragg::Integrator integrator;
  Table<bragg::Predictions> predictions;
  Table<bragg::Setups> setups;
  Table<bragg::Slices> slices;
  Table<bragg::Profiles> profiles;
  Table<bragg::Intensities> intensities;
  Table<bragg::Rocking> rocking;
};

AllIntegrateOptions validated(const AllIntegrateOptions& options) {
  validate(options.predict);
  validate(options.model);
  validate(options.engine);
  return options;
}

class IntegrateJob final : public Job {
 public:
  IntegrateJob(const AllIntegrateOptions& options, const JobContext& context)
      : options_(validated(options).engine),
        context_(context),
        input_(options, context, host_threads()),
        totals_(input_, options.files.mtz) {
    fit_memory_to_a_block();
    release_memory();
  }

  std::string item_name() const override { return "frame"; }
  std::int64_t items() const override { return input_.blocks().frames; }
  std::vector<std::filesystem::path> inputs() const override { return input_.files(); }
  std::int64_t item_bytes(std::int64_t item) override {
    return input_.pixel_bytes() + input_.slice_bytes(item);
  }
  std::int64_t unit_end(std::int64_t item) const override {
    const bragg::Blocks& blocks = input_.blocks();
    return blocks.start(blocks.holding(static_cast<int>(blocks.first_frame + item)) + 1) -
           blocks.first_frame;
  }
  /// A CPU passes over its frames four times, which is quicker while they stay in its cache.
  std::int64_t ample_batch_bytes() const override {
    return backend_info().is_gpu ? Job::ample_batch_bytes() : std::int64_t{host_threads()} << 24;
  }
  std::unique_ptr<Batch> batch(ItemRange items) override;

  void release_memory() override {
    device_.reset();
    device_ = std::make_unique<IntegrateDevice>(options_, input_.detector(), context_.max_memory);
  }

  void finish(io::Hdf5Writer& output) override {
    if (input_.is_sweep() && !has_rows_) finish_sweep(output);
    for (const auto& [experiment, rows] : unordered_) {
      rows.write(output);
      totals_.add(rows);
    }
    totals_.finish(output);
  }

  std::vector<SideOutput> side_outputs() override { return totals_.side_outputs(); }

  std::string summary() const override { return totals_.summary(); }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> all = input_.warnings();
    if (options_.profile == bragg::Profile::learned && totals_.mostly_gaussian()) {
      all.emplace_back(
          "over half of the rows have too few strong spots to learn a profile from; "
          "check that the geometry fits the frames");
    }
    return all;
  }

 private:
  friend class IntegrateBatch;

  /// A block cannot be split, so the default limit rises to hold one.
  void fit_memory_to_a_block() {
    constexpr std::int64_t highest_default = std::int64_t{16} << 30;
    const std::int64_t frames = core::ceil_div<std::int64_t>(items(), input_.blocks().count);
    const std::int64_t needed = frames * (input_.is_sweep() ? item_bytes(0) : input_.pixel_bytes());
    if (!context_.given.contains("max-memory")) {
      const std::int64_t roomy =
          std::min(needed + needed / 4 + (std::int64_t{1} << 29), highest_default);
      context_.max_memory = std::max(context_.max_memory, roomy);
    }
    if (needed > context_.max_memory) {
      throw MemoryLimitError(core::concat(
          context_.input.string(), ": a block of ", counted(frames, "frame"), " needs ",
          core::mebibytes(needed), frames > 1 ? ", unless block-frames is lower" : ""));
    }
  }

  /// Puts the slices that `rows` have on the frames from `first_frame` on among their others.
  void keep_slices(const std::vector<int>& rows, int first_frame,
                   const HostTable<bragg::Slices>& part) {
    const HostTable<bragg::Predictions>& all = input_.sweep().predictions;
    HostTable<bragg::Slices>& kept = sweep_slices_;
    if (kept.events() < all.rows()) {
      for (std::int64_t row = 0; row < all.rows(); ++row) {
        kept.offsets.push_back(kept.rows() + all.frame_end[row] - all.frame_begin[row]);
      }
      kept.each_column([&](const ColumnInfo&, auto& column) { column.resize(kept.rows()); }, kept);
    }
    kept.each_column(
        [&](const ColumnInfo&, auto& to, const auto& from) {
          for (std::size_t i = 0; i < rows.size(); ++i) {
            const std::int64_t at =
                kept.offsets[rows[i]] + std::max(first_frame - all.frame_begin[rows[i]], 0);
            std::copy(from.begin() + part.offsets[i], from.begin() + part.offsets[i + 1],
                      to.begin() + at);
          }
        },
        kept, part);
  }

  void finish_sweep(io::Hdf5Writer& output) {
    // The frames make room for the slices, which the memory limit does not count.
    device_.reset();
    IntegrateDevice d(options_, {1, 1, {}, 0, 0, input_.detector().gain}, unlimited_memory);
    d.upload(input_.sweep());
    d.slices.upload(d.exec, sweep_slices_);
    d.combine();
    sweep_slices_ = {};
    FinishedRows rows{input_.sweep().predictions, {}, {}};
    d.download(rows);
    rows.write(output);
    totals_.add(rows);
  }

  bragg::IntegrateOptions options_;
  JobContext context_;
  IntegrateInput input_;
  RowTotals totals_;
  std::unique_ptr<IntegrateDevice> device_;

  bool has_rows_ = false;
  HostTable<bragg::Slices> sweep_slices_;
  std::map<int, FinishedRows> unordered_;  ///< By experiment, if their frames are out of order.
};

class IntegrateBatch final : public Batch {
 public:
  IntegrateBatch(IntegrateJob& job, ItemRange items)
      : job_(job),
        items_(items),
        blocks_(job.input_.blocks()),
        finishes_rows_(!job.input_.is_sweep() || items.count == job.items()) {}

  void read() override {
    std::int64_t bytes = 0;
    for (std::int64_t i = 0; i < items_.count; ++i)
      bytes += job_.input_.slice_bytes(items_.first + i);
    if (bytes > job_.context_.max_memory) {
      throw MemoryLimitError(core::concat(job_.context_.input.string(), ": the slices from frame ",
                                          first_frame(), " on need ", core::mebibytes(bytes)));
    }
    // Predicting and reading each leave cores idle, so they go side by side.
    auto reading = std::async(std::launch::async, &IntegrateInput::read_frames, &job_.input_,
                              items_, job_.input_.frames_with_targets(items_));
    targets_ = job_.input_.read_targets(items_);
    frames_ = reading.get();
  }

  void replicate(std::int64_t copies) override {
    const auto n = static_cast<int>(frames_->shape.frames);
    HostTargets copy = targets_;
    std::vector<bragg::Piece> pieces = frames_->pieces;
    const std::int64_t size =
        frames_->in_pieces ? std::ssize(frames_->bytes) : n * frames_->frame_bytes();
    frames_->bytes.resize(copies * size);
    for (std::int64_t i = 1; i < copies; ++i) {
      for (int& frame : copy.predictions.frame_begin) frame += n;
      for (int& frame : copy.predictions.frame_end) frame += n;
      for (double& z : copy.predictions.z) z += n;
      targets_.predictions.append(copy.predictions);
      targets_.setups.append(copy.setups);
      std::copy_n(frames_->bytes.begin(), size, frames_->bytes.begin() + i * size);
      for (bragg::Piece& piece : pieces) {
        piece.source += size;
        piece.frame += n;
        frames_->pieces.push_back(piece);
      }
    }
    frames_->shape.frames *= copies;
    blocks_.frames *= static_cast<int>(copies);
    blocks_.count *= static_cast<int>(copies);
  }

  void upload() override {
    IntegrateDevice& d = *job_.device_;
    if (items_.count < job_.items()) page_lock(*frames_);
    d.decoder.upload(d.exec, *frames_);
    d.upload(targets_);
  }

  void run() override {
    IntegrateDevice& d = *job_.device_;
    try {
      d.integrator.measure(d.exec, d.decoder.run(d.exec), blocks_, {d.predictions, d.setups},
                           d.slices, d.profiles);
      if (finishes_rows_) d.combine();
    } catch (const MemoryLimitError&) {
      throw;
    } catch (const InputError& error) {
      core::refuse(job_.context_.input.string(), ": ", error.what());
    }
  }

  void download() override {
    const IntegrateDevice& d = *job_.device_;
    profiles_ = d.profiles.download(d.exec);
    if (finishes_rows_) {
      d.download(rows_);
      rows_.predictions = std::move(targets_.predictions);
    } else {
      slices_ = d.slices.download(d.exec);
    }
    job_.input_.give_back(std::move(frames_));
  }

  void list_results(Archive& archive) override { archive(profiles_, rows_, slices_); }

  void write(io::Hdf5Writer& output) const override {
    output.append(profiles_);
    if (finishes_rows_ && job_.input_.stills_in_order()) rows_.write(output);
  }

  void merge() override {
    const IntegrateInput& input = job_.input_;
    job_.has_rows_ |= finishes_rows_;
    if (!finishes_rows_) return job_.keep_slices(input.sweep_rows(items_), first_frame(), slices_);
    if (input.stills_in_order()) return job_.totals_.add(rows_);
    const std::vector<int> experiments = input.still_experiments(items_);
    for (std::int64_t i = 0; i < std::ssize(experiments); ++i)
      job_.unordered_[experiments[i]] = rows_.of_experiment(i);
  }

 private:
  int first_frame() const { return static_cast<int>(blocks_.first_frame + items_.first); }

  IntegrateJob& job_;
  ItemRange items_;
  bragg::Blocks blocks_;
  bool finishes_rows_;  ///< Otherwise it is part of a sweep, and yields slices.
  HostTargets targets_;
  std::unique_ptr<bragg::StoredFrames> frames_;

  HostTable<bragg::Profiles> profiles_;
  FinishedRows rows_;
  HostTable<bragg::Slices> slices_;
};

std::unique_ptr<Batch> IntegrateJob::batch(ItemRange items) {
  return std::make_unique<IntegrateBatch>(*this, items);
}

class IntegrateCommand final : public Command {
 public:
  std::string name() const override { return "integrate"; }
  std::string description() const override { return "Integrate Bragg spots on diffraction frames"; }

  std::vector<Option> options() override {
    std::vector<Option> all;
    for (const std::vector<Option>& some :
         {options_.files.describe(), options_.predict.describe(), options_.model.describe(),
          options_.engine.describe()}) {
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }

  std::string table_reference() const override {
    return cli::table_reference<bragg::Predictions>(
               "Output", "`offsets` delimits the experiments, or a table's frames.") +
           cli::table_reference<bragg::Intensities>(
               "Output, continued", "The same rows. A value that was not obtained is NaN.") +
           cli::table_reference<bragg::Profiles>(
               "Output", "One row for each shell of each block that has a slice.");
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<IntegrateJob>(options_, context);
  }

 private:
  AllIntegrateOptions options_;
};

}  // namespace

std::unique_ptr<Command> integrate_command() { return std::make_unique<IntegrateCommand>(); }

}  // namespace dekko::cli
