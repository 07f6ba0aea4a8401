#pragma once

#include "muon/kernels/batch.hpp"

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
    for (; passed != 0; passed &= passed - 1) f(first + kernel::lowest_bit(passed));
  }
}

/// Of the passing hits, which come in slot order, keeps every straw and the best strip of each
/// group. `Real` is a double for one line, or a block for several. Calls take(slot, lines) in
/// order.
template <class Real, class Take>
class Selection {
 public:
  using Lines = decltype(Real{} < Real{});

  DEKKO_INLINE Selection(Span<const Slot> slots, const Take& take) : slots_(slots), take_(take) {}

  DEKKO_INLINE void consider(int index, const Real& gain, const Lines& passes) {
    using core::select;
    const Slot& slot = slots_[index];
    if (slot.kind.is(Kind::straw)) return keep(index, gain, passes);
    const Real row = slot.row;
    Lines better = passes;
    if (slot.kind.group() == group_) {
      better = passes & ((gain > best_gain_) | ((gain >= best_gain_) & (row < best_row_)));
    } else {
      finish();
      group_ = slot.kind.group();
      rivals_.begin = index;
      best_gain_ = -core::double_infinity;
      best_row_ = -1;
    }
    rivals_.end = index + 1;
    best_gain_ = select(better, gain, best_gain_);
    best_row_ = select(better, row, best_row_);
  }

  DEKKO_INLINE void finish() {
    DEKKO_ROLLED
    for (; rivals_.begin < rivals_.end; ++rivals_.begin) {
      const Lines won = best_row_ == Real(slots_[rivals_.begin].row);
      if (kernel::any_in_block(won)) keep(rivals_.begin, best_gain_, won);
    }
  }

  DEKKO_INLINE Real score() const { return quantised(gain_); }

 private:
  DEKKO_INLINE void keep(int index, const Real& gain, const Lines& lines) {
    gain_ = gain_ + core::select(lines, gain, Real(0));
    take_(index, lines);
  }

  Span<const Slot> slots_;
  const Take& take_;
  Real gain_ = 0;

  // The group of strips that is being considered.
  int group_ = -1;
  SlotRange rivals_{0, 0};
  Real best_gain_ = 0;
  Real best_row_ = -1;
};

}  // namespace dekko::muon
