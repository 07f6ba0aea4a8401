#include "bragg/pipeline/panel_places.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace dekko::bragg {
namespace {

/// Left, top, columns and rows of the module that a panel is named after.
std::span<const std::int64_t> module_of(const io::PanelPixels& panel,
                                        const std::vector<std::string>& names,
                                        const Arrays& fixed) {
  const auto last_part = [](std::string_view name) { return name.substr(name.rfind('/') + 1); };
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (last_part(names[i]) == last_part(panel.name))
      return fixed.at("modules/box").span<std::int64_t>().subspan(4 * i, 4);
  }
  return {};
}

std::uint8_t* mask_row(Detector& detector, const Tile& tile, std::int64_t row) {
  detector.mask.resize(static_cast<std::size_t>(detector.rows) * detector.columns);
  return &detector.mask[(tile.top + row) * detector.columns + tile.left];
}

}  // namespace

std::vector<Tile> place_panels(const io::PixelModel& pixels, const Detector& detector,
                               const Arrays& fixed, const std::string& input) {
  using core::refuse;
  const Tile whole{0, 0, detector.columns, detector.rows, detector.min_valid, detector.max_valid,
                   0};
  if (pixels.panels.empty()) return {whole};
  const Array* const modules = fixed.find("modules/name");
  const std::vector<std::string> names =
      modules != nullptr ? modules->texts() : std::vector<std::string>{};
  const std::string frames = core::concat("the frames of ", input, " have ", whole.columns,
                                          " columns and ", whole.rows, " rows");
  std::vector<Tile> tiles;
  for (const io::PanelPixels& panel : pixels.panels) {
    const std::string name = core::concat("panel ", tiles.size());
    const auto [columns, rows] = panel.size;
    Pair<std::int64_t> corner{panel.offset[0], panel.offset[1]};
    const std::span<const std::int64_t> box = module_of(panel, names, fixed);
    const bool fits_module = !box.empty() && box[2] == columns && box[3] == rows;
    if (pixels.panels.size() == 1 && panel.size == Pair<int>{whole.columns, whole.rows}) {
      corner = {};
    } else if (fits_module) {
      corner = {box[0], box[1]};
    } else if (pixels.panels.size() == 1) {
      refuse("its image size is ", columns, " x ", rows, ", but ", frames);
    } else if (!box.empty()) {
      refuse(name, " is ", columns, " x ", rows, " pixels, but its module in ", input, " is ",
             box[2], " x ", box[3]);
    }
    if (std::min(columns, rows) < 1 || std::min(corner[0], corner[1]) < 0 ||
        corner[0] > whole.columns - columns || corner[1] > whole.rows - rows) {
      refuse(name, " is ", columns, " x ", rows, " pixels from column ", corner[0], " and row ",
             corner[1], " on, but ", frames);
    }
    const Pair<std::int64_t> range =
        panel.trusted_range.value_or(Pair<std::int64_t>{whole.min_valid, whole.max_valid});
    const Tile tile{static_cast<int>(corner[0]),
                    static_cast<int>(corner[1]),
                    columns,
                    rows,
                    range[0],
                    range[1],
                    panel.pedestal};
    for (const Tile& other : tiles) {
      if (tile.left < other.left + other.columns && other.left < tile.left + columns &&
          tile.top < other.top + other.rows && other.top < tile.top + rows) {
        refuse(name, " shares pixels with panel ", &other - tiles.data(),
               "; several panels need a ",
               "raw_image_offset each, or an NXdetector_module of their name in ", input);
      }
    }
    tiles.push_back(tile);
  }
  return tiles;
}

void mask_rectangles(const io::PixelModel& pixels, const std::vector<Tile>& tiles,
                     Detector& detector) {
  for (std::size_t i = 0; i < pixels.panels.size(); ++i) {
    const Tile& tile = tiles[i];
    for (const auto& [left, top, right, bottom] : pixels.panels[i].masked) {
      const int first = std::clamp(left, 0, tile.columns);
      for (int row = std::max(top, 0); row < std::min(bottom, tile.rows); ++row)
        std::fill_n(mask_row(detector, tile, row) + first, std::min(right, tile.columns) - first,
                    1);
    }
  }
}

void mask_panels(const std::vector<io::PanelMask>& masks, const std::vector<Tile>& tiles,
                 Detector& detector) {
  if (masks.size() != tiles.size())
    core::refuse("the mask has ", masks.size(), " panels, but the detector has ", tiles.size());
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    const Tile& tile = tiles[i];
    if (masks[i].columns != tile.columns || masks[i].rows != tile.rows) {
      core::refuse("the mask is ", masks[i].columns, " x ", masks[i].rows, " pixels, but panel ", i,
                   " is ", tile.columns, " x ", tile.rows);
    }
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      std::uint8_t* const bad = mask_row(detector, tile, row);
      for (int column = 0; column < tile.columns; ++column)
        bad[column] |= masks[i].is_bad[row * tile.columns + column];
    }
  }
}

}  // namespace dekko::bragg
