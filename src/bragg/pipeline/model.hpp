/// The geometry and the detector, from a source, a geometry file and the options.
#pragma once

#include "bragg/pipeline/series.hpp"
#include "core/path_option.hpp"

namespace dekko::bragg {

// clang-format off
#define DEKKO_INTEGRATE_FILE_OPTIONS(OPTION) \
  OPTION(std::filesystem::path, experiments, {}, "", valid::any, \
         "A DIALS .expt file for frames that are the input; without it or xparm, their /predictions are integrated") \
  OPTION(std::filesystem::path, xparm, {}, "", valid::any, "XDS's XPARM.XDS or GXPARM.XDS") \
  OPTION(std::filesystem::path, mask, {}, "", valid::any, "An HDF5 file whose /mask marks more bad pixels") \
  OPTION(std::filesystem::path, mtz, {}, "", valid::any, "Also write this unmerged MTZ file") \
  OPTION(std::filesystem::path, refl, {}, "", valid::any, \
         "Also write DIALS's table NAME.refl, and NAME.expt beside it") \
  OPTION(std::optional<double>, gain, {}, "counts/photon", valid_gain, "Else the model's, else the image file's, else 1") \
  OPTION(std::optional<std::int64_t>, min_valid, {}, "counts", valid::any, \
         "Lower pixels are bad; else the model's, else the image file's, else 0") \
  OPTION(std::optional<std::int64_t>, max_valid, {}, "counts", valid::any, \
         "Higher pixels are overloaded; else the model's, else the image file's") \
  OPTION(std::vector<std::string>, exclude_frames, {}, "frames", valid::any, \
         "Frames to leave out, as the output numbers them, such as 9,30-34") \
  OPTION(int, block_frames, 0, "frames", valid::non_negative, \
         "Frames that learn their shapes together; 0 takes 5 degrees of a sweep, or one still")

#define DEKKO_DETECTOR_COLUMNS(COLUMN) \
  COLUMN(double, gain, optional, "counts/photon", "By default 1") \
  COLUMN(std::int64_t, min_valid, optional, "counts", "By default 0") \
  COLUMN(std::int64_t, max_valid, optional, "counts", "By default no limit") \
  COLUMN(std::int32_t, first_frame, optional, "", "The number of the first image; by default 0") \
  COLUMN(std::int32_t, frames, optional, "", "Of all batches together; by default the first one's") \
  COLUMN(std::int32_t, blocks, optional, "", "Into how many the frames are cut; by default 1")

#define DEKKO_SWEEP_NUMBER_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, sweep, required, "", "Its sweep, or its file of stills, from 0")

#define DEKKO_PANEL_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, sweep, required, "", "The sweep, or the file of stills, from 0") \
  COLUMN(std::int32_t, left, required, "pixel", "The panel's first column in the frame") \
  COLUMN(std::int32_t, top, required, "pixel", "Its first row") \
  COLUMN(std::int32_t, width, required, "pixel", "Its columns") \
  COLUMN(std::int32_t, height, required, "pixel", "Its rows")
// clang-format on

DEKKO_DECLARE_COLUMNS(DetectorRow, "detector", one_per_event, DEKKO_DETECTOR_COLUMNS);
DEKKO_DECLARE_COLUMNS(SweepNumbers, "experiments", one_per_event, DEKKO_SWEEP_NUMBER_COLUMNS);
DEKKO_DECLARE_COLUMNS(PanelPlaces, "panels", one_per_event, DEKKO_PANEL_COLUMNS);

struct FileOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_INTEGRATE_FILE_OPTIONS)
};

struct AllOptions {
  FileOptions files;
  PredictOptions predict;
  ModelOptions model;
  IntegrateOptions engine;
};

class Model {
 public:
  /// `threads` read the files that a geometry names.
  Model(const AllOptions& options, run::Source& source, int threads);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;

  /// Throws InputError unless the experiments of `one` are sound, and lie on these frames. Their
  /// number may be unknown, except to an XPARM file.
  void fit_to(const AllOptions& options, const Series& one, const std::string& input,
              std::optional<std::int64_t> frames);

  /// "experiments" if there are several series and `with_experiments`, and "panels" if a detector
  /// has several.
  Arrays layout(bool with_experiments) const;

  std::filesystem::path geometry_path;
  io::GeometryFile geometry;
  bool has_panels = false;  ///< Whether any detector has several.
  FrameOpener opener;
  /// At least one. Without a geometry, it has no experiments.
  std::vector<Series> series;
  /// All that it reads beside the source.
  std::vector<std::filesystem::path> files;
  std::vector<std::string> warnings;
  std::vector<Pair<int>> excluded;  ///< Half-open ranges, from the option exclude-frames.
  /// What the table "detector" says.
  std::optional<int> frames, blocks;

 private:
  void read_geometry(const FileOptions& options, run::Source& source);
  void describe(const AllOptions& options, run::Source& source, Series& one);
  void apply_mask_file(const std::filesystem::path& path, const std::vector<Tile>& tiles,
                       Detector& detector);
  void take_sensor(const ModelOptions& options, const std::string& input);

  io::SensorLayer sensor_;
  std::filesystem::path mask_path_;
  std::vector<io::PanelMask> masks_;  ///< Of that file.
};

/// The width of the rocking curve from which a sweep's survey starts, in degrees.
inline double starting_width(const Experiment& experiment) {
  return experiment.crystal.sigma_m != 0 ? experiment.crystal.sigma_m : 0.15;
}

/// "detector" and "mask", as a user gives them with frames in memory.
Arrays detector_arrays(Detector detector, const Blocks& blocks);

}  // namespace dekko::bragg
