#pragma once

#include "muon/batch.hpp"

namespace dekko::muon {

/// f(slot) where test(slot), in order. Many tests come first, so that a CPU mispredicts none, and
/// the threads of a GPU make their calls of f together.
template <class Test, class F>
DEKKO_INLINE void for_each_passing(SlotRange range, const Test& test, const F& f) {
  DEKKO_ROLLED
  for (int first = range.begin; first < range.end; first += 32) {
    unsigned passed = 0;
    for (int i = core::min(first + 32, range.end) - 1; i >= first; --i) {
      passed += passed + static_cast<unsigned>(test(i));
    }
    DEKKO_ROLLED
    for (; passed != 0; passed &= passed - 1) f(first + core::lowest_bit(passed));
  }
}

/// Of the passing hits, offered in slot order, keeps every straw and the best strip of each group.
/// Calls take(slot) for each, in order.
template <class Take>
class Selection {
 public:
  DEKKO_INLINE explicit Selection(const Take& take) : take_(take) {}

  DEKKO_INLINE void offer(int index, Slot slot, double gain) {
    if (slot.kind.is(Kind::straw)) return keep(index, slot.kind, gain);
    if (slot.kind.group() != best_.kind.group()) {
      finish();
    } else if (gain < best_gain_ || (gain == best_gain_ && slot.row > best_.row)) {
      return;
    }
    best_index_ = index;
    best_ = slot;
    best_gain_ = gain;
  }

  DEKKO_INLINE void finish() {
    if (best_index_ >= 0) keep(best_index_, best_.kind, best_gain_);
    best_index_ = -1;
  }

  DEKKO_INLINE double score() const { return quantised(gain_); }
  /// Those with a precision hit.
  DEKKO_INLINE int layers() const { return layers_; }

 private:
  DEKKO_INLINE void keep(int index, Kind kind, double gain) {
    gain_ += gain;
    layers_ += static_cast<int>(kind.is(Kind::precision) & (kind.group() != last_group_));
    last_group_ = kind.group();
    take_(index);
  }

  const Take& take_;
  double gain_ = 0;
  int layers_ = 0;
  int last_group_ = -1;
  int best_index_ = -1;
  Slot best_{};
  double best_gain_ = 0;
};

}  // namespace dekko::muon
