/// What happens to the charge before it is read: diffusion, cosmic rays, ramps and multiplication.
#include "dekko/sensor/samplers.hpp"
#include "sensor/kernels/effects.hpp"

namespace dekko::sensor {
namespace {

/// The last site repeats beyond the widened slab, which ends at the sensor's edge or out of reach.
struct BlurColumns {
  Blur plan;

  DEKKO_INLINE void operator()(int i) const {
    const Window::Site site = plan.window.site(i);
    const std::int64_t frame = plan.window.first_frame + site.frame;
    double sum = 0;
    for (int tap = -plan.radius; tap <= plan.radius; ++tap) {
      const std::int64_t row =
          core::clamp<std::int64_t>(plan.window.first_row + site.row + tap, 0, plan.slab_rows - 1);
      const double value = plan.photo.at(plan.photo.place(frame, row, site.column));
      const double scaled = value * plan.scale;
      if (scaled > lowest_mean && core::is_finite(scaled)) {
        sum += plan.taps[tap + plan.radius] * core::max(value, 0.);
      } else {
        const std::int64_t line = frame * plan.slab_rows + row;
        report_fault(plan.status, line * plan.window.columns + site.column, photo_image);
      }
    }
    plan.halfway[i] = sum;
  }
};

struct BlurRows {
  Blur plan;

  DEKKO_INLINE void operator()(int i) const {
    const int column = i % plan.window.columns;
    double sum = 0;
    for (int tap = -plan.radius; tap <= plan.radius; ++tap) {
      const int other = core::clamp(column + tap, 0, plan.window.columns - 1);
      sum += plan.taps[tap + plan.radius] * plan.halfway[i - column + other];
    }
    plan.blurred[i] = sum;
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

struct CollectKernel {
  Collection plan;

  DEKKO_INLINE PhiloxStream stream(int i, std::uint32_t purpose) const {
    const Window::Site site = plan.window.site(i);
    return {plan.bearings.seed, plan.bearings.index(plan.window.first_row + site.row, site.column),
            purpose, plan.bearings.number(plan.window.first_frame + site.frame)};
  }

  DEKKO_INLINE void operator()(int i) const {
    double charge = plan.counts[i];
    // The counter stops there.
    int flags = plan.counts[i] == max_word ? flag::full_well : 0;
    if (plan.is_struck && plan.charge[i] > 0) {
      charge += plan.charge[i];
      flags |= flag::cosmic_ray;
    }
    if (plan.induced > 0) {
      PhiloxStream draws = stream(i, induced_stream);
      charge += poisson(draws, plan.induced);
    }
    if (plan.ramp != nullptr) {
      if (!plan.starts_ramp) charge += plan.ramp[i];
      plan.ramp[i] = charge;
    }
    if (charge > plan.full_well) flags |= flag::full_well;
    charge = core::min(charge, plan.full_well);
    if (plan.em_gain > 1 && charge > 0) {
      PhiloxStream draws = stream(i, multiplication_stream);
      charge = plan.em_gain * plan.em_excess * gamma(draws, charge / plan.em_excess);
    }
    if (charge > plan.em_full_well) flags |= flag::em_full_well;
    plan.charge[i] = core::min(charge, plan.em_full_well);
    plan.flags[i] = static_cast<std::uint8_t>(flags);
  }
};

}  // namespace

void blur(const ExecutionSpace& exec, const Blur& plan) {
  const int sites = plan.window.size();
  Kokkos::parallel_for("dekko::sensor::blur_columns", kernel::range_policy(exec, sites),
                       BlurColumns{plan});
  Kokkos::parallel_for("dekko::sensor::blur_rows", kernel::range_policy(exec, sites),
                       BlurRows{plan});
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
  Kokkos::parallel_for("dekko::sensor::collect", kernel::range_policy(exec, plan.window.size()),
                       CollectKernel{plan});
}

}  // namespace dekko::sensor
