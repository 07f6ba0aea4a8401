#include "seeding/kernels/prefiltered_search.hpp"

#include "kernel/launch.hpp"
#include "kernel/scratch.hpp"
#include "seeding/kernels/collector.hpp"
#include "seeding/kernels/prefiltered_triplets.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

struct PrefilterKernel {
  GridView grid;
  Cuts cuts;
  Collector collector;
  PhiSector sector;
  Span<int> crowded;
  int chunk;  ///< Middles that a wave takes at once; at most 32.

  struct alignas(Quad<int>) Scratch {
    union {
      Prefilter::Scratch prefilter;
      PrefilteredTriplets::Scratch triplets;
    };
    PrefilteredPairs pairs;
  };

  /// False if the middle is crowded.
  DEKKO_INLINE bool search(int point, Scratch& scratch, FunnelCounter& funnel) const {
    const Middle middle(grid.position(point), grid.detail(point));
    const int event = grid.event_of_point[point];
    if (!sector.contains(middle.detail.phi_bin)) return true;
    const EventIndex& index = grid.indices[event];
    const PartnerSearch partners(grid, cuts, index, middle);
    Prefilter prefilter(partners, cuts.triplet, index, middle, scratch.prefilter, scratch.pairs);
    const Outcome outcome = prefilter.run(cuts.selection.tops_needed(middle.at.z, middle.at.r));
    if (outcome != Outcome::found) return outcome == Outcome::none;

    PrefilteredTriplets triplets(grid, cuts, middle, scratch.triplets, scratch.pairs);
    if (!triplets.find(prefilter.pairs(), prefilter.max_inverse_length())) return false;
    funnel.add(event, prefilter.doublets(), triplets.triplets());
    collector.store(cuts.selection, point, triplets.chosen(), triplets);
    return true;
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
    for (;;) {
      const int first =
          once([&] { return Kokkos::atomic_fetch_add(&collector.status->next_middle, chunk); });
      if (first >= n) break;
      unsigned left = 0;
      DEKKO_ROLLED
      for (int i = first; i < min(first + chunk, n); ++i) {
        if (!search(middles[i], scratch, funnel)) left |= 1U << (i - first);
        sync_wave();
      }
      if (left != 0) list_crowded(middles + first, left);
    }
    funnel.flush();
  }

  DEKKO_INLINE void operator()(int /*wave*/) const {
    with_local<Scratch>([&](Scratch& scratch) DEKKO_INLINE_LAMBDA { drain_queue(scratch); });
  }
};

constexpr Occupancy prefilter_occupancy{tuning::prefilter_threads,
                                        sizeof(PrefilterKernel::Scratch) / sizeof(int)};

}  // namespace

void search_prefiltered(const ExecutionSpace& exec, const GridView& grid, const Cuts& cuts,
                        const Pools& pools, PhiSector sector, Span<int> crowded,
                        Span<Status> status) {
  const int waves = std::min(grid.points, resident_waves(exec, prefilter_occupancy));
  const int chunk = tuning::prefilter_chunk(grid.points, waves);
  launch_waves<prefilter_occupancy>(
      "dekko::seed::prefilter", exec, waves,
      PrefilterKernel{grid, cuts, {pools, status}, sector, crowded, chunk});
}

}  // namespace dekko::seeding
