#include "dekko/sensor/sensor.hpp"

#include <algorithm>
#include <climits>
#include <functional>

#include "kernel/kokkos_compat.hpp"
#include "kernel/launch.hpp"
#include "sensor/kernels/effects.hpp"
#include "sensor/kernels/guarded.hpp"
#include "sensor/rules.hpp"

namespace dekko::sensor {
namespace {

using core::refuse;

/// Enough waves to make the cost of a launch nothing.
constexpr std::int64_t most_waves = 1 << 21;

/// The guarded path is the faster one up to about this share of redone sites
/// (docs/sensor-method.md). After a call with more, `auto` takes float64 for some calls.
constexpr double worthwhile_share = 0.02;
constexpr int float64_calls = 15;

SensorOptions validated(const SensorOptions& options) {
  validate(options);
  return seeded(options);
}

/// Calls f(slot, image) for each image that is there.
template <class F>
void each_image(const Scene& scene, const F& f) {
  const auto visit = [&](int slot, const Image& image) {
    if (!image.empty()) f(slot, image);
  };
  visit(photo_image, scene.photo);
  visit(dark_image, scene.dark);
  for (int i = 0; i < std::ssize(scene.extra); ++i) visit(first_extra_image + i, scene.extra[i]);
  visit(response_image, scene.response);
  visit(offset_image, scene.offset);
  visit(read_noise_image, scene.read_noise);
  visit(gain_image, scene.gain);
  visit(black_image, scene.black);
}

Converter converter_of(const SensorOptions& o) {
  const int top = (1 << o.bits) - 1;
  double slope = 0;
  for (std::size_t j = 1; j < o.inl_codes.size(); ++j) {
    slope = std::max(slope, std::abs(o.inl_offsets[j] - o.inl_offsets[j - 1]) /
                                (o.inl_codes[j] - o.inl_codes[j - 1]));
  }
  return {.full_well = o.full_well.value_or(core::double_infinity),
          .pre_adc_limit = o.pre_adc_limit.value_or(core::double_infinity),
          .gain = o.gain,
          .black_level = static_cast<double>(black_level_of(o)),
          .white_level = static_cast<double>(
              o.mode == Mode::counting ? o.count_limit : o.white_level.value_or(top)),
          .top_code = static_cast<double>(top),
          .digital_gain = o.digital_gain.value_or(0),
          .knots = static_cast<int>(o.inl_codes.size()),
          .knot_codes = nullptr,
          .knot_offsets = nullptr,
          .level_per_electron = (1 + slope) / o.gain,
          .level_per_code = 1 + slope};
}

RoughConverter rough_converter_of(const Plan& plan) {
  const Converter& adc = plan.converter;
  const auto narrowed = [](double x) {
    return x < 0x1p127 ? static_cast<float>(x) : core::float_infinity;
  };
  RoughConverter rough{};
  for (int i = 0; i < plan.read_noise_count; ++i) {
    rough.read_noise[i] = narrowed(plan.read_noise[i] * RoughConverter::unit_radius);
  }
  rough.noise_band = noise_band_of(plan.read_noise_count);
  if (!adc.is_linear()) return rough;
  rough.is_linear = plan.read_noise_count > 0 && plan.component_count == first_extra_image;
  rough.codes_per_electron = 1 / adc.gain;
  rough.fixed_point_black = RoughConverter::fixed_point_zero + adc.black_level + 0.5;
  rough.white_code = static_cast<std::uint32_t>(adc.white_level);
  rough.fullest_count = static_cast<std::uint32_t>(std::min(adc.full_well, double{INT_MAX}));
  rough.band_per_size = narrowed(0x1p32 * rough.noise_band / adc.gain);
  // The roundings of the level, and that of the noise when it joins a charge below 2^26.
  rough.least_band = narrowed(64 + 0x1p32 * 0x1p-25 / adc.gain);
  return rough;
}

/// The part of a plan that the options fix.
Plan plan_of(const SensorOptions& options) {
  Plan plan{};
  plan.seed = *options.seed;
  plan.philox_keys = philox_keys_of(plan.seed);
  plan.frame_seeds = FrameSeeds(options);
  plan.component_count = first_extra_image + static_cast<int>(options.extra.size());
  for (int c = 0; c < plan.component_count; ++c) {
    const std::vector<std::string>& fixed = options.deterministic;
    plan.components[c].scale = c == photo_image ? options.scale : 1;
    plan.components[c].deterministic =
        c >= first_extra_image &&
        std::count(fixed.begin(), fixed.end(), options.extra[c - first_extra_image]) > 0;
  }
  plan.narrow_scale = NarrowScale::of(options.scale, detail::rejection_from, Guarded::mean_limit);
  for (const double sigma : options.read_noise) {
    if (sigma > 0) plan.read_noise[plan.read_noise_count++] = sigma;
  }
  plan.converter = converter_of(options);
  plan.rough = rough_converter_of(plan);
  return plan;
}

void clear_tallies(const ExecutionSpace& exec, const Plan& plan, std::int64_t frames) {
  Kokkos::parallel_for(
      "dekko::sensor::clear", kernel::range_policy(exec, static_cast<int>(frames)),
      KOKKOS_LAMBDA(int frame) { plan.clear(frame); });
}

}  // namespace

Plane plane_of(const Image& image, double otherwise) {
  if (image.empty()) return {nullptr, nullptr, otherwise, 0, 0, 0};
  const Shape& shape = image.shape;
  return {image.floats.size() > 0 ? kernel::span_of(image.floats) : nullptr,
          image.doubles.size() > 0 ? kernel::span_of(image.doubles) : nullptr,
          0,
          shape.frames > 1 ? shape.sites() : 0,
          shape.rows > 1 ? shape.columns : 0,
          shape.columns > 1 ? 1 : 0};
}

void Frames::resize(const ExecutionSpace& exec, const Shape& new_shape, Mode mode) {
  using dekko::detail::front_of;
  shape = new_shape;
  // So that storage which is too short is freed before its replacement is allocated.
  codes = {};
  counts = {};
  flags = {};
  if (mode == Mode::adc) {
    codes = front_of(exec, code_storage_, shape.size(), "dekko::sensor::codes");
  } else {
    counts = front_of(exec, count_storage_, shape.size(), "dekko::sensor::counts");
  }
  flags = front_of(exec, flag_storage_, shape.size(), "dekko::sensor::flags");
  tallies.resize(exec, shape.frames, shape.frames);
}

struct Sensor::Stages {
  Stages(const SensorOptions& given, std::int64_t memory_limit)
      : options(given),
        next_frame(given.first_frame),
        fixed(plan_of(given)),
        workspace(memory_limit),
        pattern(workspace, given) {}

  std::string name_of(int slot) const {
    constexpr std::array maps{"/response", "/offset", "/read_noise", "/gain", "/black"};
    if (slot >= response_image) return maps.at(slot - response_image);
    if (slot >= first_extra_image) return "/extra/" + options.extra[slot - first_extra_image];
    return slot == photo_image ? "/photo" : "/dark";
  }

  /// Checks what the images must be whatever the slab.
  std::vector<NamedShape> shapes_of(const Scene& scene) const {
    if (scene.photo.empty()) refuse("/photo is empty");
    if (scene.extra.size() != options.extra.size() ||
        std::any_of(scene.extra.begin(), scene.extra.end(), std::mem_fn(&Image::empty))) {
      refuse("the scene needs an image for each of the ", options.extra.size(), " names in extra");
    }
    if (options.dark > 0 && !scene.dark.empty()) refuse("dark cannot be given with /dark");
    std::vector<NamedShape> shapes;
    each_image(scene, [&](int slot, const Image& image) {
      const auto size = static_cast<std::int64_t>(image.floats.size() + image.doubles.size());
      if (size != image.shape.size()) {
        refuse(name_of(slot), " has ", size, " values, but its shape has ", image.shape.size());
      }
      if (slot >= offset_image && options.mode == Mode::counting) {
        refuse(name_of(slot), " has no meaning in counting mode");
      }
      if (slot >= read_noise_image && !options.deterministic.empty()) {
        refuse("deterministic cannot be given with ", name_of(slot));
      }
      if ((slot >= response_image || options.reads > 1) && image.shape.frames != 1) {
        refuse(name_of(slot), " must be one image for all frames");
      }
      shapes.push_back({name_of(slot), image.shape});
    });
    return shapes;
  }

  /// The slab's frames count from `first_frame`.
  void check_slab(const Scene& scene, const Slab& slab, std::int64_t first_frame) const {
    const Shape& shape = slab.shape;
    if (std::min({slab.first_frame, slab.first_row}) < 0 ||
        std::max({slab.first_frame, slab.first_row, shape.rows}) > max_word ||
        std::min({shape.frames, shape.rows, shape.columns}) < 1 || shape.frames > INT_MAX) {
      refuse("a slab must start inside the region, and have 1 to 2^31 - 1 frames of some sites");
    }
    if (!options.size.empty() && shape.columns != options.size[0]) {
      refuse("a slab must have whole rows of ", options.size[0], " sites, got ", shape.columns);
    }
    SensorOptions sized;
    sized.frames = shape.frames;
    const Shape wide = margin_of(options, slab).around(shape);
    sized.size = {wide.columns, wide.rows};
    broadcast_shape(sized, shapes_of(scene));
    sized.size = options.size;
    sized.first_frame = first_frame;
    sized.origin = options.origin;
    sized.sensor_size = options.sensor_size;
    sized.pattern_origin = options.pattern_origin;
    validate_region(sized,
                    {slab.first_frame + shape.frames, slab.first_row + shape.rows, shape.columns});
  }

  PatternInputs pattern_inputs(const Scene& scene) const {
    return {plane_of(scene.response), plane_of(scene.offset),
            options.dark > 0 || !scene.dark.empty()};
  }

  void reserve_constants(const ExecutionSpace& exec) {
    status.reserve(exec, 1);
    if (fixed.converter.knots > 0 && fixed.converter.knot_codes == nullptr) {
      std::vector<double> both = options.inl_codes;
      both.insert(both.end(), options.inl_offsets.begin(), options.inl_offsets.end());
      fixed.converter.knot_codes = kernel::upload(exec, knots, both);
      fixed.converter.knot_offsets = fixed.converter.knot_codes + fixed.converter.knots;
    }
  }

  Effects& effects() {
    return made_effects ? *made_effects : made_effects.emplace(workspace, options);
  }

  /// For the fused chain. Returns the largest piece.
  Piece reserve(const ExecutionSpace& exec, const Scene& scene, const Shape& slab) {
    const auto columns = static_cast<int>(slab.columns);
    const std::int64_t tiles = core::ceil_div(columns, tuning::tile_length(tuning::bands - 1));
    // The reports of the tiles get a quarter of the workspace, and the pattern what remains.
    const std::int64_t waves = std::max(
        tiles, std::min(most_waves, workspace.limit() / 4 / std::int64_t{sizeof(TileReport)}));
    const auto frames = static_cast<int>(std::min(slab.frames, waves / tiles));
    const auto rows = static_cast<int>(std::min(slab.rows, waves / (tiles * frames)));
    Piece piece{0, 0, slab.rows, frames, rows, columns, {}};
    const int band_tiles = tuning::band_tiles(exec.concurrency());
    piece.make_bands(band_tiles);
    // Enough for any smaller slab, whose bands may round up further.
    const std::int64_t most = std::int64_t{frames} * rows * piece.bands[0].tiles_per_row +
                              (tuning::bands - 1) * (band_tiles + frames * tiles);
    reports.reserve(exec, std::min(most, frames * tiles * rows));
    piece.shorten_to(static_cast<int>(
        std::min<std::int64_t>(rows, pattern.reserve(exec, pattern_inputs(scene), slab))));
    return piece;
  }

  /// What the default black level must make room for.
  MapExtremes extremes(const ExecutionSpace& exec, const Scene& scene) const {
    MapExtremes found;
    if (!options.black_level && scene.black.empty()) find_extremes(exec, scene, found);
    return found;
  }

  Plan plan_for(const Scene& scene, const Slab& slab, std::int64_t first_number,
                Frames& frames) const {
    Plan plan = fixed;
    if (frames.black_level != plan.converter.black_level) {
      plan.converter.black_level = frames.black_level;
      plan.rough = rough_converter_of(plan);
    }
    const std::int64_t width =
        options.sensor_size.empty() ? slab.shape.columns : options.sensor_size[0];
    plan.first_frame_number = static_cast<std::uint32_t>(first_number);
    plan.first_index = static_cast<std::uint32_t>((options.origin[1] + slab.first_row) * width +
                                                  options.origin[0]);
    plan.sensor_width = static_cast<std::uint32_t>(width);
    plan.components[dark_image].values = plane_of({}, options.dark);
    each_image(scene, [&](int slot, const Image& image) {
      if (slot < response_image) plan.components[slot].values = plane_of(image);
    });
    plan.codes = kernel::span_of(frames.codes);
    plan.counts = options.mode == Mode::counting ? kernel::span_of(frames.counts) : nullptr;
    plan.flags = kernel::span_of(frames.flags);
    plan.tallies = kernel::spans_of(frames.tallies);
    plan.reports = reports.span();
    plan.status = status.span();
    return plan;
  }

  /// Of a checked slab, whose first frame has the number `first_number`.
  void run(const ExecutionSpace& exec, const Scene& scene, const Slab& slab,
           std::int64_t first_number, int black_level, Frames& frames) {
    const Shape& shape = slab.shape;
    const bool has_effects = Effects::are_wanted(options, scene);
    reserve_constants(exec);
    const Piece largest = has_effects ? Piece{} : reserve(exec, scene, shape);
    frames.resize(exec, shape, options.mode);
    frames.black_level = black_level;
    frames.precision = options.precision != Precision::automatic ? options.precision
                       : float64_calls_left > 0                  ? Precision::float64
                                                                 : Precision::guarded;
    Plan plan = plan_for(scene, slab, first_number, frames);
    // This launch would delay the chain, so it is only for kernels that report faults before it.
    plan.is_cleared = has_effects || !scene.response.empty() || !scene.offset.empty();
    if (plan.is_cleared) clear_tallies(exec, plan, shape.frames);
    if (has_effects) {
      const kernel::ScopedRegion region("dekko::sensor::effects");
      const Margin margin = margin_of(options, slab);
      effects().run(exec, scene, slab, margin, plan, frames);
      const std::int64_t fault = kernel::read_back(exec, status.span()).first_fault;
      if (fault == Status::no_fault) return;
      refuse_value(exec, scene, margin.around(slab, margin_of(options)), fault);
    }
    pattern.make_lines(exec, slab);
    Piece& piece = plan.piece = largest;
    for (; piece.first_row < shape.rows; piece.first_row += largest.rows) {
      piece.shorten_to(std::min<std::int64_t>(largest.rows, shape.rows - piece.first_row));
      {
        const kernel::ScopedRegion region("dekko::sensor::pattern");
        pattern.make_maps(exec, pattern_inputs(scene), slab, plan);
      }
      for (piece.first_frame = 0; piece.first_frame < shape.frames;
           piece.first_frame += largest.frames) {
        piece.frames = std::min<std::int64_t>(largest.frames, shape.frames - piece.first_frame);
        make_piece(exec, plan, frames.precision);
      }
    }
    const Status found = kernel::read_back(exec, status.span());
    if (found.first_fault != Status::no_fault) refuse_value(exec, scene, slab, found.first_fault);
    frames.redone = found.redone;
    if (frames.precision == Precision::float64) {
      float64_calls_left = std::max(float64_calls_left - 1, 0);
    } else if (found.redone > worthwhile_share * shape.size()) {
      float64_calls_left = float64_calls;
    }
  }

  void make_piece(const ExecutionSpace& exec, const Plan& plan, Precision precision) const {
    {
      const kernel::ScopedRegion region("dekko::sensor::chain");
      run_chain(exec, plan, options.generator, precision);
    }
    const kernel::ScopedRegion region("dekko::sensor::redo");
    redo_sites(exec, plan, options.generator);
  }

  [[noreturn]] void refuse_value(const ExecutionSpace& exec, const Scene& scene, const Slab& slab,
                                 std::int64_t fault) const {
    const auto bad_slot = static_cast<int>(fault % image_slots);
    const std::int64_t place = fault / image_slots;
    const std::int64_t frame = place / slab.shape.sites();
    const std::int64_t row = place % slab.shape.sites() / slab.shape.columns;
    const auto column = static_cast<int>(place % slab.shape.columns);
    std::string name = "dark at ";
    double value = options.dark;
    each_image(scene, [&](int slot, const Image& image) {
      if (slot != bad_slot) return;
      const Plane plane = plane_of(image);
      const std::int64_t at = plane.place(frame, row, column);
      name = name_of(slot);
      value = plane.floats != nullptr ? kernel::read_back(exec, plane.floats + at)
                                      : kernel::read_back(exec, plane.doubles + at);
    });
    const char* const cause = bad_slot == gain_image    ? "must be positive and finite"
                              : !core::is_finite(value) ? "is not finite"
                              : value < 0               ? "is negative, by more than rounding"
                                                        : "is not finite after scaling";
    refuse(name, "[", bad_slot >= response_image ? 0 : slab.first_frame + frame, ", ",
           slab.first_row + row, ", ", column, "] ", cause, ": ", value);
  }

  SensorOptions options;
  std::int64_t next_frame;
  Plan fixed;
  kernel::Workspace workspace;
  Pattern pattern;
  std::optional<Effects> made_effects;
  kernel::Buffer<Status> status{workspace, "dekko::sensor::status"};
  kernel::Buffer<double> knots{workspace, "dekko::sensor::knots"};
  kernel::Buffer<TileReport> reports{workspace, "dekko::sensor::reports"};
  int float64_calls_left = 0;
};

Sensor::Sensor(const SensorOptions& options, std::int64_t memory_limit)
    : stages_(std::make_unique<Stages>(validated(options), memory_limit)) {}
Sensor::Sensor(Sensor&& other) noexcept = default;
Sensor& Sensor::operator=(Sensor&& other) noexcept = default;
Sensor::~Sensor() = default;

const SensorOptions& Sensor::options() const { return stages_->options; }

std::int64_t Sensor::next_frame() const { return stages_->next_frame; }

void Sensor::set_next_frame(std::int64_t number) {
  if (number < 0 || number > max_word)
    refuse("first-frame must be from 0 to 2^32 - 1, got ", number);
  stages_->next_frame = stages_->options.first_frame = number;
}

void Sensor::reserve(const ExecutionSpace& exec, const Scene& scene, const Shape& shape) {
  stages_->check_slab(scene, {0, 0, shape}, options().first_frame);
  stages_->reserve_constants(exec);
  if (Effects::are_wanted(options(), scene)) {
    stages_->effects().reserve(exec, scene, margin_of(options(), Slab{0, 0, shape}).around(shape));
  } else {
    stages_->reserve(exec, scene, shape);
  }
  // Kokkos allocates at an instance's first reduction.
  stages_->extremes(exec, scene);
  // Kokkos allocates for its threads at an instance's first launch of teams.
  kernel::launch_waves("dekko::sensor::first_launch", exec, 1, KOKKOS_LAMBDA(int){});
}

void Sensor::run(const ExecutionSpace& exec, const Scene& scene, Frames& frames) {
  const Slab whole{0, 0, broadcast_shape(options(), stages_->shapes_of(scene))};
  stages_->check_slab(scene, whole, next_frame());
  const int black_level = black_level_for(options(), stages_->extremes(exec, scene));
  stages_->run(exec, scene, whole, next_frame(), black_level, frames);
  stages_->next_frame += whole.shape.frames;
}

void Sensor::run(const ExecutionSpace& exec, const Scene& scene, const Slab& slab, Frames& frames) {
  stages_->check_slab(scene, slab, options().first_frame);
  if ((options().diffusion > 0 || has_coupling(options())) && options().size.empty()) {
    refuse("give size: with diffusion or ipc, a slab must know where the region ends");
  }
  const MapExtremes extremes = stages_->extremes(exec, scene);
  if (extremes.highest_read_noise || extremes.lowest_gain) {
    refuse("give black-level: a slab does not show the extremes of /read_noise and /gain");
  }
  if (extremes.lowest_offset < 0) {
    refuse("give black-level: /offset goes below 0, and a slab does not show how far");
  }
  stages_->run(exec, scene, slab, options().first_frame + slab.first_frame,
               black_level_of(options()), frames);
}

}  // namespace dekko::sensor
