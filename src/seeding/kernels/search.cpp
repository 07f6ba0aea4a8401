#include "seeding/kernels/search.hpp"

#include "kernel/launch.hpp"
#include "kernel/scratch.hpp"
#include "seeding/kernels/collector.hpp"
#include "seeding/kernels/prefiltered_search.hpp"
#include "seeding/kernels/strip_triplets.hpp"
#include "seeding/kernels/triplets.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;
using tuning::first_arena_words;

constexpr Occupancy sorted_occupancy(Variant variant) {
  return {tuning::sorted_search_threads(variant == Variant::plain), Runs::words};
}

/// Arenas lie in main memory. On a GPU's chip they would crowd out the cache, and many would still
/// be too small. A middle that outgrows its arena is deferred to a later launch of fewer waves with
/// larger ones.
constexpr int arena_growth = 8;
constexpr int max_arena_words = 1 << 30;
constexpr std::int64_t all_arenas_bytes = std::int64_t{256} << 20;

struct SortedSearch {
  GridView grid;
  Cuts cuts;
  Collector collector;
  Span<Quad<int>> arenas;
  int arena_words;
  int waves;
  Span<int> middles;  ///< As many as the status counts as crowded.
  Span<int> deferred;
};

template <Variant V>
struct SortedKernel : SortedSearch {
  /// False if the arena is too small, or if the middle needs the general search.
  DEKKO_INLINE bool search(int point, Span<int> memory, FunnelCounter& funnel) const {
    const SelectionCuts& selection = cuts.selection;
    const Middle middle(grid.position(point), grid.detail(point));
    const int event = grid.event_of_point[point];
    const Time<float> time = grid.time_of<V>(point);
    const PartnerSearch<V> partners(grid, cuts, grid.indices[event], middle, time);
    const Runs runs = partners.find_runs(on_chip_or<Runs::words>(memory));
    const Arena arena{memory + Runs::words, arena_words - Runs::words};
    DoubletLists doublets;
    MiddleResult result;
    Outcome outcome = DoubletFinder<V>(partners, arena)
                          .find(runs, selection.tops_needed(middle.at.z, middle.at.r), doublets);
    if (outcome == Outcome::found) {
      if constexpr (V == Variant::strips) {
        const StripMiddle with_strips(middle, grid.strips(point));
        outcome = StripTripletFinder(grid, cuts, with_strips, time, doublets).find(arena, result);
      } else {
        outcome = TripletFinder<V>(grid, cuts, middle, time, doublets).find(arena, result);
      }
    }
    if (outcome == Outcome::found) {
      funnel.add(event, doublets.n_bottoms + doublets.n_tops, result.triplets);
      int n = result.kept_count;
      if (!selection.confirmation && n > selection.seeds_per_middle) {
        once([&] { CandidateHeap(result.kept, n, n).sort(); });
        n = selection.seeds_per_middle;
      }
      collector.store(selection, point, n, [&](int i) { return result.kept[i]; });
    }
    sync_wave();
    return outcome != Outcome::crowded;
  }

  DEKKO_INLINE void operator()(int wave) const {
    const Span<int> memory =
        span_cast<int>(subspan(arenas, std::int64_t{wave} * (arena_words / 4), arena_words / 4));
    Status& status = *collector.status;
    const int n = status.crowded;
    if (wave >= n) return;
    const int chunk = tuning::sorted_search_chunk(n, waves);
    FunnelCounter funnel(grid.counts);
    for_each_queued(&status.next_crowded, n, chunk, [&](int i) {
      const int point = middles[i];
      if (search(point, memory, funnel)) return;
      once([&] { deferred[Kokkos::atomic_fetch_add(&status.deferred, 1)] = point; });
    });
    funnel.flush();
  }
};

/// The deferred middles become the crowded ones. A sector ends with none.
void restart_queues(const ExecutionSpace& exec, Span<Status> status, bool new_sector) {
  Kokkos::parallel_for(
      "dekko::seed::restart_queues", range_policy(exec, 1), KOKKOS_LAMBDA(int) {
        status->next_middle = status->next_crowded = 0;
        status->crowded = status->deferred;
        status->deferred = 0;
        if (new_sector) status->candidate_slots = 0;
      });
}

}  // namespace

Search::Search(Workspace& workspace, const Cuts& cuts)
    : workspace_(workspace),
      cuts_(cuts),
      arenas_(workspace, "dekko::seed::arenas"),
      lists_(workspace, "dekko::seed::middle_lists") {}

int Search::waves_for(const ExecutionSpace& exec, Variant variant, int middles,
                      int arena_words) const {
  const std::int64_t affordable =
      std::min(workspace_.limit() / 3, +all_arenas_bytes) / (std::int64_t{4} * arena_words);
  return static_cast<int>(
      std::clamp<std::int64_t>(std::min(middles, resident_waves(exec, sorted_occupancy(variant))),
                               1, std::max<std::int64_t>(affordable, 1)));
}

void Search::reserve(const ExecutionSpace& exec, int points) {
  arenas_.reserve(exec, std::int64_t{waves_for(exec, Variant::plain, points, first_arena_words)} *
                            (first_arena_words / 4));
  lists_.reserve(exec, std::int64_t{2} * points);
}

Status Search::run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                   PhiSector sector, Span<Status> status) {
  if (sector.begin > 0) restart_queues(exec, status, true);
  const Span<int> lists = lists_.span();
  SortedSearch kernel{grid,
                      cuts_,
                      {pools, status},
                      nullptr,
                      first_arena_words,
                      0,
                      subspan(lists, 0, grid.points),
                      subspan(lists, grid.points, grid.points)};
  search_prefiltered(exec, grid, cuts_, pools, sector, kernel.middles, status);
  Variant variant = variant_of(cuts_);
  for (int middles = grid.points;;) {
    kernel.waves = waves_for(exec, variant, middles, kernel.arena_words);
    kernel.arenas = arenas_.reserve(exec, std::int64_t{kernel.waves} * (kernel.arena_words / 4));
    with_variant(variant, [&](auto constant) {
      constexpr Variant own = decltype(constant)::value;
      launch_waves<sorted_occupancy(own)>("dekko::seed::search", exec, kernel.waves,
                                          SortedKernel<own>{kernel});
    });
    const Status result = read_back(exec, status);
    if (result.deferred == 0) return result;

    if (kernel.arena_words > max_arena_words / arena_growth) {
      throw MemoryLimitError(
          "has a middle point with more doublets or triplets than can be indexed");
    }
    // A middle that was deferred for a large bucket needs no more memory.
    if (variant != Variant::plain || !tuning::defers_large_buckets)
      kernel.arena_words *= arena_growth;
    if (variant == Variant::plain) variant = Variant::general;
    middles = result.deferred;
    std::swap(kernel.middles, kernel.deferred);
    restart_queues(exec, status, false);
  }
}

}  // namespace dekko::seeding
