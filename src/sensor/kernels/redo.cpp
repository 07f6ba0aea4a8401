/// The sites that the chain left undone, from their start, with the scalar samplers.
#include <type_traits>

#include "dekko/sensor/samplers.hpp"
#include "kernel/launch.hpp"
#include "sensor/kernels/plan.hpp"

namespace dekko::sensor {
namespace {

template <class Stream>
struct RedoKernel {
  Plan plan;

  /// An item is a place in a tile's list. The last place also finds the sites that are not listed.
  DEKKO_INLINE void operator()(int item) const {
    const int waves = plan.piece.waves();
    // A GPU wants the busy items in the same warps, and a CPU wants them spread over its threads.
    const auto [wave, place] = kernel::unravel(item, waves, Undone::listed);
    const Undone& undone = plan.undone[wave];
    const int sites = undone.sites;
    if (place >= sites) return;
    if (place == 0) Kokkos::atomic_add(&plan.status->redone, std::int64_t{sites});
    const Tile tile = plan.piece.tile(wave);
    const Span<const std::uint8_t> flags =
        kernel::subspan(plan.flags, plan.piece.slab_place(tile), tile.length);
    int left = place + 1 < Undone::listed ? 1 : sites - place;
    DEKKO_ROLLED
    for (int slot = undone.slots[place];;) {
      if (!make_site({tile.frame, tile.row, tile.piece_row, tile.column + slot, 1})) return;
      if (--left == 0) return;
      while (flags[++slot] != left_undone) {
      }
    }
  }

  DEKKO_INLINE Stream stream(const Tile& site, std::uint32_t purpose) const {
    if constexpr (std::is_same_v<Stream, PhiloxStream>) {
      return {plan.seed, plan.site_index(site), purpose, plan.frame_number(site)};
    } else {
      return {plan.frame_seeds.of(plan.frame_number(site)), plan.site_index(site), purpose};
    }
  }

  /// False for a bad mean.
  DEKKO_INLINE bool make_site(const Tile& site) const {
    const std::int64_t place = plan.piece.slab_place(site);
    Stream draws = stream(site, charge_stream);
    double main = 0;
    double extra = 0;
    DEKKO_ROLLED
    for (int c = 0; c < plan.component_count; ++c) {
      const Component& component = plan.components[c];
      const double value =
          component.values.at(component.values.place(site.frame, site.row, site.column));
      const double scaled = value * component.scale;
      double mean = core::max(scaled, 0.);
      if (component.factors != nullptr) mean *= component.factors[plan.piece.map_place(site)];
      if (!(scaled > lowest_mean && core::is_finite(mean))) {
        report_fault(plan.status, place, c);
        return false;
      }
      const double electrons = component.deterministic ? mean : poisson(draws, mean);
      main += c < first_extra_image ? electrons : 0;
      extra += c < first_extra_image ? 0 : electrons;
    }
    const int flags =
        plan.counts != nullptr ? count(place, main + extra) : convert(site, place, main + extra);
    plan.flags[place] = static_cast<std::uint8_t>(flags);
    for (int bit = 0; bit < flag_bits; ++bit) plan.tally(site.frame, bit, flags >> bit & 1);
    return true;
  }

  DEKKO_INLINE int count(std::int64_t place, double charge) const {
    const double limit = plan.converter.white_level;
    plan.counts[place] = static_cast<std::uint32_t>(core::min(charge, limit));
    return charge >= limit ? flag::white : 0;
  }

  DEKKO_INLINE int convert(const Tile& site, std::int64_t place, double charge) const {
    Stream draws = stream(site, read_stream);
    double noise = 0;
    DEKKO_ROLLED
    for (int i = 0; i < plan.read_noise_count; ++i) noise += normal(draws) * plan.read_noise[i];
    const Offsets& offsets = plan.offsets;
    double offset = offsets.of_rows != nullptr ? offsets.of_rows[site.row] : 0;
    if (offsets.of_sites != nullptr) {
      offset += offsets.of_sites[site.piece_row * offsets.row_stride + site.column];
    }
    const Conversion<double> made = plan.converter.convert(charge, noise, offset);
    plan.codes[place] = static_cast<std::uint16_t>(made.code);
    return (made.full_well ? flag::full_well : 0) | (made.pre_adc ? flag::pre_adc : 0) |
           (made.white ? flag::white : 0) | (made.below_zero ? flag::below_zero : 0);
  }
};

}  // namespace

void redo_sites(const ExecutionSpace& exec, const Plan& plan, Generator generator) {
  constexpr const char* label = "dekko::sensor::redo";
  const int items = plan.piece.waves() * Undone::listed;
  if (generator == Generator::xorshift) {
    Kokkos::parallel_for(label, kernel::range_policy(exec, items),
                         RedoKernel<XorshiftStream>{plan});
  } else {
    Kokkos::parallel_for(label, kernel::range_policy(exec, items), RedoKernel<PhiloxStream>{plan});
  }
}

}  // namespace dekko::sensor
