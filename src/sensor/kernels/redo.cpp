/// The sites that the chain left undone, from their start, with the scalar samplers.
#include <type_traits>

#include "dekko/sensor/samplers.hpp"
#include "kernel/launch.hpp"
#include "kernel/scratch.hpp"
#include "sensor/kernels/plan.hpp"

namespace dekko::sensor {
namespace {

using kernel::Ints;

/// A wave takes some tiles of one frame. They lie far apart, so all waves get about as many sites.
template <class Stream>
struct RedoKernel {
  static constexpr int listed = TileReport::listed;
  static constexpr int words = listed * kernel::wave_width;

  Plan plan;
  int tiles_per_frame;
  int waves_per_frame;

  KOKKOS_INLINE_FUNCTION void operator()(int wave) const {
    const int frame = wave / waves_per_frame;
    const Ints tiles = wave % waves_per_frame + kernel::lane_index() * waves_per_frame;
    const auto report_of = [&](int tile) -> const TileReport& {
      return plan.reports[tile * plan.piece.frames + frame];
    };
    const auto reported = [&](const auto& number_in) {
      return kernel::map_lanes(
          [&](int tile) { return tile < tiles_per_frame ? int{number_in(report_of(tile))} : 0; },
          tiles);
    };
    const Ints undone = reported([](const TileReport& report) { return report.undone; });
    add_up(undone, [&](std::int64_t sum) { Kokkos::atomic_add(&plan.status->redone, sum); });
    DEKKO_UNROLLED
    for (int bit = 0; bit < flag_bits; ++bit) {
      add_up(reported([bit](const TileReport& report) { return report.flagged[bit]; }),
             [&](int sum) { plan.tally(plan.piece.first_frame + frame, bit, sum); });
    }

    kernel::LocalWords<words> scratch;
    const Span<int> list = scratch.span();
    int n = 0;
    DEKKO_ROLLED
    for (int place = 0; place < listed && kernel::any(undone > place); ++place) {
      const kernel::Compaction added(undone > place);
      added.store(list, n, tiles * listed + place);
      n += added.count();
    }
    kernel::sync_wave();
    kernel::for_each(n, [&](int i) {
      const int tile = list[i] / listed;
      redo(plan.piece.tile(frame, tile), report_of(tile), list[i] % listed);
    });
  }

  /// Calls add(their sum), unless that is 0.
  template <class Add>
  DEKKO_INLINE static void add_up(Ints numbers, const Add& add) {
    if (!kernel::any(numbers > 0)) return;
    const int sum = kernel::reduce_sum(numbers);
    kernel::once([&] { add(sum); });
  }

  /// The site at a place in a tile's list. The last place also finds the sites that are not listed.
  DEKKO_INLINE void redo(const Tile& tile, const TileReport& report, int place) const {
    const Span<const std::uint8_t> flags =
        kernel::subspan(plan.flags, plan.piece.slab_place(tile), tile.length);
    int left = place + 1 < listed ? 1 : report.undone - place;
    DEKKO_ROLLED
    for (int slot = report.slots[place];;) {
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
    if (flags == 0) return true;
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

template <class Stream>
void redo_with(const ExecutionSpace& exec, const Plan& plan) {
  const int tiles = plan.piece.tiles_per_frame();
  const int waves = core::ceil_div(tiles, +kernel::wave_width);
  kernel::launch_waves<kernel::Occupancy{0, RedoKernel<Stream>::words}>(
      "dekko::sensor::redo", exec, plan.piece.frames * waves,
      RedoKernel<Stream>{plan, tiles, waves});
}

}  // namespace

void redo_sites(const ExecutionSpace& exec, const Plan& plan, Generator generator) {
  generator == Generator::xorshift ? redo_with<XorshiftStream>(exec, plan)
                                   : redo_with<PhiloxStream>(exec, plan);
}

}  // namespace dekko::sensor
