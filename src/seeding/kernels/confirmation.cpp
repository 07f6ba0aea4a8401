#include "seeding/kernels/confirmation.hpp"

#include "kernel/team.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

constexpr int no_claim = -1;

DEKKO_INLINE MiddleOrder order_of(const GridView& grid, int middle) {
  const Detail<float> detail = grid.detail(middle);
  return {static_cast<std::int64_t>(detail.phi_bin) << 32 |
              grid.z_bins[static_cast<int>(detail.z_bin)].loop_position,
          std::int64_t{to_ordered(grid.position(middle).r)} << 32 | middle};
}

/// Rounds are queued ahead of the host's knowledge, so those after the last do nothing.
struct Round {
  int number;
  bool is_first;
  Span<Status> status;

  DEKKO_INLINE bool is_needed() const {
    return is_first || ThreadGroup::peek(&status->last_changed_round) >= number - 1;
  }
};

/// Also clears the lists of the next round.
struct PostClaims {
  Round round;
  GridView grid;
  Pools pools;
  int middles;
  Span<int> first_claim, next_first_claim;
  Span<Claim> claims;

  DEKKO_INLINE void operator()(int i) const {
    if (!round.is_needed()) return;
    next_first_claim[i] = no_claim;
    if (i >= middles) return;
    const int middle = pools.unconfirmed[i].point;
    const int first = pools.first_seed[middle];
    for (int slot = first; slot < first + pools.seed_count[middle]; ++slot) {
      const Candidate seed = pools.seeds[slot];
      const auto post = [&](int claim, int point) {
        claims[claim] = {order_of(grid, middle), seed.weight,
                         Kokkos::atomic_exchange(&first_claim[point], claim)};
      };
      post(3 * slot, seed.bottom);
      post(3 * slot + 1, middle);
      post(3 * slot + 2, seed.top);
    }
  }
};

/// The seeds of the round before, by their points.
struct Claims {
  Span<const int> first_claim;
  Span<const Claim> claims;

  /// Whether a seed of an earlier middle, heavier than `weight`, holds `point`.
  DEKKO_INLINE bool hold(int point, float weight, const MiddleOrder& middle) const {
    for (int i = first_claim[point]; i != no_claim; i = claims[i].next) {
      if ((claims[i].weight > weight) & claims[i].middle.precedes(middle)) return true;
    }
    return false;
  }
};

/// Added to a candidate's Grade: which of its points are held.
enum Held : int {
  middle_held = 4,
  bottom_held = 8,
  top_held = 16,
  all_held = middle_held | bottom_held | top_held,
};

/// A subwarp takes a middle, and selects again if the claims on its candidates have changed.
struct Select {
  static constexpr int width = tuning::threads_per_middle;
  static constexpr int per_wave = tuning::confirmed_per_wave;

  Round round;
  GridView grid;
  Claims earlier;
  SelectionCuts cuts;
  Pools pools;
  int first_middle, end_middle;
  Span<int> last_changed;  ///< For each point, the last round that has changed its claims.

  struct Changes {
    int bits = 0;

    DEKKO_INLINE void merge(const Changes& other) { bits |= other.bits; }
  };

  DEKKO_INLINE Changes check_claims(const Subwarp& subwarp, const UnconfirmedMiddle& m) const {
    const auto is_stale = [&](int point) {
      return ThreadGroup::peek(&last_changed[point]) >= round.number - 1;
    };
    const bool all = round.is_first ? first_middle > 0 : is_stale(m.point);
    Changes changes;
    subwarp.for_each(0, m.candidates, [&](int k) {
      Candidate& candidate = pools.candidates[m.first_candidate + k];
      if (!(all | is_stale(candidate.bottom) | is_stale(candidate.top))) return;
      const MiddleOrder order = order_of(grid, m.point);
      const auto held = [&](int point, Held flag) {
        return earlier.hold(point, candidate.weight, order) ? flag : 0;
      };
      const int tag = (candidate.tag & ~all_held) | held(m.point, middle_held) |
                      held(candidate.bottom, bottom_held) | held(candidate.top, top_held);
      changes.bits |= tag ^ candidate.tag;
      candidate.tag = tag;
    });
    return subwarp.merged(changes);
  }

  /// Fills both lists from the candidates, bottom by bottom.
  DEKKO_INLINE void fill_heaps(const UnconfirmedMiddle& m, CandidateHeap& high,
                               CandidateHeap& low) const {
    Span<const Candidate> candidate = pools.candidates + m.first_candidate;
    for (const Span<const Candidate> end = candidate + m.candidates; candidate != end;) {
      const int bottom = candidate->bottom;
      const bool skipped = (candidate->tag & only_while_high_is_empty) != 0 && high.size() > 0;
      const Candidate* best_low = nullptr;
      for (; candidate != end && candidate->bottom == bottom; ++candidate) {
        if (skipped || (candidate->tag & all_held) == all_held) continue;
        if ((candidate->tag & high_grade) != 0) {
          high.push(*candidate);
        } else if (best_low == nullptr || candidate->weight > best_low->weight) {
          best_low = &*candidate;
        }
      }
      if (best_low != nullptr) low.push(*best_low);
    }
  }

  /// Whether the veto holds once this middle's own `seeds`, best first, are counted too.
  DEKKO_INLINE static bool vetoed(const Candidate& candidate, Span<const Candidate> seeds, int n) {
    int held = candidate.tag;
    for (int i = 0; i < n && candidate.weight < seeds[i].weight; ++i) {
      held |= middle_held | (seeds[i].bottom == candidate.bottom ? bottom_held : 0) |
              (seeds[i].top == candidate.top ? top_held : 0);
    }
    return (held & all_held) == all_held;
  }

  DEKKO_INLINE void operator()(int wave) const {
    if (!round.is_needed()) return;
    const int first = first_middle + wave * per_wave;
    const Subwarp subwarp(width);
    DEKKO_ROLLED
    for (int i = first + for_each_worker() / width; i < min(first + per_wave, end_middle);
         i += for_each_workers / width) {
      const UnconfirmedMiddle m = pools.unconfirmed[i];
      const bool changed = check_claims(subwarp, m).bits != 0;
      if ((changed || round.is_first) && subwarp.leads()) select(m);
    }
  }

  DEKKO_INLINE void note_change(const Candidate& seed) const {
    last_changed[seed.bottom] = last_changed[seed.top] = round.number;
  }

  DEKKO_INLINE void select(const UnconfirmedMiddle& m) const {
    const Span<Candidate> high_slots = pools.candidates + m.first_candidate + m.candidates;
    const Span<Candidate> low_slots = high_slots + min(m.candidates, cuts.high_capacity);
    CandidateHeap high(high_slots, cuts.high_capacity);
    CandidateHeap low(low_slots, cuts.list_capacity);
    fill_heaps(m, high, low);

    const Span<const Candidate> ranked = high.size() > 0 ? high_slots : low_slots;
    const int ranked_count = high.size() > 0 ? high.sort() : low.sort();
    const Span<Candidate> seeds = pools.seeds + pools.first_seed[m.point];
    const int before = pools.seed_count[m.point];
    bool changed = false;
    int n = 0;
    for (int k = 0; k < ranked_count && n < cuts.seeds_per_middle; ++k) {
      const Candidate candidate = ranked[k];
      if (vetoed(candidate, seeds, n)) continue;
      if (n >= before || seeds[n].bottom != candidate.bottom || seeds[n].top != candidate.top) {
        if (n < before) note_change(seeds[n]);
        note_change(candidate);
        changed = true;
      }
      seeds[n++] = {candidate.weight, candidate.bottom, candidate.top, m.point};
    }
    if (!changed && n == before) return;
    for (int k = n; k < before; ++k) note_change(seeds[k]);
    last_changed[m.point] = round.number;
    pools.seed_count[m.point] = n;
    Kokkos::atomic_add(&round.status->confirmed_seeds, std::int64_t{n - before});
    Kokkos::atomic_fetch_max(&round.status->last_changed_round, round.number);
  }
};

}  // namespace

Confirmation::Confirmation(Workspace& workspace, const SelectionCuts& cuts)
    : cuts_(cuts),
      first_claim_(workspace, "dekko::seed::first_claim"),
      claims_(workspace, "dekko::seed::claims") {}

void Confirmation::reserve(const ExecutionSpace& exec, int points, std::int64_t seed_slots) {
  first_claim_.reserve(exec, std::int64_t{3} * points);
  claims_.reserve(exec, 3 * seed_slots);
}

Status Confirmation::run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                         int first_middle, const Status& searched, Span<Status> status) {
  reserve(exec, grid.points, searched.seed_slots);
  const int middles = searched.unconfirmed_middles;
  if (middles == first_middle) return searched;
  const int first_round = searched.last_changed_round + 1;
  const auto lists = [&](int round) {
    return subspan(first_claim_.span(), round % 2 * grid.points, grid.points);
  };
  const Span<int> last_changed = subspan(first_claim_.span(), 2 * grid.points, grid.points);
  fill("dekko::seed::clear_claims", exec, first_claim_.span(), 3 * grid.points, -1);
  for (int number = first_round;; ++number) {
    const Round round{number, number == first_round, status};
    Kokkos::parallel_for(
        "dekko::seed::post_claims", range_policy(exec, grid.points),
        PostClaims{round, grid, pools, middles, lists(number), lists(number + 1), claims_.span()});
    launch_waves("dekko::seed::select", exec, ceil_div(middles - first_middle, +Select::per_wave),
                 Select{round,
                        grid,
                        {lists(number), claims_.span()},
                        cuts_,
                        pools,
                        first_middle,
                        middles,
                        last_changed});
    if ((number + 1 - first_round) % tuning::rounds_at_once != 0) continue;
    const Status result = read_back(exec, status);
    if (result.last_changed_round < number) return result;
  }
}

}  // namespace dekko::seeding
