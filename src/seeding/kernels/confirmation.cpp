#include "seeding/kernels/confirmation.hpp"

#include "kernel/launch.hpp"

namespace dekko::seeding {
namespace {

using namespace kernel;

constexpr int no_claim = -1;

struct PostClaims {
  Pools pools;
  Span<int> first_claim;
  Span<Claim> claims;

  DEKKO_INLINE void operator()(int i) const {
    const int middle = pools.unconfirmed[i].point;
    const int first = pools.first_seed[middle];
    for (int slot = first; slot < first + pools.seed_count[middle]; ++slot) {
      const Candidate seed = pools.seeds[slot];
      const auto post = [&](int claim, int point) {
        claims[claim] = {seed.weight, middle, Kokkos::atomic_exchange(&first_claim[point], claim)};
      };
      post(3 * slot, seed.bottom);
      post(3 * slot + 1, middle);
      post(3 * slot + 2, seed.top);
    }
  }
};

/// The seeds of the round before, by their points.
struct Claims {
  GridView grid;
  Span<const int> first_claim;
  Span<const Claim> claims;

  /// Middle order: phi bin, place of the z bin in the looping list, radius, row.
  DEKKO_INLINE bool precedes(int a, int b) const {
    if (a == b) return false;
    const Detail<float> first = grid.detail(a);
    const Detail<float> second = grid.detail(b);
    if (first.phi_bin != second.phi_bin) return first.phi_bin < second.phi_bin;
    if (first.z_bin != second.z_bin) {
      return grid.z_bins[static_cast<int>(first.z_bin)].loop_position <
             grid.z_bins[static_cast<int>(second.z_bin)].loop_position;
    }
    const float r_a = grid.position(a).r;
    const float r_b = grid.position(b).r;
    return r_a != r_b ? r_a < r_b : a < b;
  }

  /// The weight of the heaviest seed of an earlier middle that holds this one.
  DEKKO_INLINE float quality(int middle) const {
    float best = -float_infinity;
    for (int i = first_claim[middle]; i != no_claim; i = claims[i].next) {
      if (claims[i].weight > best && precedes(claims[i].middle, middle)) best = claims[i].weight;
    }
    return best;
  }

  /// Whether a seed of an earlier middle, heavier than `weight`, holds `point`.
  DEKKO_INLINE bool hold(int point, float weight, int middle) const {
    for (int i = first_claim[point]; i != no_claim; i = claims[i].next) {
      if (claims[i].weight > weight && precedes(claims[i].middle, middle)) return true;
    }
    return false;
  }
};

/// Added to a candidate's Grade: which of its points are held, up to the first that is not.
enum Held : int {
  middle_held = 4,
  bottom_held = 8,
  top_held = 16,
  all_held = middle_held | bottom_held | top_held,
};

/// Several threads may share a middle.
struct CheckClaims {
  /// A middle takes three candidate slots or more, so the threads can be counted in an int.
  static constexpr int threads_per_middle = tuning::threads_per_middle;

  Claims earlier;
  Pools pools;
  int first_middle;

  DEKKO_INLINE void operator()(int i) const {
    const UnconfirmedMiddle m = pools.unconfirmed[first_middle + i / threads_per_middle];
    const float quality = earlier.quality(m.point);
    for (int k = i % threads_per_middle; k < m.candidates; k += threads_per_middle) {
      Candidate& candidate = pools.candidates[m.first_candidate + k];
      int held = candidate.weight < quality ? middle_held : 0;
      if (held != 0 && earlier.hold(candidate.bottom, candidate.weight, m.point)) {
        held |=
            bottom_held | (earlier.hold(candidate.top, candidate.weight, m.point) ? top_held : 0);
      }
      candidate.tag = (candidate.tag & ~all_held) | held;
    }
  }
};

struct Select {
  Claims earlier;
  SelectionCuts cuts;
  Pools pools;
  int first_middle;
  int round;
  Span<Status> status;
  int spacing;  ///< Threads from one middle to the next.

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
  DEKKO_INLINE bool vetoed(const Candidate& candidate, int middle, Span<const Candidate> seeds,
                           int n) const {
    int held = candidate.tag;
    for (int i = 0; i < n && candidate.weight < seeds[i].weight; ++i) {
      held |= middle_held | (seeds[i].bottom == candidate.bottom ? bottom_held : 0) |
              (seeds[i].top == candidate.top ? top_held : 0);
    }
    if (held == candidate.tag) return false;  // As checked already.
    return ((held & bottom_held) != 0 ||
            earlier.hold(candidate.bottom, candidate.weight, middle)) &&
           ((held & top_held) != 0 || earlier.hold(candidate.top, candidate.weight, middle));
  }

  DEKKO_INLINE void operator()(int i) const {
    if (i % spacing != 0) return;
    const UnconfirmedMiddle m = pools.unconfirmed[first_middle + i / spacing];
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
      if (vetoed(candidate, m.point, seeds, n)) continue;
      changed |=
          n >= before || seeds[n].bottom != candidate.bottom || seeds[n].top != candidate.top;
      seeds[n++] = {candidate.weight, candidate.bottom, candidate.top, m.point};
    }
    if (!changed && n == before) return;
    pools.seed_count[m.point] = n;
    Kokkos::atomic_add(&status->confirmed_seeds, std::int64_t{n - before});
    Kokkos::atomic_fetch_max(&status->last_changed_round, round);
  }
};

}  // namespace

Confirmation::Confirmation(Workspace& workspace, const SelectionCuts& cuts)
    : cuts_(cuts),
      first_claim_(workspace, "dekko::seed::first_claim"),
      claims_(workspace, "dekko::seed::claims") {}

void Confirmation::reserve(const ExecutionSpace& exec, int points, std::int64_t seed_slots) {
  first_claim_.reserve(exec, points);
  claims_.reserve(exec, 3 * seed_slots);
}

Status Confirmation::run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                         int first_middle, const Status& searched, Span<Status> status) {
  reserve(exec, grid.points, searched.seed_slots);
  const int middles = searched.unconfirmed_middles;
  Status result = searched;
  for (int round = searched.last_changed_round + 1; middles > first_middle; ++round) {
    fill("dekko::seed::clear_claims", exec, first_claim_.span(), grid.points, +no_claim);
    Kokkos::parallel_for("dekko::seed::post_claims", range_policy(exec, middles),
                         PostClaims{pools, first_claim_.span(), claims_.span()});
    const Claims earlier{grid, first_claim_.span(), claims_.span()};
    Kokkos::parallel_for(
        "dekko::seed::check_claims",
        range_policy(exec, (middles - first_middle) * CheckClaims::threads_per_middle),
        CheckClaims{earlier, pools, first_middle});
    const int spacing = tuning::selection_spacing(middles - first_middle, exec.concurrency());
    Kokkos::parallel_for("dekko::seed::select",
                         range_policy(exec, (middles - first_middle) * spacing),
                         Select{earlier, cuts_, pools, first_middle, round, status, spacing});
    result = read_back(exec, status);
    if (result.last_changed_round < round) break;
  }
  return result;
}

}  // namespace dekko::seeding
