/// The rounds of one bucket, as the work of a subwarp. Each fits the best candidate, and then
/// rescores only those that have lost a hit to it.
#pragma once

#include "muon/kernels/hit_choice.hpp"
#include "muon/kernels/refine.hpp"
#include "muon/kernels/second_coordinate.hpp"

namespace dekko::muon {

DEKKO_INLINE kernel::Mask are_anchored(const Tangents& tangents, Span<const Slot> slots) {
  constexpr int words = sizeof(Slot) / sizeof(int);
  const Span<const int> kinds =
      kernel::span_cast<const int>(slots) + offsetof(Slot, kind) / sizeof(int);
  return (kernel::gather(kinds, words * tangents.first()) &
          kernel::gather(kinds, words * tangents.second()) & +Kind::anchor) != 0;
}

class Rounds {
 public:
  DEKKO_INLINE Rounds(const Batch& batch, const Cuts& cuts, int index, const Subwarp& subwarp)
      : batch_(batch),
        index_(index),
        subwarp_(subwarp),
        view_(batch.view(index, cuts)),
        candidates_(batch.candidates + batch.first_candidate[index]),
        blocks_(batch.first_candidate[index + 1] - batch.first_candidate[index]),
        scratch_(batch.scratch_of(index)),
        segments_(batch.segments_of(index)),
        members_(batch.members + batch.first_member[index]) {}

  /// Picks the best candidate and completes its line. False if there is none.
  DEKKO_INLINE bool open(RoundState& state) const {
    const Best<Place> best = pick();
    if (!best.found()) return false;
    if (state.fitted && segments_[state.segments - 1].shares_x)
      claim(segments_[state.segments - 1]);
    const Winner winner = winner_at(best.payload);
    const auto completed = SecondCoordinate(view_, scratch_)
                               .complete(subwarp_, {winner.y0, winner.b, 0, 0, t0_of(winner)});
    state.winner = best.payload;
    state.line = completed.line;
    state.has_x_rival = completed.has_rival;
    return true;
  }

  /// The fit goes between `open` and `close`, and puts its result in these places.
  DEKKO_INLINE HitChoice choice() const { return {subwarp_, view_, scratch_}; }
  DEKKO_INLINE FittedSegment& segment(const RoundState& state) const {
    return segments_[state.segments];
  }
  DEKKO_INLINE Span<Member> members(const RoundState& state) const {
    return members_ + state.members;
  }

  /// After a fit: most of what `close` will read, but for the strips.
  DEKKO_INLINE void touch(const RoundState& state) const {
    const int segments = state.segments + static_cast<int>(state.fitted);
    kernel::await(
        touch_some<1>(subwarp_, view_.slots, view_.bucket.used_end) |
        touch_some<2>(subwarp_, view_.plane, view_.bucket.straws_end) |
        touch_some<3>(subwarp_, candidates_, blocks_) |
        touch_some<1>(subwarp_, segments_, segments) |
        touch_some<1>(subwarp_, members_, state.members + state.choices) |
        touch_some<1>(subwarp_, scratch_.lists, state.choices) |
        touch_some<1>(subwarp_, batch_.kinds + view_.bucket.first_point, view_.bucket.size));
  }

  /// The hits that `close` will take.
  DEKKO_INLINE HitSet hits_to_take(const RoundState& state) const {
    HitSet hits;
    subwarp_.for_each(0, state.fitted ? segment(state).members : 0, [&](int i) {
      const Kind kind = view_.slots[members(state)[i].slot()].kind;
      if (kind.is(Kind::precision)) hits.merge(HitSet::of(kind.set_bit()));
    });
    return subwarp_.merged(hits);
  }

  DEKKO_INLINE void close(RoundState& state, HitSet taken) const {
    if (!state.fitted) {
      subwarp_.lead([&] { return give_up(winner_at(state.winner)); });
      ++state.failed_fits;
      return;
    }
    FittedSegment& fitted = segment(state);
    const Best<Place> rival = find_rival(state.winner, members(state), fitted, taken);
    take_hits(members(state), fitted.members);
    subwarp_.lead([&] {
      mark(fitted, rival, state.has_x_rival);
      return fitted.first_member = state.members;
    });
    state.members += fitted.members;
    ++state.segments;
  }

  /// After `close`.
  DEKKO_INLINE void rescore(HitSet taken) const {
    subwarp_.for_each_if(
        0, taken.bits != 0 ? blocks_ : 0,
        [&](int i) {
          const unsigned lost = candidates_[i].selected.meet(taken);
          return lost != 0 &&
                 (lost & kernel::block_bits(are_anchored(candidates_[i].tangents, view_.slots))) !=
                     0;
        },
        [&](int i) { refine(view_, candidates_[i]); });
  }

  /// In place of `rescore`, for a small bucket and before `close`: puts the blocks that need it
  /// back into the pool of tangents. False if no candidate will be left.
  DEKKO_INLINE bool return_to_pool(HitSet taken) const {
    Any is_left;
    subwarp_.for_each(0, blocks_, [&](int i) {
      const CandidateBlock& block = candidates_[i];
      const unsigned anchored = kernel::block_bits(kernel::but(
          are_anchored(block.tangents, view_.slots), start_from(block.tangents, taken)));
      const unsigned lost = anchored & block.selected.meet(taken);
      const unsigned scored =
          kernel::block_bits(kernel::as_mask(block.score > +CandidateBlock::dropped));
      is_left.set |= static_cast<int>(lost | (anchored & scored));
      if (lost != 0)
        batch_.tangents[kernel::add_pair(&batch_.status->tangents, 1)] = {block.tangents, index_,
                                                                          i};
    });
    return subwarp_.merged(is_left).set != 0;
  }

  /// In one thread, after the last round. A large bucket is reviewed anyway.
  DEKKO_INLINE Sequel finish(const RoundState& state) const {
    int sharing = 0, ambiguous = 0;
    DEKKO_ROLLED
    for (int i = 0; i < state.segments; ++i) {
      sharing += static_cast<int>(segments_[i].shares_x);
      ambiguous |= segments_[i].ambiguous;
    }
    batch_.first_segment[index_] = state.segments;
    batch_.first_hit[index_] = state.members;
    if (state.failed_fits > 0) Kokkos::atomic_add(&batch_.status->failed_fits, state.failed_fits);
    const bool is_doubtful = sharing > 1 || (ambiguous & Ambiguity::other_line) != 0;
    return is_doubtful && !view_.bucket.is_large() ? review_next : finished;
  }

 private:
  using Place = CandidatePlace;

  struct Winner {
    Tangent tangent;
    double y0, b, t0_shift;
  };

  DEKKO_INLINE Best<Place> pick() const {
    Best<Place> best;
    subwarp_.for_each(0, blocks_, [&](int i) {
      const CandidateBlock& block = candidates_[i];
      if (!kernel::any_in_block(block.score >= best.score)) return;
      take_best(i, are_anchored(block.tangents, view_.slots), best);
    });
    return subwarp_.merged(best);
  }

  /// Of these lanes of a block.
  DEKKO_INLINE void take_best(int index, kernel::Mask lanes, Best<Place>& best) const {
    using namespace kernel;
    const CandidateBlock& block = candidates_[index];
    const Doubles scores = core::select(lanes, block.score, Doubles(+CandidateBlock::dropped));
    const double top = block_max(scores);
    if (top < best.score || top == CandidateBlock::dropped) return;
    DEKKO_ROLLED
    for (unsigned tied = block_bits(as_mask(scores >= top)); tied != 0; tied &= tied - 1) {
      const int lane = lowest_in_block(tied);
      best.merge({top, order_of(block.tangents[lane]), {index, lane}});
    }
  }

  DEKKO_INLINE std::int64_t order_of(Tangent tangent) const {
    return std::int64_t{tangent.hypothesis()} << 32 |
           std::int64_t{view_.slots[tangent.first()].row} << 17 |
           view_.slots[tangent.second()].row << 2 | (tangent.variant & 3);
  }

  DEKKO_INLINE Winner winner_at(Place place) const {
    const CandidateBlock& block = candidates_[place.block];
    return {block.tangents[place.lane], kernel::in_block(block.y0, place.lane),
            kernel::in_block(block.b, place.lane), kernel::in_block(block.t0_shift, place.lane)};
  }

  DEKKO_INLINE double t0_of(const Winner& winner) const {
    return view_.cuts.t0_of(winner.tangent.hypothesis()) + winner.t0_shift;
  }

  /// The best candidate that starts from a hit of the segment and scores about as well as the
  /// winner, but lies more than pull-cut standard deviations from it.
  DEKKO_INLINE Best<Place> find_rival(Place won, Span<const Member> members,
                                      const FittedSegment& segment, HitSet taken) const {
    using kernel::Doubles;
    const Winner winner = winner_at(won);
    const double least =
        kernel::in_block(candidates_[won.block].score, won.lane) - view_.cuts.close_score;
    Best<Place> best;
    subwarp_.for_each(0, blocks_, [&](int i) {
      const CandidateBlock& block = candidates_[i];
      if (!kernel::any_in_block(block.score >= least)) return;
      const double yy = segment.covariance[0], yb = segment.covariance[1];
      const double bb = segment.covariance[5];
      const Doubles dy = block.y0 - winner.y0, db = block.b - winner.b;
      const Doubles distance = dy * dy * bb - dy * db * (2 * yb) + db * db * yy;
      const kernel::DoubleMask rivals =
          (block.score >= least) & (distance > view_.cuts.pull_squared * (yy * bb - yb * yb));
      if (!kernel::any_in_block(rivals)) return;
      const Tangents& tangents = block.tangents;
      const kernel::Mask lanes =
          kernel::as_mask(rivals & (block.score >= 0.)) &
          (view_.bucket.is_large() ? start_from(tangents, members, segment.members)
                                   : start_from(tangents, taken));
      if (kernel::block_bits(lanes) != 0)
        take_best(i, lanes & are_anchored(tangents, view_.slots), best);
    });
    return subwarp_.merged(best);
  }

  /// In a small bucket.
  DEKKO_INLINE static kernel::Mask start_from(const Tangents& tangents, HitSet hits) {
    return hits.has(tangents.first()) | hits.has(tangents.second());
  }
  DEKKO_INLINE static kernel::Mask start_from(const Tangents& tangents, Span<const Member> members,
                                              int count) {
    kernel::Mask found{};
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i)
      found |= (tangents.first() == members[i].slot()) | (tangents.second() == members[i].slot());
    return found;
  }

  DEKKO_INLINE void mark(FittedSegment& segment, const Best<Place>& rival, bool x_rival) const {
    const bool has_x = (segment.fitted & 4) != 0;
    segment.ambiguous =
        (rival.found() ? +Ambiguity::other_line : 0) | (x_rival && has_x ? +Ambiguity::other_x : 0);
    segment.mirror_chi2 = 0;
    if (!rival.found()) return;
    const Winner line = winner_at(rival.payload);
    segment.rival = {line.y0, line.b, t0_of(line)};
  }

  /// Marks the strips that gave a segment its x, in every hit that they are part of. Each is of
  /// another group, so no two threads mark the same hit.
  DEKKO_INLINE void claim(const FittedSegment& segment) const {
    subwarp_.sync();
    subwarp_.for_each(0, segment.members, [&](int i) {
      const int slot = members_[segment.first_member + i].slot();
      const Slot own = view_.slots[slot];
      if (own.kind.is(Kind::straw) || !own.kind.is(Kind::measures_x)) return;
      const MoreRows& more = view_.more[own.row];
      const double weight = own.kind.is(Kind::second_row) ? more.second_weight : own.weight;
      const auto in_group = [&](int other) {
        return view_.slots[other].kind.group() == own.kind.group();
      };
      int other = slot;
      DEKKO_ROLLED
      while (other > 0 && in_group(other - 1)) --other;
      DEKKO_ROLLED
      for (; other < view_.bucket.used_end && in_group(other); ++other) {
        const double apart =
            dot(view_.hits[view_.slots[other].row].position - view_.hits[own.row].position,
                more.second);
        if (apart * apart * weight < 1) view_.slots[other].kind.bits |= Kind::claimed;
      }
    });
    subwarp_.sync();
  }

  /// Nothing is read from a line of memory after it has been written, as each such turn holds up a
  /// GPU's whole cache.
  DEKKO_INLINE void take_hits(Span<const Member> members, int count) const {
    subwarp_.for_each(0, count, [&](int i) {
      const Kind kind = batch_.kinds[view_.bucket.first_point + members[i].row()];
      if (!kind.is(Kind::precision)) return;
      view_.slots[members[i].slot()].kind.bits = kind.bits & ~(Kind::free | Kind::anchor);
      view_.plane[members[i].slot()].cut = -core::double_infinity;
    });
  }

  DEKKO_INLINE int give_up(const Winner& winner) const {
    const auto retire = [&](int slot) { view_.slots[slot].kind.bits &= ~Kind::anchor; };
    PlaneLines(view_, winner.tangent.hypothesis(), winner.y0, winner.b, winner.t0_shift, 0)
        .select([&](int slot, const kernel::DoubleMask& /*all*/) { retire(slot); });
    retire(winner.tangent.first());
    retire(winner.tangent.second());
    return 0;
  }

  const Batch& batch_;
  int index_;
  const Subwarp& subwarp_;
  BucketView view_;
  Span<CandidateBlock> candidates_;
  int blocks_;
  Scratch scratch_;
  Span<FittedSegment> segments_;
  Span<Member> members_;
};

}  // namespace dekko::muon
