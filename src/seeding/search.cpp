#include "seeding/search.hpp"

#include "core/launch.hpp"
#include "core/segmented_sort.hpp"
#include "seeding/triplets.hpp"

namespace dekko::seeding {
namespace {

using namespace core;

/// A middle is tried in on-chip memory, then in its wave's arena in main memory. One that outgrows
/// that too is deferred to a later launch of fewer waves with larger arenas.
/// More teams would leave each too few registers and too small an arena on chip.
constexpr int teams_per_unit = 4;
constexpr int on_chip_arena_words = 3040;
constexpr int first_arena_words = on_gpu ? 12288 : 65536;
constexpr int arena_growth = 8;
constexpr int max_arena_words = 1 << 30;
constexpr std::int64_t all_arenas_bytes = std::int64_t{256} << 20;

constexpr int middles_per_ticket = on_gpu ? 1 : 32;

struct SearchKernel {
  GridView grid;
  Cuts cuts;
  Pools pools;
  PhiSector sector;
  Status* status;
  Quad<int>* arenas;
  int arena_words;
  const int* retried;  ///< The middles to search; null for all of the grid's.
  int retried_count;
  int* deferred;

  /// A wave's part of one event's funnel.
  struct Tally {
    int event = 0;
    std::int64_t doublets = 0;
    std::int64_t triplets = 0;
  };

  DEKKO_INLINE void hand_in(const Tally& tally) const {
    if (tally.doublets == 0) return;
    EventCounts& counts = grid.counts[tally.event];
    once([&] {
      Kokkos::atomic_add(&counts.doublets, tally.doublets);
      Kokkos::atomic_add(&counts.triplets, tally.triplets);
    });
  }

  DEKKO_INLINE Outcome search(const Middle& middle, const EventIndex& index, Arena arena, int point,
                              Tally& tally) const {
    DoubletLists doublets;
    MiddleResult result;
    Outcome outcome = DoubletFinder(grid, cuts, index, middle, arena).find(doublets);
    if (outcome == Outcome::found) {
      outcome = TripletFinder(grid, cuts, middle, doublets).find(arena, result);
    }
    if (outcome == Outcome::found) {
      tally.doublets += result.doublets;
      tally.triplets += result.triplets;
      if (result.kept_count > 0) {
        if (cuts.selection.confirmation) {
          store_candidates(point, result);
        } else {
          store_seeds(point, result);
        }
      }
    }
    sync_wave();
    return outcome;
  }

  /// The first of n slots, or -1 if the pool is full.
  DEKKO_INLINE static int take_slots(std::int64_t& taken, std::int64_t n, int capacity) {
    const std::int64_t first = Kokkos::atomic_fetch_add(&taken, n);
    return first + n <= capacity ? static_cast<int>(first) : -1;
  }

  DEKKO_INLINE int take_seed_slots(int point, int n) const {
    if (n > sort_run_length) Kokkos::atomic_fetch_max(&status->most_seeds, n);
    return pools.first_seed[point] = take_slots(status->seed_slots, n, pools.seed_capacity);
  }

  DEKKO_INLINE void store_seeds(int point, const MiddleResult& result) const {
    const int n = min(result.kept_count, cuts.selection.seeds_per_middle);
    const int first = once([&] {
      if (n < result.kept_count)
        OfferHeap(result.kept, result.kept_count, result.kept_count).sort();
      pools.seed_count[point] = n;
      return take_seed_slots(point, n);
    });
    if (first < 0) return;
    for_each(n, [&](int i) {
      const Offer seed = result.kept[i];
      pools.seeds[first + i] = {seed.weight, seed.bottom, seed.top, point};
    });
  }

  DEKKO_INLINE void store_candidates(int point, const MiddleResult& result) const {
    const SelectionCuts& selection = cuts.selection;
    const int n = result.kept_count;
    const int first = once([&] {
      take_seed_slots(point, min(n, selection.seeds_per_middle));
      const int slot =
          take_slots(status->candidate_slots,
                     n + min(n, selection.high_capacity) + min(n, selection.list_capacity),
                     pools.candidate_capacity);
      pools.unconfirmed[Kokkos::atomic_fetch_add(&status->unconfirmed_middles, 1)] = {point, slot,
                                                                                      n};
      return slot;
    });
    if (first >= 0) for_each(n, [&](int i) { pools.candidates[first + i] = result.kept[i]; });
  }

  DEKKO_INLINE void take_middle(int point, Arena arena, Tally& tally) const {
    const Detail<float> detail = grid.detail(point);
    const int phi_bin = static_cast<int>(detail.phi_bin);
    if (phi_bin < sector.begin || phi_bin >= sector.end) return;
    const int event = grid.event_of_point[point];
    if (event != tally.event) {
      hand_in(tally);
      tally = {event};
    }
    const EventIndex& index = grid.indices[event];
    const Middle middle(grid.position(point), detail);
    if constexpr (on_gpu) {
      const Arena on_chip{on_chip_words<on_chip_arena_words>(), on_chip_arena_words};
      if (search(middle, index, on_chip, point, tally) != Outcome::arena_full) return;
    }
    if (search(middle, index, arena, point, tally) != Outcome::arena_full) return;
    once([&] { deferred[Kokkos::atomic_fetch_add(&status->deferred, 1)] = point; });
  }

  DEKKO_INLINE void operator()(int wave) const {
    const Arena arena{&arenas[std::int64_t{wave} * (arena_words / 4)].a, arena_words};
    const int first_entry = grid.edges[grid.first_middle_cell];
    const int* const middles = retried != nullptr ? retried : grid.entry_point + first_entry;
    const int n =
        retried != nullptr ? retried_count : grid.edges[grid.first_idle_cell] - first_entry;
    const int ticket = retried != nullptr ? 1 : middles_per_ticket;
    Tally tally;
    for (;;) {
      const int first =
          once([&] { return Kokkos::atomic_fetch_add(&status->next_middle, ticket); });
      if (first >= n) break;
      DEKKO_ROLLED
      for (int i = first; i < min(first + ticket, n); ++i) take_middle(middles[i], arena, tally);
    }
    hand_in(tally);
  }
};

void restart_queue(const ExecutionSpace& exec, Status* status, bool new_sector) {
  launch_items(
      "dekko::seed::restart_queue", exec, 1, KOKKOS_LAMBDA(int) {
        status->next_middle = 0;
        status->deferred = 0;
        if (new_sector) status->candidate_slots = 0;
      });
}

}  // namespace

Search::Search(Workspace& workspace, const Cuts& cuts)
    : workspace_(workspace),
      cuts_(cuts),
      arenas_(workspace, "dekko::seed::arenas"),
      deferred_(workspace, "dekko::seed::deferred") {}

int Search::waves_for(const ExecutionSpace& exec, int middles, int arena_words) const {
  const std::int64_t affordable =
      std::min(workspace_.limit() / 3, +all_arenas_bytes) / (std::int64_t{4} * arena_words);
  return static_cast<int>(
      std::clamp<std::int64_t>(std::min(middles, resident_waves(exec, teams_per_unit)), 1,
                               std::max<std::int64_t>(affordable, 1)));
}

void Search::reserve(const ExecutionSpace& exec, int points) {
  arenas_.reserve(
      exec, std::int64_t{waves_for(exec, points, first_arena_words)} * (first_arena_words / 4));
  deferred_.reserve(exec, std::int64_t{2} * points);
}

Status Search::run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                   PhiSector sector, Status* status) {
  if (sector.begin > 0) restart_queue(exec, status, true);
  SearchKernel kernel{grid,    cuts_, pools,           sector, status, nullptr, first_arena_words,
                      nullptr, 0,     deferred_.data()};
  for (int middles = grid.points;;) {
    const int waves = waves_for(exec, middles, kernel.arena_words);
    kernel.arenas = arenas_.reserve(exec, std::int64_t{waves} * (kernel.arena_words / 4));
    launch_waves<teams_per_unit>("dekko::seed::search", exec, waves, kernel);
    const Status result = read_back(exec, status);
    if (result.deferred == 0) return result;

    if (kernel.arena_words > max_arena_words / arena_growth) {
      throw MemoryLimitError(
          "has a middle point with more doublets or triplets than can be indexed");
    }
    kernel.arena_words *= arena_growth;
    kernel.retried = kernel.deferred;
    kernel.retried_count = middles = result.deferred;
    kernel.deferred = deferred_.data() + (kernel.deferred == deferred_.data() ? grid.points : 0);
    restart_queue(exec, status, false);
  }
}

}  // namespace dekko::seeding
