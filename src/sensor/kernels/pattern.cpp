#include "sensor/kernels/pattern.hpp"

#include "kernel/launch.hpp"
#include "sensor/kernels/streams.hpp"
#include "sensor/rules.hpp"

namespace dekko::sensor {
namespace {

/// The purposes of the pattern's streams.
constexpr std::uint32_t response_stream = 16;
constexpr std::uint32_t dark_stream = 17;
constexpr std::uint32_t hot_stream = 18;
constexpr std::uint32_t row_stream = 19;
constexpr std::uint32_t column_stream = 20;
constexpr std::uint32_t pixel_stream = 21;

FactorSpread spread_of(double rms, bool log_normal) {
  return {rms, log_normal ? core::sqrt(core::log(1 + rms * rms)) : 0};
}

DEKKO_INLINE Doubles normal_from(Words first) {
  return detail::box_muller(kernel::uniform_of(first),
                            kernel::uniform_of(detail::xorshift_step(first)));
}

/// Rows first, then columns.
struct LineKernel {
  PatternSpread spread;
  std::uint32_t x, y;
  std::int64_t rows, columns;
  Span<double> lines;

  DEKKO_INLINE void operator()(int wave) const {
    const std::int64_t row_waves = core::ceil_div<std::int64_t>(rows, kernel::wave_width);
    const bool of_rows = wave < row_waves;
    const std::int64_t first = (of_rows ? wave : wave - row_waves) * kernel::wave_width;
    const Words line = kernel::as_words(kernel::lane_index()) + static_cast<std::uint32_t>(first);
    const Words start = of_rows ? detail::xorshift_start(spread.seed, 0U, line + y, row_stream)
                                : detail::xorshift_start(spread.seed, line + x, 0U, column_stream);
    const Doubles offset = (of_rows ? spread.row_offset : spread.column_offset) *
                           normal_from(detail::xorshift_step(start));
    const std::int64_t left = (of_rows ? rows : columns) - first;
    kernel::store_first(lines + (of_rows ? 0 : rows) + first, offset,
                        static_cast<int>(core::min<std::int64_t>(left, kernel::wave_width)));
  }
};

/// One of the pattern's streams, at each site of a tile.
struct SiteStream {
  DEKKO_INLINE Words first_word(int first) const {
    const Words column = kernel::as_words(kernel::lane_index()) + (x + first);
    return detail::xorshift_step(detail::xorshift_start(seed, column, y, purpose));
  }

  std::uint32_t seed, x, y, purpose;
};

struct MapPlan {
  Piece piece;  ///< Of one frame.
  PatternSpread spread;
  std::uint32_t x, y;  ///< Of the slab's first site.
  PatternInputs inputs;
  Span<const double> row_offsets;  ///< Null with column_offsets, if there are none.
  Span<const double> column_offsets;
  Span<double> response;  ///< A map that is not needed is null.
  Span<double> dark;
  Span<double> offset;
  Span<Status> status;
};

/// The form without log-normal factors needs fewer registers.
template <bool has_log_normal>
struct MapKernel : MapPlan {
  DEKKO_INLINE void operator()(int wave) const {
    const Tile tile = piece.tile(wave);
    const auto store = [&](Span<double> map, int first, Doubles value) DEKKO_INLINE_LAMBDA {
      kernel::store_first(map + piece.map_place(tile) + first, value, tile.length - first);
    };
    if (response != nullptr) {
      for_each_factor(
          tile, spread.prnu, response_stream, [&](int first, Doubles factor) DEKKO_INLINE_LAMBDA {
            if (inputs.response.has_values()) {
              const Doubles value =
                  measured(inputs.response, response_image, lowest_response, tile, first);
              factor = factor * core::max(value, Doubles(0));
            }
            store(response, first, factor);
          });
    }
    if (dark != nullptr) {
      SiteStream hot = stream(tile, hot_stream);
      for_each_factor(tile, spread.dsnu, dark_stream,
                      [&](int first, Doubles factor)
                          DEKKO_INLINE_LAMBDA { store(dark, first, hot_or(factor, hot, first)); });
    }
    if (offset != nullptr) {
      for_each_normal(tile, spread.pixel_offset, pixel_stream,
                      [&](int first, Doubles z) DEKKO_INLINE_LAMBDA {
                        store(offset, first, site_offset(z, tile, first));
                      });
    }
  }

  DEKKO_INLINE SiteStream stream(const Tile& tile, std::uint32_t purpose) const {
    return {spread.seed, x + tile.column, y + static_cast<std::uint32_t>(tile.row), purpose};
  }

  /// A normal, between its stages.
  struct Pending {
    int first;
    Words word;
    Doubles value;
  };

  /// f(first, rms times each site's normal), which is +0 without an rms.
  template <class F>
  DEKKO_INLINE void for_each_normal(const Tile& tile, double rms, std::uint32_t purpose,
                                    const F& f) const {
    if (rms == 0) {
      return for_each_run(tile.length, [&](const SlotRun& at) { f(at.first, Doubles(0)); });
    }
    SiteStream words = stream(tile, purpose);
    for_each_staged<Pending>(
        tile.length,
        [&](int first, Pending& pending) DEKKO_INLINE_LAMBDA {
          pending.first = first;
          pending.word = words.first_word(first);
          return true;
        },
        [&](Pending& pending) DEKKO_INLINE_LAMBDA {
          pending.value = core::log_of_normal(kernel::uniform_of(pending.word));
        },
        [&](Pending& pending) DEKKO_INLINE_LAMBDA {
          const Doubles second = kernel::uniform_of(detail::xorshift_step(pending.word));
          pending.value = rms * detail::box_muller_of_log(pending.value, second);
        },
        [&](Pending& pending) DEKKO_INLINE_LAMBDA { f(pending.first, pending.value); });
  }

  /// f(first, each site's factor).
  template <class F>
  DEKKO_INLINE void for_each_factor(const Tile& tile, const FactorSpread& factors,
                                    std::uint32_t purpose, const F& f) const {
    if constexpr (has_log_normal) {
      if (factors.log_rms > 0) return for_each_log_normal(tile, factors.log_rms, purpose, f);
    }
    for_each_normal(tile, factors.rms, purpose, [&](int first, Doubles z) DEKKO_INLINE_LAMBDA {
      f(first, core::max(Doubles(0), 1 + z));
    });
  }

  /// Its normals are Philox's, as the far tail, which xorshift skews, makes much of a wide rms.
  template <class F>
  DEKKO_INLINE void for_each_log_normal(const Tile& tile, double log_rms, std::uint32_t purpose,
                                        const F& f) const {
    const SiteStream sites = stream(tile, purpose);
    const kernel::PhiloxKeys keys = philox_keys_of(sites.seed);
    for_each_run(tile.length, [&](const SlotRun& at) DEKKO_INLINE_LAMBDA {
      const core::FourWords<Words> words = first_words(keys, sites.x + at.first, purpose, sites.y);
      const Doubles z =
          detail::box_muller(kernel::uniform_of(words.a), kernel::uniform_of(words.b));
      f(at.first, core::exp_in_range(log_rms * z - log_rms * log_rms / 2));
    });
  }

  DEKKO_INLINE Doubles hot_or(Doubles factor, const SiteStream& hot, int first) const {
    if (spread.hot_fraction == 0) return factor;
    const Doubles u = kernel::uniform_of(hot.first_word(first));
    return core::select(u < spread.hot_fraction, Doubles(spread.hot_multiplier), factor);
  }

  DEKKO_INLINE Doubles site_offset(Doubles of_pixel, const Tile& tile, int first) const {
    Doubles sum = 0;
    if (row_offsets != nullptr) {
      sum = row_offsets[tile.row] +
            kernel::load_doubles(column_offsets + tile.column + first, tile.length - first);
    }
    sum = sum + of_pixel;
    if (!inputs.offset.has_values()) return sum;
    return sum + measured(inputs.offset, offset_image, -core::double_infinity, tile, first);
  }

  /// Reports a value that is below `lowest` or not finite, and gives 0 for it.
  DEKKO_INLINE Doubles measured(const Plane& map, int image, double lowest, const Tile& tile,
                                int first) const {
    const Doubles value =
        map.lanes(map.place(0, tile.row, tile.column), first, tile.length - first);
    const Mask good =
        kernel::as_mask((value >= lowest) & (core::abs(value) < core::double_infinity));
    if (const auto bad = kernel::ballot(!good); bad != 0) {
      const std::int64_t place = piece.slab_place(tile) + first + kernel::lowest_bit(bad);
      kernel::once([&] { report_fault(status, place, image); });
    }
    return core::select(good, value, Doubles(0));
  }
};

}  // namespace

Pattern::Pattern(kernel::Workspace& workspace, const SensorOptions& o)
    : spread_{static_cast<std::uint32_t>(o.sensor_seed),
              spread_of(o.prnu, has_log_normal_response(o)),
              spread_of(o.dsnu, has_log_normal_dark(o)),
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
  return {spread_.prnu.rms > 0 || inputs.response.has_values(),
          inputs.has_dark && (spread_.dsnu.rms > 0 || spread_.hot_fraction > 0),
          spread_.pixel_offset > 0 || inputs.offset.has_values()};
}

std::int64_t Pattern::reserve(const ExecutionSpace& exec, const PatternInputs& inputs,
                              const Shape& piece, std::int64_t slab_rows, std::int64_t least_rows) {
  if (has_lines()) lines_.reserve(exec, slab_rows + piece.columns);
  const std::int64_t per_row = piece.columns * maps_for(inputs);
  if (per_row == 0) return piece.rows;
  const std::int64_t wish = tuning::map_elements(exec.concurrency());
  const std::int64_t rows =
      std::clamp<std::int64_t>(std::min(wish, maps_.largest()) / per_row, least_rows, piece.rows);
  maps_.reserve(exec, rows * per_row);
  return rows;
}

void Pattern::make_lines(const ExecutionSpace& exec, const Slab& slab) const {
  if (!has_lines()) return;
  const std::int64_t width = kernel::wave_width;
  const Shape& shape = slab.shape;
  kernel::launch_waves(
      "dekko::sensor::lines", exec,
      static_cast<int>(core::ceil_div(shape.rows, width) + core::ceil_div(shape.columns, width)),
      LineKernel{spread_, x_, y_ + static_cast<std::uint32_t>(slab.first_row), shape.rows,
                 shape.columns, lines_.span()});
}

void Pattern::make_maps(const ExecutionSpace& exec, const PatternInputs& inputs, const Slab& slab,
                        Plan& plan) const {
  Piece piece = plan.piece;
  piece.first_frame = 0;
  piece.frames = 1;
  Span<double> unused = maps_.span();
  const auto take = [&](bool needed) {
    const int sites = piece.rows * piece.columns;
    return needed ? kernel::subspan(std::exchange(unused, unused + sites), 0, sites) : nullptr;
  };
  const Needs need = needs(inputs);
  const MapPlan maps{piece,
                     spread_,
                     x_,
                     y_ + static_cast<std::uint32_t>(slab.first_row),
                     inputs,
                     has_lines() ? lines_.span() : nullptr,
                     has_lines() ? lines_.span() + slab.shape.rows : nullptr,
                     take(need.response),
                     take(need.dark),
                     take(need.offset),
                     plan.status};
  if (unused != maps_.span()) {
    constexpr const char* label = "dekko::sensor::pattern";
    if (spread_.prnu.log_rms > 0 || (need.dark && spread_.dsnu.log_rms > 0)) {
      kernel::launch_waves(label, exec, piece.waves(), MapKernel<true>{maps});
    } else {
      kernel::launch_waves(label, exec, piece.waves(), MapKernel<false>{maps});
    }
  }
  plan.components[photo_image].factors = maps.response;
  plan.components[dark_image].factors = maps.dark;
  plan.offsets = need.offset ? Offsets{nullptr, maps.offset, piece.columns}
                             : Offsets{maps.row_offsets, maps.column_offsets, 0};
}

}  // namespace dekko::sensor
