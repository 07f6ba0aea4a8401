/// Wave code: stores what a wave has found.
#pragma once

#include "seeding/kernels/search.hpp"

namespace dekko::seeding {

/// A wave's part of one event's funnel.
class FunnelCounter {
 public:
  DEKKO_INLINE explicit FunnelCounter(Span<EventCounts> counts) : counts_(counts) {}

  DEKKO_INLINE void add(int event, int doublets, std::int64_t triplets) {
    if (event != event_) flush();
    event_ = event;
    doublets_ += doublets;
    triplets_ += triplets;
  }

  DEKKO_INLINE void flush() {
    if (doublets_ == 0) return;
    kernel::once([&] {
      Kokkos::atomic_add(&counts_[event_].doublets, doublets_);
      Kokkos::atomic_add(&counts_[event_].triplets, triplets_);
    });
    doublets_ = triplets_ = 0;
  }

 private:
  Span<EventCounts> counts_;
  int event_ = 0;
  std::int64_t doublets_ = 0;
  std::int64_t triplets_ = 0;
};

struct Collector {
  Pools pools;
  Span<Status> status;
  kernel::Atomics atomics;

  /// Stores candidate_at(i) for i < n: a middle's seeds or, with confirmation, its candidates in
  /// order.
  template <class CandidateAt>
  DEKKO_INLINE void store(const SelectionCuts& cuts, int point, int n,
                          const CandidateAt& candidate_at) const {
    using namespace kernel;
    if (n == 0) return;
    const int first = once([&] {
      const int seeds = min(n, cuts.seeds_per_middle);
      if (seeds > tuning::ranked_seeds) Kokkos::atomic_fetch_max(&status->most_seeds, seeds);
      const int first_seed = take_slots(status->seed_slots, seeds, pools.seed_capacity);
      pools.first_seed[point] = first_seed;
      if (!cuts.confirmation) {
        pools.seed_count[point] = n;
        return first_seed;
      }
      const int slot = take_slots(status->candidate_slots,
                                  n + min(n, cuts.high_capacity) + min(n, cuts.list_capacity),
                                  pools.candidate_capacity);
      pools.unconfirmed[atomics.fetch_add(&status->unconfirmed_middles, 1)] = {point, slot, n};
      return slot;
    });
    if (first < 0) return;
    const Span<Candidate> slots = (cuts.confirmation ? pools.candidates : pools.seeds) + first;
    for_each(n, [&](int i) {
      Candidate candidate = candidate_at(i);
      if (!cuts.confirmation) candidate.tag = point;
      slots[i] = candidate;
    });
  }

  /// The first of n slots, or -1 if the pool is full.
  DEKKO_INLINE int take_slots(std::int64_t& taken, std::int64_t n, int capacity) const {
    const std::int64_t first = atomics.fetch_add(&taken, n);
    return first + n <= capacity ? static_cast<int>(first) : -1;
  }
};

}  // namespace dekko::seeding
