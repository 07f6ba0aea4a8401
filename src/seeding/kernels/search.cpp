#include "seeding/kernels/search.hpp"

#include "seeding/kernels/prefiltered_search.hpp"
#include "seeding/kernels/sorted_search.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;
using tuning::first_arena_words;

constexpr Occupancy sorted_occupancy{tuning::sorted_search_threads, tuning::triplet_words};
constexpr Occupancy doublet_occupancy{tuning::doublet_threads, tuning::doublet_words};

/// Arenas lie in main memory. On a GPU's chip they would crowd out the cache, and many would still
/// be too small. A middle that outgrows its arena is deferred to a later launch of fewer waves with
/// larger ones.
constexpr int arena_growth = 8;
constexpr int max_arena_words = 1 << 30;
constexpr std::int64_t all_arenas_bytes = std::int64_t{256} << 20;
constexpr std::int64_t pool_bytes = std::int64_t{160} << 20;

/// Searches all crowded middles, and returns the status.
template <Variant V>
Status search_in_halves(const ExecutionSpace& exec, const HalfKernel<V>& kernel,
                        const std::function<void()>& meanwhile) {
  const int triplet_waves = std::min(kernel.waves, resident_waves(exec, sorted_occupancy));
  const Span<Status> status = kernel.collector.status;
  while (true) {
    launch_waves<doublet_occupancy>("dekko::seed::doublets", exec, kernel.waves,
                                    DoubletKernel<V>{kernel});
    launch_waves<sorted_occupancy>("dekko::seed::triplets", exec, triplet_waves,
                                   TripletKernel<V>{kernel});
    const Status result = read_back(exec, status, meanwhile);
    if (result.next_crowded >= result.crowded && result.put_back == 0) return result;
    launch_waves("dekko::seed::empty_pool", exec, 1, EmptyPool<V>{kernel});
  }
}

/// The deferred middles become the crowded ones. A sector ends with none.
void restart_queues(const ExecutionSpace& exec, Span<Status> status, bool new_sector) {
  Kokkos::parallel_for(
      "dekko::seed::restart_queues", range_policy(exec, 1), KOKKOS_LAMBDA(int) {
        status->next_middle = status->next_crowded = 0;
        status->empty_doublet_pool();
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
      lists_(workspace, "dekko::seed::middle_lists"),
      pool_(workspace, "dekko::seed::doublet_pool"),
      put_back_(workspace, "dekko::seed::middles_put_back"),
      by_size_(workspace, "dekko::seed::middles_by_size") {}

int Search::waves_for(const ExecutionSpace& exec, Variant variant, int middles,
                      int arena_words) const {
  const std::int64_t affordable =
      std::min(workspace_.limit() / 3, +all_arenas_bytes) / (std::int64_t{4} * arena_words);
  return static_cast<int>(std::clamp<std::int64_t>(
      std::min(middles, resident_waves(exec, variant == Variant::strips ? sorted_occupancy
                                                                        : doublet_occupancy)),
      1, std::max<std::int64_t>(affordable, 1)));
}

std::int64_t Search::pool_words(int points) const {
  return std::min({std::int64_t{points} * tuning::pooled_words_per_point,
                   workspace_.limit() / 8 / 4, +pool_bytes / 4});
}

void Search::reserve(const ExecutionSpace& exec, int points) {
  arenas_.reserve(exec, std::int64_t{waves_for(exec, Variant::plain, points, first_arena_words)} *
                            (first_arena_words / 4));
  lists_.reserve(exec, std::int64_t{2} * points);
  if (!tuning::launches_halves || variant_of(cuts_) == Variant::strips) return;
  put_back_.reserve(exec, points);
  by_size_.reserve(exec, std::int64_t{tuning::size_classes} * points);
  pool_.reserve(exec, std::max<std::int64_t>(pool_words(points), first_arena_words));
}

void Search::start(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                   PhiSector sector, Span<Status> status) const {
  if (sector.begin > 0) restart_queues(exec, status, true);
  search_prefiltered(exec, grid, cuts_, pools, sector, subspan(lists_.span(), 0, grid.points),
                     status);
}

Status Search::finish(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                      Span<Status> status, const std::function<void()>& meanwhile) {
  const Span<int> lists = lists_.span();
  SortedSearch kernel{grid,
                      cuts_,
                      {pools, status, kernel::Atomics(exec)},
                      nullptr,
                      first_arena_words,
                      0,
                      subspan(lists, 0, grid.points),
                      subspan(lists, grid.points, grid.points)};
  Variant variant = variant_of(cuts_);
  for (int middles = grid.points;;) {
    kernel.waves = waves_for(exec, variant, middles, kernel.arena_words);
    kernel.arenas = arenas_.reserve(exec, std::int64_t{kernel.waves} * (kernel.arena_words / 4));
    Status result;
    with_variant(variant, [&](auto constant) {
      constexpr Variant own = decltype(constant)::value;
      if constexpr (tuning::launches_halves && own != Variant::strips) {
        // Any middle that fits an arena fits an empty pool, and most of those in progress do.
        const auto words =
            static_cast<int>(std::max<std::int64_t>(pool_words(grid.points), kernel.arena_words));
        kernel.waves = std::min(kernel.waves, 16 * (words / kernel.arena_words));
        result = search_in_halves<own>(
            exec, {{kernel}, pool_.reserve(exec, words), words, put_back_.span(), by_size_.span()},
            meanwhile);
      } else {
        launch_waves<sorted_occupancy>("dekko::seed::search", exec, kernel.waves,
                                       SortedKernel<own>{{kernel}});
        result = read_back(exec, status, meanwhile);
      }
    });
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
