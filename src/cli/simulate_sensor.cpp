#include "cli/banding.hpp"
#include "cli/job.hpp"
#include "cli/report.hpp"
#include "dekko/sensor/simulate.hpp"

namespace dekko::cli {
namespace {

using sensor::SceneKind;

/// For an EMVA series the image is /response, all ones, which gives the flat fields their size.
class ImageBatch final : public Batch {
 public:
  ImageBatch(const sensor::SimulationOptions& options, const Shape& whole, const Slab& slab)
      : options_(options), whole_(whole), slab_(slab) {}

  void read() override {
    values_ =
        is_series() ? std::vector<float>(slab_.shape.size(), 1) : sensor::simulate(options_, slab_);
  }
  void list_results(Archive& archive) override { archive(values_); }
  void write(io::Hdf5Writer& output) const override {
    using io::ImageDataset;
    output.write(is_series() ? ImageDataset{"/response", "", whole_, 2}
                             : ImageDataset{"/photo", "e-", whole_},
                 slab_, values_);
  }
  void merge() override {}

 private:
  bool is_series() const { return options_.scene == SceneKind::emva; }

  const sensor::SimulationOptions& options_;
  Shape whole_;
  Slab slab_;
  std::vector<float> values_;
};

class SceneJob final : public Job {
 public:
  SceneJob(const sensor::SimulationOptions& options, std::int64_t max_memory)
      : options_(options),
        shape_{is_series() ? 1 : options.frames, options.size[1], options.size[0]},
        banding_(shape_, 3 * sizeof(float) * shape_.columns, 0, max_memory) {
    if (is_series()) series_ = sensor::simulate_series(options);
  }

  std::string item_name() const override { return is_series() ? "map" : banding_.item_name(); }
  std::int64_t items() const override { return banding_.items(); }
  std::int64_t item_bytes(std::int64_t /*item*/) override { return banding_.item_bytes(); }

  std::unique_ptr<Batch> batch(ItemRange items) override {
    return std::make_unique<ImageBatch>(options_, shape_, banding_.slab(items));
  }

  void finish(io::Hdf5Writer& output) override {
    if (!is_series()) return;
    const Shape shape{series_.exposures.rows(), 1, 1};
    output.write({"/photo", "e-", shape}, {0, 0, shape}, series_.photo);
    output.write({"/dark", "e-", shape}, {0, 0, shape}, series_.dark);
    output.append(series_.exposures);
  }

  std::string summary() const override {
    const std::int64_t frames = is_series() ? series_.exposures.rows() : shape_.frames;
    return summary_line("made", core::concat(counted(frames, "frame"), " of ", shape_.columns,
                                             " x ", shape_.rows, " sites"));
  }

 private:
  bool is_series() const { return options_.scene == SceneKind::emva; }

  sensor::SimulationOptions options_;
  Shape shape_;
  Banding banding_;
  sensor::ExposureSeries series_;
};

class SimulateSensor final : public Command {
 public:
  std::string name() const override { return "sensor"; }
  std::string description() const override { return "Test scenes, or an EMVA 1288 series"; }
  std::vector<Option> options() override { return options_.describe(); }

  std::unique_ptr<Job> open(const JobContext& context) override {
    if (options_.scene == SceneKind::emva && context.given.contains("frames")) {
      core::refuse("frames has no meaning for the scene emva; give steps and spatial-frames");
    }
    return std::make_unique<SceneJob>(options_, context.max_memory);
  }

 private:
  sensor::SimulationOptions options_;
};

}  // namespace

std::unique_ptr<Command> simulate_sensor_command() { return std::make_unique<SimulateSensor>(); }

}  // namespace dekko::cli
