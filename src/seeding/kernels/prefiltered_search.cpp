#include "seeding/kernels/prefiltered_search.hpp"

#include "kernel/launch.hpp"
#include "kernel/scratch.hpp"
#include "seeding/kernels/collector.hpp"
#include "seeding/kernels/prefiltered_triplets.hpp"
#include "seeding/kernels/strip_prefilter.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

template <Variant V>
struct PrefilterKernel {
  GridView grid;
  Cuts cuts;
  Collector collector;
  PhiSector sector;
  Span<int> crowded;
  int waves;

  using Filter = std::conditional_t<V == Variant::strips, StripPrefilter, Prefilter<V>>;

  struct alignas(std::max(alignof(Quad<int>), sizeof(Ints))) Scratch {
    union {
      typename Filter::Scratch prefilter;
      typename PrefilteredTriplets<V>::Scratch triplets;
    };
    PrefilteredPairs pairs;
  };

  DEKKO_INLINE Filter make_filter(const PartnerSearch<V>& partners, const EventIndex& index,
                                  const Middle& middle, [[maybe_unused]] int point,
                                  Scratch& scratch) const {
    if constexpr (V == Variant::strips) {
      return {partners, grid, cuts, middle, point, scratch.prefilter, scratch.pairs};
    } else {
      return {partners, cuts.triplet, index, middle, scratch.prefilter, scratch.pairs};
    }
  }

  /// False if the middle is crowded, or must be searched again with the new `doubted`.
  template <class FindRuns>
  DEKKO_INLINE bool search(int point, const FindRuns& find_runs, Scratch& scratch,
                           FunnelCounter& funnel, Interval& doubted) const {
    const Middle middle(grid.position(point), grid.detail(point));
    const int event = grid.event_of_point[point];
    if (!sector.contains(middle.detail.phi_bin)) return true;
    const EventIndex& index = grid.indices[event];
    const PartnerSearch<V> partners(grid, cuts, index, middle, grid.time_of<V>(point));
    Filter prefilter = make_filter(partners, index, middle, point, scratch);
    const Outcome outcome = prefilter.run(
        find_runs(partners), cuts.selection.tops_needed(middle.at.z, middle.at.r), doubted);
    if (outcome != Outcome::found) return outcome == Outcome::none;

    PrefilteredTriplets<V> triplets(grid, cuts, middle, point, scratch.triplets, scratch.pairs);
    if (!triplets.find(prefilter, doubted)) return false;
    funnel.add(event, prefilter.doublets(), triplets.triplets());
    collector.store(cuts.selection, point, triplets.chosen(), triplets);
    return true;
  }

  /// Middles come by cell, and so from anywhere in these arrays.
  DEKKO_INLINE void prefetch_middle(int point) const {
    prefetch(grid.positions + point);
    prefetch(grid.details + point);
    prefetch(grid.event_of_point + point);
    if (V == Variant::strips) prefetch(grid.strip_pairs + 3 * point);
  }

  /// So that a GPU waits for memory once for a chunk, and not for each middle.
  DEKKO_INLINE void touch_middles(Span<const int> middles, int n) const {
    const int point = middles[min(for_each_worker(), n - 1)];
    await(uniform(touch(grid.positions + point) | touch(grid.details + point) |
                  touch(grid.event_of_point + point)));
  }

  /// Neighbours stay together in the list, as they share their partners.
  DEKKO_INLINE void list_crowded(Span<const int> middles, unsigned bits) const {
    once([&] {
      int slot = Kokkos::atomic_fetch_add(&collector.status->crowded, popcount(bits));
      DEKKO_ROLLED
      for (; bits != 0; bits &= bits - 1) crowded[slot++] = middles[lowest_bit(bits)];
    });
  }

  DEKKO_INLINE void drain_queue(Scratch& scratch) const {
    const Span<const int> middles = grid.middles();
    const int n = grid.middle_count();
    FunnelCounter funnel(grid.counts);
    [[maybe_unused]] RunsAhead runs_ahead;
    for (int first = 0;;) {
      const int chunk = tuning::prefilter_chunk(n - first - waves, waves);
      first = once([&] { return Kokkos::atomic_fetch_add(&collector.status->next_middle, chunk); });
      if (first >= n) break;
      touch_middles(middles + first, min(chunk, n - first));
      if (prefetches) grid.prefetch_next_column(first, min(first + chunk, n));
      unsigned left = 0;
      Interval doubted = no_doubt();
      DEKKO_ROLLED
      for (int i = first; i < min(first + chunk, n);) {
        if ((prefetches || V != Variant::plain) && i + tuning::middles_ahead < n)
          prefetch_middle(middles[i + tuning::middles_ahead]);
        const auto find_runs = [&](const PartnerSearch<V>& partners) DEKKO_INLINE_LAMBDA {
          if constexpr (tuning::finds_runs_ahead) {
            return runs_ahead.of(grid, cuts.doublet, middles, i, min(first + chunk, n));
          } else {
            return partners.find_runs(scratch.prefilter.runs + 0);
          }
        };
        const bool looks_again = is_doubt(doubted);
        const bool is_done = search(middles[i], find_runs, scratch, funnel, doubted);
        sync_wave();
        if (!is_done && !looks_again && is_doubt(doubted)) continue;
        if (!is_done) left |= 1U << (i - first);
        doubted = no_doubt();
        ++i;
      }
      if (left != 0) list_crowded(middles + first, left);
    }
    funnel.flush();
  }

  DEKKO_INLINE void operator()(int /*wave*/) const {
    with_local<Scratch>([&](Scratch& scratch) DEKKO_INLINE_LAMBDA { drain_queue(scratch); });
  }
};

}  // namespace

void search_prefiltered(const ExecutionSpace& exec, const GridView& grid, const Cuts& cuts,
                        const Pools& pools, PhiSector sector, Span<int> crowded,
                        Span<Status> status) {
  with_variant(variant_of(cuts), [&](auto variant) {
    using Kernel = PrefilterKernel<decltype(variant)::value>;
    constexpr Occupancy occupancy{
        tuning::prefilter_threads(decltype(variant)::value == Variant::strips),
        sizeof(typename Kernel::Scratch) / sizeof(int)};
    const int waves = std::min(grid.points, resident_waves(exec, occupancy));
    launch_waves<occupancy>(
        "dekko::seed::prefilter", exec, waves,
        Kernel{grid, cuts, {pools, status, Atomics(exec)}, sector, crowded, waves});
  });
}

}  // namespace dekko::seeding
