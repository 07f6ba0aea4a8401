#include "sensor/pattern.hpp"

#include "core/launch.hpp"
#include "sensor/streams.hpp"

namespace dekko::sensor {
namespace {

/// The purposes of the pattern's streams.
constexpr std::uint32_t response_stream = 16;
constexpr std::uint32_t dark_stream = 17;
constexpr std::uint32_t hot_stream = 18;
constexpr std::uint32_t row_stream = 19;
constexpr std::uint32_t column_stream = 20;
constexpr std::uint32_t pixel_stream = 21;

template <class Word>
DEKKO_INLINE Word first_word(std::uint32_t seed, Word x, std::uint32_t y, std::uint32_t purpose) {
  return detail::xorshift_step(detail::xorshift_start(detail::hash(seed, x, y, purpose)));
}

DEKKO_INLINE Doubles normal_from(Words first) {
  return detail::box_muller(core::uniform_of(first),
                            core::uniform_of(detail::xorshift_step(first)));
}

/// Rows first, then columns.
struct LineKernel {
  PatternSpread spread;
  std::uint32_t x, y;
  std::int64_t rows, columns;
  double* lines;

  DEKKO_INLINE void operator()(int wave) const {
    const std::int64_t row_waves = core::ceil_div<std::int64_t>(rows, core::wave_width);
    const bool of_rows = wave < row_waves;
    const std::int64_t first = (of_rows ? wave : wave - row_waves) * core::wave_width;
    const Words line = core::as_words(core::lane_index()) + static_cast<std::uint32_t>(first);
    const Words hashed = of_rows ? detail::hash(spread.seed, 0U, line + y, row_stream)
                                 : detail::hash(spread.seed, line + x, 0U, column_stream);
    const Doubles offset = (of_rows ? spread.row_offset : spread.column_offset) *
                           normal_from(detail::xorshift_step(detail::xorshift_start(hashed)));
    const std::int64_t left = (of_rows ? rows : columns) - first;
    core::store_first(lines + (of_rows ? 0 : rows) + first, offset,
                      static_cast<int>(core::min<std::int64_t>(left, core::wave_width)));
  }
};

struct MapKernel {
  Piece piece;  ///< Of one frame.
  PatternSpread spread;
  std::uint32_t x, y;  ///< Of the slab's first site.
  PatternInputs inputs;
  const double* row_offsets;  ///< Null with column_offsets, if there are none.
  const double* column_offsets;
  double* response;  ///< A map that is not needed is null.
  double* dark;
  double* offset;
  Status* status;

  DEKKO_INLINE void operator()(int wave) const {
    const Tile tile = piece.tile(wave);
    const std::uint32_t row = y + static_cast<std::uint32_t>(tile.row);
    DEKKO_ROLLED
    for (int first = 0; first < tile.length; first += core::wave_width) {
      const int left = tile.length - first;
      const int place = piece.map_place(tile) + first;
      const Words column = core::as_words(core::lane_index()) + (x + tile.column + first);
      if (response != nullptr) {
        Doubles factor = spread_factor(spread.prnu, column, row, response_stream);
        if (inputs.response.has_values()) {
          factor = factor * measured(inputs.response, response_image, 0, tile, first);
        }
        core::store_first(response + place, factor, left);
      }
      if (dark != nullptr) core::store_first(dark + place, dark_factor(column, row), left);
      if (offset != nullptr) {
        core::store_first(offset + place, site_offset(tile, first, column, row), left);
      }
    }
  }

  DEKKO_INLINE Doubles spread_factor(double rms, Words column, std::uint32_t row,
                                     std::uint32_t purpose) const {
    if (rms == 0) return 1;
    return core::max(Doubles(0),
                     1 + rms * normal_from(first_word(spread.seed, column, row, purpose)));
  }

  DEKKO_INLINE Doubles dark_factor(Words column, std::uint32_t row) const {
    const Doubles factor = spread_factor(spread.dsnu, column, row, dark_stream);
    if (spread.hot_fraction == 0) return factor;
    const Doubles u = core::uniform_of(first_word(spread.seed, column, row, hot_stream));
    return core::select(u < spread.hot_fraction, Doubles(spread.hot_multiplier), factor);
  }

  DEKKO_INLINE Doubles site_offset(const Tile& tile, int first, Words column,
                                   std::uint32_t row) const {
    Doubles sum = 0;
    if (row_offsets != nullptr) {
      sum = row_offsets[tile.row] +
            core::load_doubles(column_offsets + tile.column + first, tile.length - first);
    }
    if (spread.pixel_offset > 0) {
      sum = sum +
            spread.pixel_offset * normal_from(first_word(spread.seed, column, row, pixel_stream));
    }
    if (!inputs.offset.has_values()) return sum;
    return sum + measured(inputs.offset, offset_image, -core::double_infinity, tile, first);
  }

  /// Reports a value that is below `lowest` or not finite, and gives 0 for it.
  DEKKO_INLINE Doubles measured(const Plane& map, int image, double lowest, const Tile& tile,
                                int first) const {
    const Doubles value =
        map.lanes(map.place(0, tile.row, tile.column), first, tile.length - first);
    const Mask good = core::as_mask((value >= lowest) & (core::abs(value) < core::double_infinity));
    if (const auto bad = core::ballot(!good); bad != 0) {
      const std::int64_t place = piece.slab_place(tile) + first + core::lowest_bit(bad);
      core::once([&] { report_fault(status, place, image); });
    }
    return core::select(good, value, Doubles(0));
  }
};

}  // namespace

Pattern::Pattern(core::Workspace& workspace, const SensorOptions& o)
    : spread_{static_cast<std::uint32_t>(o.sensor_seed),
              o.prnu,
              o.dsnu,
              o.hot_fraction,
              o.hot_multiplier,
              o.row_offset,
              o.column_offset,
              o.pixel_offset},
      x_(static_cast<std::uint32_t>(o.origin[0] + o.pattern_origin[0])),
      y_(static_cast<std::uint32_t>(o.origin[1] + o.pattern_origin[1])),
      lines_(workspace, "dekko::sensor::line_offsets"),
      maps_(workspace, "dekko::sensor::pattern") {}

Pattern::Needs Pattern::needs(const PatternInputs& inputs) const {
  return {spread_.prnu > 0 || inputs.response.has_values(),
          inputs.has_dark && (spread_.dsnu > 0 || spread_.hot_fraction > 0),
          spread_.pixel_offset > 0 || inputs.offset.has_values()};
}

std::int64_t Pattern::reserve(const ExecutionSpace& exec, const PatternInputs& inputs,
                              const Shape& slab) {
  if (has_lines()) lines_.reserve(exec, slab.rows + slab.columns);
  const Needs need = needs(inputs);
  const std::int64_t per_row = slab.columns * (int{need.response} + need.dark + need.offset);
  if (per_row == 0) return slab.rows;
  // A CPU reads the maps back from its cache; a GPU needs pieces that outlast their launches.
  const std::int64_t wish = core::on_gpu ? std::int64_t{1} << 24 : exec.concurrency() << 18;
  const std::int64_t rows =
      std::clamp<std::int64_t>(std::min(wish, maps_.largest()) / per_row, 1, slab.rows);
  maps_.reserve(exec, rows * per_row);
  return rows;
}

void Pattern::make_lines(const ExecutionSpace& exec, const Slab& slab) const {
  if (!has_lines()) return;
  const std::int64_t width = core::wave_width;
  const Shape& shape = slab.shape;
  core::launch_waves(
      "dekko::sensor::lines", exec,
      static_cast<int>(core::ceil_div(shape.rows, width) + core::ceil_div(shape.columns, width)),
      LineKernel{spread_, x_, y_ + static_cast<std::uint32_t>(slab.first_row), shape.rows,
                 shape.columns, lines_.data()});
}

void Pattern::make_maps(const ExecutionSpace& exec, const PatternInputs& inputs, const Slab& slab,
                        Plan& plan) const {
  Piece piece = plan.piece;
  piece.first_frame = 0;
  piece.frames = 1;
  double* unused = maps_.data();
  const auto take = [&](bool needed) {
    return needed ? std::exchange(unused, unused + piece.rows * piece.columns) : nullptr;
  };
  const Needs need = needs(inputs);
  const MapKernel kernel{piece,
                         spread_,
                         x_,
                         y_ + static_cast<std::uint32_t>(slab.first_row),
                         inputs,
                         has_lines() ? lines_.data() : nullptr,
                         has_lines() ? lines_.data() + slab.shape.rows : nullptr,
                         take(need.response),
                         take(need.dark),
                         take(need.offset),
                         plan.status};
  if (unused != maps_.data()) {
    core::launch_waves("dekko::sensor::pattern", exec, piece.waves(), kernel);
  }
  plan.components[photo_image].factors = kernel.response;
  plan.components[dark_image].factors = kernel.dark;
  plan.offsets = need.offset ? Offsets{nullptr, kernel.offset, piece.columns}
                             : Offsets{kernel.row_offsets, kernel.column_offsets, 0};
}

}  // namespace dekko::sensor
