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

template <class Stream>
struct ReadoutKernel {
  Readout plan;

  DEKKO_INLINE void operator()(int i) const {
    const Window::Site out = plan.to.site(i);
    const std::int64_t frame = plan.to.first_frame + out.frame, row = plan.to.first_row + out.row;
    const Window::Site site{out.frame, static_cast<int>(row + plan.top - plan.from.first_row),
                            out.column + plan.left};
    const std::int64_t place = (frame * plan.slab_rows + row) * plan.to.columns + out.column;
    const int flags =
        plan.chain.counts != nullptr
            ? count(site, place)
            : plan.flags[at(site.frame, site.row, site.column)] | convert(site, place);
    plan.chain.flags[place] = static_cast<std::uint8_t>(flags);
    if (flags == 0) return;
    for (int bit = 0; bit < flag_bits; ++bit) plan.chain.tally(frame, bit, flags >> bit & 1);
  }

  DEKKO_INLINE int at(int frame, int row, int column) const {
    return (frame * plan.from.rows + row) * plan.from.columns + column;
  }

  template <class Kind>
  DEKKO_INLINE Kind stream(const Window::Site& site, std::uint32_t purpose) const {
    const std::uint32_t index = plan.bearings.index(plan.from.first_row + site.row, site.column);
    const std::uint32_t number = plan.bearings.number(plan.from.first_frame + site.frame);
    if constexpr (std::is_same_v<Kind, PhiloxStream>) {
      return {plan.bearings.seed, index, purpose, number};
    } else {
      return {plan.chain.frame_seeds.of(number), index, purpose};
    }
  }

  DEKKO_INLINE int count(const Window::Site& site, std::int64_t place) const {
    double counted = plan.charge[at(site.frame, site.row, site.column)];
    if (plan.dead_time > 0) {
      auto draws = stream<PhiloxStream>(site, dead_time_stream);
      counted = recorded(draws, counted, plan.dead_time);
    }
    const double limit = plan.chain.converter.white_level;
    plan.chain.counts[place] = static_cast<std::uint32_t>(core::min(counted, limit));
    const bool has_overflowed = plan.flags[at(site.frame, site.row, site.column)] != 0;
    return counted >= limit || has_overflowed ? flag::white : 0;
  }

  /// The window has a site's neighbours unless the sensor ends, and there the last site repeats.
  DEKKO_INLINE double coupled_charge(const Window::Site& site) const {
    double sum = 0;
    for (int j = 0; j < 3; ++j) {
      const int row = core::clamp(site.row + j - 1, 0, plan.from.rows - 1);
      for (int i = 0; i < 3; ++i) {
        const int column = core::clamp(site.column + i - 1, 0, plan.from.columns - 1);
        sum += plan.coupling[3 * j + i] * plan.charge[at(site.frame, row, column)];
      }
    }
    return sum;
  }

  DEKKO_INLINE int convert(const Window::Site& site, std::int64_t place) const {
    const Plan& chain = plan.chain;
    const std::int64_t row = plan.from.first_row + site.row;
    auto draws = stream<Stream>(site, read_stream);
    double noise = 0;
    DEKKO_ROLLED
    for (int i = 0; i < chain.read_noise_count; ++i) noise += normal(draws) * chain.read_noise[i];
    Converter converter = chain.converter;
    if (plan.gains != nullptr) {
      noise *= plan.noise_factors[at(0, site.row, site.column)];
      converter.gain = plan.gains[at(0, site.row, site.column)];
      const double black = plan.black.at(plan.black.place(0, row, site.column));
      converter.black_level = core::is_finite(black) ? black : 0;
    }
    if (plan.row_noise > 0) noise += plan.row_noises[site.frame * plan.from.rows + site.row];
    const Offsets& offsets = chain.offsets;
    double offset = offsets.of_rows != nullptr ? offsets.of_rows[row] : 0;
    if (offsets.of_sites != nullptr) {
      offset += offsets.of_sites[site.row * offsets.row_stride + site.column];
    }
    const double charge =
        plan.is_coupled ? coupled_charge(site) : plan.charge[at(site.frame, site.row, site.column)];
    const Conversion<double> made = converter.convert(charge, noise, offset);
    chain.codes[place] = static_cast<std::uint16_t>(made.code);
    return (made.pre_adc ? flag::pre_adc : 0) | (made.white ? flag::white : 0) |
           (made.below_zero ? flag::below_zero : 0);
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
  const int sites = plan.to.size();
  if (generator == Generator::xorshift) {
    Kokkos::parallel_for(label, kernel::range_policy(exec, sites),
                         ReadoutKernel<XorshiftStream>{plan});
  } else {
    Kokkos::parallel_for(label, kernel::range_policy(exec, sites),
                         ReadoutKernel<PhiloxStream>{plan});
  }
}

}  // namespace dekko::sensor
