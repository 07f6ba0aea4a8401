/// Wave code: pairs the bottoms of one middle with its tops. Each lane takes a bottom and walks
/// outwards from its own cot theta, so the tops that are kinked too far are never touched.
#pragma once

#include "seeding/kernels/weights.hpp"

namespace dekko::seeding {

template <Variant V>
class TripletFinder {
 public:
  DEKKO_INLINE TripletFinder(const GridView& grid, const Cuts& cuts, const Middle& middle,
                             Time<float> time, const DoubletLists& doublets)
      : grid_(grid), cuts_(cuts), m_(middle), time_(time), doublets_(doublets) {}

  DEKKO_INLINE Outcome find(Arena arena, MiddleResult& result) {
    using namespace kernel;
    const int padded_tops = doublets_.n_tops + lane_padding;
    const int tops_at = ceil_div(doublets_.words_used, 4) * 4;
    const int lengths_at = tops_at + 4 * padded_tops;
    const int list_at = ceil_div(lengths_at + (is_plain ? 1 : 4) * padded_tops, 4) * 4;
    if (list_at >= arena.size) return Outcome::crowded;
    tops_ = arena.at<Quad<float>>(tops_at);
    top_inverse_lengths_ = arena.at<float>(lengths_at);
    top_extras_ = arena.at<Quad<float>>(lengths_at);
    TripletList<V> list(grid_, cuts_, m_, doublets_, tops_, arena, list_at);
    if (!list.usable()) return Outcome::crowded;
    transform_tops();

    DEKKO_ROLLED
    for (int first = 0; first < doublets_.n_bottoms; first += wave_width) {
      const int end = min(first + wave_width, doublets_.n_bottoms);
      if (!pair_bottoms(first, list)) return Outcome::crowded;
      if ((end == doublets_.n_bottoms || list.worth_weighing()) && !list.weigh_up_to(end)) {
        return Outcome::crowded;
      }
    }
    result = list.result();
    return Outcome::found;
  }

 private:
  static constexpr bool is_plain = V == Variant::plain;

  DEKKO_INLINE Time<Floats> lags(Span<const int> points, Mask live, float side) const {
    if (is_plain) return {kernel::splat(0.F), kernel::splat(0.F)};
    return grid_.gather_lags(cuts_.extra, m_, time_, kernel::load(points, live), side);
  }

  DEKKO_INLINE Doublet<Floats> transform(Span<const int> points, Mask live, float side) const {
    const Ints point = kernel::load(points, live);
    return make_doublet(m_, grid_.gather_positions(point), grid_.gather_details(point), side);
  }

  DEKKO_INLINE void transform_tops() {
    using namespace kernel;
    Floats max_error = splat(0.F), max_inverse_length = max_error;
    for_each_step(doublets_.n_tops, [&](int first, Mask live) {
      const Doublet<Floats> t = transform(doublets_.tops + first, live, top_side);
      store_front(tops_ + first, Quad<Floats>{t.cot_theta, t.error, t.u, t.v}, live);
      if constexpr (is_plain) {
        store_front(top_inverse_lengths_ + first, t.inverse_length, live);
      } else {
        const Time<Floats> lag = lags(doublets_.tops + first, live, top_side);
        store_front(top_extras_ + first,
                    Quad<Floats>{t.inverse_length, lag.value, lag.variance, splat(0.F)}, live);
      }
      max_error = select(live, max(t.error, max_error), max_error);
      max_inverse_length =
          select(live, max(t.inverse_length, max_inverse_length), max_inverse_length);
    });
    max_top_error_ = reduce_max(max_error);
    max_top_inverse_length_ = reduce_max(max_inverse_length);
    sync_wave();
  }

  /// The lanes' bottoms, and what all their walks share.
  struct Walkers {
    Ints bottom;
    TripletTest<Floats> test;
    Floats reach2;
    Time<Floats> lag;
    TripletList<V>& list;
    bool fits = true;
  };

  /// Where a walk stopped. Both masks are unset if it ran out of tops.
  struct Stop {
    Ints top;
    Mask kinked_at_min_pt;
    Mask near;  ///< Kinked, but a top beyond it may still pass.
  };

  DEKKO_INLINE TripletVerdict<Floats> test_top(const Walkers& w, const kernel::Quad<Floats>& t,
                                               Ints at) const {
    if constexpr (is_plain) {
      return w.test({t.a, t.b, t.c, t.d, kernel::gather(top_inverse_lengths_, at)});
    } else {
      const kernel::Quad<Floats> extra = kernel::gather(top_extras_, at);
      const Doublet<Floats> top{t.a, t.b, t.c, t.d, extra.a};
      TripletVerdict<Floats> verdict = w.test(top);
      apply_extra_cuts(cuts_, w.test.bottom(), top, w.lag, time_, {extra.b, extra.c}, verdict);
      return verdict;
    }
  }

  /// Tests tops from `top` on, in steps of `Step`, while they are within `limit` (inclusive) and
  /// within reach. With `stop_at_kink`, a lane also stops at the first kinked top.
  template <int Step>
  DEKKO_INLINE Stop walk(Walkers& w, Mask walking, Ints top, Ints limit, bool stop_at_kink) const {
    using namespace kernel;
    Stop stop{top, Mask{}, Mask{}};
    DEKKO_ROLLED
    for (;;) {
      walking &= Step > 0 ? stop.top <= limit : stop.top >= limit;
      const Ints at = select(walking, stop.top, splat(0));
      const Quad<Floats> t = gather(tops_, at);
      const Mask far = walking & (w.test.kink2(t.a) > w.reach2);
      stop.kinked_at_min_pt |= far;
      walking &= !far;
      if (!any(walking)) return stop;

      const TripletVerdict<Floats> verdict = test_top(w, t, at);
      w.fits &= w.list.add(walking & verdict.passes, w.bottom, at);
      if (stop_at_kink) {
        const Mask kinked = walking & (verdict.kinked_at_min_pt | verdict.kinked_at_measured_pt);
        stop.kinked_at_min_pt |= walking & verdict.kinked_at_min_pt;
        stop.near |= kinked;
        walking &= !kinked;
      }
      stop.top += Step * one_if(walking);
    }
  }

  /// ACTS moves one cursor through the tops as it goes through the bottoms. The cursor stands at
  /// the highest *mark* of all earlier bottoms, and a bottom's mark is the first kinked top
  /// below it. So each lane finds its own mark, and a prefix maximum gives the cursors.
  DEKKO_INLINE bool pair_bottoms(int first, TripletList<V>& list) {
    using namespace kernel;
    const Mask live = lanes_before(first, doublets_.n_bottoms);
    const Ints bottom = first + lane_index();
    const Ints tops_below = load(doublets_.places + first, live) - bottom;
    const TripletTest<Floats> test(cuts_.triplet, m_,
                                   transform(doublets_.bottoms + first, live, bottom_side));
    Walkers w{bottom, test,
              test.reach2(doublets_.max_abs_cot_theta, max_top_error_, max_top_inverse_length_),
              lags(doublets_.bottoms + first, live, bottom_side), list};
    const bool window = !cuts_.triplet.exhaustive;

    const Stop down = walk<-1>(w, live, tops_below - 1, splat(cursor_), window);
    Ints start = splat(0);
    if (window) {
      const Ints mark = select(down.kinked_at_min_pt | down.near,
                               down.top + one_if(down.kinked_at_min_pt), splat(0));
      const Ints highest = max(prefix_max(mark), splat(cursor_));
      start = shift_up(highest, 1, cursor_);
      cursor_ = last_lane(highest);
      const Mask goes_on = down.near & (down.top > start);
      if (any(goes_on)) walk<-1>(w, goes_on, down.top - 1, start, false);
    }
    walk<1>(w, live, tops_below, splat(doublets_.n_tops - 1), window);
    store_front(doublets_.places + first, start, live);
    return w.fits;
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const Middle& m_;
  Time<float> time_;
  const DoubletLists& doublets_;
  Span<kernel::Quad<float>> tops_ = nullptr;  ///< cot theta, error, u, v.
  Span<float> top_inverse_lengths_ = nullptr;
  /// In their place, unless the search is plain: the inverse length, the lag and its variance.
  Span<kernel::Quad<float>> top_extras_ = nullptr;
  float max_top_error_ = 0;
  float max_top_inverse_length_ = 0;
  int cursor_ = 0;
};

}  // namespace dekko::seeding
