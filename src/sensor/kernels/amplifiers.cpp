/// Each site's read noise and gain, where spreads vary those of the maps or options.
#include "sensor/kernels/effects.hpp"
#include "sensor/kernels/streams.hpp"

namespace dekko::sensor {
namespace {

/// rms times the pattern's normals for one purpose, in a row from the column x on.
DEKKO_INLINE Doubles fixed_normals(double rms, const kernel::PhiloxKeys& keys, std::uint32_t x,
                                   std::uint32_t y, std::uint32_t purpose) {
  if (rms == 0) return 0;
  const core::FourWords<Words> words = first_words(keys, x, purpose, y);
  return rms * detail::box_muller(kernel::uniform_of(words.a), kernel::uniform_of(words.b));
}

struct ColumnGainKernel {
  Amplifiers plan;

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const int first = wave * kernel::wave_width;
    const Doubles spread =
        fixed_normals(plan.column_gain_spread, plan.keys, plan.x + first, 0, column_gain_stream);
    kernel::store_first(plan.column_factors + first, 1 + spread, plan.window.columns - first);
  }
};

struct AmplifierKernel {
  Amplifiers plan;

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const Stretch own = plan.window.stretch(wave);
    const std::int64_t row = plan.window.first_row + own.row;
    const auto y = static_cast<std::uint32_t>(plan.y + row);
    kernel::for_each_step(own.length, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const int column = own.column + first, n = own.length - first;
      const auto values = [&](const Plane& map) DEKKO_INLINE_LAMBDA {
        return map.lanes(map.place(0, row, 0), column, n);
      };
      const auto checked = [&](Doubles value, kernel::DoubleMask is_fit, int image,
                               double otherwise) DEKKO_INLINE_LAMBDA {
        report_first_fault(plan.status, but(live, kernel::as_mask(is_fit)),
                           row * plan.window.columns + column, image);
        return core::select(is_fit, value, Doubles(otherwise));
      };
      Doubles noise = values(plan.read_noise), gain = values(plan.gain);
      noise = checked(noise, is_noise_factor(noise), read_noise_image, 0);
      gain = checked(gain, is_gain(gain), gain_image, 1);

      const std::uint32_t x = plan.x + column;
      if (plan.noise_spread > 0) {
        noise = noise * core::exp_in_range(
                            fixed_normals(plan.noise_spread, plan.keys, x, y, noise_spread_stream));
      }
      if (plan.gain_spread > 0 || plan.column_gain_spread > 0) {
        const Doubles of_site =
            1 + fixed_normals(plan.gain_spread, plan.keys, x, y, gain_spread_stream);
        gain = gain / (of_site * load_repeating(plan.column_factors, column, plan.window.columns));
      }
      kernel::store_first(plan.noise_factors + own.place + first, noise, n);
      kernel::store_first(plan.gains + own.place + first, gain, n);
    });
  }
};

}  // namespace

void make_amplifiers(const ExecutionSpace& exec, const Amplifiers& plan) {
  kernel::launch_waves("dekko::sensor::column_gains", exec,
                       core::ceil_div(plan.window.columns, kernel::wave_width),
                       ColumnGainKernel{plan});
  kernel::launch_waves("dekko::sensor::amplifiers", exec, plan.window.waves(),
                       AmplifierKernel{plan});
}

}  // namespace dekko::sensor
