/// The main kernels. Each wave takes one middle at a time, so that triplets never leave its scratch
/// memory. A middle goes through the prefilter first, and to the sorted search if it is crowded.
#pragma once

#include "seeding/kernels/candidates.hpp"
#include "seeding/kernels/grid.hpp"

namespace dekko::seeding {

/// A middle that awaits confirmation. Its candidates are followed by room for its two heaps.
struct UnconfirmedMiddle {
  int point;
  int first_candidate;
  int candidates;
};

/// A middle whose doublets wait in a pool: its tops, its bottoms and their places.
struct SortedMiddle {
  int point, first_word;
  int n_bottoms, n_tops;
  float max_abs_cot_theta;
};

/// Where the search leaves its results. Middles take slots in the order in which they finish.
struct Pools {
  Span<Candidate> seeds;
  int seed_capacity;
  Span<int> first_seed;  ///< For each point that has seeds.
  Span<int> seed_count;  ///< For each point, and one more 0.

  /// With confirmation, the search only sets seed slots aside, and fills these.
  Span<Candidate> candidates;
  int candidate_capacity;
  Span<UnconfirmedMiddle> unconfirmed;
};

/// The middles in phi bins `begin` to `end`.
struct PhiSector {
  int begin;
  int end;

  DEKKO_INLINE bool contains(float phi_bin) const {
    return static_cast<int>(phi_bin) >= begin && static_cast<int>(phi_bin) < end;
  }
};

inline Variant variant_of(const Cuts& cuts) {
  if (cuts.grid.strips_only) return Variant::strips;
  return cuts.extra.any() ? Variant::general : Variant::plain;
}

/// Calls f with the variant as a constant.
template <class F>
void with_variant(Variant variant, const F& f) {
  if (variant == Variant::plain) f(std::integral_constant<Variant, Variant::plain>{});
  if (variant == Variant::general) f(std::integral_constant<Variant, Variant::general>{});
  if (variant == Variant::strips) f(std::integral_constant<Variant, Variant::strips>{});
}

class Search {
 public:
  Search(kernel::Workspace& workspace, const Cuts& cuts);

  void reserve(const ExecutionSpace& exec, int points);

  /// Queues the prefilter for every middle of the sector. Results that do not fit the pools are
  /// only counted.
  void start(const ExecutionSpace& exec, const GridView& grid, const Pools& pools, PhiSector sector,
             Span<Status> status) const;
  /// Searches those that it has left, and returns the status. `meanwhile` is as in read_back, and
  /// may be called several times.
  Status finish(const ExecutionSpace& exec, const GridView& grid, const Pools& pools,
                Span<Status> status, const std::function<void()>& meanwhile);

 private:
  int waves_for(const ExecutionSpace& exec, Variant variant, int middles, int arena_words) const;
  std::int64_t pool_words(int points) const;

  kernel::Workspace& workspace_;
  Cuts cuts_;
  kernel::Buffer<kernel::Quad<int>> arenas_;
  kernel::Buffer<int> lists_;  ///< Two lists of middles: one to search, and one of those deferred.
  kernel::Buffer<int> pool_;
  kernel::Buffer<int> put_back_;
  kernel::Buffer<SortedMiddle> by_size_;
};

}  // namespace dekko::seeding
