#include "dekko/sensor/options.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <span>

#include "core/text.hpp"
#include "dekko/core/math.hpp"
#include "sensor/frame_seeds.hpp"
#include "sensor/rules.hpp"

namespace dekko::sensor {
namespace {

using core::concat;
using core::refuse;

/// No normal made from 32-bit uniforms is this large.
constexpr double largest_normal = 7;
/// The default black level suits sites this far out in a spread of noise or gain.
constexpr double rare_spread = 3;

Generator generator_of(const SensorOptions& options) {
  return options.frame_seeding == FrameSeeding::burst ? Generator::xorshift : options.generator;
}

void check_mode(const SensorOptions& options, const std::set<std::string>& given) {
  static const std::set<std::string> adc_only{
      "deterministic", "row-offset",    "column-offset",
      "pixel-offset",  "full-well",     "read-noise",
      "pre-adc-limit", "gain",          "bits",
      "black-level",   "white-level",   "inl-codes",
      "inl-offsets",   "digital-gain",  "cosmic-rays",
      "cosmic-depth",  "cosmic-charge", "reads",
      "cic",           "em-gain",       "em-stages",
      "em-full-well",  "ipc",           "read-noise-spread",
      "row-noise",     "gain-spread",   "column-gain-spread"};
  SensorOptions copy = options;
  SensorOptions defaults;
  const std::vector<Option> values = copy.describe();
  const std::vector<Option> initial = defaults.describe();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string& name = values[i].name;
    values[i].check();
    const bool foreign = options.mode == Mode::counting
                             ? adc_only.contains(name)
                             : name == "count-limit" || name == "dead-time";
    if (foreign && (given.contains(name) || values[i].get() != initial[i].get())) {
      refuse(name, " has no meaning in ", options.mode == Mode::adc ? "adc" : "counting", " mode");
    }
  }
}

void check_components(const SensorOptions& o) {
  if (o.extra.size() > max_extra) {
    refuse("extra takes at most ", max_extra, " names, got ", o.extra.size());
  }
  for (const std::string& name : o.extra) {
    if (name.empty()) refuse("extra has an empty name");
    if (std::count(o.extra.begin(), o.extra.end(), name) > 1) {
      refuse("extra names ", core::quote(name), " twice");
    }
  }
  for (const std::string& name : o.deterministic) {
    if (std::count(o.extra.begin(), o.extra.end(), name) == 0) {
      refuse("deterministic names ", core::quote(name), ", which is not in extra");
    }
    if (std::count(o.deterministic.begin(), o.deterministic.end(), name) > 1) {
      refuse("deterministic names ", core::quote(name), " twice");
    }
  }
}

void check_converter(const SensorOptions& o) {
  if (o.read_noise.size() > max_read_noises) {
    refuse("read-noise takes at most ", max_read_noises, " values, got ", o.read_noise.size());
  }
  if (!std::isfinite(largest_normal * std::reduce(o.read_noise.begin(), o.read_noise.end()))) {
    refuse("read-noise is so large that the noise would not be finite");
  }
  const int top = (1 << o.bits) - 1;
  const int white = o.white_level.value_or(top);
  if (white > top) refuse("white-level (", white, ") must not exceed 2^bits - 1 (", top, ")");
  if (o.black_level && *o.black_level >= white) {
    refuse("black-level (", *o.black_level, ") must be below white-level (", white, ")");
  }
  const std::vector<double>& codes = o.inl_codes;
  if (codes.size() != o.inl_offsets.size()) {
    refuse("inl-codes has ", codes.size(), " values, but inl-offsets has ", o.inl_offsets.size());
  }
  if (codes.empty()) return;
  if (codes.size() < 2 || codes.size() > max_inl_knots) {
    refuse("inl-codes takes 2 to ", max_inl_knots, " values, got ", codes.size());
  }
  if (codes.front() != 0 || codes.back() != top ||
      std::adjacent_find(codes.begin(), codes.end(), std::greater_equal<>()) != codes.end()) {
    refuse("inl-codes must rise strictly from 0 to 2^bits - 1 (", top, ")");
  }
  for (const double offset : o.inl_offsets) {
    if (std::abs(offset) >= top + 1) {
      refuse("inl-offsets must be smaller than 2^bits (", top + 1, ") in size, got ", offset);
    }
  }
}

void check_width_and_height(std::string_view name, const std::vector<std::int64_t>& size) {
  if (size.empty()) return;
  if (size.size() != 2) refuse(name, " must be WIDTH,HEIGHT, got ", core::join(size, ","));
  if (size[0] > max_word / size[1]) {
    refuse(name, " must be under 2^32 sites, got ", size[0], " x ", size[1]);
  }
}

std::string shape_text(const Shape& shape) {
  return concat("[", shape.frames, ", ", shape.rows, ", ", shape.columns, "]");
}

/// The length of one axis. An option fixes it even at 1.
std::int64_t broadcast_axis(const std::vector<NamedShape>& images, std::int64_t Shape::*axis,
                            std::string_view axis_name, std::optional<std::int64_t> length,
                            std::string set_by) {
  for (const NamedShape& image : images) {
    const std::int64_t own = image.shape.*axis;
    if (own < 1) refuse(image.name, " has an empty axis: its shape is ", shape_text(image.shape));
    if (own == 1) continue;
    if (length && own != *length) {
      refuse("the shapes do not broadcast: ", image.name, " has ", own, " ", axis_name, ", but ",
             set_by, " has ", *length);
    }
    if (!length) set_by = image.name;
    length = own;
  }
  return length.value_or(1);
}

/// Looks at enough frames that a longer burst is all but certain to repeat within them.
bool burst_repeats(const SensorOptions& options, std::int64_t frames) {
  const FrameSeeds seeds(options);
  std::vector<std::uint32_t> used(std::min<std::int64_t>(frames, 1 << 22));
  auto frame = static_cast<std::uint32_t>(options.first_frame);
  for (std::uint32_t& seed : used) seed = seeds.of(frame++);
  std::sort(used.begin(), used.end());
  return std::adjacent_find(used.begin(), used.end()) != used.end();
}

}  // namespace

void validate(const SensorOptions& options, const std::set<std::string>& given) {
  check_mode(options, given);
  if (generator_of(options) == Generator::xorshift && options.seed.value_or(0) > max_word) {
    refuse("seed must be below 2^32 with the generator xorshift, got ", *options.seed);
  }
  if (given.contains("generator") && generator_of(options) != options.generator) {
    refuse("frame-seeding burst needs the generator xorshift");
  }
  check_width_and_height("size", options.size);
  check_width_and_height("sensor-size", options.sensor_size);
  check_components(options);
  check_converter(options);
  check_effects(options);
}

SensorOptions seeded(SensorOptions options, std::optional<std::int64_t> drawn_seed) {
  options.generator = generator_of(options);
  if (options.seed) return options;
  // A program that reads a seed as float64 keeps 53 bits.
  const std::int64_t largest =
      options.generator == Generator::xorshift ? max_word : (std::int64_t{1} << 53) - 1;
  if (!drawn_seed) {
    std::random_device entropy;
    drawn_seed = std::uniform_int_distribution<std::int64_t>()(entropy);
  }
  options.seed = *drawn_seed & largest;
  return options;
}

int black_level_of(const SensorOptions& o, double lowest_offset) {
  if (o.black_level) return *o.black_level;
  double variance = 0;
  const auto add = [&](double electrons) {
    variance += (electrons / o.gain) * (electrons / o.gain);
  };
  for (const double sigma : o.read_noise) add(sigma * core::exp(rare_spread * o.read_noise_spread));
  for (const double sigma : {o.row_offset, o.column_offset, o.pixel_offset, o.row_noise})
    add(sigma);
  double depth = largest_normal * std::sqrt(variance) - std::min(lowest_offset, 0.) / o.gain;
  depth *= (1 + rare_spread * o.gain_spread) * (1 + rare_spread * o.column_gain_spread);
  if (depth > 0 && !o.inl_offsets.empty()) depth -= std::min(o.inl_offsets.front(), 0.);
  const double level = std::ceil(std::ceil(depth) * o.digital_gain.value_or(1));
  const int white = o.white_level.value_or((1 << o.bits) - 1);
  if (2 * level > white) {
    refuse("give black-level: to keep the noise and the offsets above code 0 it would be ", level,
           ", which is over half of white-level (", white, ")");
  }
  return static_cast<int>(level);
}

int black_level_for(SensorOptions options, const MapExtremes& maps) {
  if (maps.highest_read_noise) options.read_noise = {*maps.highest_read_noise};
  options.gain = maps.lowest_gain.value_or(options.gain);
  return black_level_of(options, maps.lowest_offset);
}

bool has_log_normal_response(const SensorOptions& options) {
  // Up to this rms, clipping a normal response at 0 reaches under one site in a million.
  constexpr double widest_normal = 0.2;
  return generator_of(options) == Generator::philox && options.prnu > widest_normal;
}

bool has_log_normal_dark(const SensorOptions& options) {
  return generator_of(options) == Generator::philox && options.dsnu > 0;
}

std::vector<std::string> image_names(const SensorOptions& options) {
  std::vector<std::string> names{"photo",      "dark", "response", "offset",
                                 "read_noise", "gain", "black"};
  for (const std::string& name : options.extra) names.push_back("extra/" + name);
  return names;
}

bool is_map(std::string_view name) {
  return name != "photo" && name != "dark" && name != "codes" && !name.starts_with("extra/");
}

Shape broadcast_shape(const SensorOptions& options, const std::vector<NamedShape>& images) {
  const Margin margin = margin_of(options);
  const std::array<int, 2> more{margin.left + margin.right, margin.top + margin.bottom};
  const auto side = [&](int i, std::int64_t Shape::*axis, std::string_view name) {
    const auto length =
        options.size.empty() ? std::nullopt : std::optional(options.size[i] + more[i]);
    return broadcast_axis(
        images, axis, name, length,
        more[i] > 0 ? "the option size, with the margin of diffusion and ipc," : "the option size");
  };
  Shape shape{broadcast_axis(images, &Shape::frames, "frames", options.frames, "the option frames"),
              side(1, &Shape::rows, "rows"), side(0, &Shape::columns, "columns")};
  if (!options.size.empty()) {
    shape = {shape.frames, options.size[1], options.size[0]};
  } else if ((options.diffusion > 0 || has_coupling(options)) && !options.sensor_size.empty() &&
             options.sensor_size != std::vector{shape.columns, shape.rows}) {
    refuse("give size: with diffusion or ipc, the images of a region also cover a margin");
  }
  if (options.reads == 1) return shape;
  for (const NamedShape& image : images) {
    if (image.shape.frames == 1) continue;
    refuse("reads needs one image for all frames, but ", image.name, " has ", image.shape.frames);
  }
  shape.frames = options.frames.value_or(options.reads);
  return shape;
}

void validate_region(const SensorOptions& options, const Shape& shape) {
  const std::vector<std::int64_t> size{shape.columns, shape.rows};
  check_width_and_height("the region", size);
  if (shape.columns > max_columns) refuse("a row may have 2^30 sites, got ", shape.columns);
  if (shape.frames > max_word + 1 - options.first_frame) {
    refuse("frame numbers must stay below 2^32, but first-frame is ", options.first_frame,
           " and there are ", shape.frames, " frames");
  }
  if (shape.frames > (std::int64_t{1} << 50) / shape.sites()) {
    refuse("a stack may have 2^50 values, but its shape is ", shape_text(shape));
  }
  const std::vector<std::int64_t>& sensor = !options.sensor_size.empty() ? options.sensor_size
                                            : !options.size.empty()      ? options.size
                                                                         : size;
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t end = options.origin[axis] + size[axis];
    if (end > sensor[axis]) {
      refuse("the region of size ", core::join(size, ","), " at origin ",
             core::join(options.origin, ","), " leaves the sensor, whose sensor-size is ",
             core::join(sensor, ","));
    }
    if (options.pattern_origin[axis] + end > max_word + 1) {
      refuse("pattern-origin ", core::join(options.pattern_origin, ","),
             " takes the region's pattern coordinates to 2^32 or beyond");
    }
  }
}

std::string unread_warning(const std::vector<std::string>& paths) {
  constexpr std::size_t most_named = 8;
  return concat(core::join(std::span(paths).first(std::min(paths.size(), most_named)), ", "),
                paths.size() > most_named ? " and more" : "", paths.size() > 1 ? " are" : " is",
                " not used; the sensor reads /photo, /dark, /response, /offset, /read_noise, "
                "/gain, /black, and /extra/NAME "
                "for each name in the option extra");
}

std::vector<std::string> generator_warnings(const SensorOptions& options, const Shape& shape) {
  std::vector<std::string> warnings;
  if (generator_of(options) == Generator::xorshift && shape.size() > std::int64_t{1} << 28) {
    warnings.emplace_back(
        "with over 2^28 values, many sites share their noise with a site of another frame; use "
        "--generator philox");
  }
  if (options.frame_seeding == FrameSeeding::burst && burst_repeats(options, shape.frames)) {
    warnings.emplace_back(
        "frame-seeding burst gives some frames the same seed, and so the same noise; use step");
  }
  return warnings;
}

}  // namespace dekko::sensor
