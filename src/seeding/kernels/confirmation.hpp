/// Seed confirmation, in parallel.
///
/// ACTS takes the middles in order, and vetoes a triplet if heavier seeds of earlier middles hold
/// all its three points. Here all middles select at once, each against the seeds that earlier
/// middles chose in the round before, until a round changes nothing. After round k the first k
/// middles have ACTS's seeds, so the rounds end, and they end at ACTS's result. A single thread
/// takes the middles in order too.
#pragma once

#include "seeding/kernels/search.hpp"

namespace dekko::seeding {

/// Middles go by phi bin, place of the z bin in the looping list, radius and row.
struct MiddleOrder {
  std::int64_t bins, within_bins;

  DEKKO_INLINE bool precedes(const MiddleOrder& other) const {
    return (bins < other.bins) | ((bins == other.bins) & (within_bins < other.within_bins));
  }
};

/// A seed's hold on one of its points. The claims on a point form a linked list.
struct Claim {
  MiddleOrder middle;
  float weight;
  int next;
};

struct MiddleTurn {
  MiddleOrder order;
  int event;
  int middle;  ///< Among the unconfirmed ones.
};

class Confirmation {
 public:
  Confirmation(kernel::Workspace& workspace, const SelectionCuts& cuts);

  void reserve(const ExecutionSpace& exec, int points, std::int64_t seed_slots);

  /// Must precede each `run`. Before the search, it does not make a GPU wait for the host.
  void clear(const ExecutionSpace& exec, int points);

  /// Selects the seeds of the unconfirmed middles from `first_middle` on. Those before it come
  /// earlier in middle order and are settled. `searched` is the status after the search.
  /// Fences `exec`, and returns the last status.
  Status run(const ExecutionSpace& exec, const GridView& grid, const Pools& pools, int first_middle,
             const Status& searched, Span<Status> status);

 private:
  SelectionCuts cuts_;
  /// Three sets of lists, which the rounds read, fill and clear in turn; then Select::last_changed.
  kernel::Buffer<int> first_claim_;
  kernel::Buffer<Claim> claims_;  ///< Of even rounds, and of odd ones.
  kernel::Buffer<MiddleTurn> turns_;
};

}  // namespace dekko::seeding
