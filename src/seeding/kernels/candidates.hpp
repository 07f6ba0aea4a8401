/// The list of a middle's heaviest triplets.
#pragma once

#include "kernel/span.hpp"

namespace dekko::seeding {

/// A weighed triplet. Its points are rows of the batch.
struct alignas(16) Candidate {
  float weight;
  int bottom;
  int top;
  int tag;  ///< The middle of a seed, or the Grade of one that awaits confirmation.
};

/// Keeps the heaviest candidates in a binary min-heap. Which of equal weights stay, and in which
/// order, depends on how a heap moves its entries, so these are the moves of the heap that ACTS
/// uses.
class CandidateHeap {
 public:
  DEKKO_INLINE CandidateHeap(Span<Candidate> slots, int capacity, int size = 0)
      : slots_(slots), capacity_(capacity), size_(size) {}

  DEKKO_INLINE int size() const { return size_; }

  DEKKO_INLINE void push(const Candidate& candidate) {
    if (size_ == capacity_) {
      if (!(candidate.weight > slots_[0].weight)) return;
      pop();
    }
    insert(size_++, candidate);
  }

  /// Ends the heap. The result stands in its slots, best first.
  DEKKO_INLINE int sort() {
    const int size = size_;
    DEKKO_ROLLED
    while (size_ > 1) pop();
    return size;
  }

 private:
  DEKKO_INLINE void insert(int slot, const Candidate& candidate) {
    DEKKO_ROLLED
    while (slot > 0 && slots_[(slot - 1) / 2].weight > candidate.weight) {
      slots_[slot] = slots_[(slot - 1) / 2];
      slot = (slot - 1) / 2;
    }
    slots_[slot] = candidate;
  }

  /// Moves the lightest entry to just past the end.
  DEKKO_INLINE void pop() {
    const Candidate lifted = slots_[--size_];
    slots_[size_] = slots_[0];
    int hole = 0;
    DEKKO_ROLLED
    for (int child = 1; child < size_; child = 2 * hole + 1) {
      if (child + 1 < size_ && !(slots_[child + 1].weight > slots_[child].weight)) ++child;
      slots_[hole] = slots_[child];
      hole = child;
    }
    if (size_ > 0) insert(hole, lifted);
  }

  Span<Candidate> slots_;
  int capacity_;
  int size_;
};

}  // namespace dekko::seeding
