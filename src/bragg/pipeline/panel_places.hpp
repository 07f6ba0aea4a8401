/// Where the panels of a geometry lie in the frames, and their masks there.
#pragma once

#include "bragg/files/bragg_geometry.hpp"
#include "bragg/mosaic.hpp"
#include "dekko/core/arrays.hpp"

namespace dekko::bragg {

/// By the modules among a source's `fixed` arrays, or else by the panels' own offsets. A model
/// without panels gets the whole frame. Throws InputError unless they lie apart, within the frame.
std::vector<Tile> place_panels(const io::PixelModel& pixels, const Detector& detector,
                               const Arrays& fixed, const std::string& input);

void mask_rectangles(const io::PixelModel& pixels, const std::vector<Tile>& tiles,
                     Detector& detector);
/// Throws InputError unless each tile has a mask of its size.
void mask_panels(const std::vector<io::PanelMask>& masks, const std::vector<Tile>& tiles,
                 Detector& detector);

}  // namespace dekko::bragg
