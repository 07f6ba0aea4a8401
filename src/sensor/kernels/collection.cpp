/// What happens to the charge before it is read: diffusion, cosmic rays, ramps and multiplication.
#include "dekko/sensor/samplers.hpp"
#include "kernel/scratch.hpp"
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
/// with the scalar sampler. For the register, sites are queued by the kind of their gamma number.
struct CollectKernel {
  static constexpr int queue_words = tuning::effect_stretch + kernel::lane_padding;
  static constexpr int words = 2 * queue_words + 2 * kernel::wave_width;

  Collection plan;

  /// A step of the stretch.
  struct Sites {
    int place, n;
    std::uint32_t site;  ///< On the sensor.
    Doubles charge;
    Ints flags;
  };

  /// A step of a queue, between its stages.
  struct Pending {
    int first;
    Ints slots;
    core::FourWords<Words> words;
    Doubles logarithm;  ///< Of the first uniform.
  };

  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
    kernel::LocalWords<words> scratch;
    const Span<int> single = kernel::subspan(scratch.span(), 0, queue_words);
    const Span<int> several = kernel::subspan(scratch.span(), queue_words, queue_words);
    const Span<double> numbers = kernel::span_cast<double>(scratch.span() + 2 * queue_words);
    const Stretch own = plan.window.stretch(wave);
    const std::uint32_t site = plan.bearings.index(plan.window.first_row + own.row, own.column);
    const std::uint32_t frame = plan.bearings.number(plan.window.first_frame + own.frame);
    const bool multiplies = plan.em_gain > 1;
    kernel::prefetch_bytes(kernel::span_cast<const std::byte>(plan.counts + own.place),
                           own.length * int{sizeof(int)});
    int n_single = 0, n_several = 0;
    kernel::for_each_step(own.length, [&](int first, Mask /*live*/) DEKKO_INLINE_LAMBDA {
      Sites step{own.place + first, own.length - first, site + first, 0, {}};
      gather(step, frame);
      if (multiplies) {
        if (plan.em_excess != 1) step.charge = step.charge / plan.em_excess;
        const Mask is_one = kernel::as_mask(step.charge == 1);
        const kernel::Compaction ones(is_one),
            others(but(kernel::as_mask(step.charge > 0), is_one));
        ones.store(single + n_single, first + kernel::lane_index());
        others.store(several + n_several, first + kernel::lane_index());
        n_single += ones.count();
        n_several += others.count();
      } else {
        step.flags |= flag_if(kernel::as_mask(step.charge > plan.em_full_well), flag::em_full_well);
        step.charge = core::min(step.charge, Doubles(plan.em_full_well));
      }
      kernel::store_first(plan.charge + step.place, step.charge, step.n);
      kernel::store_first(plan.flags + step.place, step.flags, step.n);
    });
    if (!multiplies) return;
    kernel::sync_wave();

    // Until its number is drawn, a site's charge is the shape of that.
    const Span<double> charges = plan.charge + own.place;
    const auto put_out = [&](int slot, double number) DEKKO_INLINE_LAMBDA {
      const double charge = plan.em_gain * plan.em_excess * number;
      charges[slot] = core::min(charge, plan.em_full_well);
      if (charge > plan.em_full_well) plan.flags[own.place + slot] |= flag::em_full_well;
    };
    // number_of(step) is negative where the first attempt has failed.
    const auto draw = [&](Span<int> queue, int n, const auto& number_of) DEKKO_INLINE_LAMBDA {
      int failed = 0;
      for_each_staged<Pending>(
          n,
          [&](int first, Pending& step) DEKKO_INLINE_LAMBDA {
            step.first = first;
            step.slots = kernel::load(queue + first, kernel::lanes_before(first, n));
            step.words = {kernel::splat_word(0), kernel::splat_word(multiplication_stream),
                          kernel::as_words(step.slots) + site, kernel::splat_word(frame)};
            kernel::philox_lanes(plan.bearings.keys, step.words);
            return true;
          },
          [&](Pending& step) DEKKO_INLINE_LAMBDA {
            step.logarithm = core::log_of_normal(kernel::uniform_of(step.words.a));
          },
          [&](Pending& step) DEKKO_INLINE_LAMBDA {
            const Mask live = kernel::lanes_before(step.first, n);
            const Doubles number = number_of(step, live);
            kernel::store_first(numbers, number, kernel::wave_width);
            kernel::for_each(core::min(n - step.first, +kernel::wave_width), [&](int lane) {
              if (numbers[lane] >= 0) put_out(queue[step.first + lane], numbers[lane]);
            });
            const kernel::Compaction again(live & kernel::as_mask(number < 0));
            again.store(queue + failed, step.slots);
            failed += again.count();
          });
      kernel::sync_wave();
      return failed;
    };
    draw(single, n_single,
         [](const Pending& step, Mask /*live*/) DEKKO_INLINE_LAMBDA { return 0 - step.logarithm; });
    const int failed =
        draw(several, n_several, [&](const Pending& step, Mask live) DEKKO_INLINE_LAMBDA {
          return first_attempt(
              step, live,
              kernel::gather_doubles(blend(live, step.slots, kernel::splat(-1)),
                                     [&](int slot) { return slot < 0 ? 0 : charges[slot]; }));
        });
    kernel::for_each(failed, [&](int i) {
      PhiloxStream draws(plan.bearings.seed, site + several[i], multiplication_stream, frame);
      put_out(several[i], gamma(draws, charges[several[i]]));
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
  DEKKO_INLINE void gather(Sites& step, std::uint32_t frame) const {
    const Mask live = kernel::lanes_before(0, step.n);
    const Ints counts = kernel::load(plan.counts + step.place, live);
    Doubles charge = electrons_of(counts);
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

  /// What `gamma` gives if its first attempt succeeds, and else -1.
  DEKKO_INLINE static Doubles first_attempt(const Pending& step, Mask live, Doubles shape) {
    const Doubles d = core::max(shape, Doubles(1)) - 1. / 3;
    const Doubles z = detail::box_muller_of_log(step.logarithm, kernel::uniform_of(step.words.b));
    const detail::GammaAttempt<Doubles> attempt(d, z, kernel::uniform_of(step.words.c));
    const Mask is_tried = live & kernel::as_mask((shape > 1) & (attempt.root > 0));
    Mask accepted = is_tried & kernel::as_mask(attempt.squeezed());
    if (kernel::any(but(is_tried, accepted)))
      accepted = accepted | (is_tried & kernel::as_mask(attempt.under_density()));
    return core::select(accepted, d * attempt.v, Doubles(-1));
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
  constexpr kernel::Occupancy occupancy{tuning::chain_threads, CollectKernel::words};
  kernel::launch_waves<occupancy>("dekko::sensor::collect", exec, plan.window.waves(),
                                  CollectKernel{plan});
}

}  // namespace dekko::sensor
