#include "bragg/pipeline/model.hpp"
#include "core/host_threads.hpp"
#include "dekko/bragg/simulate.hpp"
#include "dekko/io/bragg_frames.hpp"
#include "run/event_pipeline.hpp"
#include "run/outputs.hpp"

namespace dekko::bragg {
namespace {

class ExperimentList final : public run::FileSink {
 public:
  ExperimentList(const std::filesystem::path& output, const Simulation& simulation, int pedestal)
      : FileSink("the geometry file", std::filesystem::path(output).replace_extension(".expt")),
        images_(output.filename().string()),
        simulation_(simulation),
        pedestal_(pedestal) {
    if (path == output) {
      core::refuse(output.string(), ": that name is the geometry file's; end the output's in .h5");
    }
    // The user never named this file, so it may be a refined model that only shares the stem.
    if (std::filesystem::is_regular_file(path) && !io::is_own_experiment_list(path)) {
      core::refuse(path.string(),
                   ": the simulated geometry would replace this file, which dekko has not written; "
                   "choose another name for the output");
    }
  }

  void write(const Arrays& /*batch*/) override {}
  std::unique_ptr<io::PendingFile> close() override {
    std::vector<Experiment> experiments;
    experiments.reserve(simulation_.experiments());
    for (int i = 0; i < simulation_.experiments(); ++i)
      experiments.push_back(simulation_.experiment(i));
    return io::pending_file_with(
        path, io::experiment_list(experiments, simulation_.detector(), pedestal_, images_));
  }

 private:
  std::string images_;
  const Simulation& simulation_;
  int pedestal_;
};

/// A file is NXmx, with the geometry beside it. Memory gets plain frames and their predictions.
class Diffraction final : public run::Simulator {
 public:
  std::string name() const override { return "simulate bragg"; }
  std::string description() const override {
    return "A sweep or stills from a protein crystal, with a DIALS geometry";
  }
  std::vector<Option> options() override { return run::options_of(options_, predict_); }
  std::vector<Option> options_in_force() override { return options_.describe(); }
  std::vector<run::FileSink*> side_outputs() override {
    return list_ ? std::vector<run::FileSink*>{list_.get()} : std::vector<run::FileSink*>{};
  }
  std::int64_t item_bytes(std::int64_t /*frame*/) override { return 4 * shape().sites(); }

  Arrays read(run::ItemRange frames) override {
    Arrays made = list_ ? packed_frames(frames) : plain_frames(frames);
    HostTable<Truth> truth;
    // A sweep's truth goes with its first frame.
    const auto before = [&](std::int64_t frame) {
      return std::min<std::int64_t>(frame * simulation_->lattices(), simulation_->experiments());
    };
    for (std::int64_t i = before(frames.first); i < before(frames.end()); ++i)
      truth.append(simulation_->truth(static_cast<int>(i)));
    made.add_table(std::move(truth));
    return made;
  }

  void merge(run::ItemRange /*frames*/, Arrays& made) override {
    reflections_ += made.at("truth/offsets").span<std::int64_t>().back();
  }

  Arrays finish() override { return list_ ? nexus_fields() : targets(); }

  void report(run::Notes& notes) override {
    if (!setting().summarizes) return;
    notes.summary.emplace_back("made",
                               run::counted(reflections_, "reflection") +
                                   (list_ ? ", and the geometry " + list_->path.string() : ""));
  }

 private:
  Shape shape() const { return {options_.frames, options_.size[1], options_.size[0]}; }

  Array slab_of(const char* name, run::ItemRange frames) const {
    const PixelType type = simulation_->pixel_type();
    Array slab{name,
               {type.is_signed ? 'i' : 'u', type.bytes},
               {frames.count, shape().rows, shape().columns}};
    slab.unit = "counts";
    slab.place = {shape(), frames.first, 0};
    return slab;
  }

  Arrays packed_frames(run::ItemRange frames) const {
    std::vector<std::vector<std::byte>> chunks(frames.count);
    core::on_threads(frames.count, threads_, [&](std::int64_t i) {
      chunks[i] = io::pack_chunk(simulation_->frame(static_cast<int>(frames.first + i)),
                                 simulation_->pixel_type());
    });
    Arrays made;
    for (std::int64_t i = 0; i < frames.count; ++i) {
      const auto chunk = std::make_shared<const std::vector<std::byte>>(std::move(chunks[i]));
      Array& frame = made.add(slab_of("entry/data/data", {frames.first + i, 1}));
      frame.data = chunk->data();
      frame.packed_bytes = std::ssize(*chunk);
      frame.owner = chunk;
    }
    return made;
  }

  Arrays plain_frames(run::ItemRange frames) const {
    Array images = slab_of("images", frames);
    std::byte* const pixels = run::allocate(images);
    core::on_threads(frames.count, threads_, [&](std::int64_t i) {
      const std::vector<std::int32_t> counts =
          simulation_->frame(static_cast<int>(frames.first + i));
      if (images.type.bytes == 2) {
        std::ranges::copy(counts, reinterpret_cast<std::uint16_t*>(pixels) + i * shape().sites());
      } else {
        std::ranges::copy(counts, reinterpret_cast<std::int32_t*>(pixels) + i * shape().sites());
      }
    });
    return {images};
  }

  Arrays nexus_fields() const {
    const Detector& detector = simulation_->detector();
    const std::string group = "entry/instrument/detector";
    const std::vector<std::int64_t> scalar;
    Arrays fields{
        Array::of(group + "/pixel_mask", detector.mask, {{detector.rows, detector.columns}}),
        Array::of<std::int64_t>(group + "/saturation_value", {detector.max_valid}, scalar),
        Array::of<std::int64_t>(group + "/underload_value", {detector.min_valid}, scalar)};
    for (const std::string path : {"entry", "entry/data", "entry/instrument", group.c_str()}) {
      fields.add(Array::of_texts(path + "@NX_class", {"NX" + path.substr(path.rfind('/') + 1)}));
    }
    return fields;
  }

  Arrays targets() const {
    HostTable<Predictions> predictions;
    HostTable<Setups> setups;
    for (int i = 0; i < simulation_->experiments(); ++i) {
      const Predicted predicted = predict(simulation_->experiment(i), predict_);
      predictions.append(predicted.rows);
      setups.append(predicted.setup);
    }
    Arrays all = detector_arrays(
        simulation_->detector(),
        Blocks::of_length(0, options_.frames, usual_block_frames(simulation_->experiment(0))));
    all.add_table(std::move(predictions));
    all.add_table(std::move(setups));
    return all;
  }

  run::Plan plan() override {
    if (setting().parts > 1)
      core::refuse("part cannot cut a simulation that has one geometry file");
    // A pixel takes 5 bytes for the detector, and 12 while its frame is made.
    const std::int64_t sites = shape().sites(),
                       fitting = (setting().max_memory - 5 * sites) / (12 * sites);
    if (fitting < 1)
      throw MemoryLimitError("a frame of this size needs " + core::mebibytes(17 * sites));
    threads_ = static_cast<int>(std::min<std::int64_t>(run::host_threads(), fitting));
    list_.reset();
    simulation_ = std::make_unique<Simulation>(options_);
    reflections_ = 0;
    if (setting().output.empty() && options_.pedestal != 0)
      core::refuse("pedestal needs an output, whose geometry file can name it");
    if (setting().output.empty()) return simulating({{0, options_.frames}, "frame"});
    for (const Option& option : predict_.describe()) {
      if (given().contains(option.name))
        core::refuse(option.name, " has no meaning for a file; give it to integrate");
    }
    list_ = std::make_unique<ExperimentList>(setting().output, *simulation_, options_.pedestal);
    run::Plan plan{{0, options_.frames}, "frame"};
    // Each frame is an array of its own, and arrays are looked up one by one.
    plan.ample_batch_bytes = std::min(plan.ample_batch_bytes, 1024 * item_bytes(0));
    return plan;
  }

  SimulationOptions options_;
  PredictOptions predict_;
  int threads_ = 1;
  std::unique_ptr<Simulation> simulation_;
  std::unique_ptr<ExperimentList> list_;
  std::int64_t reflections_ = 0;
};

}  // namespace

std::unique_ptr<run::Pipeline> simulation() { return std::make_unique<Diffraction>(); }

}  // namespace dekko::bragg
