/// The geometry and the detector, from a source, a geometry file and the options.
#pragma once

#include "bragg/files/bragg_geometry.hpp"
#include "core/path_option.hpp"
#include "dekko/run/source.hpp"

namespace dekko::bragg {

// clang-format off
#define DEKKO_INTEGRATE_FILE_OPTIONS(OPTION) \
  OPTION(std::filesystem::path, experiments, {}, "", valid::any, \
         "A DIALS .expt file; without it or xparm, the input's /predictions are integrated") \
  OPTION(std::filesystem::path, xparm, {}, "", valid::any, "XDS's XPARM.XDS or GXPARM.XDS") \
  OPTION(std::filesystem::path, mask, {}, "", valid::any, "An HDF5 file whose /mask marks more bad pixels") \
  OPTION(std::filesystem::path, mtz, {}, "", valid::any, "Also write this unmerged MTZ file") \
  OPTION(std::optional<double>, gain, {}, "counts/photon", valid_gain, "Else the model's, else 1") \
  OPTION(std::optional<std::int64_t>, min_valid, {}, "counts", valid::any, \
         "Lower pixels are bad; else the model's, else the image file's, else 0") \
  OPTION(std::optional<std::int64_t>, max_valid, {}, "counts", valid::any, \
         "Higher pixels are overloaded; else the model's, else the image file's") \
  OPTION(int, block_frames, 0, "frames", valid::non_negative, \
         "Frames that learn their shapes together; 0 takes 5 degrees of a sweep, or one still")

#define DEKKO_DETECTOR_COLUMNS(COLUMN) \
  COLUMN(double, gain, optional, "counts/photon", "By default 1") \
  COLUMN(std::int64_t, min_valid, optional, "counts", "By default 0") \
  COLUMN(std::int64_t, max_valid, optional, "counts", "By default no limit") \
  COLUMN(std::int32_t, first_frame, optional, "", "The number of the first image; by default 0") \
  COLUMN(std::int32_t, frames, optional, "", "Of all batches together; by default the first one's") \
  COLUMN(std::int32_t, blocks, optional, "", "Into how many the frames are cut; by default 1")
// clang-format on

DEKKO_DECLARE_COLUMNS(DetectorRow, "detector", one_per_event, DEKKO_DETECTOR_COLUMNS);

struct FileOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_INTEGRATE_FILE_OPTIONS)
};

struct AllOptions {
  FileOptions files;
  PredictOptions predict;
  ModelOptions model;
  IntegrateOptions engine;
};

struct Model {
  Model(const AllOptions& options, run::Source& source);

  /// Throws InputError unless the experiments are sound, and lie on these frames. Their number may
  /// be unknown, except to an XPARM file.
  void fit_to(const AllOptions& options, const std::string& input,
              std::optional<std::int64_t> frames);

  std::filesystem::path geometry_path;
  io::GeometryFile geometry;
  Detector detector;
  /// What the table "detector" says.
  int first_frame = 0;
  std::optional<int> frames, blocks;
};

/// "detector" and "mask", as a user gives them with frames in memory.
Arrays detector_arrays(Detector detector, const Blocks& blocks);

}  // namespace dekko::bragg
