/// Wave code: pairs the bottoms of one middle with its tops. Each lane takes a bottom, and looks
/// outwards from its own cot theta for as far as a kink could pass. A bound that needs no division
/// sets aside the pairs that are below min-pt, and only the others take the exact tests.
#pragma once

#include "kernel/reduce.hpp"
#include "kernel/staged_loop.hpp"
#include "seeding/kernels/sorted_tops.hpp"
#include "seeding/kernels/weights.hpp"

namespace dekko::seeding {

template <Variant V>
class TripletFinder {
 public:
  DEKKO_INLINE TripletFinder(const GridView& grid, const Cuts& cuts, const Middle& middle,
                             Time<float> time, const DoubletLists& doublets, Arena arena)
      : grid_(grid),
        cuts_(cuts),
        m_(middle),
        time_(time),
        doublets_(doublets),
        arena_(arena),
        tops_(doublets.n_tops, arena.words + tops_at(),
              arena.on_chip + tuning::heap_words + tuning::weighing_words),
        passed_(arena.words + passed_at()) {}

  DEKKO_INLINE Outcome find(MiddleResult& result) {
    using namespace kernel;
    const int list_at = passed_at() + 2 * wave_width * (doublets_.n_tops / stretch + 1);
    if (list_at >= arena_.size) return Outcome::crowded;
    TripletList<V> list(grid_, cuts_, m_, doublets_, tops_.quads(), arena_, list_at);
    if (!list.usable()) return Outcome::crowded;
    const int n = doublets_.n_bottoms;
    const Span<const int> points = precomputed(doublets_.bottoms),
                          places = precomputed(doublets_.places);
    const auto listed_at = [&](int first) DEKKO_INLINE_LAMBDA {
      const Mask live = lanes_before(first, n);
      return Listed{load(points, first, live), load(places, first, live)};
    };
    const Listed lowest = listed_at(0);
    tops_.fill(grid_, m_, doublets_.tops, [&](Ints point) { return lags(point, top_side); });

    Located next = locate(lowest);
    DEKKO_ROLLED
    for (int first = 0; first < n; first += wave_width) {
      // The next step's loads are under way, so that a GPU need not wait for them.
      const Listed listed = listed_at(first + wave_width);
      const auto locate_next = [&]() DEKKO_INLINE_LAMBDA { next = locate(listed); };
      if (!pair_bottoms(first, next, list, locate_next)) return Outcome::crowded;
      const int end = min(first + wave_width, n);
      if ((end == n || list.worth_weighing()) && !list.weigh_up_to(end)) return Outcome::crowded;
    }
    result = list.result();
    result.triplets = triplets_;
    return Outcome::found;
  }

 private:
  static constexpr bool is_plain = V == Variant::plain;
  using Tops = typename SortedTops<V>::Part;

  /// Bottoms as in DoubletLists.
  struct Listed {
    Ints point, place;
  };

  struct Located : Listed {
    Position<Floats> at;
    Detail<Floats> detail;
  };

  DEKKO_INLINE Located locate(Listed listed) const {
    return {listed, grid_.gather_positions(listed.point), grid_.gather_details(listed.point)};
  }

  DEKKO_INLINE int tops_at() const { return core::ceil_div(doublets_.words_used, 4) * 4; }
  DEKKO_INLINE int passed_at() const { return tops_at() + SortedTops<V>::words(doublets_.n_tops); }

  DEKKO_INLINE Time<Floats> lags(Ints point, float side) const {
    if (is_plain) return {kernel::splat(0.F), kernel::splat(0.F)};
    return grid_.gather_lags(cuts_.extra, m_, time_, point, side);
  }

  /// The lanes' bottoms, and what they have met.
  struct Bottoms {
    TripletTest<Floats> test;
    Time<Floats> lag;
    BottomBound bound;
    Ints mark;  ///< The highest so far.
    Ints end;   ///< Of the window.
  };

  /// Returns the tops that pass, whatever the windows.
  DEKKO_INLINE TopBits test_exactly(const Tops& tops, Bottoms& bottoms, Stretches at,
                                    TopBits left) const {
    using namespace kernel;
    const Doublet<Floats>& b = bottoms.test.bottom();
    const Mask window = splat(cuts_.triplet.exhaustive ? 0 : 1) != 0;
    // In the plain tests they only multiply the middle's variances.
    const bool needs_lengths =
        !is_plain || uniform(m_.detail.variance_r + m_.detail.variance_z != 0);
    const int idle = min(at.up, doublets_.n_tops - 1);
    struct Work {
      TopBits taken;
      Ints top;
      Doublet<Floats> t;
      Mask passes;
      Floats intercept, curvature2, impact;
    };
    const auto fetch = [&](Work& w) DEKKO_INLINE_LAMBDA {
      w.top = take_top(at, idle, left, w.taken);
      const Quad<Floats> words = gather(tops.quads, w.top - tops.first);
      w.t = {words.c, words.d, words.a, words.b,
             needs_lengths ? gather(tops.inverse_lengths, w.top - tops.first) : Floats{}};
      return true;
    };
    const auto judge = [&](Work& w) DEKKO_INLINE_LAMBDA {
      TripletVerdict<Floats> verdict = bottoms.test(w.t);
      if constexpr (!is_plain) {
        apply_extra_cuts(cuts_, b, w.t, bottoms.lag, time_, tops_.lag(w.top), verdict);
      }
      const Circle<Floats> circle(b.u, b.v, w.t.u, w.t.v);
      const Mask live = (w.taken.down | w.taken.up) != 0;
      w.passes = live & verdict.passes;
      w.intercept = circle.intercept;
      w.curvature2 = circle.intercept * circle.intercept / circle.norm2;
      w.impact = circle.impact(m_.at.r);
      const Mask kinked =
          live & window & (verdict.kinked_at_min_pt | verdict.kinked_at_measured_pt);
      const Mask ends = kinked & (w.t.cot_theta > b.cot_theta);
      bottoms.end = min(bottoms.end, blend(ends, w.top, bottoms.end));
      bottoms.mark =
          max(bottoms.mark, only(but(kinked, ends), w.top + one_if(verdict.kinked_at_min_pt)));
      if constexpr (staged_steps == 1) left.up = only(!ends, left.up);
    };
    TopBits passed{Ints{}, Ints{}};
    const auto note = [&](const Work& w) DEKKO_INLINE_LAMBDA {
      set_unless(passed.down, w.taken.down, !w.passes);
      set_unless(passed.up, w.taken.up, !w.passes);
      bottoms.bound.add(w.passes, with_sign_of(approx_sqrt(w.curvature2), w.intercept), w.impact);
    };
    while_staged<Work>([&] { return any((left.down | left.up) != 0); }, fetch, judge, note);
    return passed;
  }

  /// The stretches that a step's bottoms have looked through.
  struct Rounds {
    int origin, last;
    TopBits passed;  ///< In the last. Those of the others are in `passed_`.
  };

  /// Sets the marks and the ends of the windows.
  DEKKO_INLINE Rounds look_outwards(Bottoms& bottoms, Ints tops_below, bool is_copied,
                                    Mask live) const {
    using namespace kernel;
    const Doublet<Floats>& b = bottoms.test.bottom();
    const Floats reach2 = bottoms.test.reach2(doublets_.max_abs_cot_theta, tops_.max_error(),
                                              tops_.max_inverse_length());
    const Floats inverse_length = max(b.inverse_length, splat(tops_.max_inverse_length()));
    const Floats sure2 = bottoms.test.sure2(reach2);
    constexpr float slack = 1e-6F;  // Covers the rounding of a root and of a square.
    const TopBounds bounds{blend(live, b.cot_theta, Floats{}),
                           blend(live, approx_sqrt(reach2) * (1 + slack) + 1e-18F, splat(-1.F)),
                           blend(sure2 > 1e-30F, approx_sqrt(sure2) * (1 - slack), splat(-1.F)),
                           StiffnessBound::of(cuts_.triplet, b.u, b.v, inverse_length)};
    const int highest = in_block(tops_below, block_width - 1);
    Rounds rounds{(in_block(tops_below, 0) + highest) / 2, 0, {}};
    Ints lowest_near = tops_below;
    DEKKO_ROLLED
    for (;; ++rounds.last) {
      const Stretches at(rounds.origin, rounds.last);
      const auto look = [&](const Tops& tops) DEKKO_INLINE_LAMBDA {
        const Sifted sifted = tops_.sift(tops, bounds, at, highest - at.up);
        const TopBits& near = sifted.near;
        // Clearing each bit that follows a set one keeps the conversion from rounding up.
        lowest_near =
            min(lowest_near,
                blend(near.down != 0, at.down - highest_bit(near.down & ~(near.down >> 1)),
                      blend(near.up != 0, at.up + highest_bit(near.up & -near.up), lowest_near)));
        rounds.passed = test_exactly(
            tops, bottoms, at,
            {near.down & sifted.doubtful.down & bits_below(splat(at.down + 1 - cursor_)),
             near.up & sifted.doubtful.up & bits_below(bottoms.end - at.up)});
        return sifted.goes_on;
      };
      // Two calls, so that a GPU's compiler knows which memory each reads.
      const bool goes_on =
          is_copied && rounds.last == 0 ? look(tops_.on_chip()) : look(tops_.all());
      if (!goes_on ||
          !any(live & ((splat(at.down - stretch) >= cursor_) | (bottoms.end > at.up + stretch))))
        break;
      store_whole(passed_ + 2 * rounds.last * wave_width, rounds.passed.down);
      store_whole(passed_ + (2 * rounds.last + 1) * wave_width, rounds.passed.up);
    }
    // The first top beyond the reach is kinked at min-pt.
    bottoms.mark = max(bottoms.mark, lowest_near);
    return rounds;
  }

  /// Counts the triplets within the windows, and lists those of the bottoms that may matter.
  DEKKO_INLINE bool list_triplets(const Bottoms& bottoms, Ints bottom, Ints start, Rounds rounds,
                                  TripletList<V>& list) {
    using namespace kernel;
    const Mask wanted = bottoms.bound.cells_that_matter() != 0U;
    bool fits = true;
    DEKKO_ROLLED
    for (int round = rounds.last; round >= 0; --round) {
      const Stretches at(rounds.origin, round);
      TopBits left = rounds.passed;
      if (round < rounds.last) {
        left = {load_whole(passed_ + 2 * round * wave_width),
                load_whole(passed_ + (2 * round + 1) * wave_width)};
      }
      left.down &= bits_below(at.down + 1 - start) & ~bits_below(at.down + 1 - bottoms.end);
      left.up &= bits_below(bottoms.end - at.up) & ~bits_below(start - at.up);
      triplets_ += wrapping_sum(as_words(count_bits(left.down) + count_bits(left.up)));
      left = {only(wanted, left.down), only(wanted, left.up)};
      DEKKO_ROLLED
      for (TopBits taken; any((left.down | left.up) != 0);) {
        const Mask some = (left.down | left.up) != 0;
        fits &= list.add(some, bottom, take_top(at, 0, left, taken));
      }
    }
    return fits;
  }

  /// ACTS moves one cursor through the tops as it goes through the bottoms. The cursor stands at
  /// the highest *mark* of all earlier bottoms, and a bottom's mark is the first kinked top
  /// below it. So each lane finds its own mark, and a prefix maximum gives the cursors.
  /// Calls `meanwhile` once `listed` has served and few registers are in use.
  template <class Meanwhile>
  DEKKO_INLINE bool pair_bottoms(int first, const Located& listed, TripletList<V>& list,
                                 const Meanwhile& meanwhile) {
    using namespace kernel;
    const Mask live = with_radius(lanes_before(first, doublets_.n_bottoms), listed.at, first);
    const Ints bottom = first + lane_index();
    Ints tops_below = only(live, listed.place - bottom);
    tops_below = blend(live, tops_below, splat(reduce_max(tops_below)));
    const bool is_copied = tops_.copy_on_chip(tops_below);
    Bottoms bottoms{{cuts_.triplet, m_, make_doublet(m_, listed.at, listed.detail, bottom_side)},
                    lags(listed.point, bottom_side),
                    {cuts_.weight, list.weight_bar()},
                    Ints{},
                    splat(doublets_.n_tops)};
    const Rounds rounds = look_outwards(bottoms, tops_below, is_copied, live);
    meanwhile();
    const Words cells = bottoms.bound.cells_that_matter();
    if (any(cells != 0U)) list.keep_bottoms(first, live, bottoms.test.bottom(), cells);
    Ints start{};
    if (!cuts_.triplet.exhaustive) {
      const Ints cursors = max(prefix_max(bottoms.mark), splat(cursor_));
      start = shift_up(cursors, 1, cursor_);
      cursor_ = last_lane(cursors);
    }
    return list_triplets(bottoms, bottom, start, rounds, list);
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const Middle& m_;
  Time<float> time_;
  const DoubletLists& doublets_;
  Arena arena_;
  SortedTops<V> tops_;
  Span<int> passed_;  ///< The TopBits of the rounds before the last.
  int cursor_ = 0;
  std::int64_t triplets_ = 0;
};

}  // namespace dekko::seeding
