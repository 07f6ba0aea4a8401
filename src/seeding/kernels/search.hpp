/// The main kernels. Each wave takes one middle at a time from doublets to selection, so that
/// doublets and triplets never leave its scratch memory. A middle goes through the sieve first, and
/// to the sorted search if it is crowded.
#pragma once

#include "seeding/kernels/grid.hpp"
#include "seeding/kernels/offers.hpp"

namespace dekko::seeding {

/// A middle that awaits confirmation. Its candidates are followed by room for its two heaps.
struct UnconfirmedMiddle {
  int point;
  int first_candidate;
  int candidates;
};

/// Where the search leaves its results. Middles take slots in the order in which they finish.
struct Pools {
  Offer* seeds;
  int seed_capacity;
  int* first_seed;  ///< For each point that has seeds.
  int* seed_count;  ///< For each point, and one more 0.

  /// With confirmation, the search only sets seed slots aside, and fills these.
  Offer* candidates;
  int candidate_capacity;
  UnconfirmedMiddle* unconfirmed;
};

/// The middles in phi bins `begin` to `end`.
struct PhiSector {
  int begin;
  int end;

  DEKKO_INLINE bool contains(float phi_bin) const {
    return static_cast<int>(phi_bin) >= begin && static_cast<int>(phi_bin) < end;
  }
};

class Search {
 public:
  Search(core::Workspace& workspace, const Cuts& cuts);

  void reserve(const ExecutionSpace& exec, int points);

  /// Searches every middle of the sector, fences `exec` and returns the status. Results that do not
  /// fit the pools are only counted.
  Status run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools, PhiSector sector,
             Status* status);

 private:
  int waves_for(const ExecutionSpace& exec, int middles, int arena_words) const;

  core::Workspace& workspace_;
  Cuts cuts_;
  core::Buffer<core::Quad<int>> arenas_;
  core::Buffer<int> lists_;  ///< Two lists of middles: one to search, and one of those deferred.
};

}  // namespace dekko::seeding
