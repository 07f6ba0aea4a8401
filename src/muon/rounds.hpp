/// Stage 5: a squad takes one bucket through all its rounds. Each fits the best candidate, and
/// then rescores only those that may have lost a hit to it.
#pragma once

#include "muon/fit.hpp"
#include "muon/refine.hpp"
#include "muon/second_coordinate.hpp"

namespace dekko::muon {

class Rounds {
 public:
  DEKKO_INLINE Rounds(const Batch& batch, int index, const Squad& squad)
      : squad_(squad),
        view_(batch.view(index)),
        candidates_(batch.candidates + batch.first_candidate[index]),
        candidate_count_(batch.first_candidate[index + 1] - batch.first_candidate[index]),
        gains_(batch.values + batch.first_slot[index]),
        lists_(batch.lists + 2 * batch.first_slot[index]),
        segments_(batch.segments_of(index)),
        members_(batch.members + batch.first_member[index]) {}

  struct Totals {
    int segments = 0;
    int members = 0;
    int failed_fits = 0;
  };

  DEKKO_INLINE Totals run() const {
    Totals totals;
    Span taken;
    DEKKO_ROLLED
    while (true) {
      const Best<int> best = pick(taken);
      if (!best.found()) return totals;
      const Candidate winner = candidates_[best.payload];
      const double t0 = view_.cuts.t0_of(winner.tangent.hypothesis()) + winner.t0_shift;
      const Line line =
          SecondCoordinate(view_, gains_, lists_).complete(squad_, {winner.y0, winner.b, 0, 0, t0});
      FittedSegment& segment = segments_[totals.segments];
      if (select_and_fit(line, members_ + totals.members, segment)) {
        taken = squad_.lead([&] { return accept(segment, totals.members); });
        totals.members += segment.members;
        ++totals.segments;
      } else {
        taken = squad_.lead([&] { return give_up(winner); });
        ++totals.failed_fits;
      }
    }
  }

 private:
  DEKKO_INLINE Best<int> pick(const Span& taken) const {
    Best<int> best;
    squad_.for_each(0, candidate_count_, [&](int i) {
      Candidate& candidate = candidates_[i];
      const Tangent tangent = candidate.tangent;
      const Slot first = view_.slots[tangent.first()], second = view_.slots[tangent.second()];
      if (!first.kind.is(Kind::anchor) || !second.kind.is(Kind::anchor)) return;
      if (candidate.span.meets(taken)) candidate = refine(view_, tangent);
      const std::int64_t order = std::int64_t{tangent.hypothesis()} << 32 |
                                 std::int64_t{first.row} << 17 | second.row << 2 |
                                 (tangent.variant & 3);
      best.merge({candidate.score, order, i});
    });
    return squad_.merged(best);
  }

  /// Selects on the line and fits, and once more on the fitted line if that selects otherwise.
  DEKKO_INLINE bool select_and_fit(Line line, Member* members, FittedSegment& segment) const {
    Member* const first_choice = lists_;
    int first_count = 0;
    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      weigh(line);
      const int fitted = squad_.lead([&] {
        Member* const chosen = pass == 0 ? members : lists_ + view_.bucket.size;
        const int count = choose(chosen);
        if (pass == 0) {
          copy(chosen, first_count = count, first_choice);
        } else if (count == first_count && same(chosen, first_choice, count)) {
          return 0;
        }
        if (!SegmentFit(view_, chosen, count).run(line, segment)) return 0;
        if (pass == 1) copy(chosen, segment.members, members);
        return 1;
      });
      if (pass == 0 && fitted == 0) return false;
      line = segment.line;
    }
    return true;
  }

  /// Each free hit's gain if it is positive, times a straw's side.
  DEKKO_INLINE void weigh(const Line& line) const {
    squad_.for_each(0, view_.bucket.used_end, [&](int i) {
      const Slot slot = view_.slots[i];
      int side = 0;
      const double gain = slot.kind.is(Kind::free) ? view_.gain_of(slot, line, side) : 0;
      gains_[i] = core::max(gain, 0.) * (side | 1);
    });
  }

  DEKKO_INLINE int choose(Member* chosen) const {
    int count = 0;
    const auto take = [&](int i) { chosen[count++] = {i << 1 | static_cast<int>(gains_[i] < 0)}; };
    Selection<decltype(take)> selection(take);
    for_each_passing(
        {0, view_.bucket.used_end}, [&](int i) { return gains_[i] != 0; },
        [&](int i) { selection.offer(i, view_.slots[i], core::abs(gains_[i])); });
    selection.finish();
    return count;
  }

  DEKKO_INLINE static void copy(const Member* from, int count, Member* to) {
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i) to[i] = from[i];
  }

  DEKKO_INLINE static bool same(const Member* a, const Member* b, int count) {
    int difference = 0;
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i) difference |= a[i].bits ^ b[i].bits;
    return difference == 0;
  }

  /// Returns the span of the hits that are no longer free.
  DEKKO_INLINE Span accept(FittedSegment& segment, int first_member) const {
    segment.first_member = first_member;
    Span taken;
    DEKKO_ROLLED
    for (int i = 0; i < segment.members; ++i) {
      const int slot = members_[first_member + i].slot();
      Kind& kind = view_.slots[slot].kind;
      if (!kind.is(Kind::precision)) continue;
      kind.bits &= ~(Kind::free | Kind::anchor);
      view_.plane[slot].cut = -core::double_infinity;
      taken.cover(view_.plane[slot].y);
    }
    return taken;
  }

  DEKKO_INLINE Span give_up(const Candidate& winner) const {
    const auto retire = [&](int slot) { view_.slots[slot].kind.bits &= ~Kind::anchor; };
    moved_line(view_, winner).select(retire);
    retire(winner.tangent.first());
    retire(winner.tangent.second());
    return {};
  }

  const Squad& squad_;
  BucketView view_;
  Candidate* candidates_;
  int candidate_count_;
  double* gains_;
  Member* lists_;
  FittedSegment* segments_;
  Member* members_;
};

struct FitBuckets {
  Batch batch;

  DEKKO_INLINE void operator()(int index, const Squad& squad) const {
    const Rounds::Totals totals = Rounds(batch, index, squad).run();
    if (!squad.leads()) return;
    batch.first_segment[index] = totals.segments;
    batch.first_hit[index] = totals.members;
    if (totals.failed_fits > 0) Kokkos::atomic_add(&batch.status->failed_fits, totals.failed_fits);
  }
};

}  // namespace dekko::muon
