/// Neighbouring rows of a frame may belong to panels that are far apart in space. So the panels are
/// set apart, with masked gutters that no spot or ring crosses, and the integrator sees one image.
#pragma once

#include "dekko/bragg/columns.hpp"
#include "dekko/bragg/frames.hpp"
#include "dekko/bragg/options.hpp"

namespace dekko::bragg {

/// A panel's place in the frame, and the meaning of its pixels.
struct Tile {
  int left, top, columns, rows;
  std::int64_t min_valid, max_valid;  ///< Before the pedestal is taken off.
  std::int64_t pedestal;
};

/// A grid of equal cells, each with a tile in its corner. Its pixels are signed and of 32 bits.
struct Mosaic {
  /// Throws InputError if it would be larger than a frame may be.
  Mosaic(std::vector<Tile> tiles, const IntegrateOptions& options);

  /// With the mask of the frame's detector in its new places.
  Detector detector(const Detector& of_frame) const;

  /// Moves predictions to their cells. A beam centre belongs to an event, so each run of rows on
  /// one panel becomes an event. `centres` has x and y for each panel of each experiment.
  void place(HostTable<Predictions>& predictions, HostTable<Setups>& setups,
             std::span<const double> centres) const;

  int left_of(int tile) const { return tile % across * cell_columns; }
  int top_of(int tile) const { return tile / across * cell_rows; }

  std::vector<Tile> tiles;
  std::vector<Pair<int>> excluded;  ///< Half-open ranges of frames without a valid pixel.
  int across = 1;                   ///< Cells side by side.
  int cell_columns = 0, cell_rows = 0;
  int columns = 0, rows = 0;
};

}  // namespace dekko::bragg
