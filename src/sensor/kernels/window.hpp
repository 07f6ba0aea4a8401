/// How the kernels of the effects find their sites. They work in a slab that is widened by its
/// margin, on a *window* of it at a time, and a wave takes a *stretch* of one of its rows.
#pragma once

#include "dekko/sensor/samplers.hpp"
#include "sensor/kernels/plan.hpp"

namespace dekko::sensor {

struct Stretch {
  int frame, row, column;  ///< In the window.
  int place;               ///< Likewise, of the first site.
  int length;
};

/// Whole rows of the widened slab. Its frames may lie before the slab's, where a ramp began.
struct Window {
  struct Site {
    int frame, row, column;  ///< In the window.
  };

  std::int64_t first_frame, first_row;
  int frames, rows, columns;

  DEKKO_INLINE int size() const { return frames * rows * columns; }
  DEKKO_INLINE int place(int frame, int row, int column) const {
    return (frame * rows + row) * columns + column;
  }
  DEKKO_INLINE Site site(int i) const {
    const int line = i / columns;
    return {line / rows, line % rows, i - line * columns};
  }

  DEKKO_INLINE int waves(int longest = tuning::effect_stretch) const {
    return frames * rows * core::ceil_div(columns, longest);
  }
  DEKKO_INLINE Stretch stretch(int wave, int longest = tuning::effect_stretch) const {
    const int in_row = core::ceil_div(columns, longest);
    const int line = wave / in_row, column = (wave - line * in_row) * longest;
    return {line / rows, line % rows, column, line * columns + column,
            core::min(longest, columns - column)};
  }
};

/// Where the widened slab lies.
struct Bearings {
  std::uint64_t seed;
  kernel::PhiloxKeys keys;
  std::uint32_t first_frame_number;
  std::uint32_t x, y, sensor_width;

  DEKKO_INLINE std::uint32_t index(std::int64_t row, int column) const {
    return (y + static_cast<std::uint32_t>(row)) * sensor_width + x + column;
  }
  DEKKO_INLINE std::uint32_t number(std::int64_t frame) const {
    return first_frame_number + static_cast<std::uint32_t>(frame);
  }
};

/// Of a row from the column `first` on, where the first and the last value repeat for ever.
DEKKO_INLINE kernel::Doubles load_repeating(Span<const double> row, int first, int columns) {
  if (first >= 0 && first + kernel::wave_width <= columns)
    return kernel::load_doubles(row + first, kernel::wave_width);
  const kernel::Ints column =
      core::clamp(kernel::lane_index() + first, kernel::splat(0), kernel::splat(columns - 1));
  return kernel::gather_doubles(column, [row](int i) { return row[i]; });
}

/// Of the lowest lane in `bad`, where lane 0 has the place `first`.
DEKKO_INLINE void report_first_fault(Span<Status> status, kernel::Mask bad, std::int64_t first,
                                     int image) {
  if (const auto lanes = kernel::ballot(bad); lanes != 0)
    kernel::once([=] { report_fault(status, first + kernel::lowest_bit(lanes), image); });
}

}  // namespace dekko::sensor
