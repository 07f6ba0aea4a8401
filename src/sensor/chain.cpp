/// The fused kernel: from a tile's means to its codes and flags.
#include "core/launch.hpp"
#include "sensor/charge.hpp"
#include "sensor/guarded.hpp"

namespace dekko::sensor {
namespace {

template <class Arithmetic, class Streams>
class TileReadout {
 public:
  DEKKO_INLINE TileReadout(const Plan& plan, const Tile& tile)
      : plan_(plan),
        tile_(tile),
        streams_(plan, tile, read_stream),
        place_(plan.piece.slab_place(tile)),
        row_offset_(plan.offsets.of_rows != nullptr ? plan.offsets.of_rows[tile.row] : 0) {}

  DEKKO_INLINE void convert(int first, Words sites, Doubles charge, Mask undone) {
    typename Arithmetic::ReadNoise noise;
    if (plan_.read_noise_count > 0) {
      Words state = streams_.start(sites);
      DEKKO_ROLLED
      for (int i = 0; i < plan_.read_noise_count; ++i) {
        noise.add(plan_.read_noise[i], streams_.pair(state, sites));
      }
    }
    const Conversion<Doubles> made = plan_.converter.convert(charge, noise.sum(), offset(first));
    core::store_first(plan_.codes + place_ + first, core::to_int(made.code), tile_.length - first);
    store_flags(first,
                flag_if(made.full_well, flag::full_well) | flag_if(made.pre_adc, flag::pre_adc) |
                    flag_if(made.white, flag::white) | flag_if(made.below_zero, flag::below_zero),
                undone | noise.uncertain(plan_, made));
  }

  DEKKO_INLINE void count(int first, Doubles charge, Mask undone) {
    const Doubles limit = plan_.converter.white_level;
    const Ints centred = core::to_int(core::clamp(charge, Doubles(0), limit) - 0x1p31);
    core::store_first(plan_.counts + place_ + first, centred ^ INT_MIN, tile_.length - first);
    store_flags(first, flag_if(charge >= limit, flag::white), undone);
  }

  DEKKO_INLINE void finish(int wave) const {
    core::once([&] { plan_.undone[wave] = undone_; });
    if (!core::any(tallies_ != 0)) return;
    DEKKO_ROLLED
    for (int bit = 0; bit < flag_bits; ++bit) {
      const int sites = core::reduce_sum((tallies_ >> (8 * bit)) & 0xFF);
      core::once([&] { plan_.tally(tile_.frame, bit, sites); });
    }
  }

 private:
  DEKKO_INLINE static Ints flag_if(core::DoubleMask set, int flag) {
    return core::as_mask(set) ? core::splat(flag) : Ints{};
  }

  DEKKO_INLINE Doubles offset(int first) const {
    const Offsets& offsets = plan_.offsets;
    if (offsets.of_sites == nullptr) return row_offset_;
    const int place = tile_.piece_row * offsets.row_stride + tile_.column + first;
    return row_offset_ + core::load_doubles(offsets.of_sites + place, tile_.length - first);
  }

  DEKKO_INLINE void store_flags(int first, Ints flags, Mask undone) {
    const Mask live = core::lanes_before(first, tile_.length);
    flags = undone ? core::splat(left_undone) : flags;
    core::store_first(plan_.flags + place_ + first, flags, tile_.length - first);
    undone_ += core::count(live & undone);
    // The product moves bit i to bit 8 i.
    static_assert(longest_tile / core::wave_width < 256);
    tallies_ += (live & !undone) ? ((flags * 0x00204081) & 0x01010101) : Ints{};
  }

  const Plan& plan_;
  const Tile& tile_;
  Streams streams_;
  std::int64_t place_;
  double row_offset_;
  Ints tallies_{};  ///< A byte for each flag.
  int undone_ = 0;
};

template <class Arithmetic, class Streams>
struct ChainKernel {
  Plan plan;

  DEKKO_INLINE void operator()(int wave) const {
    if constexpr (core::on_gpu) {
      make_tile(wave, core::on_chip_words<TileMemory::words>());
    } else {
      alignas(64) int memory[TileMemory::words];
      make_tile(wave, memory);
    }
  }

  DEKKO_INLINE void make_tile(int wave, int* memory) const {
    const Tile tile = plan.piece.tile(wave);
    const ChargeSampler<Arithmetic, Streams> sampler(plan, tile, {memory, plan.piece.tile_length});
    sampler.sample();
    TileReadout<Arithmetic, Streams> readout(plan, tile);
    sampler.steps([&](int first) {
      const auto charge = sampler.charge(first);
      if (plan.counts != nullptr) {
        readout.count(first, charge.electrons, charge.undone);
      } else {
        readout.convert(first, sampler.sites(first), charge.electrons, charge.undone);
      }
    });
    readout.finish(wave);
  }
};

template <class Arithmetic, class Streams>
void launch(const ExecutionSpace& exec, const Plan& plan) {
  core::launch_waves<8>("dekko::sensor::chain", exec, plan.piece.waves(),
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
