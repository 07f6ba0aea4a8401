/// `dekko sensor --emva`. An item is a band of all the frames of one group, wherever they stand in
/// the input, so that its sums are complete and small.
#include "cli/banding.hpp"
#include "cli/sensor_job.hpp"
#include "dekko/sensor/frame_sums.hpp"

namespace dekko::cli {
namespace {

using namespace sensor;

class EmvaJob final : public SensorJob {
 public:
  using SensorJob::SensorJob;

  std::string item_name() const override {
    return banding.item_name() == "band" ? "band" : "group";
  }
  std::int64_t items() const override { return banding.items(); }
  std::int64_t item_bytes(std::int64_t /*item*/) override { return banding.item_bytes(); }
  std::unique_ptr<Batch> batch(ItemRange items) override;
  std::string method() const override { return "EMVA 1288, release 4.0"; }

  void finish(io::Hdf5Writer& output) override {
    found_ = naming(context.input, [&] { return series.characterise(); });
    if (!input->has_codes()) output.append(tallies);
    output.append(found_.curve);
    output.append(found_.results);
    const std::vector<std::string> reasons = found_.reasons();
    if (!reasons.empty()) output.write_texts("/emva_reasons", reasons);
  }

  std::string summary() const override {
    std::string text = input->has_codes() ? "" : frames_summary();
    std::string_view label = "emva";
    found_.results.each_column(
        [&](const ColumnInfo& info, const std::vector<double>& value) {
          text += summary_line(std::exchange(label, ""),
                               core::concat(info.name, " ", rounded(value[0], 5), " ", info.unit));
        },
        found_.results);
    for (const std::string& note : found_.notes) text += summary_line("", note);
    return text;
  }

  std::vector<std::string> warnings() const override {
    std::vector<std::string> all = input->has_codes() ? unused_options() : SensorJob::warnings();
    for (const std::string& warning : found_.warnings) all.push_back("emva: " + warning);
    return all;
  }

 private:
  std::vector<std::string> unused_options() const {
    std::vector<std::string> unused;
    SensorOptions all;
    for (const Option& option : all.describe()) {
      if (option.name != "precision" && context.given.contains(option.name))
        unused.push_back(option.name);
    }
    if (unused.empty()) return {};
    return {"/codes is only analysed, so these options change nothing: " +
            core::join(unused, ", ")};
  }

  static EmvaSeries series_of(const io::SensorInput& input, const JobContext& context) {
    const HostTable<Exposures> exposures = input.read_exposures();
    return naming(context.input,
                  [&] { return EmvaSeries(exposures, input.shape().rows, input.shape().columns); });
  }

  /// Every group is given the room of the longest, which is one of the last two.
  Banding banding_of_groups() const {
    const Shape& shape = input->shape();
    const std::int64_t frame_row = input->row_bytes(true) + 4 * shape.columns;
    const auto last = series.groups().rbegin();
    const std::int64_t frames = std::max(std::ssize(last[0].frames), std::ssize(last[1].frames));
    const std::int64_t site_sums_row = shape.columns * sizeof(std::uint32_t);
    const std::int64_t group_row = bytes_in_flight(frames * frame_row + site_sums_row);
    return {{std::ssize(series.groups()), shape.rows, shape.columns},
            group_row + bytes_in_flight(sizeof(RowSums)),
            bytes_in_flight(input->row_bytes(false) + 2 * shape.columns),
            context.max_memory};
  }

  Characterisation found_;

 public:
  EmvaSeries series = series_of(*input, context);
  Banding banding = banding_of_groups();
  HostTable<Tallies> tallies;
  FrameSummer summer;
  View<std::uint16_t> group_codes;
};

class EmvaBatch final : public Batch {
 public:
  /// The "frames" of `groups` are groups.
  EmvaBatch(EmvaJob& job, const Slab& groups) : job_(job) {
    for (std::int64_t g = groups.first_frame; g < groups.first_frame + groups.shape.frames; ++g) {
      const std::vector<std::int64_t>& frames = job.series.groups()[g].frames;
      Band& band = bands_.emplace_back();
      band.group = g;
      band.shape = {std::ssize(frames), groups.shape.rows, groups.shape.columns};
      for (std::size_t i = 0; i < frames.size(); ++i) {
        if (i > 0 && frames[i] == frames[i - 1] + 1) {
          ++band.runs.back().frames.slab.shape.frames;
        } else {
          band.runs.emplace_back().frames.slab = {
              frames[i], groups.first_row, {1, band.shape.rows, band.shape.columns}};
        }
      }
    }
  }

  void read() override {
    for (Band& band : bands_) {
      for (Run& run : band.runs) {
        if (job_.input->has_codes()) {
          run.frames.codes = job_.input->read_codes(run.frames.slab);
        } else {
          run.images = job_.input->read(run.frames.slab);
        }
      }
    }
  }

  void replicate(std::int64_t copies) override {
    const std::vector<Band> original = bands_;
    for (std::int64_t copy = 1; copy < copies; ++copy) {
      bands_.insert(bands_.end(), original.begin(), original.end());
    }
  }

  /// Groups pass over the device one at a time, so this includes their transfers.
  void run() override {
    const ExecutionSpace& exec = job_.device->exec();
    for (Band& band : bands_) {
      const View<std::uint16_t> codes =
          detail::front_of(exec, job_.group_codes, band.shape.size(), "dekko::sensor::group");
      std::uint16_t* next = codes.data();
      for (Run& run : band.runs) {
        const Slab slab = run.frames.slab;
        const View<std::uint16_t> part(std::exchange(next, next + slab.shape.size()),
                                       slab.shape.size());
        if (job_.input->has_codes()) {
          detail::copy_in(exec, part, run.frames.codes);
          continue;
        }
        job_.device->upload(run.images);
        job_.device->run(slab);
        Kokkos::deep_copy(exec, part, job_.device->frames().codes);
        run.frames = job_.device->download(slab);
      }
      job_.summer.run(exec, codes, band.shape, band.sums);
    }
  }

  void list_results(Archive& archive) override {
    for (Band& band : bands_) {
      archive(band.sums.rows, band.sums.columns, band.sums.sites);
      if (job_.input->has_codes()) continue;
      for (Run& run : band.runs) archive(run.frames);
    }
  }

  void write(io::Hdf5Writer& output) const override {
    each_made([&](const HostFrames& frames) { frames.write_images(output, job_.input->shape()); });
  }

  void merge() override {
    for (const Band& band : bands_) job_.series.add(band.group, band.sums);
    each_made([&](const HostFrames& frames) {
      add_tallies(job_.tallies, frames.slab.first_frame, frames.tallies);
      job_.totals.add(frames);
    });
  }

 private:
  /// Frames of a group that follow each other in the input.
  struct Run {
    io::SensorInput::Images images;
    HostFrames frames;
  };

  struct Band {
    std::size_t group = 0;
    Shape shape;
    std::vector<Run> runs;
    FrameSums sums;
  };

  template <class F>
  void each_made(const F& f) const {
    if (job_.input->has_codes()) return;
    for (const Band& band : bands_) {
      for (const Run& run : band.runs) f(run.frames);
    }
  }

  EmvaJob& job_;
  std::vector<Band> bands_;
};

std::unique_ptr<Batch> EmvaJob::batch(ItemRange items) {
  return std::make_unique<EmvaBatch>(*this, banding.slab(items));
}

}  // namespace

std::unique_ptr<Job> emva_job(const SensorOptions& options, std::unique_ptr<io::SensorInput> input,
                              const JobContext& context) {
  return std::make_unique<EmvaJob>(options, std::move(input), context);
}

}  // namespace dekko::cli
