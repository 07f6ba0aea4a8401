/// Scalar code: chooses a middle's seeds among its candidates for confirmation, once it is known
/// which of their points earlier middles hold.
#pragma once

#include "seeding/kernels/search.hpp"

namespace dekko::seeding {

/// Added to a candidate's Grade: which of its points are held.
enum Held : int {
  middle_held = 4,
  bottom_held = 8,
  top_held = 16,
  all_held = middle_held | bottom_held | top_held,
};

struct Selector {
  /// Heaps that fit lie in the caller's own memory.
  static constexpr int own_slots = 32;

  SelectionCuts cuts;
  Pools pools;

  /// Best first.
  struct Chosen {
    Span<const Candidate> seeds;
    int n;
  };

  DEKKO_INLINE Chosen choose(const UnconfirmedMiddle& m, Span<Candidate> own) const {
    const int high_room = core::min(m.candidates, cuts.high_capacity);
    const bool fits = high_room + core::min(m.candidates, cuts.list_capacity) <= own_slots;
    const Span<Candidate> high_slots =
        fits ? own : pools.candidates + m.first_candidate + m.candidates;
    const Span<Candidate> low_slots = high_slots + high_room;
    CandidateHeap high(high_slots, cuts.high_capacity);
    CandidateHeap low(low_slots, cuts.list_capacity);
    fill_heaps(m, high, low);

    const Span<Candidate> ranked = high.size() > 0 ? high_slots : low_slots;
    const int ranked_count = high.size() > 0 ? high.sort() : low.sort();
    int n = 0;
    for (int k = 0; k < ranked_count && n < cuts.seeds_per_middle; ++k) {
      const Candidate candidate = ranked[k];
      if (!vetoed(candidate, ranked, n)) ranked[n++] = candidate;
    }
    return {ranked, n};
  }

  /// Fills both lists from the candidates, bottom by bottom.
  DEKKO_INLINE void fill_heaps(const UnconfirmedMiddle& m, CandidateHeap& high,
                               CandidateHeap& low) const {
    const Span<const Candidate> candidates = pools.candidates + m.first_candidate;
    Candidate next = candidates[0], best_low{};
    bool opens_bottom = true, skipped = false, has_low = false;
    for (int k = 1; k <= m.candidates; ++k) {
      const Candidate candidate = next;
      next = candidates[core::min(k, m.candidates - 1)];
      if (opens_bottom)
        skipped = (candidate.tag & only_while_high_is_empty) != 0 && high.size() > 0;
      if (!skipped && (candidate.tag & all_held) != all_held) {
        if ((candidate.tag & high_grade) != 0) {
          high.push(candidate);
        } else if (!has_low || candidate.weight > best_low.weight) {
          best_low = candidate;
          has_low = true;
        }
      }
      opens_bottom = k == m.candidates || next.bottom != candidate.bottom;
      if (!opens_bottom || !has_low) continue;
      // The low list serves only if the high one stays empty.
      if (high.size() == 0) low.push(best_low);
      has_low = false;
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
};

}  // namespace dekko::seeding
