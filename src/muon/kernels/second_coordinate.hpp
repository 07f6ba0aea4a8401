/// Finds x0 and a for a line that is known in the y-z plane. There each x hit is a point in x-z,
/// whose gain falls as a parabola with a trial line's distance.
#pragma once

#include "muon/kernels/selection.hpp"
#include "muon/kernels/subwarps.hpp"

namespace dekko::muon {

class SecondCoordinate {
  using Doubles = kernel::Doubles;
  using Ints = kernel::Ints;

 public:
  struct Completed {
    Line line;
    bool has_rival;  ///< Another line, through other x hits, scores about as well.
  };

  DEKKO_INLINE SecondCoordinate(const BucketView& view, const Scratch& scratch)
      : view_(view),
        points_(scratch.x_points),
        bounds_(scratch.values),
        voters_(scratch.lists),
        stretch_ends_(scratch.lists + view.bucket.size),
        drawing_(scratch.lists + 2 * view.bucket.size) {}

  DEKKO_INLINE Completed complete(const Subwarp& subwarp, Line line) const {
    if (view_.bucket.x_begin == view_.bucket.size) return {line, false};
    const Track track(line);
    subwarp.for_each(view_.bucket.x_begin, view_.bucket.used_end, [&](int i) {
      if (is_x_hit(i)) points_[i] = locate(i, track);
    });
    Poll poll = subwarp.lead([&] { return list_voters(); });
    if (poll.voters > most_unsorted) poll.ceiling = sort_voters(subwarp, poll.voters);

    Best<Across> best;
    const int drawing = poll.drawing, pairs = drawing * (drawing + 1) / 2;
    subwarp.for_each(0, core::ceil_div(pairs, +kernel::block_width), [&](int block) {
      const Trials trials = in_ring(block * kernel::block_width, pairs, drawing);
      if (!trials.has_line()) return;
      const Doubles scores = score(poll, trials, claimed_share, best.score);
      unsigned top = kernel::block_bits(kernel::as_mask(scores >= kernel::block_max(scores)));
      DEKKO_ROLLED
      for (top &= trials.lines(); top != 0; top &= top - 1) {
        const int lane = kernel::lowest_in_block(top);
        best.merge({kernel::in_block(scores, lane), kernel::in_block(trials.order, lane),
                    trials.line(lane)});
      }
    });
    best = subwarp.merged(best);
    if (!best.found()) return {line, false};
    return {{line.y0, line.b, best.payload.x0, best.payload.a, line.t0},
            has_rival(subwarp, poll, best.payload)};
  }

 private:
  /// What is left of the gain of a strip that an earlier segment has claimed. Two muons seldom
  /// cross one strip, yet a whole line of claimed strips must beat a stray hit.
  static constexpr double claimed_share = 0.25;
  /// More voters are sorted by x within their groups, so that a trial looks only at the nearest.
  static constexpr int most_unsorted = 32;

  /// A free x hit that can pass: point << 16 | flags | group. Straws do not compete in their
  /// groups.
  struct Voter {
    static constexpr int straw = Kind::straw, claimed = 1 << 9;
    int bits;

    DEKKO_INLINE int point() const { return bits >> 16; }
    DEKKO_INLINE bool is(int flag) const { return (bits & flag) != 0; }
    /// Equal for voters of which a line takes at most one.
    DEKKO_INLINE int run() const { return is(straw) ? bits : bits & 0xFF; }
    DEKKO_INLINE int stretch() const { return run() | (bits & claimed); }
  };

  struct Poll {
    int voters;
    int drawing;     ///< Those whose eta row, if any, is on the line. Only they draw lines.
    double ceiling;  ///< If they are sorted, the sum of each stretch's highest gain.
  };
  struct Across {
    double x0, a;
  };

  /// A block of lines.
  struct Trials {
    /// A bit for each lane that has one.
    DEKKO_INLINE unsigned lines() const { return kernel::block_bits(order >= 0); }
    DEKKO_INLINE bool has_line() const { return lines() != 0; }
    DEKKO_INLINE Across line(int lane) const {
      return {kernel::in_block(x0, lane), kernel::in_block(a, lane)};
    }

    Doubles x0, a;
    Ints order;  ///< Negative if there is no line.
  };

  DEKKO_INLINE bool is_x_hit(int i) const {
    return view_.slots[i].kind.is(Kind::measures_x | Kind::free);
  }
  DEKKO_INLINE Voter voter(int i) const { return {voters_[i].bits}; }

  /// The weight is negative if the hit's eta row misses the line.
  DEKKO_INLINE XPoint locate(int i, const Track& track) const {
    const Slot slot = view_.slots[i];
    kernel::await(view_.touch_hit(i, slot.row));
    const double limit = view_.cuts.pull_squared;
    double eta_chi2 = 0, time_chi2 = 0, residual = 0, weight = 0, by_x0 = 0;
    const auto spatial = [&](const Row& row) {
      eta_chi2 = residual * residual * weight;  // Of the row before the last, if any.
      residual = row.residual;
      weight = row.weight;
      by_x0 = row.by.x0;
    };
    view_.rows_of(i, track, 0, spatial, [&](const Row& row) { time_chi2 = row.chi2(); });
    const bool bending = slot.kind.is(Kind::bending);
    const double x = -residual / by_x0, steepness = weight * by_x0 * by_x0;
    // The eta row of a stereo strip depends on x too, so it is judged later.
    const double gain = count_rows(slot.kind) * limit - (bending ? eta_chi2 : 0) - time_chi2;
    const bool usable = core::abs(by_x0) > negligible_component && core::is_finite(x);
    return {x, view_.hits[slot.row].position.z,
            !bending || eta_chi2 < limit ? steepness : -steepness, usable ? gain : 0};
  }

  /// Moves their points to the front, in their order.
  DEKKO_INLINE Poll list_voters() const {
    Poll poll{};
    const auto can_pass = [&](int i) { return is_x_hit(i) && points_[i].gain > 0; };
    for_each_passing({view_.bucket.x_begin, view_.bucket.used_end}, can_pass, [&](int i) {
      const Kind kind = view_.slots[i].kind;
      const XPoint point = points_[i];
      const int place = poll.voters++;
      points_[place] = {point.x, point.z, core::abs(point.weight), point.gain};
      voters_[place].bits = place << 16 | (kind.bits & Voter::straw) | kind.group() |
                            (kind.is(Kind::claimed) ? +Voter::claimed : 0);
      drawing_[poll.drawing] = Member::of(view_.slots[i].row, place);
      poll.drawing += static_cast<int>(point.weight > 0);
    });
    return poll;
  }

  /// The lines through two of the voters that draw lines, or through one if they are the same.
  DEKKO_INLINE Trials through(Ints one, Ints other, kernel::Mask live) const {
    using namespace kernel;
    const Span<const int> drawing = span_cast<const int>(drawing_);
    const Ints own = gather(drawing, only(live, one)), others = gather(drawing, only(live, other));
    const MemberOf<Ints> first{min(own, others)}, second{max(own, others)};
    // Of an XPoint, x and z.
    const DoublePair from = gather_pairs(points_, first.slot());
    const DoublePair to = gather_pairs(points_, second.slot());
    const DoubleMask has_lever = abs(to.second - from.second) >= view_.cuts.min_lever_x;
    const Doubles a = select(has_lever, to.first - from.first, Doubles(1)) /
                      select(has_lever, to.second - from.second, Doubles(1));
    const Mask exists = as_mask(has_lever & (abs(a) <= view_.cuts.max_slope_x));
    const Mask alone = one == other;
    const Ints order = first.row() << 15 | second.row() | only(!alone, splat(1 << 30));
    return {select(alone, from.first, from.first - a * from.second), select(alone, Doubles(0), a),
            blend(live & (alone | exists), order, splat(-1))};
  }

  /// In a ring, each of n points meets itself and those up to half way round: every pair, once.
  DEKKO_INLINE Trials in_ring(int first_pair, int pairs, int n) const {
    using namespace kernel;
    const Ints beyond = first_pair % n + lane_in_block();
    const Ints turns = block_width > 1
                           ? to_int((to_float(beyond) + 0.5F) * (1.F / static_cast<float>(n)))
                           : Ints{};
    const Ints one = beyond - turns * n, other = one + turns + first_pair / n;
    return through(one, other - only(other >= n, splat(n)), lane_in_block() < pairs - first_pair);
  }

  /// These two take one line or a block.
  template <class Real>
  DEKKO_INLINE Real chi2_of(const XPoint& point, const Real& x0, const Real& a) const {
    const Real miss = x0 + a * point.z - point.x;
    return miss * miss * point.weight;
  }
  template <class Real>
  DEKKO_INLINE Real gain_of(Voter one, const XPoint& point, const Real& x0, const Real& a,
                            double share) const {
    return (point.gain - chi2_of(point, x0, a)) * (one.is(Voter::claimed) ? share : 1);
  }

  /// The sum of each run's best gain, or -infinity without a line. A score below `least` may come
  /// out as any such number.
  DEKKO_INLINE Doubles score(const Poll& poll, const Trials& trials, double share,
                             double least) const {
    if (poll.voters > most_unsorted) {
      return kernel::gather_doubles(kernel::lane_in_block(), [&](int lane) {
        return kernel::in_block(trials.order, lane) >= 0
                   ? score_sorted(poll, trials.line(lane), share, least)
                   : -core::double_infinity;
      });
    }
    const Doubles &x0 = trials.x0, &a = trials.a;
    Doubles sum = core::select(trials.order >= 0, Doubles(0), Doubles(-core::double_infinity));
    Doubles best = 0;
    int run = -1;
    for (int i = 0; i < poll.voters; ++i) {
      const Voter one = voter(i);
      // A mask, as a CPU could not predict a branch.
      const kernel::Mask same = kernel::splat(one.run()) == run;
      sum = sum + core::select(same, Doubles(0), best);
      best =
          core::max(gain_of(one, points_[i], x0, a, share), core::select(same, best, Doubles(0)));
      run = one.run();
    }
    return quantised(sum + best);
  }

  /// Only a line through a point that lies off the chosen one can be its rival. Claims are left
  /// aside, as the earlier segment may have chosen wrongly.
  DEKKO_INLINE bool has_rival(const Subwarp& subwarp, const Poll& poll,
                              const Across& chosen) const {
    Any rival;
    double least = -core::double_infinity;
    const auto is_off = [&](int one) {
      return chi2_of(points_[drawing_[one].slot()], chosen.x0, chosen.a) > view_.cuts.pull_squared;
    };
    for_each_passing({0, poll.drawing}, is_off, [&](int one) {
      if (rival.set != 0) return;
      if (least == -core::double_infinity) {
        const Trials own{chosen.x0, chosen.a, -kernel::lane_in_block()};
        least = kernel::in_block(score(poll, own, 1, least), 0) - view_.cuts.close_score;
      }
      subwarp.for_each(0, core::ceil_div(poll.drawing, +kernel::block_width), [&](int block) {
        if (rival.set != 0) return;
        const Ints other = block * kernel::block_width + kernel::lane_in_block();
        const Trials trials = through(kernel::splat(one), other, other < poll.drawing);
        rival.set = static_cast<int>(trials.has_line() &&
                                     kernel::any_in_block(score(poll, trials, 1, least) >= least));
      });
      rival = subwarp.merged(rival);
    });
    return rival.set != 0;
  }

  /// Once sorted, a run is one or two *stretches*: its unclaimed voters by x, then its claimed
  /// ones. A stretch keeps bounds on its points, in the places of its first voters, if it has that
  /// many.
  enum Bound { top_gain, least_weight, low_z, high_z, bounded_stretch };

  DEKKO_INLINE bool precedes(int one, int other) const {
    const bool claimed = voter(other).is(Voter::claimed);
    if (voter(one).is(Voter::claimed) != claimed) return claimed;
    return points_[voter(one).point()].x < points_[voter(other).point()].x;
  }

  /// Returns the ceiling.
  DEKKO_INLINE double sort_voters(const Subwarp& subwarp, int n) const {
    const Span<Member> sorted = stretch_ends_;
    subwarp.for_each(0, n, [&](int i) {
      const int run = voter(i).run();
      int place = i;
      DEKKO_ROLLED
      for (int k = i - 1; k >= 0 && voter(k).run() == run; --k) {
        place -= static_cast<int>(precedes(i, k));
      }
      DEKKO_ROLLED
      for (int k = i + 1; k < n && voter(k).run() == run; ++k) {
        place += static_cast<int>(precedes(k, i));
      }
      sorted[place] = voters_[i];
    });
    return subwarp.lead([&] {
      DEKKO_ROLLED
      for (int i = 0; i < n; ++i) voters_[i] = sorted[i];
      double ceiling = 0;
      DEKKO_ROLLED
      for (int begin = 0; begin < n; begin = stretch_ends_[begin].bits) ceiling += survey(begin, n);
      return ceiling;
    });
  }

  /// Notes the end and the bounds of a stretch. Returns its highest gain.
  DEKKO_INLINE double survey(int begin, int n) const {
    double gain = 0, weight = core::double_infinity;
    double low = core::double_infinity, high = -core::double_infinity;
    int end = begin;
    DEKKO_ROLLED
    for (; end < n && voter(end).stretch() == voter(begin).stretch(); ++end) {
      const XPoint& point = points_[voter(end).point()];
      gain = core::max(point.gain, gain);
      weight = core::min(point.weight, weight);
      low = core::min(point.z, low);
      high = core::max(point.z, high);
    }
    stretch_ends_[begin].bits = end;
    bounds_[begin + top_gain] = gain;
    if (end - begin < bounded_stretch) return gain;
    bounds_[begin + least_weight] = weight;
    bounds_[begin + low_z] = low;
    bounds_[begin + high_z] = high;
    return gain;
  }

  DEKKO_INLINE double score_sorted(const Poll& poll, const Across& line, double share,
                                   double least) const {
    double sum = 0, best = 0, left = poll.ceiling;
    int run = -1;
    DEKKO_ROLLED
    for (int begin = 0; begin < poll.voters; begin = stretch_ends_[begin].bits) {
      const bool same = voter(begin).run() == run;
      sum += same ? 0 : best;
      best = best_in_stretch(begin, line, share, same ? best : 0);
      run = voter(begin).run();
      left -= bounds_[begin + top_gain];
      if (quantised(sum + best + left) + 1 < least) return -1;
    }
    return quantised(sum + best);
  }

  /// Walks away from the line on both sides, for as long as a point could still beat `best`.
  DEKKO_INLINE double best_in_stretch(int begin, const Across& line, double share,
                                      double best) const {
    const int end = stretch_ends_[begin].bits;
    const bool bounded = end - begin >= bounded_stretch;
    const Span<const double> bound = bounds_ + begin;
    const double scale = voter(begin).is(Voter::claimed) ? share : 1;
    if (bound[top_gain] * scale <= best) return best;
    const double one = line.x0 + line.a * (bounded ? bound[low_z] : 0);
    const double other = line.x0 + line.a * (bounded ? bound[high_z] : 0);
    const double low = core::min(one, other), high = core::max(one, other);
    const double weight = bounded ? bound[least_weight] : 0;
    int middle = begin;
    DEKKO_ROLLED
    for (int length = end - begin; length > 0;) {
      const int half = length / 2;
      const bool below = points_[voter(middle + half).point()].x < low;
      middle += below ? half + 1 : 0;
      length = below ? length - half - 1 : half;
    }
    DEKKO_ROLLED
    for (int step = -1; step <= 1; step += 2) {
      DEKKO_ROLLED
      for (int i = step < 0 ? middle - 1 : middle; i >= begin && i < end; i += step) {
        const XPoint& point = points_[voter(i).point()];
        const double gap = core::max(step < 0 ? low - point.x : point.x - high, 0.);
        if ((bound[top_gain] - gap * gap * weight) * scale <= best) break;
        best = core::max(gain_of(voter(i), point, line.x0, line.a, share), best);
      }
    }
    return best;
  }

  const BucketView& view_;
  Span<XPoint> points_;  ///< By slot until the voters are listed. The others go by voter.
  Span<double> bounds_;
  Span<Member> voters_;
  Span<Member> stretch_ends_;
  Span<Member> drawing_;  ///< With the point in place of the slot.
};

}  // namespace dekko::muon
