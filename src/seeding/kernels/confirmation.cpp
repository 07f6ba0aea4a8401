#include "seeding/kernels/confirmation.hpp"

#include <algorithm>

#include "kernel/team.hpp"
#include "seeding/kernels/selector.hpp"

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

/// The seeds of one round, by their points.
struct Claims {
  Span<int> first_claim;
  Span<Claim> claims;
  Atomics atomics;

  DEKKO_INLINE void post(int claim, int point, float weight, const MiddleOrder& middle) const {
    claims[claim] = {middle, weight, atomics.exchange(&first_claim[point], claim)};
  }
};

/// Follows the claims on the three points of one middle's candidates. Those often share a point,
/// so it remembers how far it has come in each list.
class ClaimSearch {
 public:
  DEKKO_INLINE ClaimSearch(const Claims& lists, const MiddleOrder& middle)
      : lists_(lists), middle_(middle) {}

  /// Bit k tells whether a seed of an earlier middle, heavier than `weight`, holds point k.
  DEKKO_INLINE int hold(const Kokkos::Array<int, 3>& points, float weight) {
    constexpr int together = tuning::claim_lists_at_once;
    DEKKO_UNROLLED
    for (int k = 0; k < 3; ++k) {
      const int head = lists_.first_claim[points[k]];
      const bool is_known = points[k] == points_[k];
      next_[k] = is_known ? next_[k] : head;
      heaviest_[k] = is_known ? heaviest_[k] : -float_infinity;
    }
    points_ = points;
    const auto open = [&](int k) { return heaviest_[k] > weight ? no_claim : next_[k]; };
    DEKKO_UNROLLED
    for (int first = 0; first < 3; first += together) {
      while (true) {
        int last = no_claim;
        for (int k = first; k < first + together; ++k) last = max(last, open(k));
        if (last == no_claim) break;
        DEKKO_UNROLLED
        for (int k = first; k < first + together; ++k) {
          const bool goes_on = open(k) != no_claim;
          const Claim claim = lists_.claims[goes_on ? next_[k] : last];
          const bool counts = goes_on & claim.middle.precedes(middle_);
          heaviest_[k] = max(counts ? claim.weight : -float_infinity, heaviest_[k]);
          next_[k] = goes_on ? claim.next : next_[k];
        }
      }
    }
    int held = 0;
    for (int k = 0; k < 3; ++k) held |= static_cast<int>(heaviest_[k] > weight) << k;
    return held;
  }

 private:
  const Claims& lists_;
  const MiddleOrder& middle_;
  Kokkos::Array<int, 3> points_{-1, -1, -1}, next_{};
  Kokkos::Array<float, 3> heaviest_{};  ///< Of the earlier middles' claims before `next_`.
};

/// A subwarp takes a middle, selects again if the claims on its candidates have changed, and posts
/// its seeds' claims for the next round.
struct Select : Selector {
  Round round;
  GridView grid;
  Claims earlier, posted;
  Span<int> stale_lists;  ///< Those of the round after, to be cleared.
  int first_middle;       ///< Those before it only post.
  int middles;
  int width, per_wave;
  Span<int> last_changed;  ///< For each point, the last round that has changed its claims.

  DEKKO_INLINE int waves() const { return ceil_div(middles, per_wave); }

  struct Changes {
    int bits = 0;

    DEKKO_INLINE void merge(const Changes& other) { bits |= other.bits; }
  };

  DEKKO_INLINE Changes check_claims(const Subwarp& subwarp, const UnconfirmedMiddle& m,
                                    const MiddleOrder& order) const {
    // A mark of this very round may or may not be seen; the next round sees it.
    const auto is_stale = [&](int point) { return last_changed[point] >= round.number - 1; };
    const bool all = round.is_first ? first_middle > 0 : is_stale(m.point);
    Changes changes;
    ClaimSearch claims(earlier, order);
    subwarp.for_each(0, m.candidates, [&](int k) {
      Candidate& candidate = pools.candidates[m.first_candidate + k];
      if (!(all | is_stale(candidate.bottom) | is_stale(candidate.top))) return;
      const int held = claims.hold({m.point, candidate.bottom, candidate.top}, candidate.weight);
      const int tag = (candidate.tag & ~all_held) | held * middle_held;
      if (tag == candidate.tag) return;
      changes.bits = 1;
      candidate.tag = tag;
    });
    return subwarp.merged(changes);
  }

  DEKKO_INLINE void operator()(int wave) const {
    if (!round.is_needed()) return;
    const Subwarp subwarp(width);
    const int number = for_each_worker() / subwarp.size(),
              subwarps = for_each_workers / subwarp.size();
    LocalWords<4 * own_slots*(for_each_workers / tuning::least_threads_per_middle)> memory;
    const Span<Candidate> own =
        subspan(span_cast<Candidate>(memory.span()), number * own_slots, own_slots);
    clear_lists(wave);
    DEKKO_ROLLED
    for (int i = wave * per_wave + number; i < min((wave + 1) * per_wave, middles); i += subwarps) {
      if (prefetches) prefetch_after(i);
      const UnconfirmedMiddle m = pools.unconfirmed[i];
      const MiddleOrder order = order_of(grid, m.point);
      const int first_seed = pools.first_seed[m.point];
      int seeds = pools.seed_count[m.point];
      if (i >= first_middle && (check_claims(subwarp, m, order).bits != 0 || round.is_first))
        seeds = subwarp.lead([&] { return select(m, pools.seeds + first_seed, seeds, own); });
      post_claims(subwarp, m.point, order, first_seed, seeds);
    }
  }

  DEKKO_INLINE void prefetch_after(int i) const {
    const int point = pools.unconfirmed[min(i + 8, middles - 1)].point;
    prefetch(grid.details + point);
    prefetch(grid.positions + point);
    prefetch(pools.first_seed + point);
    prefetch(pools.seed_count + point);
    const int next = pools.unconfirmed[min(i + 3, middles - 1)].point;
    prefetch(pools.seeds + pools.first_seed[next]);
    prefetch(earlier.first_claim + next);
    prefetch(posted.first_claim + next);
    prefetch(last_changed + next);
  }

  /// This wave's part of them.
  DEKKO_INLINE void clear_lists(int wave) const {
    const int part = ceil_div(grid.points, waves());
    for_each_independent(min(wave * part, grid.points), min((wave + 1) * part, grid.points),
                         [&](int point) { stale_lists[point] = no_claim; });
  }

  DEKKO_INLINE void post_claims(const Subwarp& subwarp, int middle, const MiddleOrder& order,
                                int first_seed, int seeds) const {
    subwarp.for_each(3 * first_seed, 3 * (first_seed + seeds), [&](int claim) {
      const auto point_of = [&](const Candidate& seed) {
        return claim % 3 == 0 ? seed.bottom : claim % 3 == 1 ? middle : seed.top;
      };
      const Candidate seed = pools.seeds[claim / 3];
      // The middle's seeds come best first, and its heaviest claim on a point covers the others.
      bool is_covered = false;
      DEKKO_ROLLED
      for (int i = first_seed; i < min(claim / 3, first_seed + tuning::ranked_seeds); ++i)
        is_covered |= point_of(pools.seeds[i]) == point_of(seed);
      if (!is_covered) posted.post(claim, point_of(seed), seed.weight, order);
    });
  }

  DEKKO_INLINE void note_change(const Candidate& seed) const {
    last_changed[seed.bottom] = last_changed[seed.top] = round.number;
  }

  /// Replaces the seeds of the round before, and returns the number of new ones.
  DEKKO_INLINE int select(const UnconfirmedMiddle& m, Span<Candidate> seeds, int before,
                          Span<Candidate> own) const {
    const auto [ranked, n] = choose(m, own);
    bool changed = false;
    for (int k = 0; k < n; ++k) {
      const Candidate candidate = ranked[k];
      if (k >= before || seeds[k].bottom != candidate.bottom || seeds[k].top != candidate.top) {
        if (k < before) note_change(seeds[k]);
        note_change(candidate);
        changed = true;
      }
    }
    if (!changed && n == before) return n;
    for (int k = n; k < before; ++k) note_change(seeds[k]);
    for (int k = 0; k < n; ++k)
      seeds[k] = {ranked[k].weight, ranked[k].bottom, ranked[k].top, m.point};
    last_changed[m.point] = round.number;
    pools.seed_count[m.point] = n;
    Kokkos::atomic_add(&round.status->confirmed_seeds, std::int64_t{n - before});
    Kokkos::atomic_fetch_max(&round.status->last_changed_round, round.number);
    return n;
  }
};

/// For a single thread, which needs no rounds.
struct SelectInTurn : Selector {
  GridView grid;
  Span<MiddleTurn> turns;
  Span<float> heaviest;  ///< Of the seeds that hold each point; NaN for none.
  int first_middle, middles;
  Span<Status> status;

  void operator()(int /*only*/) const {
    for (int i = 0; i < first_middle; ++i) hold_points(pools.unconfirmed[i].point);
    const int n = middles - first_middle;
    for (int i = 0; i < n; ++i) {
      const int point = pools.unconfirmed[first_middle + i].point;
      turns[i] = {order_of(grid, point), grid.event_of_point[point], first_middle + i};
    }
    std::sort(checked(turns, n), checked(turns, n) + n,
              [](const MiddleTurn& a, const MiddleTurn& b) {
                return a.event != b.event ? a.event < b.event : a.order.precedes(b.order);
              });
    for (int i = 0; i < n; ++i) {
      const auto after = [&](int turn) {
        return pools.unconfirmed + turns[min(i + turn, n - 1)].middle;
      };
      prefetch(after(6));
      prefetch_lines(pools.candidates + after(4)->first_candidate, 8);
      prefetch(pools.first_seed + after(4)->point);
      prefetch_for(*after(2));
      select(*after(0));
    }
  }

  void prefetch_for(const UnconfirmedMiddle& m) const {
    prefetch(pools.seeds + pools.first_seed[m.point]);
    prefetch(pools.seed_count + m.point);
    prefetch(heaviest + m.point);
    for (int k = 0; k < m.candidates; ++k) {
      prefetch(heaviest + pools.candidates[m.first_candidate + k].bottom);
      prefetch(heaviest + pools.candidates[m.first_candidate + k].top);
    }
  }

  void select(const UnconfirmedMiddle& m) const {
    for (int k = 0; k < m.candidates; ++k) {
      Candidate& candidate = pools.candidates[m.first_candidate + k];
      const auto if_held = [&](int point, Held bit) {
        return heaviest[point] > candidate.weight ? +bit : 0;
      };
      candidate.tag |= if_held(m.point, middle_held) | if_held(candidate.bottom, bottom_held) |
                       if_held(candidate.top, top_held);
    }
    LocalWords<4 * own_slots> own;
    const auto [ranked, n] = choose(m, span_cast<Candidate>(own.span()));
    const Span<Candidate> seeds = pools.seeds + pools.first_seed[m.point];
    for (int k = 0; k < n; ++k)
      seeds[k] = {ranked[k].weight, ranked[k].bottom, ranked[k].top, m.point};
    pools.seed_count[m.point] = n;
    status->confirmed_seeds += n;
    hold_points(m.point);
  }

  void hold_points(int middle) const {
    for (int k = 0; k < pools.seed_count[middle]; ++k) {
      const Candidate seed = pools.seeds[pools.first_seed[middle] + k];
      for (const int point : {seed.bottom, middle, seed.top})
        heaviest[point] = heaviest[point] > seed.weight ? heaviest[point] : seed.weight;
    }
  }
};

template <class Kernel>
void launch_alone(const ExecutionSpace& exec, const Kernel& select) {
  if constexpr (tuning::may_be_alone) launch_waves("dekko::seed::select", exec, 1, select);
}

bool is_alone(const ExecutionSpace& exec) {
  return tuning::may_be_alone && exec.concurrency() == 1;
}

}  // namespace

Confirmation::Confirmation(Workspace& workspace, const SelectionCuts& cuts)
    : cuts_(cuts),
      first_claim_(workspace, "dekko::seed::first_claim"),
      claims_(workspace, "dekko::seed::claims"),
      turns_(workspace, "dekko::seed::turns") {}

void Confirmation::reserve(const ExecutionSpace& exec, int points, std::int64_t seed_slots) {
  first_claim_.reserve(exec, std::int64_t{4} * points);
  if (is_alone(exec)) {
    turns_.reserve(exec, std::min<std::int64_t>(points, seed_slots));
  } else {
    claims_.reserve(exec, 2 * 3 * seed_slots);
  }
}

void Confirmation::clear(const ExecutionSpace& exec, int points) {
  fill("dekko::seed::clear_claims", exec, first_claim_.reserve(exec, std::int64_t{4} * points),
       4 * points, -1);
}

Status Confirmation::run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                         int first_middle, const Status& searched, Span<Status> status) {
  reserve(exec, grid.points, searched.seed_slots);
  const int middles = searched.unconfirmed_middles;
  if (middles == first_middle) return searched;
  if (is_alone(exec)) {
    // `clear` has left the bits of NaN.
    launch_alone(exec, SelectInTurn{{cuts_, pools},
                                    grid,
                                    turns_.span(),
                                    span_cast<float>(first_claim_.span()),
                                    first_middle,
                                    middles,
                                    status});
    return read_back(exec, status);
  }
  const int first_round = searched.last_changed_round + 1;
  const auto lists = [&](int i) {
    return subspan(first_claim_.span(), std::int64_t{i} * grid.points, grid.points);
  };
  const auto claims_of = [&](int round) {
    const std::int64_t n = 3 * searched.seed_slots;
    return Claims{lists((round + 3) % 3), subspan(claims_.span(), (round & 1) * n, n),
                  Atomics(exec)};
  };
  const int width =
      Subwarp::width_for(middles, exec.concurrency(), tuning::least_threads_per_middle);
  const auto launch = [&](Round round, int first_selecting) {
    const Select select{{cuts_, pools},
                        round,
                        grid,
                        claims_of(round.number - 1),
                        claims_of(round.number),
                        lists((round.number + 1) % 3),
                        first_selecting,
                        middles,
                        width,
                        tuning::confirmed_per_wave(width),
                        lists(3)};
    launch_waves("dekko::seed::select", exec, select.waves(), select);
  };
  if (first_middle > 0) launch({first_round - 1, true, status}, middles);
  for (int number = first_round;; ++number) {
    launch({number, number == first_round, status}, first_middle);
    if ((number + 1 - first_round) % tuning::rounds_at_once != 0) continue;
    const Status result = read_back(exec, status);
    if (result.last_changed_round < number) return result;
  }
}

}  // namespace dekko::seeding
