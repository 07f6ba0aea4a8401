/// Which experiments share their frames, and where those frames are.
#pragma once

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/mosaic.hpp"
#include "bragg/pipeline/named_frames.hpp"

namespace dekko::bragg {

/// Frames whose pixels all mean the same: a sweep with its lattices, or stills.
struct Series {
  bool has_panels() const { return mosaic && mosaic->tiles.size() > 1; }

  std::vector<int> experiments;         ///< In rising order.
  std::shared_ptr<run::Source> frames;  ///< None if they are the run's source.
  int first_frame = 0;                  ///< The number of that source's first item.
  std::shared_ptr<const Detector> detector;
  std::optional<Mosaic> mosaic;  ///< Unless the frames are integrated as they are.
};

/// In the order of their first experiments, and still without their detectors. Stills that have a
/// file each get new frame numbers.
std::vector<Series> series_of(io::GeometryFile& geometry,
                              const std::filesystem::path& geometry_path, run::Source& source,
                              FrameOpener& opener);

/// The half-open range that its experiments cover.
Pair<int> frames_of(const Series& series, const std::vector<Experiment>& experiments);

}  // namespace dekko::bragg
