/// Reading charge through amplifiers that differ and are coupled, or a counter with a dead time.
#include <climits>

#include "kernel/scratch.hpp"
#include "sensor/kernels/effects.hpp"
#include "sensor/kernels/flag_tally.hpp"
#include "sensor/kernels/guarded.hpp"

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
  static constexpr int longest = longest_tile(Generator::philox);

  Readout plan;

  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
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

template <Generator generator, class Streams>
struct AmplifiedKernel {
  using Memory = typename Streams::Memory;

  Readout plan;

  /// A step of the tile, between its stages.
  struct Pending {
    int first;
    Guarded::ReadNoise noise;
  };

  /// What a step's sites have, apart from their read noise.
  struct Sites {
    Doubles charge, noise_factor, offset, gain, black;
    double row_noise;
  };

  /// A step with an uncertain site is done again in float64.
  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
    kernel::LocalWords<Memory::words, 64> scratch;
    const Memory memory{scratch.span()};
    const ReadoutTile own(plan, wave, longest_tile(generator));
    const Plan& chain = plan.chain;
    const int length = own.tile.length, sources = chain.read_noise_count;
    // With more sources, Philox's first words do not last until a second try.
    const bool is_guarded = plan.is_guarded && sources >= 1 && sources <= 2;
    const Streams streams(chain, own.tile, memory, read_stream);
    if (sources > 0) streams.open(length);
    const auto draw = [&](auto& noise, const SlotRun& at, int n) DEKKO_INLINE_LAMBDA {
      noise.clear();
      if (n == 0) return;
      Words state = kernel::as_words(at.load(memory.states()));
      DEKKO_ROLLED
      for (int i = 0; i < n; ++i) noise.add(chain, i, streams.next_pair(state, i, at));
    };
    FlagTally tally;
    for_each_staged<Pending>(
        length,
        [&](int first, Pending& step) DEKKO_INLINE_LAMBDA {
          step.first = first;
          draw(step.noise, {first, length}, is_guarded ? sources : 0);
          return true;
        },
        [&](Pending& step) DEKKO_INLINE_LAMBDA {
          const SlotRun at{step.first, length};
          const Sites sites = sites_of(own, at);
          Reading reading{};
          if (is_guarded) reading = read_guarded(sites, step.noise);
          if (kernel::any(but(at.live(), reading.certain))) {
            Exact::ReadNoise noise;
            draw(noise, at, sources);
            reading = reading_of(convert(sites, noise.value()), kernel::all_lanes());
          }
          const Ints flags = reading.flags | kernel::load_bytes(plan.flags + own.from + at.first,
                                                                length - at.first);
          at.put_out(chain.codes + own.to, reading.code);
          at.put_out(chain.flags + own.to, flags);
          tally.add(at.live(), flags & ((1 << flag_bits) - 1));
        });
    tally.finish(chain, own.tile.frame);
  }

  DEKKO_INLINE Conversion<Doubles> convert(const Sites& sites, Doubles noise) const {
    return plan.chain.converter.convert(sites.charge, noise * sites.noise_factor + sites.row_noise,
                                        sites.offset, sites.gain, sites.black);
  }

  DEKKO_INLINE Reading read_guarded(const Sites& sites, const Guarded::ReadNoise& noise) const {
    const Converter& adc = plan.chain.converter;
    const Conversion<Doubles> made = convert(sites, noise.value());
    // Each of the other terms rounds the noise, which shows if a later one cancels it.
    const Doubles band =
        noise.band(plan.chain) * sites.noise_factor +
        0x1p-50 * (sites.charge + core::abs(sites.row_noise) + core::abs(made.signal));
    const Doubles level_per_electron =
        plan.gains != nullptr ? adc.level_per_code / sites.gain : Doubles(adc.level_per_electron);
    return reading_of(made, Guarded::ReadNoise::is_certain(adc, made, band, level_per_electron));
  }

  /// The window has a site's neighbours unless the sensor ends, and there the last site repeats.
  DEKKO_INLINE Doubles coupled(const ReadoutTile& own, int first) const {
    Doubles sum = 0;
    for (int i = 0; i < 3; ++i) {
      const Span<const double> row =
          plan.charge +
          plan.from.place(own.frame, core::clamp(own.row + i - 1, 0, plan.from.rows - 1), 0);
      for (int j = 0; j < 3; ++j) {
        sum = sum + plan.coupling[3 * i + j] *
                        load_repeating(row, own.column + first + j - 1, plan.from.columns);
      }
    }
    return sum;
  }

  DEKKO_INLINE Sites sites_of(const ReadoutTile& own, const SlotRun& at) const {
    const Converter& converter = plan.chain.converter;
    const std::int64_t row = plan.from.first_row + own.row;
    const Doubles charge =
        plan.is_coupled ? coupled(own, at.first) : at.load_doubles(plan.charge + own.from);
    Doubles noise_factor = 1, gain = converter.gain, black = converter.black_level;
    if (plan.gains != nullptr) {
      const int in_maps = plan.from.place(0, own.row, own.column);
      noise_factor = at.load_doubles(plan.noise_factors + in_maps);
      // Lanes beyond the tile must not divide by 0.
      gain = load_repeating(plan.gains + in_maps, at.first, at.length);
    }
    if (plan.black.has_values()) {
      black =
          plan.black.lanes(plan.black.place(0, row, own.column), at.first, at.length - at.first);
      black = core::select(core::abs(black) < core::double_infinity, black, Doubles(0));
    }
    const Offsets& offsets = plan.chain.offsets;
    Doubles offset = offsets.of_rows != nullptr ? offsets.of_rows[row] : 0;
    if (offsets.of_sites != nullptr)
      offset =
          offset + at.load_doubles(offsets.of_sites + own.row * offsets.row_stride + own.column);
    return {charge, noise_factor,
            offset, gain,
            black,  plan.row_noise > 0 ? plan.row_noises[own.frame * plan.from.rows + own.row] : 0};
  }
};

template <Generator generator, class Streams>
void read_amplified(const ExecutionSpace& exec, const Readout& plan) {
  constexpr kernel::Occupancy occupancy{tuning::readout_threads, Streams::Memory::words};
  kernel::launch_waves<occupancy>("dekko::sensor::read_out", exec,
                                  plan.to.waves(longest_tile(generator)),
                                  AmplifiedKernel<generator, Streams>{plan});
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
    read_amplified<Generator::xorshift, XorshiftLanes>(exec, plan);
  } else {
    read_amplified<Generator::philox, PhiloxLanes>(exec, plan);
  }
}

}  // namespace dekko::sensor
