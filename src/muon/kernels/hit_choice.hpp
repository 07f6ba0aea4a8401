/// From a line in space to a fitted segment and its hits.
#pragma once

#include "muon/kernels/fit.hpp"
#include "muon/kernels/selection.hpp"
#include "muon/kernels/subwarps.hpp"

namespace dekko::muon {

class HitChoice {
 public:
  DEKKO_INLINE HitChoice(const Subwarp& subwarp, const BucketView& view, const Scratch& scratch)
      : subwarp_(subwarp), view_(view), gains_(scratch.values), lists_(scratch.lists) {}

  /// Selects on the line and fits, and once more on the fitted line if that selects otherwise.
  /// `from_plane` tells that y0 and b come from the search in the y-z plane. A failure leaves
  /// `segment` alone.
  DEKKO_INLINE bool select_and_fit(Line line, bool from_plane, Span<Member> members,
                                   FittedSegment& segment) const {
    int first_choices = 0;
    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      weigh(Track(line), from_plane && pass == 0);
      const int fitted = subwarp_.lead(
          [&] { return static_cast<int>(fit(pass, first_choices, line, members, segment)); });
      if (pass == 0 && fitted == 0) return false;
      line = segment.line;
    }
    return true;
  }

  /// One thread's part of a pass, after `weigh`. The first pass sets `first_choices`.
  DEKKO_INLINE bool fit(int pass, int& first_choices, Line line, Span<Member> members,
                        FittedSegment& segment) const {
    const Span<Member> chosen = pass == 0 ? members : second_choice();
    const int count = choose(chosen);
    if (pass == 0) {
      copy(chosen, first_choices = count, first_choice());
    } else if (is_first_choice(chosen, count, first_choices)) {
      return false;
    }
    if (!SegmentFit(view_, chosen, count).run(line, segment)) return false;
    if (pass == 1) copy(chosen, segment.members, members);
    return true;
  }

  /// For one thread, after the second `weigh`: whether `fit` would have anything to do.
  DEKKO_INLINE bool selects_otherwise(int first_choices) const {
    return !is_first_choice(second_choice(), choose(second_choice()), first_choices);
  }

  DEKKO_INLINE static void copy(Span<const Member> from, int count, Span<Member> to) {
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i) to[i] = from[i];
  }

  /// Each free hit's gain if it is positive, times a straw's side.
  DEKKO_INLINE void weigh(const Track& track, bool from_plane) const {
    subwarp_.for_each(0, view_.bucket.used_end, [&](int i) {
      const Slot slot = view_.slots[i];
      Track seen = track;
      if (from_plane && slot.kind.is(Kind::bending) && !slot.kind.is(Kind::blind_to_x)) {
        seen.y0 += rise_along(slot, track);
      }
      int side = 0;
      const double gain = slot.kind.is(Kind::free) ? view_.gain_of(i, seen, side) : 0;
      gains_[i] = core::max(gain, 0.) * (side | 1);
    });
  }

 private:
  /// The plane shows a wire or strip at its given point. One that is askew in its chamber lies this
  /// much further in y where the line crosses it.
  DEKKO_INLINE double rise_along(const Slot& slot, const Line& line) const {
    const Hit& hit = view_.hits[slot.row];
    const double run = line.x0 + line.a * hit.position.z - hit.position.x;
    if (slot.kind.is(Kind::straw)) return run * (hit.axis.y - line.b * hit.axis.z) / hit.axis.x;
    const Vector3& across = view_.more[slot.row].first;
    return run * (line.b * hit.axis.x / hit.axis.z - across.x / across.y);
  }

  DEKKO_INLINE int choose(Span<Member> chosen) const {
    int count = 0;
    const auto take = [&](int i, bool /*line*/) {
      chosen[count++] = Member::of(view_.slots[i].row, i, gains_[i] < 0);
    };
    Selection<double, decltype(take)> selection(view_.slots, take);
    for_each_passing(
        {0, view_.bucket.used_end}, [&](int i) { return gains_[i] != 0; },
        [&](int i) { selection.consider(i, core::abs(gains_[i]), true); });
    selection.finish();
    return count;
  }

  DEKKO_INLINE Span<Member> first_choice() const { return lists_; }
  DEKKO_INLINE Span<Member> second_choice() const { return lists_ + view_.bucket.size; }

  DEKKO_INLINE bool is_first_choice(Span<const Member> chosen, int count, int first_choices) const {
    if (count != first_choices) return false;
    int difference = 0;
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i) difference |= chosen[i].bits ^ first_choice()[i].bits;
    return difference == 0;
  }

  const Subwarp& subwarp_;
  const BucketView& view_;
  Span<double> gains_;
  Span<Member> lists_;
};

}  // namespace dekko::muon
