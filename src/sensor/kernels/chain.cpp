/// The fused kernel: from a tile's means to its codes and flags.
#include <algorithm>
#include <type_traits>

#include "kernel/launch.hpp"
#include "kernel/scratch.hpp"
#include "sensor/kernels/charge.hpp"
#include "sensor/kernels/flag_tally.hpp"
#include "sensor/kernels/guarded.hpp"
#include "sensor/kernels/read_noise.hpp"

namespace dekko::sensor {
namespace {

/// Stores a tile's flags, and counts them.
class FlagWriter {
 public:
  DEKKO_INLINE FlagWriter(const Plan& plan, const Tile& tile, int wave)
      : flags_(kernel::precomputed(
            kernel::subspan(plan.flags, plan.piece.slab_place(tile), tile.length))),
        report_(plan.reports + wave) {}

  /// Slots then count from this one of the tile.
  DEKKO_INLINE void start_part(int first) { first_ = first; }

  DEKKO_INLINE void store_none(const SlotRun& at) const { at.put_out(flags_ + first_, Ints{}); }

  DEKKO_INLINE void store(const SlotRun& at, Ints flags, Mask done) {
    const Mask live = at.live();
    flags = blend(done, flags, kernel::splat(left_undone));
    at.put_out(flags_ + first_, flags);
    if (!kernel::any(live & (flags > 0))) return;
    tally_.add(live, flags);
    kernel::for_each_lane(but(live, done), [&](int lane) {
      if (undone_sites_ < TileReport::listed) {
        kernel::once([&] { report_->slots[undone_sites_] = first_ + at.first + lane; });
      }
      ++undone_sites_;
    });
  }

  DEKKO_INLINE void finish() const {
    kernel::once([&] {
      report_->flagged = {};
      report_->undone = undone_sites_;
    });
    tally_.for_each_count([&](int bit, int sites) { report_->flagged[bit] = sites; });
  }

 private:
  Span<std::uint8_t> flags_;
  Span<TileReport> report_;
  FlagTally tally_;
  int first_ = 0;
  int undone_sites_ = 0;
};

/// Whether a plain charge is counted, or has a linear readout with one noise and no map of offsets.
[[maybe_unused]] bool is_plain(const Plan& plan) {
  return has_plain_charge(plan) &&
         (plan.counts != nullptr ||
          (plan.rough.is_linear && plan.read_noise_count == 1 && plan.offsets.of_sites == nullptr));
}

template <class Arithmetic, class Streams, Components Main = Components::photo_and_dark>
struct ChainKernel {
  using Sampler = ChargeSampler<Arithmetic, Streams, Main>;
  static constexpr bool plain = Sampler::is_plain;
  static constexpr int threads =
      std::is_same_v<Arithmetic, Exact> ? tuning::float64_chain_threads : tuning::chain_threads;

  Plan plan;

  /// Not forced inline, or g++ would optimise all of it again for each of Kokkos's layers. Flat, or
  /// it would spend as long again on choosing what to inline.
  DEKKO_FLAT_KERNEL void operator()(int wave) const {
    kernel::LocalWords<Sampler::words, 64> scratch;
    const Tile tile = plan.piece.tile(wave);
    const Sampler sampler(plan, tile, scratch.span());
    FlagWriter flags(plan, tile, wave);
    DEKKO_ROLLED
    for (int first = 0; first < (plain ? 1 : tile.length); first += sampler.longest_part()) {
      const Tile part = tile.part(first, sampler.longest_part());
      sampler.sample(part);
      flags.start_part(first);
      if (plan.counts != nullptr) {
        count(part, sampler, flags);
      } else {
        read_out(part, sampler, flags);
      }
      kernel::sync_wave();
    }
    flags.finish();
    // A frame's first tile is in its first piece, and so runs before anything is added up.
    if (tile.row == 0 && tile.column == 0 && !plan.is_cleared)
      kernel::once([&] { plan.clear(tile.frame); });
  }

  DEKKO_INLINE void count(const Tile& tile, const Sampler& sampler, FlagWriter& flags) const {
    const Span<std::uint32_t> counts =
        kernel::subspan(plan.counts, plan.piece.slab_place(tile), tile.length);
    Doubles limit = plan.converter.white_level;
    for_each_run(tile.length, [&](const SlotRun& at) DEKKO_INLINE_LAMBDA {
      auto charge = sampler.charge(at);
      const Ints centred =
          kernel::to_int(core::clamp(charge.electrons, Doubles(0), limit) - 0x1p31);
      at.put_out(counts, centred ^ INT_MIN);
      flags.store(at, flag_if(kernel::as_mask(charge.electrons >= limit), flag::white),
                  !charge.undone);
    });
  }

  DEKKO_INLINE void read_out(const Tile& tile, const Sampler& sampler, FlagWriter& flags) const {
    const Span<std::uint16_t> codes =
        kernel::precomputed(kernel::subspan(plan.codes, plan.piece.slab_place(tile), tile.length));
    const Offsets& offsets = plan.offsets;
    const double row_offset = offsets.of_rows != nullptr ? offsets.of_rows[tile.row] : 0;
    const bool has_site_offsets = !plain && offsets.of_sites != nullptr;
    const Span<const double> site_offsets =
        has_site_offsets ? offsets.of_sites + tile.piece_row * offsets.row_stride + tile.column
                         : nullptr;
    const auto offset_of = [&](const SlotRun& at) DEKKO_INLINE_LAMBDA {
      return has_site_offsets ? row_offset + at.load_doubles(site_offsets) : Doubles(row_offset);
    };
    const auto put_out = [&](const SlotRun& at, const Reading& reading) DEKKO_INLINE_LAMBDA {
      at.put_out(codes, reading.code);
      flags.store(at, reading.flags, reading.certain);
    };
    using Noise = typename Arithmetic::ReadNoise;
    if constexpr (Arithmetic::reads_linear) {
      struct Unflagged {
        Reading reading;
        Noise noise;
      };
      const auto read = [&](const SlotRun& at, const Noise& noise) DEKKO_INLINE_LAMBDA {
        return Unflagged{noise.read_unflagged(plan.rough, sampler.count(at), offset_of(at)), noise};
      };
      const auto put_out_or_flag = [&](const SlotRun& at,
                                       const Unflagged& first) DEKKO_INLINE_LAMBDA {
        at.put_out(codes, first.reading.code);
        flags.store_none(at);
        if (!kernel::any(but(at.live(), first.reading.certain))) return;
        const Ints count = sampler.count(at);
        Reading reading = first.noise.read_linear(plan, kernel::to_double(count), offset_of(at));
        reading.certain &= count >= 0;
        put_out(at, reading);
      };
      constexpr int steps = plain ? tuning::plain_readout_steps : 1;
      const int sources = plain ? 1 : plan.read_noise_count;
      if (plain || plan.rough.is_linear)
        return for_each_noisy_run<Noise, Streams, true, steps>(plan, tile, sources, read,
                                                               put_out_or_flag);
    }
    for_each_noisy_run<Noise, Streams>(
        plan, tile, plan.read_noise_count,
        [&](const SlotRun& at, const Noise& noise) DEKKO_INLINE_LAMBDA {
          const auto charge = sampler.charge(at);
          Reading reading = noise.read(plan, charge.electrons, offset_of(at));
          reading.certain = but(reading.certain, charge.undone);
          return reading;
        },
        put_out);
  }
};

template <class Kernel>
void launch(const ExecutionSpace& exec, const Kernel& chain) {
  constexpr kernel::Occupancy occupancy{Kernel::threads, Kernel::Sampler::words};
  kernel::launch_waves<occupancy>("dekko::sensor::chain", exec, chain.plan.piece.waves(), chain);
}

template <class Streams>
void run_with(const ExecutionSpace& exec, const Plan& plan, Precision precision) {
  if (precision != Precision::guarded) return launch(exec, ChainKernel<Exact, Streams>{plan});
  if constexpr (tuning::has_plain_chain) {
    if (is_plain(plan)) {
      if (plan.components[dark_image].values.constant == 0)
        return launch(exec, ChainKernel<Guarded, Streams, Components::plain_photo>{plan});
      return launch(exec, ChainKernel<Guarded, Streams, Components::plain_photo_and_dark>{plan});
    }
  }
  launch(exec, ChainKernel<Guarded, Streams>{plan});
}

}  // namespace

void run_chain(const ExecutionSpace& exec, const Plan& plan, Generator generator,
               Precision precision) {
  generator == Generator::xorshift ? run_with<XorshiftLanes>(exec, plan, precision)
                                   : run_with<PhiloxLanes>(exec, plan, precision);
}

}  // namespace dekko::sensor
