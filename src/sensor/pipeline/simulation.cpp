#include "dekko/sensor/simulate.hpp"
#include "run/event_pipeline.hpp"
#include "sensor/pipeline/banding.hpp"
#include "sensor/pipeline/image_output.hpp"

namespace dekko::sensor {
namespace {

/// For an EMVA series the image is /response, all ones, which gives the flat fields their size.
class Scenes final : public run::Simulator {
 public:
  std::string name() const override { return "simulate sensor"; }
  std::string description() const override { return "Test scenes, or an EMVA 1288 series"; }
  std::vector<Option> options() override { return options_.describe(); }
  std::int64_t item_bytes(std::int64_t /*item*/) override { return banding_->item_bytes(); }

  Arrays read(run::ItemRange items) override {
    const Slab slab = banding_->slab(items);
    Array image = is_series() ? Array::of("response", std::vector<float>(slab.shape.size(), 1),
                                          {{slab.shape.rows, slab.shape.columns}})
                              : electrons("photo", simulate(options_, slab), slab.shape);
    image.place = {{frames_.count, options_.size[1], options_.size[0]},
                   slab.first_frame - frames_.first,
                   slab.first_row};
    return {image};
  }

  Arrays finish() override {
    if (!is_series()) return {};
    const Shape shape{series_.exposures.rows(), 1, 1};
    Arrays made{electrons("photo", series_.photo, shape), electrons("dark", series_.dark, shape)};
    made.add_table(series_.exposures);
    return made;
  }

  std::unique_ptr<run::FileSink> open_output(const std::filesystem::path& path) override {
    const std::optional<io::ImageFormat> format = io::image_format_named_by(path);
    if (!format) return nullptr;
    if (is_series()) core::refuse(path.string(), ": the scene emva needs an HDF5 output");
    return std::make_unique<ImageOutput>(path, *format, warnings_);
  }

  void report(run::Notes& notes) override {
    run::append(notes.warnings, std::exchange(warnings_, {}));
    if (!setting().summarizes) return;
    const std::int64_t frames = is_series() ? series_.exposures.rows() : frames_.count;
    notes.summary.emplace_back(
        "made", core::concat(run::counted(frames, "frame"), " of ", options_.size[0], " x ",
                             options_.size[1], " sites"));
  }

 private:
  template <class T>
  static Array electrons(const char* name, std::vector<T> values, const Shape& shape) {
    Array image = Array::of(name, std::move(values), lengths_of(shape));
    image.unit = "e-";
    return image;
  }

  bool is_series() const { return options_.scene == SceneKind::emva; }

  run::Plan plan() override {
    if (is_series() && given().contains("frames")) {
      core::refuse("frames has no meaning for the scene emva; give steps and spatial-frames");
    }
    const Shape shape{is_series() ? 1 : options_.frames, options_.size[1], options_.size[0]};
    if (setting().parts > shape.frames) core::refuse("part: this scene cannot be cut so");
    frames_ = setting().part_of({0, shape.frames});
    banding_ = std::make_unique<Banding>(shape, 3 * sizeof(float) * shape.columns, 0,
                                         setting().max_memory);
    run::Plan plan = simulating(banding_->plan(frames_));
    if (!is_series()) return plan;
    series_ = simulate_series(options_);
    plan.item_name = "map";
    return plan;
  }

  SimulationOptions options_;
  run::ItemRange frames_;
  std::unique_ptr<Banding> banding_;
  ExposureSeries series_;
  std::vector<std::string> warnings_;
};

}  // namespace

std::unique_ptr<run::Pipeline> simulation() { return std::make_unique<Scenes>(); }

}  // namespace dekko::sensor
