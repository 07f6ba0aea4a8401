/// Reading charge through amplifiers that differ and are coupled, or a counter with a dead time.
#include <type_traits>

#include "dekko/sensor/samplers.hpp"
#include "sensor/kernels/effects.hpp"

namespace dekko::sensor {
namespace {

/// rms times the pattern's normal for one purpose at one place.
DEKKO_INLINE double fixed_normal(double rms, std::uint32_t seed, std::uint32_t x, std::uint32_t y,
                                 std::uint32_t purpose) {
  if (rms == 0) return 0;
  PhiloxStream stream(seed, x, purpose, y);
  return rms * normal(stream);
}

struct ColumnGainKernel {
  Amplifiers plan;

  DEKKO_INLINE void operator()(int column) const {
    plan.column_factors[column] = 1 + fixed_normal(plan.column_gain_spread, plan.sensor_seed,
                                                   plan.x + column, 0, column_gain_stream);
  }
};

struct AmplifierKernel {
  Amplifiers plan;

  DEKKO_INLINE void operator()(int i) const {
    const int column = i % plan.window.columns;
    const std::int64_t row = plan.window.first_row + i / plan.window.columns;
    const std::int64_t place = row * plan.window.columns + column;
    double noise = plan.read_noise.at(plan.read_noise.place(0, row, column));
    double gain = plan.gain.at(plan.gain.place(0, row, column));
    if (!(noise >= 0 && core::is_finite(8 * noise))) {
      report_fault(plan.status, place, read_noise_image);
      noise = 0;
    }
    if (!(gain > 0 && core::is_finite(gain))) {
      report_fault(plan.status, place, gain_image);
      gain = 1;
    }
    if (!core::is_finite(plan.black.at(plan.black.place(0, row, column)))) {
      report_fault(plan.status, place, black_image);
    }
    const std::uint32_t x = plan.x + column, y = plan.y + static_cast<std::uint32_t>(row);
    if (plan.noise_spread > 0) {
      noise *=
          core::exp(fixed_normal(plan.noise_spread, plan.sensor_seed, x, y, noise_spread_stream));
    }
    const double own =
        1 + fixed_normal(plan.gain_spread, plan.sensor_seed, x, y, gain_spread_stream);
    plan.noise_factors[i] = noise;
    plan.gains[i] = gain / (own * plan.column_factors[column]);
  }
};

struct RowNoiseKernel {
  Window window;
  Bearings bearings;
  double rms;
  Span<double> noises;

  DEKKO_INLINE void operator()(int line) const {
    const auto y = static_cast<std::uint32_t>(bearings.y + window.first_row + line % window.rows);
    PhiloxStream stream(bearings.seed, y, row_noise_stream,
                        bearings.number(window.first_frame + line / window.rows));
    noises[line] = rms * normal(stream);
  }
};

/// How many of the arrivals a counter records that is dead for `dead_time` of the exposure after
/// each. In its live time they are still uniform, so it records the nth if that comes by
/// 1 - (n - 1) dead_time. A bisection draws only the order statistics that it looks at.
DEKKO_INLINE double recorded(PhiloxStream& stream, double arrivals, double dead_time) {
  double counted = 0, lost = arrivals + 1, early = 0, late = 1;
  DEKKO_ROLLED
  while (lost - counted > 1) {
    const double n = core::floor((counted + lost) / 2);
    const double before = gamma(stream, n - counted);
    const double time = early + (late - early) * before / (before + gamma(stream, lost - n));
    if (time + (n - 1) * dead_time <= 1) {
      counted = n;
      early = time;
    } else {
      lost = n;
      late = time;
    }
  }
  return counted;
}

/// An item is a stretch of a row.
template <class Stream>
struct ReadoutKernel {
  using Reals = Kokkos::Array<double, tuning::readout_stretch>;

  Readout plan;
  Window stretches;

  DEKKO_INLINE void operator()(int item) const {
    const Window::Site out = stretches.site(item);
    const int column = out.column * tuning::readout_stretch;
    const int n = core::min(plan.to.columns - column, tuning::readout_stretch);
    const std::int64_t frame = plan.to.first_frame + out.frame, row = plan.to.first_row + out.row;
    const Window::Site first{out.frame, static_cast<int>(row + plan.top - plan.from.first_row),
                             column + plan.left};
    const std::int64_t place = (frame * plan.slab_rows + row) * plan.to.columns + column;
    const int any_flags =
        plan.chain.counts != nullptr ? count(first, n, place) : convert(first, n, place);
    if (any_flags == 0) return;
    for (int bit = 0; bit < flag_bits; ++bit) {
      int sites = 0;
      for (int j = 0; j < n; ++j) sites += plan.chain.flags[place + j] >> bit & 1;
      plan.chain.tally(frame, bit, sites);
    }
  }

  DEKKO_INLINE int at(int frame, int row, int column) const {
    return (frame * plan.from.rows + row) * plan.from.columns + column;
  }

  template <class Kind>
  DEKKO_INLINE Kind stream(const Window::Site& site, int further, std::uint32_t purpose) const {
    const std::uint32_t index =
        plan.bearings.index(plan.from.first_row + site.row, site.column + further);
    const std::uint32_t number = plan.bearings.number(plan.from.first_frame + site.frame);
    if constexpr (std::is_same_v<Kind, PhiloxStream>) {
      return {plan.bearings.seed, index, purpose, number};
    } else {
      return {plan.chain.frame_seeds.of(number), index, purpose};
    }
  }

  /// This and `convert` return the flags that any of the sites has.
  DEKKO_INLINE int count(const Window::Site& site, int n, std::int64_t place) const {
    const int first = at(site.frame, site.row, site.column);
    const double limit = plan.chain.converter.white_level;
    int any_flags = 0;
    for (int j = 0; j < n; ++j) {
      double counted = plan.charge[first + j];
      if (plan.dead_time > 0) {
        auto draws = stream<PhiloxStream>(site, j, dead_time_stream);
        counted = recorded(draws, counted, plan.dead_time);
      }
      const int flags = counted >= limit || plan.flags[first + j] != 0 ? flag::white : 0;
      plan.chain.counts[place + j] = static_cast<std::uint32_t>(core::min(counted, limit));
      plan.chain.flags[place + j] = static_cast<std::uint8_t>(flags);
      any_flags |= flags;
    }
    return any_flags;
  }

  /// The window has a site's neighbours unless the sensor ends, and there the last site repeats.
  DEKKO_INLINE void couple(const Window::Site& site, int n, Reals& charge) const {
    for (int j = 0; j < n; ++j) charge[j] = 0;
    for (int i = 0; i < 3; ++i) {
      const int line = at(site.frame, core::clamp(site.row + i - 1, 0, plan.from.rows - 1), 0);
      const double left = plan.coupling[3 * i], middle = plan.coupling[3 * i + 1],
                   right = plan.coupling[3 * i + 2];
      for (int j = 0; j < n; ++j) {
        const int column = site.column + j;
        charge[j] = charge[j] + left * plan.charge[line + core::max(column - 1, 0)] +
                    middle * plan.charge[line + column] +
                    right * plan.charge[line + core::min(column + 1, plan.from.columns - 1)];
      }
    }
  }

  /// The first source is drawn in stages, whose short chains of operations a CPU overlaps.
  DEKKO_INLINE void draw_noise(const Window::Site& site, int n, Reals& noise) const {
    const Plan& chain = plan.chain;
    if (chain.read_noise_count == 0) {
      for (int j = 0; j < n; ++j) noise[j] = 0;
      return;
    }
    Reals turns;
    for (int j = 0; j < n; ++j) {
      auto draws = stream<Stream>(site, j, read_stream);
      noise[j] = uniform(draws);
      turns[j] = uniform(draws);
    }
    for (int j = 0; j < n; ++j) noise[j] = core::log_of_normal(noise[j]);
    for (int j = 0; j < n; ++j) {
      noise[j] = detail::box_muller_of_log(noise[j], turns[j]) * chain.read_noise[0];
    }
    for (int j = 0; j < n && chain.read_noise_count > 1; ++j) {
      auto draws = stream<Stream>(site, j, read_stream);
      draws.word();
      draws.word();
      DEKKO_ROLLED
      for (int i = 1; i < chain.read_noise_count; ++i)
        noise[j] += normal(draws) * chain.read_noise[i];
    }
  }

  DEKKO_INLINE int convert(const Window::Site& site, int n, std::int64_t place) const {
    const Plan& chain = plan.chain;
    const int first = at(site.frame, site.row, site.column), in_maps = at(0, site.row, site.column);
    const std::int64_t row = plan.from.first_row + site.row;
    Reals charge, noise;
    if (plan.is_coupled) {
      couple(site, n, charge);
    } else {
      for (int j = 0; j < n; ++j) charge[j] = plan.charge[first + j];
    }
    draw_noise(site, n, noise);
    const double row_noise =
        plan.row_noise > 0 ? plan.row_noises[site.frame * plan.from.rows + site.row] : 0;
    const Offsets offsets = chain.offsets;
    const double row_offset = offsets.of_rows != nullptr ? offsets.of_rows[row] : 0;
    Converter converter = chain.converter;
    int any_flags = 0;
    for (int j = 0; j < n; ++j) {
      if (plan.gains != nullptr) {
        noise[j] *= plan.noise_factors[in_maps + j];
        converter.gain = plan.gains[in_maps + j];
        const double black = plan.black.at(plan.black.place(0, row, site.column + j));
        converter.black_level = core::is_finite(black) ? black : 0;
      }
      double offset = row_offset;
      if (offsets.of_sites != nullptr) {
        offset += offsets.of_sites[site.row * offsets.row_stride + site.column + j];
      }
      const Conversion<double> made = converter.convert(charge[j], noise[j] + row_noise, offset);
      const int flags = plan.flags[first + j] | (made.pre_adc ? flag::pre_adc : 0) |
                        (made.white ? flag::white : 0) | (made.below_zero ? flag::below_zero : 0);
      chain.codes[place + j] = static_cast<std::uint16_t>(made.code);
      chain.flags[place + j] = static_cast<std::uint8_t>(flags);
      any_flags |= flags;
    }
    return any_flags;
  }
};

}  // namespace

void make_amplifiers(const ExecutionSpace& exec, const Amplifiers& plan) {
  Kokkos::parallel_for("dekko::sensor::column_gains",
                       kernel::range_policy(exec, plan.window.columns), ColumnGainKernel{plan});
  Kokkos::parallel_for("dekko::sensor::amplifiers", kernel::range_policy(exec, plan.window.size()),
                       AmplifierKernel{plan});
}

void read_out(const ExecutionSpace& exec, const Readout& plan, Generator generator) {
  if (plan.row_noise > 0) {
    Kokkos::parallel_for("dekko::sensor::row_noise",
                         kernel::range_policy(exec, plan.from.frames * plan.from.rows),
                         RowNoiseKernel{plan.from, plan.bearings, plan.row_noise, plan.row_noises});
  }
  constexpr const char* label = "dekko::sensor::read_out";
  Window stretches = plan.to;
  stretches.columns = core::ceil_div(plan.to.columns, tuning::readout_stretch);
  const int items = stretches.size();
  if (generator == Generator::xorshift) {
    Kokkos::parallel_for(label, kernel::range_policy(exec, items),
                         ReadoutKernel<XorshiftStream>{plan, stretches});
  } else {
    Kokkos::parallel_for(label, kernel::range_policy(exec, items),
                         ReadoutKernel<PhiloxStream>{plan, stretches});
  }
}

}  // namespace dekko::sensor
