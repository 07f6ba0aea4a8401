/// What happens to the charge before it is read: diffusion, cosmic rays, ramps and multiplication.
#include "dekko/sensor/samplers.hpp"
#include "sensor/kernels/effects.hpp"
#include "sensor/kernels/exact.hpp"

namespace dekko::sensor {
namespace {

/// The last site repeats beyond the widened slab, which ends at the sensor's edge or out of reach.
struct BlurColumns {
  Blur plan;

  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
    const Stretch own = plan.window.stretch(wave);
    const std::int64_t frame = plan.window.first_frame + own.frame;
    kernel::for_each_step(own.length, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const int column = own.column + first, n = own.length - first;
      Doubles sum = 0;
      DEKKO_ROLLED
      for (int tap = -plan.radius; tap <= plan.radius; ++tap) {
        const std::int64_t row =
            core::clamp<std::int64_t>(plan.window.first_row + own.row + tap, 0, plan.slab_rows - 1);
        const Doubles value = plan.photo.lanes(plan.photo.place(frame, row, 0), column, n);
        const Doubles scaled = value * plan.scale;
        const kernel::DoubleMask is_fit = (scaled > lowest_mean) & (scaled < core::double_infinity);
        report_first_fault(plan.status, but(live, kernel::as_mask(is_fit)),
                           (frame * plan.slab_rows + row) * plan.window.columns + column,
                           photo_image);
        sum = sum + plan.taps[tap + plan.radius] *
                        core::select(is_fit, core::max(value, Doubles(0)), Doubles(0));
      }
      kernel::store_first(plan.halfway + own.place + first, sum, n);
    });
  }
};

struct BlurRows {
  Blur plan;

  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
    const Stretch own = plan.window.stretch(wave);
    const Span<const double> row = plan.halfway + (own.place - own.column);
    kernel::for_each_step(own.length, [&](int first, Mask /*live*/) DEKKO_INLINE_LAMBDA {
      Doubles sum = 0;
      DEKKO_ROLLED
      for (int tap = -plan.radius; tap <= plan.radius; ++tap) {
        sum = sum + plan.taps[tap + plan.radius] *
                        load_repeating(row, own.column + first + tap, plan.window.columns);
      }
      kernel::store_first(plan.blurred + own.place + first, sum, own.length - first);
    });
  }
};

/// An item draws the tracks that start in one fixed cell of one frame, and keeps what falls in the
/// window. The charges are whole, so their sums do not depend on the order.
struct StrikeKernel {
  static constexpr int cell = 32;
  /// A track is cut off after this many cells. The cells start that far before the sensor.
  static constexpr int reach = 4;
  static constexpr int steps_per_site = 4;

  CosmicRays plan;
  Window cells;
  std::int64_t first_column;

  DEKKO_INLINE void operator()(int i) const {
    const Window::Site at = cells.site(i);
    const std::int64_t cell_row = cells.first_row + at.row, cell_column = first_column + at.column;
    const std::int64_t across = plan.bearings.sensor_width / cell + 2 * reach + 1;
    PhiloxStream stream(plan.bearings.seed,
                        static_cast<std::uint32_t>(cell_row * across + cell_column), cosmic_stream,
                        plan.bearings.number(plan.window.first_frame + at.frame));
    const auto tracks = static_cast<int>(poisson(stream, plan.hits * cell * cell));
    DEKKO_ROLLED
    for (int track = 0; track < tracks; ++track) {
      const double x = (static_cast<double>(cell_column - reach) + uniform(stream)) * cell;
      const double y = (static_cast<double>(cell_row - reach) + uniform(stream)) * cell;
      follow(stream, at.frame, x, y);
    }
  }

  DEKKO_INLINE void follow(PhiloxStream& stream, int frame, double x, double y) const {
    // In an isotropic flux through a plane, the square of the cosine to its normal is uniform.
    const double squared_cosine = uniform(stream);
    const double sine = core::sqrt(1 - squared_cosine);
    const double length =
        core::min(plan.depth * sine / core::sqrt(squared_cosine), 1. * reach * cell);
    const core::SinCos heading = core::sincos(2 * core::pi * uniform(stream));
    const int steps = static_cast<int>(length * steps_per_site) + 1;
    const double mean = plan.charge_per_length * length / sine / steps;
    const Window& window = plan.window;
    DEKKO_ROLLED
    for (int step = 0; step < steps; ++step) {
      const double along = (step + 0.5) * length / steps;
      const double electrons = poisson(stream, mean);
      const std::int64_t column =
          static_cast<std::int64_t>(core::floor(x + along * heading.cos)) - plan.bearings.x;
      const std::int64_t row = static_cast<std::int64_t>(core::floor(y + along * heading.sin)) -
                               plan.bearings.y - window.first_row;
      if (column < 0 || column >= window.columns || row < 0 || row >= window.rows) continue;
      Kokkos::atomic_add(&plan.charge[(frame * window.rows + row) * window.columns + column],
                         electrons);
    }
  }
};

/// Lanes make the first attempt of each sampler. The few sites that it does not settle start again
/// with the scalar sampler.
struct CollectKernel {
  Collection plan;

  /// A step of the stretch, between its stages.
  struct Pending {
    int place, n;
    std::uint32_t site;  ///< On the sensor.
    Doubles charge;
    Ints flags;
    core::FourWords<Words> words;
    Doubles logarithm;  ///< Of the first uniform.
  };

  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
    const Stretch own = plan.window.stretch(wave);
    const std::uint32_t site = plan.bearings.index(plan.window.first_row + own.row, own.column);
    const std::uint32_t frame = plan.bearings.number(plan.window.first_frame + own.frame);
    for_each_staged<Pending>(
        own.length,
        [&](int first, Pending& step) DEKKO_INLINE_LAMBDA {
          step.place = own.place + first;
          step.n = own.length - first;
          step.site = site + first;
          gather(step, frame);
          if (plan.em_gain > 1 && kernel::any(kernel::as_mask(step.charge > 0))) return true;
          put_out(step);
          return false;
        },
        [&](Pending& step) DEKKO_INLINE_LAMBDA {
          step.words = first_words(plan.bearings.keys, step.site, multiplication_stream, frame);
        },
        [&](Pending& step) DEKKO_INLINE_LAMBDA {
          step.logarithm = core::log_of_normal(kernel::uniform_of(step.words.a));
        },
        [&](Pending& step) DEKKO_INLINE_LAMBDA {
          step.charge = plan.em_gain * plan.em_excess * gamma_numbers(step, frame);
          put_out(step);
        });
  }

  /// draw(lane) in the set lanes.
  template <class Draw>
  DEKKO_INLINE static Doubles redrawn(Doubles values, Mask lanes, const Draw& draw) {
    if (!kernel::any(lanes)) return values;
    const Doubles drawn =
        kernel::gather_doubles(blend(lanes, kernel::lane_index(), kernel::splat(-1)),
                               [&](int lane) { return lane < 0 ? 0 : draw(lane); });
    return core::select(lanes, drawn, values);
  }

  /// Up to the full well. Lanes beyond the stretch get no charge.
  DEKKO_INLINE void gather(Pending& step, std::uint32_t frame) const {
    const Mask live = kernel::lanes_before(0, step.n);
    const Ints counts = kernel::load(plan.counts + step.place, live);
    Doubles charge = kernel::to_double(kernel::centred(kernel::as_words(counts))) + 0x1p31;
    // The counter stops there.
    Ints flags = flag_if(counts == -1, flag::full_well);
    if (plan.is_struck) {
      const Doubles struck =
          kernel::load_doubles(Span<const double>(plan.charge + step.place), step.n);
      charge = charge + struck;
      flags |= flag_if(kernel::as_mask(struck > 0), flag::cosmic_ray);
    }
    if (plan.induced > 0) charge = charge + induced(step.site, frame, live);
    if (plan.ramp != nullptr) {
      if (!plan.starts_ramp)
        charge = charge + kernel::load_doubles(Span<const double>(plan.ramp + step.place), step.n);
      kernel::store_first(plan.ramp + step.place, charge, step.n);
    }
    step.flags = flags | flag_if(kernel::as_mask(charge > plan.full_well), flag::full_well);
    step.charge = core::min(charge, Doubles(plan.full_well));
  }

  DEKKO_INLINE Doubles induced(std::uint32_t site, std::uint32_t frame, Mask live) const {
    const Words word = first_words(plan.bearings.keys, site, induced_stream, frame).a;
    const Mask has_none = kernel::as_mask(kernel::uniform_of(word) <= plan.none_induced);
    return redrawn(0, but(live, has_none), [&](int lane) {
      PhiloxStream draws(plan.bearings.seed, site + lane, induced_stream, frame);
      return poisson(draws, plan.induced);
    });
  }

  /// What `gamma` gives for the charge over the excess factor.
  DEKKO_INLINE Doubles gamma_numbers(const Pending& step, std::uint32_t frame) const {
    const Doubles shape = step.charge / plan.em_excess;
    const Doubles number = core::select(shape == 1, 0 - step.logarithm, Doubles(0));
    const Mask needs_rejection = kernel::as_mask((shape > 0) & !(shape == 1));
    if (!kernel::any(needs_rejection)) return number;
    const Doubles d = core::max(shape, Doubles(1)) - 1. / 3;
    const Doubles z = detail::box_muller_of_log(step.logarithm, kernel::uniform_of(step.words.b));
    const detail::GammaAttempt<Doubles> attempt(d, z, kernel::uniform_of(step.words.c));
    const Mask is_tried = kernel::as_mask((shape > 1) & (attempt.root > 0));
    Mask accepted = is_tried & kernel::as_mask(attempt.squeezed());
    if (kernel::any(but(is_tried, accepted)))
      accepted = accepted | (is_tried & kernel::as_mask(attempt.under_density()));
    // Each lane reads back only its own.
    kernel::store_first(plan.charge + step.place, shape, step.n);
    return redrawn(core::select(accepted, d * attempt.v, number), but(needs_rejection, accepted),
                   [&](int lane) {
                     PhiloxStream draws(plan.bearings.seed, step.site + lane, multiplication_stream,
                                        frame);
                     return gamma(draws, plan.charge[step.place + lane]);
                   });
  }

  DEKKO_INLINE void put_out(const Pending& step) const {
    const Mask is_full = kernel::as_mask(step.charge > plan.em_full_well);
    kernel::store_first(plan.charge + step.place,
                        core::min(step.charge, Doubles(plan.em_full_well)), step.n);
    kernel::store_first(plan.flags + step.place, step.flags | flag_if(is_full, flag::em_full_well),
                        step.n);
  }
};

}  // namespace

void blur(const ExecutionSpace& exec, const Blur& plan) {
  const int waves = plan.window.waves();
  kernel::launch_waves("dekko::sensor::blur_columns", exec, waves, BlurColumns{plan});
  kernel::launch_waves("dekko::sensor::blur_rows", exec, waves, BlurRows{plan});
}

void strike(const ExecutionSpace& exec, const CosmicRays& plan) {
  const Window& window = plan.window;
  const auto cells_over = [](std::int64_t first, int sites) {
    constexpr int cell = StrikeKernel::cell;
    return static_cast<int>((first + sites - 1) / cell - first / cell) + 2 * StrikeKernel::reach +
           1;
  };
  const std::int64_t x = plan.bearings.x, y = plan.bearings.y + window.first_row;
  const Window cells{0, y / StrikeKernel::cell, window.frames, cells_over(y, window.rows),
                     cells_over(x, window.columns)};
  kernel::fill("dekko::sensor::clear_tracks", exec, plan.charge, window.size(), 0.);
  Kokkos::parallel_for("dekko::sensor::cosmic_rays", kernel::range_policy(exec, cells.size()),
                       StrikeKernel{plan, cells, x / StrikeKernel::cell});
}

void collect_charge(const ExecutionSpace& exec, const Collection& plan) {
  kernel::launch_waves("dekko::sensor::collect", exec, plan.window.waves(), CollectKernel{plan});
}

}  // namespace dekko::sensor
