/// The fused kernel: from a tile's means to its codes and flags.
#include <algorithm>

#include "kernel/launch.hpp"
#include "kernel/scratch.hpp"
#include "sensor/kernels/charge.hpp"
#include "sensor/kernels/flag_tally.hpp"
#include "sensor/kernels/guarded.hpp"

namespace dekko::sensor {
namespace {

/// Stores a tile's flags, and counts them.
class FlagWriter {
 public:
  DEKKO_INLINE FlagWriter(const Plan& plan, const Tile& tile, int wave)
      : flags_(kernel::subspan(plan.flags, plan.piece.slab_place(tile), tile.length)),
        undone_(plan.undone + wave) {}

  DEKKO_INLINE void store(const SlotRun& at, Ints flags, Mask done) {
    const Mask live = at.live();
    flags = blend(done, flags, kernel::splat(left_undone));
    at.put_out(flags_, flags);
    if (!kernel::any(live & (flags > 0))) return;
    tally_.add(live, flags);
    kernel::for_each_lane(but(live, done), [&](int lane) {
      if (undone_sites_ < Undone::listed) {
        kernel::once([&] { undone_->slots[undone_sites_] = at.first + lane; });
      }
      ++undone_sites_;
    });
  }

  DEKKO_INLINE void finish(const Plan& plan, const Tile& tile) const {
    kernel::once([&] { undone_->sites = undone_sites_; });
    tally_.finish(plan, tile.frame);
  }

 private:
  Span<std::uint8_t> flags_;
  Span<Undone> undone_;
  FlagTally tally_;
  int undone_sites_ = 0;
};

template <class Arithmetic, class Streams>
struct ChainKernel {
  using Memory = typename Streams::Memory;
  using Sampler = ChargeSampler<Arithmetic, Streams>;

  Plan plan;

  /// Not forced inline, or g++ would optimise all of it again for each of Kokkos's layers.
  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
    kernel::LocalWords<Memory::words, 64> scratch;
    const Memory memory{scratch.span()};
    const Tile tile = plan.piece.tile(wave);
    const Sampler sampler(plan, tile, memory);
    sampler.sample();
    FlagWriter flags(plan, tile, wave);
    if (plan.counts != nullptr) {
      count(tile, sampler, flags);
    } else {
      read_out(tile, sampler, memory, flags);
    }
    flags.finish(plan, tile);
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

  DEKKO_INLINE void read_out(const Tile& tile, const Sampler& sampler, Memory memory,
                             FlagWriter& flags) const {
    const Streams streams(plan, tile, memory, read_stream);
    if (plan.read_noise_count == 1) streams.template open<true>(tile.length);
    if (plan.read_noise_count > 1) streams.open(tile.length);
    if constexpr (Arithmetic::reads_linear) {
      if (plan.rough.is_linear) return convert<true>(tile, sampler, streams, memory, flags);
    }
    convert<false>(tile, sampler, streams, memory, flags);
  }

  /// A step of `convert`, between its stages.
  struct Pending {
    int first;
    typename Arithmetic::ReadNoise noise;
  };

  template <bool linear>
  DEKKO_INLINE void convert(const Tile& tile, const Sampler& sampler, const Streams& streams,
                            Memory memory, FlagWriter& flags) const {
    const Span<std::uint16_t> codes =
        kernel::subspan(plan.codes, plan.piece.slab_place(tile), tile.length);
    const Offsets& offsets = plan.offsets;
    const double row_offset = offsets.of_rows != nullptr ? offsets.of_rows[tile.row] : 0;
    const bool has_site_offsets = offsets.of_sites != nullptr;
    const Span<const double> site_offsets =
        has_site_offsets ? offsets.of_sites + tile.piece_row * offsets.row_stride + tile.column
                         : nullptr;
    const int sources = plan.read_noise_count;
    for_each_staged<Pending>(
        tile.length,
        [&](int first, Pending& pending) DEKKO_INLINE_LAMBDA {
          const SlotRun at{first, tile.length};
          pending.first = first;
          pending.noise.clear();
          if (!linear && sources == 0) return true;
          Words state = kernel::as_words(at.load(memory.states()));
          // Apart from the loop, as there is seldom another.
          pending.noise.add(plan, 0, streams.next_pair(state, 0, at));
          DEKKO_ROLLED
          for (int i = 1; i < sources; ++i) {
            pending.noise.add(plan, i, streams.next_pair(state, i, at));
          }
          return true;
        },
        [&](Pending& pending) DEKKO_INLINE_LAMBDA {
          const SlotRun at{pending.first, tile.length};
          auto charge = sampler.template charge<!linear>(at);
          Doubles offset = row_offset;
          if (has_site_offsets) offset = offset + at.load_doubles(site_offsets);
          Reading reading;
          if constexpr (linear) {
            reading = pending.noise.read_linear(plan, charge.electrons, offset);
          } else {
            reading = pending.noise.read(plan, charge.electrons, offset);
          }
          at.put_out(codes, reading.code);
          flags.store(at, reading.flags, but(reading.certain, charge.undone));
        });
  }
};

template <class Arithmetic, class Streams>
void launch(const ExecutionSpace& exec, const Plan& plan) {
  constexpr kernel::Occupancy occupancy{tuning::chain_threads, Streams::Memory::words};
  kernel::launch_waves<occupancy>("dekko::sensor::chain", exec, plan.piece.waves(),
                                  ChainKernel<Arithmetic, Streams>{plan});
}

}  // namespace

void run_chain(const ExecutionSpace& exec, const Plan& plan, Generator generator,
               Precision precision) {
  const bool guarded = precision == Precision::guarded;
  if (generator == Generator::xorshift) {
    guarded ? launch<Guarded, XorshiftLanes>(exec, plan) : launch<Exact, XorshiftLanes>(exec, plan);
  } else {
    guarded ? launch<Guarded, PhiloxLanes>(exec, plan) : launch<Exact, PhiloxLanes>(exec, plan);
  }
}

}  // namespace dekko::sensor
