#include "cli/banding.hpp"
#include "cli/sensor_job.hpp"
#include "cli/table_reference.hpp"

namespace dekko::cli {
namespace {

using namespace sensor;

// clang-format off
#define DEKKO_SENSOR_DRIVER_OPTIONS(OPTION) \
  OPTION(bool, emva, false, "", valid::any, \
         "Characterise the frames, or a real camera's /codes, by EMVA 1288 (driver only)")
// clang-format on

struct DriverOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SENSOR_DRIVER_OPTIONS)
};

class FramesJob final : public SensorJob {
 public:
  using SensorJob::SensorJob;

  std::string item_name() const override { return banding_.item_name(); }
  std::int64_t items() const override { return banding_.items(); }
  std::int64_t item_bytes(std::int64_t /*item*/) override { return banding_.item_bytes(); }
  std::unique_ptr<Batch> batch(ItemRange items) override;
  std::string summary() const override { return frames_summary(); }
  std::string method() const override {
    const bool log_normal = has_log_normal_response(options) || has_log_normal_dark(options);
    return log_normal ? "log-normal factors" : "";
  }

  /// Of the bands so far, until their frame is whole.
  HostTable<Tallies> tallies;

 private:
  std::int64_t output_row_bytes() const {
    return input->shape().columns * (options.mode == Mode::adc ? 3 : 5);
  }

  Banding banding_{input->shape(), bytes_in_flight(input->row_bytes(true) + output_row_bytes()),
                   bytes_in_flight(input->row_bytes(false)), context.max_memory};
};

class FramesBatch final : public Batch {
 public:
  FramesBatch(FramesJob& job, const Slab& slab) : job_(job), slab_(slab) {}

  void read() override { images_ = job_.input->read(slab_); }

  /// The copies are further frames, with noise of their own.
  void replicate(std::int64_t copies) override {
    slab_.shape.frames *= copies;
    for (auto& image : images_) {
      if (!image || image->shape.frames == 1) continue;
      io::HostImage longer = *image;
      longer.shape.frames *= copies;
      std::visit(
          [&](auto& values) {
            values.resize(longer.shape.size());
            for (std::size_t i = image->shape.size(); i < values.size(); ++i) {
              values[i] = values[i - image->shape.size()];
            }
          },
          longer.values);
      image = std::make_shared<const io::HostImage>(std::move(longer));
    }
  }

  void upload() override { job_.device->upload(images_); }
  void run() override { job_.device->run(slab_); }
  void download() override {
    images_.clear();
    frames_ = job_.device->download(slab_);
  }

  void list_results(Archive& archive) override { archive(frames_); }

  void write(io::Hdf5Writer& output) const override {
    const Shape& whole = job_.input->shape();
    frames_.write_images(output, whole);
    add_tallies(job_.tallies, 0, frames_.tallies);
    if (slab_.first_row + slab_.shape.rows == whole.rows) {
      output.append(std::exchange(job_.tallies, {}));
    }
  }

  void merge() override { job_.totals.add(frames_); }

 private:
  FramesJob& job_;
  Slab slab_;
  io::SensorInput::Images images_;
  HostFrames frames_;
};

std::unique_ptr<Batch> FramesJob::batch(ItemRange items) {
  return std::make_unique<FramesBatch>(*this, banding_.slab(items));
}

class SensorCommand final : public Command {
 public:
  std::string name() const override { return "sensor"; }
  std::string description() const override { return "Make noisy frames from mean electrons"; }

  std::vector<Option> options() override {
    std::vector<Option> all = options_.describe();
    all.push_back(driver_.describe().front());
    return all;
  }

  std::string table_reference() const override {
    return cli::table_reference<Exposures>("Input, with emva", "One row for each frame.") +
           cli::table_reference<Tallies>("Output", "One row for each frame.") +
           cli::table_reference<TransferCurve>("Output, with emva",
                                               "One row for each bright pair.") +
           cli::table_reference<EmvaResults>("Output, with emva", "One row.");
  }

  std::unique_ptr<Job> open(const JobContext& context) override {
    validate(options_, context.given);
    if (driver_.emva && options_.mode != Mode::adc) {
      core::refuse("emva has no meaning in counting mode");
    }
    auto input = std::make_unique<io::SensorInput>(context.input, options_, driver_.emva,
                                                   context.max_memory / 4);
    if (context.given.contains("dark") && input->has(io::SensorInput::dark)) {
      core::refuse(context.input.string(), ": the option dark cannot be given with /dark");
    }
    resolve_defaults(*input, context);
    if (driver_.emva) return emva_job(options_, std::move(input), context);
    return std::make_unique<FramesJob>(options_, std::move(input), context);
  }

 private:
  /// So that the output records the values in force.
  void resolve_defaults(io::SensorInput& input, const JobContext& context) {
    const Shape& shape = input.shape();
    options_.frames = shape.frames;
    options_.size = {shape.columns, shape.rows};
    if (options_.sensor_size.empty()) options_.sensor_size = options_.size;
    if (input.has_codes()) return;
    options_ = seeded(options_, context.drawn_seed);
    if (options_.mode != Mode::adc) return;
    if (!options_.white_level) options_.white_level = (1 << options_.bits) - 1;
    if (!options_.black_level)
      options_.black_level = black_level_of(options_, input.lowest_offset());
  }

  SensorOptions options_;
  DriverOptions driver_;
};

}  // namespace

std::unique_ptr<Command> sensor_command() { return std::make_unique<SensorCommand>(); }

}  // namespace dekko::cli
