/// What `dekko integrate` reads: the frames, the detector, and the predictions on some frames.
#pragma once

#include <mutex>

#include "bragg/files/bragg_geometry.hpp"
#include "cli/job.hpp"
#include "core/path_option.hpp"
#include "dekko/io/bragg_frames.hpp"

namespace dekko::cli {

// clang-format off
#define DEKKO_INTEGRATE_FILE_OPTIONS(OPTION) \
  OPTION(std::filesystem::path, experiments, {}, "", valid::any, \
         "A DIALS .expt file; without it or xparm, the input's /predictions are integrated") \
  OPTION(std::filesystem::path, xparm, {}, "", valid::any, "XDS's XPARM.XDS or GXPARM.XDS") \
  OPTION(std::filesystem::path, mask, {}, "", valid::any, "An HDF5 file whose /mask marks more bad pixels") \
  OPTION(std::filesystem::path, mtz, {}, "", valid::any, "Also write this unmerged MTZ file") \
  OPTION(std::optional<double>, gain, {}, "counts/photon", bragg::valid_gain, "Else the model's, else 1") \
  OPTION(std::optional<std::int64_t>, min_valid, {}, "counts", valid::any, \
         "Lower pixels are bad; else the model's, else the image file's, else 0") \
  OPTION(std::optional<std::int64_t>, max_valid, {}, "counts", valid::any, \
         "Higher pixels are overloaded; else the model's, else the image file's") \
  OPTION(int, block_frames, 0, "frames", valid::non_negative, \
         "Frames that learn their shapes together; 0 takes 5 degrees of a sweep, or one still")
// clang-format on

struct IntegrateFileOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_INTEGRATE_FILE_OPTIONS)
};

struct AllIntegrateOptions {
  IntegrateFileOptions files;
  bragg::PredictOptions predict;
  bragg::ModelOptions model;
  bragg::IntegrateOptions engine;
};

struct HostTargets {
  HostTable<bragg::Predictions> predictions;
  HostTable<bragg::Setups> setups;
};

/// Items are the frames of `blocks()`, counted from its first.
class IntegrateInput {
 public:
  IntegrateInput(const AllIntegrateOptions& options, const JobContext& context, int threads);

  const bragg::Detector& detector() const { return detector_; }
  const bragg::Blocks& blocks() const { return blocks_; }
  const io::GeometryFile& geometry() const { return geometry_; }
  std::vector<std::filesystem::path> files() const;
  std::vector<std::string> warnings() const;

  bool is_sweep() const { return sweep_.setups.events() > 0; }
  /// All of a sweep's predictions, and how many min-zeta dropped.
  const HostTargets& sweep() const { return sweep_; }
  std::int64_t near_axis() const { return near_axis_; }
  /// The rows of the sweep that lie on these whole blocks, in order.
  std::vector<int> sweep_rows(ItemRange items) const;
  /// The experiments on these stills, in order; for a table, the frames themselves.
  std::vector<int> still_experiments(ItemRange items) const;
  /// Whether stills come in the order of their frames.
  bool stills_in_order() const { return stills_in_order_; }

  /// Memory that a frame takes on its way: for its pixels, and for its slices.
  std::int64_t pixel_bytes() const;
  std::int64_t slice_bytes(std::int64_t item);

  HostTargets read_targets(ItemRange items);
  /// For each item, whether it has an experiment or a listed prediction.
  std::vector<bool> frames_with_targets(ItemRange items);
  /// May run beside `read_targets`. Give the result back when it is done with.
  std::unique_ptr<bragg::StoredFrames> read_frames(ItemRange items,
                                                   const std::vector<bool>& wanted);
  void give_back(std::unique_ptr<bragg::StoredFrames> frames);

 private:
  void read_geometry(const AllIntegrateOptions& options, const JobContext& context);
  void set_detector(const IntegrateFileOptions& options, const JobContext& context);
  void predict_sweep();

  bragg::PredictOptions predict_options_;
  int threads_;
  io::FrameFile file_;
  std::filesystem::path geometry_path_;
  io::GeometryFile geometry_;
  bragg::Detector detector_;
  bragg::Blocks blocks_;

  std::vector<int> stills_;        ///< Experiments, by frame.
  std::int64_t still_slices_ = 0;  ///< Of the first.
  bool stills_in_order_ = true;
  HostTargets sweep_;
  std::int64_t near_axis_ = 0;
  std::int64_t sweep_slices_ = 0;
  std::vector<std::vector<int>> block_rows_;

  std::mutex spare_mutex_;
  /// Touching fresh memory for each batch would take longer than reading into it.
  std::vector<std::unique_ptr<bragg::StoredFrames>> spare_;
};

}  // namespace dekko::cli
