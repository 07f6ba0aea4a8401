/// What the two jobs of `dekko sensor` share: a slab's way over the device, and the totals.
#pragma once

#include <numeric>

#include "cli/job.hpp"
#include "cli/report.hpp"
#include "core/text.hpp"
#include "dekko/sensor/sensor.hpp"
#include "sensor/files/sensor_input.hpp"

namespace dekko::cli {

/// Calls `step`, and puts the input's name before a refusal.
template <class Step>
auto naming(const std::filesystem::path& input, const Step& step) {
  try {
    return step();
  } catch (const MemoryLimitError&) {
    throw;
  } catch (const InputError& error) {
    core::refuse(input.string(), ": ", error.what());
  }
}

/// An image is in two batches on the host, and on the device with an eighth to spare.
inline std::int64_t bytes_in_flight(std::int64_t bytes) { return 3 * bytes + bytes / 8; }

struct HostFrames {
  Slab slab;
  std::vector<std::uint16_t> codes;
  std::vector<std::uint32_t> counts;
  std::vector<std::uint8_t> flags;
  HostTable<sensor::Tallies> tallies;
  std::int64_t redone = 0;
  bool guarded = false;

  void list_results(Archive& archive) {
    archive(slab, codes, counts, flags, tallies, redone, guarded);
  }

  void write_images(io::Hdf5Writer& output, const Shape& whole) const {
    if (!codes.empty()) output.write({"/codes", "DN", whole}, slab, codes);
    if (!counts.empty()) output.write({"/counts", "", whole}, slab, counts);
    output.write({"/flags", "", whole}, slab, flags);
  }
};

class SensorDevice {
 public:
  SensorDevice(const sensor::SensorOptions& options, const JobContext& context)
      : input_(context.input), sensor_(options, context.max_memory / 8) {}

  const ExecutionSpace& exec() const { return exec_; }
  const sensor::Frames& frames() const { return frames_; }

  /// Skips the images that are there already. The others must live until `exec` is fenced.
  void upload(const io::SensorInput::Images& images) {
    using Input = io::SensorInput;
    resident_.resize(images.size());
    scene_ = {};
    scene_.photo = upload(images[Input::photo], resident_[Input::photo]);
    scene_.dark = upload(images[Input::dark], resident_[Input::dark]);
    scene_.response = upload(images[Input::response], resident_[Input::response]);
    scene_.offset = upload(images[Input::offset], resident_[Input::offset]);
    for (std::size_t i = Input::first_extra; i < images.size(); ++i) {
      scene_.extra.push_back(upload(images[i], resident_[i]));
    }
  }

  void run(const Slab& slab) {
    naming(input_, [&] { sensor_.run(exec_, scene_, slab, frames_); });
  }

  HostFrames download(const Slab& slab) const {
    HostFrames host;
    host.slab = slab;
    detail::copy_out(exec_, host.codes, frames_.codes);
    detail::copy_out(exec_, host.counts, frames_.counts);
    detail::copy_out(exec_, host.flags, frames_.flags);
    host.tallies = frames_.tallies.download(exec_);
    host.redone = frames_.redone;
    host.guarded = frames_.precision == sensor::Precision::guarded;
    return host;
  }

 private:
  struct Resident {
    std::weak_ptr<const io::HostImage> source;
    std::tuple<View<float>, View<double>> storage;
  };

  template <class T>
  sensor::Image upload(const std::vector<T>& values, const Shape& shape, bool is_there,
                       Resident& resident) {
    const View<T> view = detail::front_of(exec_, std::get<View<T>>(resident.storage),
                                          std::ssize(values), "dekko::sensor::input");
    if (!is_there) detail::copy_in(exec_, view, values);
    return {View<const T>(view), shape};
  }

  sensor::Image upload(const std::shared_ptr<const io::HostImage>& image, Resident& resident) {
    if (!image) return {};
    const bool is_there = std::exchange(resident.source, image).lock() == image;
    if (const auto* floats = std::get_if<std::vector<float>>(&image->values)) {
      return upload(*floats, image->shape, is_there, resident);
    }
    return upload(std::get<std::vector<double>>(image->values), image->shape, is_there, resident);
  }

  std::filesystem::path input_;
  ExecutionSpace exec_;
  sensor::Sensor sensor_;
  std::vector<Resident> resident_;
  sensor::Scene scene_;
  sensor::Frames frames_;
};

/// Adds the tallies of a band to those of its frames, which start at row `first` of `sums`.
inline void add_tallies(HostTable<sensor::Tallies>& sums, std::int64_t first,
                        const HostTable<sensor::Tallies>& band) {
  while (sums.rows() < first + band.rows()) sums.offsets.push_back(sums.rows() + 1);
  sums.each_column(
      [&](const ColumnInfo& info, auto& sum, const auto& part) {
        sum.resize(sums.rows());
        for (std::size_t f = 0; f < part.size(); ++f) {
          sum[first + f] = part[f] + (info.name == "frame" ? 0 : sum[first + f]);
        }
      },
      sums, band);
}

class FrameTotals {
 public:
  void add(const HostFrames& frames) {
    const auto sum = [](const auto& column) { return std::reduce(column.begin(), column.end()); };
    full_well_ += sum(frames.tallies.full_well);
    pre_adc_ += sum(frames.tallies.pre_adc);
    white_ += sum(frames.tallies.white);
    below_zero_ += sum(frames.tallies.below_zero);
    sites_ += frames.slab.shape.size();
    guarded_ += frames.guarded ? frames.slab.shape.size() : 0;
    uncertain_ += frames.guarded ? frames.redone : 0;
  }

  std::string summary() const {
    std::string flags = summary_line(
        "flags", core::concat(counted(sites_, "site"), ": ", full_well_, " full well, ", pre_adc_,
                              " pre-ADC limit, ", white_, " white, ", below_zero_, " below zero"));
    if (guarded_ == 0) return flags;
    const double share = 100 * static_cast<double>(uncertain_) / static_cast<double>(guarded_);
    return flags + summary_line("guarded",
                                core::concat(rounded(share, 3), " % of ", counted(guarded_, "site"),
                                             " uncertain and redone"));
  }

 private:
  std::int64_t full_well_ = 0, pre_adc_ = 0, white_ = 0, below_zero_ = 0;
  std::int64_t sites_ = 0, guarded_ = 0, uncertain_ = 0;
};

/// What both jobs do alike.
class SensorJob : public Job {
 public:
  std::vector<std::filesystem::path> inputs() const override { return input->files(); }

  void release_memory() override {
    device.reset();
    device = std::make_unique<SensorDevice>(options, context);
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> all = sensor::generator_warnings(options, input->shape());
    all.insert(all.end(), input->warnings().begin(), input->warnings().end());
    return all;
  }

  /// With the defaults that a user needs to read the frames, or to make them again.
  std::string frames_summary() const {
    std::string text = summary_line("seed", core::to_text(*options.seed));
    if (options.black_level && !context.given.contains("black-level")) {
      text +=
          summary_line("black", core::concat(*options.black_level, " DN is the code of no signal"));
    }
    return text + totals.summary();
  }

  SensorJob(sensor::SensorOptions given, std::unique_ptr<io::SensorInput> opened, JobContext where)
      : options(std::move(given)),
        input(std::move(opened)),
        context(std::move(where)),
        device(std::make_unique<SensorDevice>(options, context)) {}

  sensor::SensorOptions options;
  std::unique_ptr<io::SensorInput> input;
  JobContext context;
  std::unique_ptr<SensorDevice> device;
  FrameTotals totals;
};

std::unique_ptr<Job> emva_job(const sensor::SensorOptions& options,
                              std::unique_ptr<io::SensorInput> input, const JobContext& context);

}  // namespace dekko::cli
