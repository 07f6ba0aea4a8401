#pragma once

#include <climits>
#include <cstdint>

#include "kernel/team.hpp"
#include "seeding/kernels/tuning.hpp"

namespace dekko::seeding {

/// All that the host needs to learn from the kernels, so that one copy fetches it.
struct Status {
  /// Slots asked for in the two pools. They count on beyond the capacity, and so give the need.
  std::int64_t seed_slots = 0;
  std::int64_t candidate_slots = 0;
  std::int64_t confirmed_seeds = 0;
  /// Middles that have asked for room between the halves of the sorted search, and their words.
  kernel::CountPair pooled = 0;
  int first_bad_offset = INT_MAX;
  int first_bad_row = INT_MAX;
  int crowded = 0;              ///< Middles for the next launch of the sorted search.
  int deferred = 0;             ///< Middles whose lists outgrew their wave's arena.
  int unconfirmed_middles = 0;  ///< Middles that have candidates for confirmation.
  int last_changed_round = 0;   ///< Of confirmation.
  int most_seeds = 0;           ///< Of one middle, if more than a sort takes in one pass.
  int put_back = 0;
  Kokkos::Array<int, tuning::size_classes> of_size = {};  ///< Of the sorted middles.
  /// The queues of middles. Every wave takes from them, so they have a cache line of their own. Its
  /// length leaves the struct no padding, which the copy would read uninitialized.
  int gap[31 - tuning::size_classes] = {};  // NOLINT(modernize-avoid-c-arrays)
  int next_middle = 0;
  int next_crowded = 0;
  int next_sorted = 0;

  DEKKO_INLINE void empty_doublet_pool() {
    pooled = 0;
    put_back = next_sorted = 0;
    of_size = {};
  }
};

}  // namespace dekko::seeding
