#include "bragg/mosaic.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <utility>

#include "core/text.hpp"

namespace dekko::bragg {

Mosaic::Mosaic(std::vector<Tile> tiles_given, const IntegrateOptions& options)
    : tiles(std::move(tiles_given)) {
  // Parallax may put a spot's centre beyond its panel's edge.
  constexpr int parallax = 16;
  const auto n = static_cast<int>(tiles.size());
  const int gutter =
      n > 1 ? static_cast<int>(std::ceil(options.max_radius + options.r3 - options.r1)) + parallax
            : 0;
  for (const Tile& tile : tiles) {
    cell_columns = std::max(cell_columns, tile.columns);
    cell_rows = std::max(cell_rows, tile.rows + gutter);
  }
  const std::int64_t most_down = std::max<std::int64_t>(Detector::max_side / cell_rows, 1);
  across = static_cast<int>((n + most_down - 1) / most_down);
  if (across > 1) cell_columns += gutter;
  const Shape shape{1, std::int64_t{(n + across - 1) / across} * cell_rows,
                    std::int64_t{across} * cell_columns};
  try {
    check_format({}, shape);
  } catch (const InputError& error) {
    core::refuse("with ", gutter, " pixels between the panels, ", error.what());
  }
  rows = static_cast<int>(shape.rows);
  columns = static_cast<int>(shape.columns);
}

Detector Mosaic::detector(const Detector& of_frame) const {
  Detector spread{rows, columns, {}, INT_MIN + 1, INT_MAX - 1, of_frame.gain};
  spread.mask.assign(static_cast<std::size_t>(rows) * columns, 1);
  for (int i = 0; i < std::ssize(tiles); ++i) {
    const Tile& tile = tiles[i];
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      const auto to = spread.mask.begin() + (top_of(i) + row) * columns + left_of(i);
      if (of_frame.mask.empty()) {
        std::fill_n(to, tile.columns, 0);
      } else {
        std::copy_n(of_frame.mask.begin() + (tile.top + row) * of_frame.columns + tile.left,
                    tile.columns, to);
      }
    }
  }
  return spread;
}

void Mosaic::place(HostTable<Predictions>& predictions, HostTable<Setups>& setups,
                   std::span<const double> centres) const {
  const std::vector<std::int64_t> ends = std::exchange(predictions.offsets, {0});
  const HostTable<Setups> given = std::exchange(setups, {});
  const std::vector<std::int32_t>& panels = predictions.panel;
  for (std::int64_t experiment = 0; experiment < given.rows(); ++experiment) {
    for (std::int64_t row = ends[experiment]; row < ends[experiment + 1]; ++row) {
      const int panel = panels[row];
      predictions.x[row] += left_of(panel);
      predictions.y[row] += top_of(panel);
      if (row + 1 < ends[experiment + 1] && panels[row + 1] == panel) continue;
      predictions.offsets.push_back(row + 1);
      const std::int64_t centre = 2 * (experiment * std::ssize(tiles) + panel);
      setups.offsets.push_back(setups.rows() + 1);
      setups.beam_x.push_back(centres[centre] + left_of(panel));
      setups.beam_y.push_back(centres[centre + 1] + top_of(panel));
      setups.oscillation.push_back(given.oscillation[experiment]);
      setups.sigma_m.push_back(given.sigma_m[experiment]);
    }
  }
}

}  // namespace dekko::bragg
