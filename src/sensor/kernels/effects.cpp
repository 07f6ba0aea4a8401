#include "sensor/kernels/effects.hpp"

#include <algorithm>
#include <climits>

#include "sensor/rules.hpp"

namespace dekko::sensor {
namespace {

/// The widened region, and what makes its electrons.
SensorOptions counting_options(const SensorOptions& o, const Margin& region) {
  SensorOptions counting;
  counting.mode = Mode::counting;
  counting.generator = o.generator;
  counting.frame_seeding = o.frame_seeding;
  counting.seed = o.seed;
  counting.origin = {o.origin[0] - region.left, o.origin[1] - region.top};
  counting.sensor_size = o.sensor_size.empty() ? o.size : o.sensor_size;
  counting.scale = o.scale;
  counting.dark = o.dark;
  counting.extra = o.extra;
  counting.sensor_seed = o.sensor_seed;
  counting.pattern_origin = o.pattern_origin;
  counting.prnu = o.prnu;
  counting.dsnu = o.dsnu;
  counting.hot_fraction = o.hot_fraction;
  counting.hot_multiplier = o.hot_multiplier;
  counting.precision = o.precision;
  return counting;
}

/// The widened region, and no pattern but the offsets.
SensorOptions offset_options(SensorOptions o, const Margin& region) {
  o.origin = {o.origin[0] - region.left, o.origin[1] - region.top};
  o.prnu = 0;
  return o;
}

/// A window has whole frames or rows of one frame, so its values follow each other.
Image image_in(const Image& image, const Window& window) {
  if (image.empty()) return {};
  const Shape& all = image.shape;
  const Shape part{all.frames > 1 ? window.frames : 1, all.rows > 1 ? window.rows : 1, all.columns};
  const std::int64_t first = (all.frames > 1 ? window.first_frame * all.sites() : 0) +
                             (all.rows > 1 ? window.first_row * all.columns : 0);
  if (image.floats.size() > 0)
    return {View<const float>(image.floats.data() + first, part.size()), part};
  return {View<const double>(image.doubles.data() + first, part.size()), part};
}

}  // namespace

struct Effects::Job {
  const ExecutionSpace& exec;
  const Scene& scene;
  Slab wide;
  Bearings bearings;
  Span<Status> status;
  Frames& frames;
};

bool Effects::are_wanted(const SensorOptions& options, const Scene& scene) {
  return !effects_in(options).empty() || !scene.read_noise.empty() || !scene.gain.empty() ||
         !scene.black.empty();
}

Effects::Effects(kernel::Workspace& workspace, const SensorOptions& options)
    : options_(options),
      region_(margin_of(options)),
      memory_(workspace.limit()),
      counter_(counting_options(options, region_), std::max<std::int64_t>(memory_ / 4, 1)),
      offsets_(workspace, offset_options(options, region_)),
      taps_(workspace, "dekko::sensor::taps"),
      halfway_(workspace, "dekko::sensor::half_blurred"),
      blurred_(workspace, "dekko::sensor::blurred"),
      ramp_(workspace, "dekko::sensor::ramp"),
      charge_(workspace, "dekko::sensor::charge"),
      column_factors_(workspace, "dekko::sensor::column_gains"),
      noise_factors_(workspace, "dekko::sensor::noise_factors"),
      gains_(workspace, "dekko::sensor::gains"),
      row_noises_(workspace, "dekko::sensor::row_noises") {}

bool Effects::has_spreads() const {
  return options_.read_noise_spread > 0 || options_.gain_spread > 0 ||
         options_.column_gain_spread > 0;
}

bool Effects::changes_charge() const {
  return options_.cosmic_rays > 0 || options_.cic > 0 || options_.reads > 1 ||
         options_.em_gain > 1 || options_.em_full_well || options_.mode == Mode::counting;
}

Window Effects::reserve(const ExecutionSpace& exec, const Scene& scene, const Shape& wide) {
  // The arrays of doubles, the counts and the flags take up to half of the memory.
  const PatternInputs of_offsets{{}, plane_of(scene.offset), false};
  const int arrays = int{changes_charge()} + int{options_.reads > 1} +
                     2 * int{options_.diffusion > 0} + 2 * int{has_spreads()} +
                     offsets_.maps_for(of_offsets);
  const std::int64_t site_bytes = 2 * (8 * std::int64_t{arrays} + 5);
  const std::int64_t sites =
      std::min(memory_ / site_bytes, tuning::map_elements(exec.concurrency()));
  const std::int64_t least_rows = std::min<std::int64_t>(has_coupling(options_) ? 3 : 1, wide.rows);
  const std::int64_t wish = std::clamp(sites / wide.columns, least_rows, wide.rows);
  const std::int64_t rows =
      offsets_.reserve(exec, of_offsets, {1, wish, wide.columns}, wide.rows, least_rows);
  if (rows * wide.columns > INT_MAX) core::refuse("ipc needs rows of under 2^29 sites");
  const bool takes_frames = rows == wide.rows && options_.reads == 1;
  // Each frame has many cells of cosmic rays, however few its sites.
  const std::int64_t most_frames = std::min<std::int64_t>(wide.frames, 1 << 16);
  const std::int64_t frames =
      takes_frames ? std::clamp<std::int64_t>(sites / wide.sites(), 1, most_frames) : 1;
  const Window largest{0, 0, static_cast<int>(frames), static_cast<int>(rows),
                       static_cast<int>(wide.columns)};

  if (changes_charge()) charge_.reserve(exec, largest.size());
  if (options_.reads > 1) ramp_.reserve(exec, largest.size());
  if (options_.row_noise > 0) row_noises_.reserve(exec, frames * rows);
  if (options_.diffusion > 0) {
    if (taps_.capacity() == 0) kernel::upload(exec, taps_, diffusion_taps(options_));
    halfway_.reserve(exec, largest.size());
    blurred_.reserve(exec, largest.size());
  }
  if (has_spreads()) {
    column_factors_.reserve(exec, wide.columns);
    noise_factors_.reserve(exec, rows * wide.columns);
    gains_.reserve(exec, rows * wide.columns);
  }
  counted_.resize(exec, {frames, rows, wide.columns}, Mode::counting);
  counter_.reserve(exec, counted_part(scene, largest), {frames, rows, wide.columns});
  return largest;
}

Scene Effects::counted_part(const Scene& scene, const Window& window) const {
  Scene part{image_in(scene.photo, window), image_in(scene.dark, window)};
  part.response = image_in(scene.response, window);
  for (const Image& extra : scene.extra) part.extra.push_back(image_in(extra, window));
  if (options_.diffusion > 0) {
    const Shape shape{part.photo.shape.frames, window.rows, window.columns};
    part.photo = {kernel::view_of<const double>(blurred_.span(), shape.size()), shape};
  }
  return part;
}

/// What all frames of the readout's rows share.
void Effects::prepare_rows(const Job& job, Readout& readout) {
  Window rows = readout.from;
  rows.frames = 1;
  const int tile = tuning::readout_stretch;
  const Band whole{rows.rows, tile, core::ceil_div(rows.columns, tile)};
  readout.chain.piece = {0,        rows.first_row, job.wide.shape.rows, 1, rows.rows, rows.columns,
                         {{whole}}};
  offsets_.make_maps(job.exec, {{}, plane_of(job.scene.offset), false}, job.wide, readout.chain);
  if (!has_spreads()) return;
  make_amplifiers(job.exec,
                  {rows, philox_keys_of(options_.sensor_seed),
                   static_cast<std::uint32_t>(job.bearings.x + options_.pattern_origin[0]),
                   static_cast<std::uint32_t>(job.bearings.y + options_.pattern_origin[1]),
                   plane_of(job.scene.read_noise, 1), plane_of(job.scene.gain, options_.gain),
                   options_.read_noise_spread, options_.gain_spread, options_.column_gain_spread,
                   column_factors_.span(), noise_factors_.span(), gains_.span(), job.status});
  readout.noise_factor = {nullptr, noise_factors_.span(), 0, 0, rows.columns, 1};
  readout.gain = {nullptr, gains_.span(), 0, 0, rows.columns, 1};
  readout.first_made_row = rows.first_row;
}

/// Leaves the window's counts and flags in `counted_`, and any other charge in `charge_`.
void Effects::gather(const Job& job, const Window& window, bool is_first) {
  const Image& photo = job.scene.photo;
  if (options_.diffusion > 0 && (is_first || photo.shape.frames > 1)) {
    Window own = window;
    if (photo.shape.frames == 1) own = {0, window.first_row, 1, window.rows, window.columns};
    blur(job.exec,
         {own, job.wide.shape.rows, plane_of(photo), options_.scale, diffusion_radius(options_),
          taps_.span(), halfway_.span(), blurred_.span(), job.status});
  }
  // The counter's messages then count frames as the caller does.
  const std::int64_t number = job.bearings.number(window.first_frame);
  const std::int64_t frame = std::max<std::int64_t>(job.wide.first_frame + window.first_frame, 0);
  counter_.set_next_frame(number - frame);
  counter_.run(
      job.exec, counted_part(job.scene, window),
      {frame, job.wide.first_row + window.first_row, {window.frames, window.rows, window.columns}},
      counted_);
  if (window.first_frame >= 0) job.frames.redone += counted_.redone;
  job.frames.precision = counted_.precision;
  if (!changes_charge()) return;
  if (options_.cosmic_rays > 0) {
    strike(job.exec, {window, job.bearings, options_.cosmic_rays, options_.cosmic_depth,
                      options_.cosmic_charge, charge_.span()});
  }
  collect_charge(
      job.exec,
      {window, job.bearings, kernel::span_cast<const int>(kernel::span_of(counted_.counts)),
       options_.cosmic_rays > 0, options_.cic,
       options_.cic < detail::rejection_from ? core::exp_in_range(-options_.cic) : 0,
       options_.reads > 1 ? ramp_.span() : nullptr, number % options_.reads == 0,
       options_.full_well.value_or(core::double_infinity), options_.em_gain, em_excess(options_),
       options_.em_full_well.value_or(core::double_infinity), charge_.span(),
       kernel::span_of(counted_.flags)});
}

void Effects::run(const ExecutionSpace& exec, const Scene& scene, const Slab& slab,
                  const Margin& margin, const Plan& plan, Frames& frames) {
  const Slab wide = margin.around(slab, region_);
  const Shape& shape = slab.shape;
  const Job job{exec,
                scene,
                wide,
                {plan.seed, plan.philox_keys, plan.first_frame_number,
                 static_cast<std::uint32_t>(options_.origin[0] - margin.left),
                 static_cast<std::uint32_t>(options_.origin[1] + slab.first_row - margin.top),
                 plan.sensor_width},
                plan.status,
                frames};
  const Window largest = reserve(exec, scene, wide.shape);
  offsets_.make_lines(exec, wide);
  frames.redone = 0;

  Readout readout{};
  readout.top = margin.top;
  readout.left = margin.left;
  readout.slab_rows = shape.rows;
  readout.bearings = job.bearings;
  readout.charge = changes_charge() ? charge_.span() : nullptr;
  readout.full_well = options_.full_well.value_or(core::double_infinity);
  readout.is_coupled = has_coupling(options_);
  const std::array<double, 9> coupling = coupling_of(options_);
  for (int i = 0; i < 9; ++i) readout.coupling[i] = coupling[i];
  readout.has_amplifiers =
      has_spreads() || !scene.read_noise.empty() || !scene.gain.empty() || !scene.black.empty();
  readout.noise_factor = plane_of(scene.read_noise, 1);
  readout.gain = plane_of(scene.gain, options_.gain);
  readout.black = plane_of(scene.black, plan.converter.black_level);
  readout.row_noise = options_.row_noise;
  readout.row_noises = row_noises_.span();
  readout.dead_time = options_.dead_time;
  readout.is_guarded = options_.precision != Precision::float64;
  readout.chain = plan;
  readout.chain.converter.full_well = core::double_infinity;
  if (!scene.read_noise.empty()) {
    readout.chain.read_noise_count = 1;
    readout.chain.read_noise[0] = 1;
    readout.chain.rough.read_noise[0] = static_cast<float>(RoughConverter::unit_radius);
    readout.chain.rough.noise_band = noise_band_of(1);
  }

  const bool fits = largest.rows == wide.shape.rows;
  const int halo = readout.is_coupled ? 1 : 0;
  const std::int64_t step = fits ? shape.rows : largest.rows - 2 * halo;
  // A ramp that began before the slab is gathered again.
  const std::int64_t start = -(std::int64_t{plan.first_frame_number} % options_.reads);
  for (std::int64_t row = 0; row < shape.rows; row += step) {
    const std::int64_t rows = std::min(step, shape.rows - row);
    const std::int64_t top = fits ? 0 : std::max<std::int64_t>(margin.top + row - halo, 0);
    const std::int64_t end = std::min(top + largest.rows, wide.shape.rows);
    Window& window = readout.from = {0, top, 1, static_cast<int>(end - top), largest.columns};
    prepare_rows(job, readout);
    for (window.first_frame = start; window.first_frame < shape.frames;
         window.first_frame += largest.frames) {
      window.frames = std::min<std::int64_t>(largest.frames, shape.frames - window.first_frame);
      gather(job, window, window.first_frame == start);
      if (window.first_frame < 0) continue;
      readout.flags = kernel::span_of(counted_.flags);
      readout.counts = kernel::span_cast<const int>(kernel::span_of(counted_.counts));
      readout.to = {window.first_frame, row, window.frames, static_cast<int>(rows),
                    static_cast<int>(shape.columns)};
      read_out(exec, readout, options_.generator);
    }
  }
}

}  // namespace dekko::sensor
