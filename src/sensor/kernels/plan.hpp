/// What the kernels are told. They work on a *piece* of a slab: as many rows and frames as the
/// workspace holds. A wave takes a *tile*: a stretch of one row in one frame.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>

#include "dekko/sensor/options.hpp"
#include "kernel/lanes.hpp"
#include "kernel/launch.hpp"
#include "kernel/table_access.hpp"
#include "sensor/frame_seeds.hpp"
#include "sensor/kernels/converter.hpp"
#include "sensor/kernels/narrow_mean.hpp"
#include "sensor/kernels/tuning.hpp"

namespace dekko::sensor {

/// An input image, or a constant if it has no values. A repeated axis has stride 0.
struct Plane {
  Span<const float> floats;
  Span<const double> doubles;
  double constant;
  std::int64_t frame_stride;
  std::int64_t row_stride;
  int column_stride;

  DEKKO_INLINE bool has_values() const { return floats != nullptr || doubles != nullptr; }
  DEKKO_INLINE std::int64_t place(std::int64_t frame, std::int64_t row, int column) const {
    return frame * frame_stride + row * row_stride + column * column_stride;
  }
  DEKKO_INLINE double at(std::int64_t place) const {
    return floats != nullptr ? floats[place] : doubles != nullptr ? doubles[place] : constant;
  }
  /// Of the sites from `first` columns after `place`. Lanes from n on hold 0 or a repeated value.
  DEKKO_INLINE kernel::Doubles lanes(std::int64_t place, int first, int n) const {
    if (column_stride == 0) return at(place);
    return floats != nullptr ? kernel::load_doubles(floats + place + first, n)
                             : kernel::load_doubles(doubles + place + first, n);
  }
};

struct Image;
Plane plane_of(const Image& image, double otherwise = 0);

/// A source of charge, whose mean is value * scale * factor.
struct Component {
  Plane values;
  double scale;
  Span<const double> factors;  ///< The fixed pattern, as [row, column] of the piece; or null.
  bool deterministic;
};

/// Images by their place in Plan::components, and then the maps.
inline constexpr int photo_image = 0;
inline constexpr int dark_image = 1;
inline constexpr int first_extra_image = 2;
inline constexpr int response_image = first_extra_image + max_extra;
inline constexpr int offset_image = response_image + 1;
inline constexpr int read_noise_image = offset_image + 1;
inline constexpr int gain_image = read_noise_image + 1;
inline constexpr int black_image = gain_image + 1;
inline constexpr int image_slots = 16;

/// A site's offset is of_rows[row] + of_sites[row * row_stride + column]. Either may be null.
struct Offsets {
  Span<const double> of_rows;
  Span<const double> of_sites;
  int row_stride;
};

/// What the host reads back.
struct Status {
  static constexpr std::int64_t no_fault = INT64_MAX;

  std::int64_t first_fault;  ///< The least of: place in the slab * image_slots + image.
  std::int64_t redone;
};

DEKKO_INLINE void report_fault(Span<Status> status, std::int64_t place, int image) {
  Kokkos::atomic_fetch_min(&status->first_fault, place * image_slots + image);
}

/// Rows and frames count from the slab's first.
struct Tile {
  std::int64_t frame;
  std::int64_t row;
  int piece_row;
  int column;
  int length;

  DEKKO_INLINE Tile part(int first, int longest) const {
    return {frame, row, piece_row, column + first, core::min(longest, length - first)};
  }
};

/// Rows of a piece that are cut into tiles of one length.
struct Band {
  int rows;
  int tile_length;
  int tiles_per_row;

  DEKKO_INLINE unsigned tiles() const { return rows * tiles_per_row; }
};

struct Piece {
  std::int64_t first_frame;
  std::int64_t first_row;
  std::int64_t slab_rows;
  int frames;
  int rows;
  int columns;
  /// From the first row on, with ever shorter tiles.
  Kokkos::Array<Band, tuning::bands> bands;

  int tiles_per_frame() const {
    unsigned tiles = 0;
    for (int b = 0; b < tuning::bands; ++b) tiles += bands[b].tiles();
    return static_cast<int>(tiles);
  }
  int waves() const { return frames * tiles_per_frame(); }

  /// Each band after the first gets about `tiles` tiles, as long as there are rows.
  void make_bands(int tiles) {
    int left = rows;
    for (int b = tuning::bands - 1; b >= 0; --b) {
      const int length = tuning::tile_length(b), per_row = core::ceil_div(columns, length);
      const int own = b == 0 ? left : core::min(left, core::ceil_div(tiles, per_row * frames));
      bands[b] = {own, length, per_row};
      left -= own;
    }
  }

  /// The last bands keep their rows.
  void shorten_to(int new_rows) {
    for (int b = 0; rows > new_rows; ++b) {
      const int dropped = core::min(bands[b].rows, rows - new_rows);
      bands[b].rows -= dropped;
      rows -= dropped;
    }
  }

  /// Frames run fastest, so that the pattern and an unchanging image stay in the cache.
  DEKKO_INLINE Tile tile(unsigned wave) const { return tile(wave % frames, wave / frames); }
  DEKKO_INLINE Tile tile(unsigned frame, unsigned nth) const {
    Band band = bands[0];
    int row = 0;
    DEKKO_UNROLLED
    for (int b = 1; b < tuning::bands; ++b) {
      if (nth < band.tiles()) break;
      nth -= band.tiles();
      row += band.rows;
      band = bands[b];
    }
    // The waves of a GPU's team take tiles below each other, which cost about the same.
    const auto at = kernel::unravel(nth, band.rows, band.tiles_per_row);
    row += static_cast<int>(at.row);
    const int column = static_cast<int>(at.column) * band.tile_length;
    return {first_frame + frame, first_row + row, row, column,
            core::min(band.tile_length, columns - column)};
  }
  /// Of the tile's first site, in the slab and in the pattern's maps.
  DEKKO_INLINE std::int64_t slab_place(const Tile& tile) const {
    return (tile.frame * slab_rows + tile.row) * columns + tile.column;
  }
  DEKKO_INLINE int map_place(const Tile& tile) const {
    return tile.piece_row * columns + tile.column;
  }
};

/// The read noise and the converter as the guarded path takes them.
struct RoughConverter {
  /// A double that holds a level plus this has its floor in the high word, counted from
  /// `high_word_of_zero`, and its fraction in the low word. Beyond 2^19 the order is still right.
  static constexpr double fixed_point_zero = 0x1.8p20;
  static constexpr int high_word_of_zero = 0x41380000;

  /// sqrt(2 ln 2), which turns the root of a binary logarithm into Box and Muller's radius.
  static constexpr double unit_radius = 1.1774100225154747;

  Kokkos::Array<float, max_read_noises> read_noise;  ///< Times `unit_radius`.
  float noise_band;  ///< Twice the bound on the noise's error, for each electron of its size.

  bool is_linear;  ///< Whether the converter is, and there is read noise and whole charge.
  /// The rest serves a linear converter.
  double codes_per_electron;
  double fixed_point_black;  ///< With the 1/2 that rounds.
  std::uint32_t white_code;
  std::uint32_t fullest_count;      ///< The largest that is not above the full well.
  float band_per_size, least_band;  ///< In units of the low word.
};

inline float noise_band_of(int sources) { return static_cast<float>(22 + sources) * 0x1p-22F; }

/// The flags of a site that the chain leaves to the redo.
inline constexpr int left_undone = 0x80;

inline constexpr int flag_bits = 4;

/// What the chain tells the redo about a tile.
struct TileReport {
  static constexpr int listed = 7;

  Kokkos::Array<std::uint16_t, flag_bits> flagged;  ///< Sites with the flag 2^bit.
  std::uint16_t undone;
  /// The first few undone sites, so that each can have a thread of its own.
  Kokkos::Array<std::uint16_t, listed> slots;
};

/// The purposes of a site's two streams.
inline constexpr std::uint32_t charge_stream = 0;
inline constexpr std::uint32_t read_stream = 1;

DEKKO_INLINE kernel::PhiloxKeys philox_keys_of(std::uint64_t seed) {
  kernel::PhiloxKeys keys{};
  for (int round = 0; round < core::philox_rounds; ++round)
    keys[round] = core::philox_round_key(seed, round);
  return keys;
}

struct Plan {
  Piece piece;

  std::uint64_t seed;
  kernel::PhiloxKeys philox_keys;
  FrameSeeds frame_seeds;
  std::uint32_t first_frame_number;  ///< Of the slab.
  std::uint32_t first_index;         ///< Of the slab's first site on the sensor.
  std::uint32_t sensor_width;

  int component_count;
  Kokkos::Array<Component, first_extra_image + max_extra> components;
  NarrowScale narrow_scale;  ///< Of the photo signal.
  Offsets offsets;
  int read_noise_count;
  Kokkos::Array<double, max_read_noises> read_noise;  ///< Without the zeros.
  Converter converter;
  RoughConverter rough;

  Span<std::uint16_t> codes;
  Span<std::uint32_t> counts;  ///< Null unless counting.
  Span<std::uint8_t> flags;
  Tallies<kernel::Spans> tallies;
  Span<TileReport> reports;  ///< For each of the chain's waves.
  Span<Status> status;
  bool is_cleared;  ///< Whether the tallies and the status are, or else the chain clears them.

  DEKKO_INLINE std::uint32_t frame_number(const Tile& tile) const {
    return first_frame_number + static_cast<std::uint32_t>(tile.frame);
  }
  DEKKO_INLINE std::uint32_t site_index(const Tile& tile) const {
    return first_index + static_cast<std::uint32_t>(tile.row) * sensor_width + tile.column;
  }
  /// A frame's tallies, and with the first frame the status.
  DEKKO_INLINE void clear(std::int64_t frame) const {
    if (frame == 0) *status = {Status::no_fault, 0};
    tallies.frame[frame] = first_frame_number + frame;
    tallies.full_well[frame] = tallies.pre_adc[frame] = 0;
    tallies.white[frame] = tallies.below_zero[frame] = 0;
  }
  /// Of the flag 2^bit.
  DEKKO_INLINE void tally(std::int64_t frame, int bit, std::int64_t sites) const {
    const Span<std::int64_t> column = bit == 0   ? tallies.full_well
                                      : bit == 1 ? tallies.pre_adc
                                      : bit == 2 ? tallies.white
                                                 : tallies.below_zero;
    if (sites > 0) Kokkos::atomic_add(&column[frame], sites);
  }
};

/// Makes the piece in lanes, but for the sites that it leaves undone.
void run_chain(const ExecutionSpace& exec, const Plan& plan, Generator generator,
               Precision precision);

/// Makes those sites one by one in float64, reports the bad means among them, and tallies the
/// piece's flags.
void redo_sites(const ExecutionSpace& exec, const Plan& plan, Generator generator);

}  // namespace dekko::sensor
