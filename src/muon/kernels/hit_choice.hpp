/// From a line in space to a fitted segment and its hits.
#pragma once

#include "muon/kernels/fit.hpp"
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
    int count = 0;
    DEKKO_ROLLED
    for (int pass = 0; pass < 2; ++pass) {
      if (!select(pass, line, from_plane && pass == 0, members, count)) break;
      const int fitted = subwarp_.lead([&] { return +fit(pass, count, line, members, segment); });
      if (pass == 0 && fitted == 0) return false;
      line = segment.line;
    }
    return true;
  }

  /// Lists the hits for a pass, and sets their `count`. False if the second pass would only repeat
  /// the first.
  DEKKO_INLINE bool select(int pass, const Line& line, bool from_plane, Span<Member> members,
                           int& count) const {
    weigh(Track(line), from_plane);
    const int before = count;
    const Span<Member> list = pass == 0 ? first_choice() : second_choice();
    count = choose(list);
    subwarp_.sync();
    if (pass == 0) {
      subwarp_.for_each(0, count, [&](int i) { members[i] = list[i]; });
      return true;
    }
    if (count != before) return true;
    Any differs;
    subwarp_.for_each(0, count,
                      [&](int i) { differs.set |= list[i].bits ^ first_choice()[i].bits; });
    return subwarp_.merged(differs).set != 0;
  }

  /// In one thread, after `select`.
  DEKKO_INLINE bool fit(int pass, int count, Line line, Span<Member> members,
                        FittedSegment& segment) const {
    const Span<Member> chosen = pass == 0 ? members : second_choice();
    if (!SegmentFit(view_, chosen, count).run(line, segment)) return false;
    if (pass == 1) copy(chosen, segment.members, members);
    return true;
  }

  DEKKO_INLINE static void copy(Span<const Member> from, int count, Span<Member> to) {
    DEKKO_ROLLED
    for (int i = 0; i < count; ++i) to[i] = from[i];
  }

 private:
  /// Each free hit's gain if it is positive, times a straw's side.
  DEKKO_INLINE void weigh(const Track& track, bool from_plane) const {
    subwarp_.for_each(0, view_.bucket.used_end, [&](int i) {
      const Slot slot = view_.slots[i];
      kernel::await(view_.touch_hit(i, slot.row) |
                    kernel::touch(view_.slots + i + subwarp_.size(),
                                  i + subwarp_.size() < view_.bucket.used_end));
      Track seen = track;
      if (from_plane && slot.kind.is(Kind::bending) && !slot.kind.is(Kind::blind_to_x)) {
        seen.y0 += rise_along(slot, track);
      }
      int side = 0;
      const double gain = slot.kind.is(Kind::free) ? view_.gain_of(i, seen, side) : 0;
      gains_[i] = core::max(gain, 0.) * (side | 1);
    });
  }

  /// The plane shows a wire or strip at its given point. One that is askew in its chamber lies this
  /// much further in y where the line crosses it.
  DEKKO_INLINE double rise_along(const Slot& slot, const Line& line) const {
    const Hit& hit = view_.hits[slot.row];
    const double run = line.x0 + line.a * hit.position.z - hit.position.x;
    if (slot.kind.is(Kind::straw)) return run * (hit.axis.y - line.b * hit.axis.z) / hit.axis.x;
    const Vector3& across = view_.more[slot.row].first;
    return run * (line.b * hit.axis.x / hit.axis.z - across.x / across.y);
  }

  /// Lists every straw with a gain and the best strip of each group, and returns their number.
  DEKKO_INLINE int choose(Span<Member> list) const {
    const Bucket& bucket = view_.bucket;
    subwarp_.sync();
    int count = for_each_with_gain<false>({0, bucket.straws_end}, [&](int i, int below) {
      list[below] = Member::of(view_.slots[i].row, i, gains_[i] < 0);
    });
    int group = -1;
    double best_gain = 0;
    Member best{};
    for_each_with_gain<true>({bucket.straws_end, bucket.used_end}, [&](int i, int /*below*/) {
      const Slot slot = view_.slots[i];
      const bool opens = slot.kind.group() != group;
      const bool is_better =
          opens | (gains_[i] > best_gain) | ((gains_[i] == best_gain) & (slot.row < best.row()));
      best.bits = is_better ? Member::of(slot.row, i).bits : best.bits;
      best_gain = is_better ? gains_[i] : best_gain;
      group = slot.kind.group();
      count += static_cast<int>(opens);
      if (subwarp_.leads()) list[count - 1] = best;
    });
    return count;
  }

  /// f(slot, below) for the slots with a gain, of which `below` come earlier: for all in order, or
  /// else for each in one thread. Returns their number.
  template <bool InAllThreads, class F>
  DEKKO_INLINE int for_each_with_gain(SlotRange range, const F& f) const {
    int count = 0;
    DEKKO_ROLLED
    for (int first = range.begin; first < range.end; first += 32) {
      Any own;
      subwarp_.for_each(first, core::min(first + 32, range.end),
                        [&](int i) { own.set |= static_cast<int>(gains_[i] != 0) << (i - first); });
      const auto all = static_cast<unsigned>(subwarp_.merged(own).set);
      DEKKO_ROLLED
      for (unsigned left = InAllThreads ? all : own.set; left != 0; left &= left - 1)
        f(first + kernel::lowest_bit(left), count + kernel::popcount(all & ~left & (left - 1)));
      count += kernel::popcount(all);
    }
    return count;
  }

  DEKKO_INLINE Span<Member> first_choice() const { return lists_; }
  DEKKO_INLINE Span<Member> second_choice() const { return lists_ + view_.bucket.size; }

  const Subwarp& subwarp_;
  const BucketView& view_;
  Span<double> gains_;
  Span<Member> lists_;
};

}  // namespace dekko::muon
