/// Reading charge through amplifiers that differ and are coupled, or a counter with a dead time.
#include <climits>

#include "kernel/launch.hpp"
#include "sensor/kernels/effects.hpp"
#include "sensor/kernels/flag_tally.hpp"
#include "sensor/kernels/guarded.hpp"
#include "sensor/kernels/read_noise.hpp"

namespace dekko::sensor {
namespace {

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

/// What both kinds of readout share.
struct ReadoutTile {
  DEKKO_INLINE ReadoutTile(const Readout& plan, int wave, int longest) {
    const Stretch out = plan.to.stretch(wave, longest);
    tile = {plan.to.first_frame + out.frame, plan.to.first_row + out.row, 0, out.column,
            out.length};
    frame = out.frame;
    row = static_cast<int>(tile.row + plan.top - plan.from.first_row);
    column = out.column + plan.left;
    from = plan.from.place(frame, row, column);
    to = (tile.frame * plan.slab_rows + tile.row) * plan.to.columns + out.column;
  }

  Tile tile{};                         ///< In the slab.
  int frame = 0, row = 0, column = 0;  ///< In the window.
  int from = 0;  ///< The places of the first site, in the window and in the slab.
  std::int64_t to = 0;
};

struct CounterKernel {
  static constexpr int longest = tuning::readout_stretch;

  Readout plan;

  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const ReadoutTile own(plan, wave, longest);
    const Plan& chain = plan.chain;
    const Doubles limit = chain.converter.white_level;
    FlagTally tally;
    for_each_run(own.tile.length, [&](const SlotRun& at) DEKKO_INLINE_LAMBDA {
      const Doubles counted =
          plan.dead_time == 0
              ? at.load_doubles(plan.charge + own.from)
              : kernel::gather_doubles(at.slots(), [&](int slot) {
                  if (slot >= at.length) return 0.;
                  PhiloxStream draws(chain.seed, chain.site_index(own.tile) + slot,
                                     dead_time_stream, chain.frame_number(own.tile));
                  return recorded(draws, plan.charge[own.from + slot], plan.dead_time);
                });
      const Ints earlier =
          kernel::load_bytes(plan.flags + own.from + at.first, at.length - at.first);
      const Ints flags = flag_if(kernel::as_mask(counted >= limit) | (earlier != 0), flag::white);
      at.put_out(chain.counts + own.to,
                 kernel::to_int(core::min(counted, limit) - 0x1p31) ^ INT_MIN);
      at.put_out(chain.flags + own.to, flags);
      tally.add(at.live(), flags);
    });
    tally.finish(chain, own.tile.frame);
  }
};

/// A tile's sites, apart from their read noise.
class TileSites {
 public:
  struct Step {
    Doubles charge, noise_factor, offset, gain, black;
    Ints flags;
  };

  DEKKO_INLINE TileSites(const Readout& plan, const ReadoutTile& own)
      : plan_(plan),
        own_(own),
        row_(plan.from.first_row + own.row),
        above_(own.row > 0 ? -plan.from.columns : 0),
        below_(own.row + 1 < plan.from.rows ? plan.from.columns : 0),
        noise_factors_(plan.noise_factor,
                       plan.noise_factor.place(0, row_ - plan.first_made_row, own.column)),
        gains_(plan.gain, plan.gain.place(0, row_ - plan.first_made_row, own.column)),
        blacks_(plan.black, plan.black.place(0, row_, own.column)),
        row_offset_(plan.chain.offsets.of_rows != nullptr ? plan.chain.offsets.of_rows[row_] : 0),
        row_noise_(plan.row_noise > 0 ? plan.row_noises[own.frame * plan.from.rows + own.row] : 0) {
  }

  DEKKO_INLINE double row_noise() const { return row_noise_; }

  /// So that the loads are under way while the streams open.
  DEKKO_INLINE void prefetch() const {
    const auto fetch_rows = [&](auto sites) DEKKO_INLINE_LAMBDA {
      fetch(sites + own_.from, own_.tile.length);
      if (plan_.is_coupled) fetch(sites + (own_.from + below_), own_.tile.length);
    };
    if (plan_.charge != nullptr) {
      fetch_rows(plan_.charge);
      fetch(plan_.flags + own_.from, own_.tile.length);
    } else {
      fetch_rows(plan_.counts);
    }
    if (!plan_.has_amplifiers) return;
    noise_factors_.prefetch(own_.tile.length);
    gains_.prefetch(own_.tile.length);
    blacks_.prefetch(own_.tile.length);
  }

  DEKKO_INLINE Step at(const SlotRun& at) const {
    const Converter& converter = plan_.chain.converter;
    Step step{0, 1, row_offset_, converter.gain, converter.black_level, {}};
    const int place = own_.from + at.first;
    if (plan_.charge != nullptr) {
      step.charge = at.load_doubles(plan_.charge + own_.from);
      step.flags = kernel::load_bytes(plan_.flags + place, at.length - at.first);
      if (plan_.is_coupled)
        step.charge = coupled(
            at, step.charge,
            [&](int from) { return kernel::load_doubles(plan_.charge + from, kernel::wave_width); },
            [&](Ints from) {
              return kernel::gather_doubles(from, [&](int i) { return plan_.charge[i]; });
            });
    } else {
      const Doubles full_well = plan_.full_well;
      const Ints counts = kernel::load(plan_.counts + place, at.live());
      const Doubles electrons = electrons_of(counts);
      // The counter stops at the highest word.
      step.flags =
          flag_if((counts == -1) | kernel::as_mask(electrons > full_well), flag::full_well);
      step.charge = core::min(electrons, full_well);
      if (plan_.is_coupled)
        step.charge = coupled(
            at, step.charge,
            [&](int from) {
              return core::min(electrons_of(kernel::load_whole(plan_.counts + from)), full_well);
            },
            [&](Ints from) {
              return core::min(electrons_of(kernel::gather(plan_.counts, from)), full_well);
            });
    }
    if (plan_.has_amplifiers) read_maps(at, step);
    if (const Offsets& offsets = plan_.chain.offsets; offsets.of_sites != nullptr) {
      step.offset = step.offset +
                    at.load_doubles(offsets.of_sites + own_.row * offsets.row_stride + own_.column);
    }
    return step;
  }

 private:
  template <class Values>
  DEKKO_INLINE static void fetch(Values first, int n) {
    kernel::prefetch_bytes(kernel::span_cast<const std::byte>(first), n * int{sizeof(*first)});
  }

  /// The window has a site's neighbours unless the sensor ends, and there the last site repeats.
  template <class Load, class Gather>
  DEKKO_INLINE Doubles coupled(const SlotRun& at, Doubles centre, const Load& load,
                               const Gather& gather) const {
    const int column = own_.column + at.first, line = own_.from - own_.column;
    const auto sum_of = [&](const auto& value_at) DEKKO_INLINE_LAMBDA {
      Doubles sum = 0;
      DEKKO_UNROLLED
      for (int i = 0; i < 9; ++i) {
        // Charges are finite, so a coupling of 0 adds nothing.
        if (i % 2 == 0 && i != 4 && plan_.coupling[i] == 0) continue;
        const int row = line + (i < 3 ? above_ : i < 6 ? 0 : below_);
        sum = sum + plan_.coupling[i] * (i == 4 ? centre : value_at(row, i % 3 - 1));
      }
      return sum;
    };
    if (column > 0 && column + kernel::wave_width < plan_.from.columns) {
      return sum_of([&](int row, int shift)
                        DEKKO_INLINE_LAMBDA { return load(row + column + shift); });
    }
    return sum_of([&](int row, int shift) DEKKO_INLINE_LAMBDA {
      return gather(row + core::clamp(kernel::lane_index() + (column + shift), kernel::splat(0),
                                      kernel::splat(plan_.from.columns - 1)));
    });
  }

  DEKKO_INLINE void read_maps(const SlotRun& at, Step& step) const {
    step.noise_factor = noise_factors_.at(at);
    step.gain = gains_.at(at);
    step.black = blacks_.at(at);
    const kernel::DoubleMask has_noise = is_noise_factor(step.noise_factor);
    const kernel::DoubleMask has_gain = is_gain(step.gain);
    const kernel::DoubleMask has_black = core::abs(step.black) < core::double_infinity;
    if (!kernel::any(!kernel::as_mask(has_noise & has_gain & has_black))) return;
    const auto mended = [&](Doubles value, kernel::DoubleMask is_fit,
                            int image) DEKKO_INLINE_LAMBDA {
      report_first_fault(plan_.chain.status, but(at.live(), kernel::as_mask(is_fit)),
                         row_ * plan_.from.columns + own_.column + at.first, image);
      return core::select(is_fit, value, Doubles(1));
    };
    step.noise_factor = mended(step.noise_factor, has_noise, read_noise_image);
    step.gain = mended(step.gain, has_gain, gain_image);
    step.black = mended(step.black, has_black, black_image);
  }

  /// A row of a plane, from the tile's first site on.
  struct MapRow {
    DEKKO_INLINE MapRow(const Plane& plane, std::int64_t place) {
      if (plane.column_stride == 0) {
        shared = plane.at(place);
      } else if (plane.floats != nullptr) {
        floats = plane.floats + place;
      } else {
        doubles = plane.doubles + place;
      }
    }
    DEKKO_INLINE void prefetch(int n) const {
      if (floats != nullptr) fetch(floats, n);
      if (doubles != nullptr) fetch(doubles, n);
    }
    DEKKO_INLINE Doubles at(const SlotRun& run) const {
      if (floats != nullptr) return run.load_doubles(floats);
      return doubles != nullptr ? run.load_doubles(doubles) : Doubles(shared);
    }

    Span<const float> floats = nullptr;
    Span<const double> doubles = nullptr;
    double shared = 0;
  };

  const Readout& plan_;
  const ReadoutTile& own_;
  std::int64_t row_;   ///< In the widened slab.
  int above_, below_;  ///< From a site to its neighbours.
  MapRow noise_factors_, gains_, blacks_;
  double row_offset_, row_noise_;
};

template <class Streams>
struct AmplifiedKernel {
  using Sites = TileSites::Step;

  Readout plan;

  /// A step with an uncertain site is done again in float64.
  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    const ReadoutTile own(plan, wave, tuning::readout_stretch);
    const TileSites tile(plan, own);
    tile.prefetch();
    const Plan& chain = plan.chain;
    const int length = own.tile.length, sources = chain.read_noise_count;
    const bool is_guarded = plan.is_guarded && sources > 0;
    const bool is_linear = chain.converter.is_linear();
    const Span<std::uint16_t> codes = kernel::subspan(chain.codes, own.to, length);
    const Span<std::uint8_t> all_flags = kernel::subspan(chain.flags, own.to, length);
    FlagTally tally;
    for_each_noisy_run<Guarded::ReadNoise, Streams>(
        chain, own.tile, sources,
        [&](const SlotRun& at, const Guarded::ReadNoise& rough) DEKKO_INLINE_LAMBDA {
          const Sites sites = tile.at(at);
          Reading reading{};
          if (is_guarded) {
            reading = is_linear ? read_linear(sites, tile.row_noise(), rough)
                                : read_guarded(sites, tile.row_noise(), rough);
          }
          if (kernel::any(but(at.live(), reading.certain))) {
            const auto noise = read_noise_of<Exact::ReadNoise, Streams>(chain, own.tile, at);
            reading =
                reading_of(convert(sites, tile.row_noise(), noise.value()), kernel::all_lanes());
          }
          reading.flags |= sites.flags;
          return reading;
        },
        [&](const SlotRun& at, const Reading& reading) DEKKO_INLINE_LAMBDA {
          at.put_out(codes, reading.code);
          at.put_out(all_flags, reading.flags);
          tally.add(at.live(), reading.flags & ((1 << flag_bits) - 1));
        });
    tally.finish(chain, own.tile.frame);
  }

  DEKKO_INLINE Conversion<Doubles> convert(const Sites& sites, double row_noise,
                                           Doubles noise) const {
    return plan.chain.converter.convert(sites.charge, noise * sites.noise_factor + row_noise,
                                        sites.offset, sites.gain, sites.black);
  }

  DEKKO_INLINE Reading read_linear(const Sites& sites, double row_noise,
                                   const Guarded::ReadNoise& noise) const {
    const RoughConverter& adc = plan.chain.rough;
    const Doubles per_electron =
        plan.has_amplifiers ? 1 / sites.gain : Doubles(adc.codes_per_electron);
    const Doubles signal =
        sites.charge + (noise.value() * sites.noise_factor + row_noise) + sites.offset;
    // Each of the other terms rounds the noise or the level, which shows if another cancels it.
    const Doubles terms =
        (core::abs(sites.charge) + core::abs(row_noise)) * per_electron + core::abs(sites.black);
    const Floats band = 0x1p32F * noise.narrow_band(plan.chain) *
                            kernel::to_float(sites.noise_factor * per_electron) +
                        (0x1p-17F * kernel::to_float(terms) + 64.F);
    return Guarded::ReadNoise::read_fixed_point(
        adc, signal * per_electron + (sites.black + (RoughConverter::fixed_point_zero + 0.5)),
        band);
  }

  DEKKO_INLINE Reading read_guarded(const Sites& sites, double row_noise,
                                    const Guarded::ReadNoise& noise) const {
    const Converter& adc = plan.chain.converter;
    const Conversion<Doubles> made = convert(sites, row_noise, noise.value());
    const Doubles band = noise.band(plan.chain) * sites.noise_factor +
                         0x1p-50 * (sites.charge + core::abs(row_noise) + core::abs(made.signal));
    const Doubles level_per_electron =
        plan.has_amplifiers ? adc.level_per_code / sites.gain : Doubles(adc.level_per_electron);
    return reading_of(made, Guarded::ReadNoise::is_certain(adc, made, band, level_per_electron));
  }
};

template <class Streams>
void read_amplified(const ExecutionSpace& exec, const Readout& plan) {
  constexpr kernel::Occupancy occupancy{tuning::readout_threads};
  kernel::launch_waves<occupancy>("dekko::sensor::read_out", exec,
                                  plan.to.waves(tuning::readout_stretch),
                                  AmplifiedKernel<Streams>{plan});
}

}  // namespace

void read_out(const ExecutionSpace& exec, const Readout& plan, Generator generator) {
  if (plan.row_noise > 0) {
    Kokkos::parallel_for("dekko::sensor::row_noise",
                         kernel::range_policy(exec, plan.from.frames * plan.from.rows),
                         RowNoiseKernel{plan.from, plan.bearings, plan.row_noise, plan.row_noises});
  }
  if (plan.chain.counts != nullptr) {
    kernel::launch_waves("dekko::sensor::count", exec, plan.to.waves(CounterKernel::longest),
                         CounterKernel{plan});
  } else if (generator == Generator::xorshift) {
    read_amplified<XorshiftLanes>(exec, plan);
  } else {
    read_amplified<PhiloxLanes>(exec, plan);
  }
}

}  // namespace dekko::sensor
