#include "bragg/files/bragg_geometry.hpp"
#include "cli/backend.hpp"
#include "cli/job.hpp"
#include "cli/report.hpp"
#include "core/host_threads.hpp"
#include "core/text.hpp"
#include "dekko/bragg/simulate.hpp"
#include "dekko/io/bragg_frames.hpp"

namespace dekko::cli {
namespace {

/// Writes NXmx, and the geometry beside it.
class DiffractionJob final : public Job {
 public:
  DiffractionJob(const bragg::SimulationOptions& options, const JobContext& context)
      : shape_{options.frames, options.size[1], options.size[0]},
        output_(context.output),
        geometry_path_(std::filesystem::path(output_).replace_extension(".expt")),
        threads_(
            static_cast<int>(std::min<std::int64_t>(host_threads(), frames_that_fit(context)))),
        simulation_(options) {
    if (geometry_path_ == output_)
      core::refuse(output_.string(), ": that name is the geometry file's; end the output's in .h5");
    // The user never named this file, so it may be a refined model that only shares the stem.
    if (std::filesystem::is_regular_file(geometry_path_) &&
        !io::is_own_experiment_list(geometry_path_)) {
      core::refuse(geometry_path_.string(),
                   ": the simulated geometry would replace this file, which dekko has not written; "
                   "choose another name for the output");
    }
  }

  std::string item_name() const override { return "frame"; }
  std::int64_t items() const override { return shape_.frames; }
  std::int64_t item_bytes(std::int64_t /*frame*/) override { return 4 * shape_.sites(); }
  std::unique_ptr<Batch> batch(ItemRange items) override {
    return std::make_unique<Exposures>(*this, items);
  }

  void finish(io::Hdf5Writer& output) override {
    const bragg::Detector& detector = simulation_.detector();
    const std::string group = "/entry/instrument/detector";
    const Shape frame{1, shape_.rows, shape_.columns};
    output.write({group + "/pixel_mask", "", frame, 2}, {0, 0, frame}, detector.mask);
    output.write({group + "/saturation_value", "", {}, 0}, {}, std::vector{detector.max_valid});
    output.write({group + "/underload_value", "", {}, 0}, {}, std::vector{detector.min_valid});
    for (const std::string path : {"/entry", "/entry/data", "/entry/instrument", group.c_str()}) {
      output.set_attribute(path, "NX_class", "NX" + path.substr(path.rfind('/') + 1));
    }
  }

  std::vector<SideOutput> side_outputs() override {
    return {{"the geometry file", geometry_path_, [this] {
               const bragg::Detector& detector = simulation_.detector();
               io::GeometryFile geometry;
               geometry.pixels.trusted_range = {detector.min_valid, detector.max_valid};
               for (int i = 0; i < simulation_.experiments(); ++i)
                 geometry.experiments.push_back(simulation_.experiment(i));
               return io::pending_file_with(
                   geometry_path_, io::experiment_list(geometry, output_.filename().string()));
             }}};
  }

  std::string summary() const override {
    return summary_line("made", counted(reflections_, "reflection") + ", and the geometry " +
                                    geometry_path_.string());
  }

 private:
  /// A pixel takes 5 bytes for the detector, and 12 while its frame is made.
  std::int64_t frames_that_fit(const JobContext& context) const {
    const std::int64_t frames = (context.max_memory - 5 * shape_.sites()) / (12 * shape_.sites());
    if (frames < 1)
      throw MemoryLimitError("a frame of this size needs " + core::mebibytes(17 * shape_.sites()));
    return frames;
  }

  class Exposures final : public Batch {
   public:
    Exposures(DiffractionJob& job, ItemRange items) : job_(job), items_(items) {}

    void read() override {
      const bragg::Simulation& simulation = job_.simulation_;
      chunks_.resize(items_.count);
      core::on_threads(items_.count, job_.threads_, [&](std::int64_t i) {
        chunks_[i] = io::pack_chunk(simulation.frame(static_cast<int>(items_.first + i)),
                                    simulation.pixel_type());
      });
      const std::int64_t end =
          std::min<std::int64_t>(items_.first + items_.count, simulation.experiments());
      for (std::int64_t i = items_.first; i < end; ++i)
        truth_.append(simulation.truth(static_cast<int>(i)));
    }

    void list_results(Archive& archive) override { archive(chunks_, truth_); }

    void write(io::Hdf5Writer& output) const override {
      const bragg::PixelType type = job_.simulation_.pixel_type();
      for (std::int64_t i = 0; i < items_.count; ++i) {
        output.write_packed({"/entry/data/data", "counts", job_.shape_}, type.bytes, type.is_signed,
                            items_.first + i, chunks_[i]);
      }
      output.append(truth_);
    }

    void merge() override { job_.reflections_ += truth_.rows(); }

   private:
    DiffractionJob& job_;
    ItemRange items_;
    std::vector<std::vector<std::byte>> chunks_;
    HostTable<bragg::Truth> truth_;
  };

  Shape shape_;
  std::filesystem::path output_, geometry_path_;
  int threads_;
  bragg::Simulation simulation_;
  std::int64_t reflections_ = 0;
};

class SimulateBragg final : public Command {
 public:
  std::string name() const override { return "bragg"; }
  std::string description() const override {
    return "A sweep or stills from a protein crystal, with a DIALS geometry";
  }
  std::vector<Option> options() override { return options_.describe(); }
  std::unique_ptr<Job> open(const JobContext& context) override {
    return std::make_unique<DiffractionJob>(options_, context);
  }

 private:
  bragg::SimulationOptions options_;
};

}  // namespace

std::unique_ptr<Command> simulate_bragg_command() { return std::make_unique<SimulateBragg>(); }

}  // namespace dekko::cli
