/// Options of the sensor. docs/sensor-method.md has the formulas.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "dekko/core/option.hpp"
#include "dekko/sensor/columns.hpp"

namespace dekko::sensor {

enum class Mode { adc, counting };
constexpr std::array<std::string_view, 2> choices_of(Mode /*tag*/) { return {"adc", "counting"}; }

enum class Generator { xorshift, philox };
constexpr std::array<std::string_view, 2> choices_of(Generator /*tag*/) {
  return {"xorshift", "philox"};
}

enum class FrameSeeding { step, burst };
constexpr std::array<std::string_view, 2> choices_of(FrameSeeding /*tag*/) {
  return {"step", "burst"};
}

enum class Precision { automatic, float64, guarded };
constexpr std::array<std::string_view, 3> choices_of(Precision /*tag*/) {
  return {"auto", "float64", "guarded"};
}

inline constexpr std::int64_t max_word = 0xFFFFFFFF;
inline constexpr int max_extra = 8;
inline constexpr int max_read_noises = 16;
inline constexpr int max_inl_knots = 4096;
inline constexpr std::int64_t max_columns = std::int64_t{1} << 30;

/// A negative mean above this, in electrons, is taken for rounding and counts as 0. The bound is
/// absolute, so that a site does not depend on the others.
inline constexpr double lowest_mean = -0.01;
/// The same for a relative response.
inline constexpr double lowest_response = -1e-6;

// clang-format off
#define DEKKO_SENSOR_OPTIONS(OPTION) \
  OPTION(Mode, mode, Mode::adc, "", valid::any, \
         "Codes of a converter, or the counts of a photon-counting detector") \
  OPTION(Generator, generator, Generator::philox, "", valid::any, \
         "xorshift gives Photivra's numbers, with their skewed tails and clipped spreads") \
  OPTION(FrameSeeding, frame_seeding, FrameSeeding::step, "", valid::any, \
         "How xorshift gets each frame's seed; burst is Photivra's way, and implies xorshift") \
  OPTION(std::optional<std::int64_t>, seed, {}, "", valid::non_negative, \
         "Seed of the temporal noise, below 2^32 with xorshift; by default a new one is drawn") \
  OPTION(std::optional<std::int64_t>, frames, {}, "", valid::between(1, max_word + 1), \
         "Frames to make; by default those of the input, or one ramp") \
  OPTION(std::int64_t, first_frame, 0, "", valid::between(0, max_word), \
         "Number of the first frame") \
  OPTION(std::vector<std::int64_t>, size, {}, "sites", valid::between(1, max_word), \
         "Width and height of the region; by default those of the input") \
  OPTION(Pair<std::int64_t>, origin, {}, "sites", valid::between(0, max_word), \
         "x and y of the region's first site on the sensor") \
  OPTION(std::vector<std::int64_t>, sensor_size, {}, "sites", valid::between(1, max_word), \
         "Width and height of the sensor, under 2^32 sites in all; by default size") \
  OPTION(double, scale, 1, "e-", valid::non_negative, "Electrons for each unit of /photo") \
  OPTION(double, dark, 0, "e-", valid::non_negative, "Mean dark signal, for input without /dark") \
  OPTION(std::vector<std::string>, extra, {}, "", valid::any, \
         "Up to 8 further sources of charge, from /extra/NAME") \
  OPTION(std::vector<std::string>, deterministic, {}, "", valid::any, \
         "Those of extra that add their mean without shot noise") \
  OPTION(std::int64_t, sensor_seed, 0, "", valid::between(0, max_word), \
         "Seed of the fixed pattern") \
  OPTION(Pair<std::int64_t>, pattern_origin, {}, "sites", valid::between(0, max_word), \
         "x and y of the sensor's first site in the pattern") \
  OPTION(double, prnu, 0, "", valid::between(0, 0.5), "Relative rms spread of the response") \
  OPTION(double, dsnu, 0, "", valid::between(0, 5), "Relative rms spread of the dark signal") \
  OPTION(double, hot_fraction, 0, "", valid::between(0, 1), "Share of sites that are hot") \
  OPTION(double, hot_multiplier, 1, "", valid::between(1, 1e6), \
         "Factor on the dark signal of a hot site") \
  OPTION(double, row_offset, 0, "e-", valid::between(0, 1e6), "Rms fixed offset of rows") \
  OPTION(double, column_offset, 0, "e-", valid::between(0, 1e6), "Rms fixed offset of columns") \
  OPTION(double, pixel_offset, 0, "e-", valid::between(0, 1e6), "Rms fixed offset of sites") \
  OPTION(std::optional<double>, full_well, {}, "e-", valid::positive, \
         "Most charge that a site holds") \
  OPTION(std::vector<double>, read_noise, {}, "e-", valid::non_negative, \
         "Rms of up to 16 sources of read noise") \
  OPTION(std::optional<double>, pre_adc_limit, {}, "e-", valid::positive, \
         "Largest signal that reaches the converter") \
  OPTION(double, gain, 1, "e-/DN", valid::positive, "Electrons for each code") \
  OPTION(int, bits, 16, "", valid::between(1, 16), "Bits of the converter") \
  OPTION(std::optional<int>, black_level, {}, "DN", valid::between(0, 65534), \
         "Code of no signal; by default the least that keeps 7 sigma of noise above 0") \
  OPTION(std::optional<int>, white_level, {}, "DN", valid::between(1, 65535), \
         "Largest code; by default 2^bits - 1") \
  OPTION(std::vector<double>, inl_codes, {}, "DN", valid::finite, \
         "2 to 4096 knots of the integral non-linearity, rising from 0 to 2^bits - 1") \
  OPTION(std::vector<double>, inl_offsets, {}, "DN", valid::finite, \
         "What the non-linearity adds at each knot") \
  OPTION(std::optional<double>, digital_gain, {}, "", valid::between(1, 65536), \
         "Factor on the code above the black level") \
  OPTION(std::int64_t, count_limit, max_word, "", valid::between(1, max_word), \
         "Largest count, in counting mode") \
  OPTION(double, dead_time, 0, "", valid::between(0, 1), \
         "Share of the exposure for which each count blinds a site, in counting mode") \
  OPTION(double, diffusion, 0, "sites", valid::between(0, 8), \
         "Rms distance along each axis by which a photo-electron wanders") \
  OPTION(double, cosmic_rays, 0, "", valid::between(0, 0.1), \
         "Mean cosmic rays that enter a site in a frame") \
  OPTION(double, cosmic_depth, 1, "sites", valid::between(0.001, 32), \
         "Thickness of the layer that they cross") \
  OPTION(double, cosmic_charge, 1000, "e-", valid::between(0, 1e9), \
         "Mean charge that they leave along a path of one site") \
  OPTION(int, reads, 1, "", valid::between(1, 65536), \
         "Frames in a ramp, whose charge adds up from read to read") \
  OPTION(double, cic, 0, "e-", valid::between(0, 1e6), "Mean clock-induced charge") \
  OPTION(double, em_gain, 1, "", valid::between(1, 1e4), "Mean gain of the multiplying register") \
  OPTION(int, em_stages, 0, "", valid::between(0, 100000), "Its stages; 0 means very many") \
  OPTION(std::optional<double>, em_full_well, {}, "e-", valid::positive, \
         "Most charge that the register holds") \
  OPTION(std::vector<double>, ipc, {}, "", valid::between(0, 0.1), \
         "Share that each horizontal, vertical and diagonal neighbour sees; one serves the first two") \
  OPTION(double, read_noise_spread, 0, "", valid::between(0, 2), \
         "Rms spread of the logarithm of the sites' read noise") \
  OPTION(double, row_noise, 0, "e-", valid::between(0, 1e6), \
         "Rms offset of a row that is new in each frame") \
  OPTION(double, gain_spread, 0, "", valid::between(0, 0.1), \
         "Relative rms spread of the sites' codes for an electron") \
  OPTION(double, column_gain_spread, 0, "", valid::between(0, 0.1), "The same of the columns") \
  OPTION(Precision, precision, Precision::automatic, "", valid::any, \
         "All give the same output; guarded samples in float32 and redoes what is uncertain")
// clang-format on

struct SensorOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SENSOR_OPTIONS)
};

/// Throws InputError, naming the option, if one is out of range or two contradict each other. An
/// option of the other mode is refused if it differs from its default, or is named in `given`.
void validate(const SensorOptions& options, const std::set<std::string>& given = {});

/// Valid options with the generator that a burst implies, and with a seed. One that is not set is
/// taken from `drawn_seed`, or else drawn from the system's entropy.
SensorOptions seeded(SensorOptions options, std::optional<std::int64_t> drawn_seed = {});

/// The extremes of the measured maps, for which the default black level makes room.
struct MapExtremes {
  double lowest_offset = 0;
  std::optional<double> highest_read_noise = {};
  std::optional<double> lowest_gain = {};
};

/// The black level that is set, or else the least that keeps the noise and the offsets above code
/// 0, of which `lowest_offset` is the lowest measured one. Throws InputError if that would take
/// over half of the codes.
int black_level_of(const SensorOptions& options, double lowest_offset = 0);
int black_level_for(SensorOptions options, const MapExtremes& maps);

/// The sites around a slab from which diffusion and ipc reach into it, as far as the sensor goes.
/// A scene's images must cover them too.
struct Margin {
  int top = 0, bottom = 0, left = 0, right = 0;

  Shape around(const Shape& shape) const {
    return {shape.frames, shape.rows + top + bottom, shape.columns + left + right};
  }
  /// With its first row counted in images that cover the region and the region's own margin.
  Slab around(const Slab& slab, const Margin& of_region) const {
    return {slab.first_frame, slab.first_row + of_region.top - top, around(slab.shape)};
  }
};

/// By default that of the whole region.
Margin margin_of(const SensorOptions& options, const std::optional<Slab>& slab = {});

}  // namespace dekko::sensor
