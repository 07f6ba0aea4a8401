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
        blocks_(batch.first_candidate[index + 1] - batch.first_candidate[index]),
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
      const Best<Place> best = pick(taken);
      if (!best.found()) return totals;
      const Winner winner = winner_at(best.payload);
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
  /// The y of the hits that a round has taken.
  struct Span {
    double low = core::double_infinity;
    double high = -core::double_infinity;
  };

  struct Winner {
    Tangent tangent;
    double y0, b, t0_shift;
  };

  struct Place {
    int block, lane;
  };

  DEKKO_INLINE Best<Place> pick(const Span& taken) const {
    Best<Place> best;
    squad_.for_each(0, blocks_, [&](int i) {
      CandidateBlock& block = candidates_[i];
      unsigned anchored = 0;
      for (int lane = core::block_width - 1; lane >= 0; --lane) {
        const Tangent tangent = block.tangents[lane];
        const Kind both{view_.slots[tangent.first()].kind.bits &
                        view_.slots[tangent.second()].kind.bits};
        anchored += anchored + static_cast<unsigned>(both.is(Kind::anchor));
      }
      if (anchored == 0) return;
      if (core::any_in_block((block.low <= taken.high) & (block.high >= taken.low))) {
        refine(view_, block);
      }
      for (; anchored != 0; anchored &= anchored - 1) {
        const int lane = core::on_gpu ? 0 : core::lowest_bit(anchored);
        const double score = core::in_block(block.score, lane);
        if (score >= best.score) best.merge({score, order_of(block.tangents[lane]), {i, lane}});
      }
    });
    return squad_.merged(best);
  }

  DEKKO_INLINE std::int64_t order_of(Tangent tangent) const {
    return std::int64_t{tangent.hypothesis()} << 32 |
           std::int64_t{view_.slots[tangent.first()].row} << 17 |
           view_.slots[tangent.second()].row << 2 | (tangent.variant & 3);
  }

  DEKKO_INLINE Winner winner_at(Place place) const {
    const CandidateBlock& block = candidates_[place.block];
    return {block.tangents[place.lane], core::in_block(block.y0, place.lane),
            core::in_block(block.b, place.lane), core::in_block(block.t0_shift, place.lane)};
  }

  /// Selects on the line and fits, and once more on the fitted line if that selects otherwise.
  DEKKO_INLINE bool select_and_fit(Line line, Member* members, FittedSegment& segment) const {
    Member* const first_choice = lists_;
    int first_count = 0;
    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      weigh(Track(line));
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
  DEKKO_INLINE void weigh(const Track& track) const {
    squad_.for_each(0, view_.bucket.used_end, [&](int i) {
      int side = 0;
      const double gain = view_.slots[i].kind.is(Kind::free) ? view_.gain_of(i, track, side) : 0;
      gains_[i] = core::max(gain, 0.) * (side | 1);
    });
  }

  DEKKO_INLINE int choose(Member* chosen) const {
    int count = 0;
    const auto take = [&](int i, bool /*line*/) {
      chosen[count++] = Member::of(view_.slots[i].row, i, gains_[i] < 0);
    };
    Selection<double, decltype(take)> selection(view_.slots, take);
    for_each_passing(
        {0, view_.bucket.used_end}, [&](int i) { return gains_[i] != 0; },
        [&](int i) { selection.offer(i, core::abs(gains_[i]), true); });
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
      taken = {core::min(taken.low, view_.plane[slot].y),
               core::max(taken.high, view_.plane[slot].y)};
    }
    return taken;
  }

  DEKKO_INLINE Span give_up(const Winner& winner) const {
    const auto retire = [&](int slot) { view_.slots[slot].kind.bits &= ~Kind::anchor; };
    PlaneLines(view_, winner.tangent.hypothesis(), winner.y0, winner.b, winner.t0_shift, 0)
        .select([&](int slot, const core::DoubleMask& /*all*/) { retire(slot); });
    retire(winner.tangent.first());
    retire(winner.tangent.second());
    return {};
  }

  const Squad& squad_;
  BucketView view_;
  CandidateBlock* candidates_;
  int blocks_;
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
