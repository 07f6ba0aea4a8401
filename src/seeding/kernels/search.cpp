#include "seeding/kernels/search.hpp"

#include "kernel/launch.hpp"
#include "kernel/scratch.hpp"
#include "seeding/kernels/collector.hpp"
#include "seeding/kernels/prefiltered_search.hpp"
#include "seeding/kernels/triplets.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;
using tuning::first_arena_words;

constexpr Occupancy sorted_occupancy{tuning::sorted_search_threads, Runs::words};
/// Arenas lie in main memory. On a GPU's chip they would crowd out the cache, and many would still
/// be too small. A middle that outgrows its arena is deferred to a later launch of fewer waves with
/// larger ones.
constexpr int arena_growth = 8;
constexpr int max_arena_words = 1 << 30;
constexpr std::int64_t all_arenas_bytes = std::int64_t{256} << 20;

struct SortedKernel {
  GridView grid;
  Cuts cuts;
  Collector collector;
  Span<Quad<int>> arenas;
  int arena_words;
  int waves;
  Span<int> middles;  ///< As many as the status counts as crowded.
  Span<int> deferred;

  /// False if the arena is too small.
  DEKKO_INLINE bool search(int point, Span<int> memory, FunnelCounter& funnel) const {
    const SelectionCuts& selection = cuts.selection;
    const Middle middle(grid.position(point), grid.detail(point));
    const int event = grid.event_of_point[point];
    const PartnerSearch partners(grid, cuts, grid.indices[event], middle);
    const Runs runs = partners.find_runs(on_chip_or<Runs::words>(memory));
    const Arena arena{memory + Runs::words, arena_words - Runs::words};
    DoubletLists doublets;
    MiddleResult result;
    Outcome outcome = DoubletFinder(partners, arena)
                          .find(runs, selection.tops_needed(middle.at.z, middle.at.r), doublets);
    if (outcome == Outcome::found) {
      outcome = TripletFinder(grid, cuts, middle, doublets).find(arena, result);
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

int Search::waves_for(const ExecutionSpace& exec, int middles, int arena_words) const {
  const std::int64_t affordable =
      std::min(workspace_.limit() / 3, +all_arenas_bytes) / (std::int64_t{4} * arena_words);
  return static_cast<int>(
      std::clamp<std::int64_t>(std::min(middles, resident_waves(exec, sorted_occupancy)), 1,
                               std::max<std::int64_t>(affordable, 1)));
}

void Search::reserve(const ExecutionSpace& exec, int points) {
  arenas_.reserve(
      exec, std::int64_t{waves_for(exec, points, first_arena_words)} * (first_arena_words / 4));
  lists_.reserve(exec, std::int64_t{2} * points);
}

Status Search::run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                   PhiSector sector, Span<Status> status) {
  if (sector.begin > 0) restart_queues(exec, status, true);
  const Span<int> lists = lists_.span();
  SortedKernel kernel{grid,
                      cuts_,
                      {pools, status},
                      nullptr,
                      first_arena_words,
                      0,
                      subspan(lists, 0, grid.points),
                      subspan(lists, grid.points, grid.points)};
  search_prefiltered(exec, grid, cuts_, pools, sector, kernel.middles, status);
  for (int middles = grid.points;;) {
    kernel.waves = waves_for(exec, middles, kernel.arena_words);
    kernel.arenas = arenas_.reserve(exec, std::int64_t{kernel.waves} * (kernel.arena_words / 4));
    launch_waves<sorted_occupancy>("dekko::seed::search", exec, kernel.waves, kernel);
    const Status result = read_back(exec, status);
    if (result.deferred == 0) return result;

    if (kernel.arena_words > max_arena_words / arena_growth) {
      throw MemoryLimitError(
          "has a middle point with more doublets or triplets than can be indexed");
    }
    kernel.arena_words *= arena_growth;
    middles = result.deferred;
    std::swap(kernel.middles, kernel.deferred);
    restart_queues(exec, status, false);
  }
}

}  // namespace dekko::seeding
