/// Wave code: pairs the bottoms of one middle with its tops. Each lane takes a bottom, and looks
/// outwards from its own cot theta for as far as a kink could pass. A bound that needs no division
/// sets aside the pairs that are below min-pt, and only the others take the exact tests.
#pragma once

#include "kernel/reduce.hpp"
#include "kernel/staged_loop.hpp"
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
    const int tops_at = ceil_div(doublets_.words_used, 4) * 4;
    const int padded = ceil_div(doublets_.n_tops + lane_padding, 4) * 4;
    const int fields_at = tops_at + 4 * (padded + 2 * stretch);
    const int found_at = fields_at + fields * padded;
    const int list_at = found_at + 2 * wave_width * (doublets_.n_tops / stretch + 1);
    if (list_at >= arena.size) return Outcome::crowded;
    tops_ = arena.at<Quad<float>>(tops_at) + stretch;
    fields_ = arena.at<float>(fields_at);
    stride_ = padded;
    found_ = arena.words + found_at;
    // The list keeps the first words on the chip.
    arena.on_chip_size -= 4 * tuning::tops_on_chip;
    on_chip_ = arena.on_chip + arena.on_chip_size;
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
    result.triplets = triplets_;
    return Outcome::found;
  }

 private:
  static constexpr bool is_plain = V == Variant::plain;
  /// Tops on each side that a word has bits for.
  static constexpr int stretch = 28;
  static_assert(stretch % tuning::tops_at_once == 0);

  enum Field { top_inverse_length, top_lag, top_variance };
  static constexpr int fields = is_plain ? top_lag : top_variance + 1;

  DEKKO_INLINE Span<float> field(int which) const { return fields_ + which * stride_; }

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
      store_front(tops_ + first, Quad<Floats>{t.u, t.v, t.cot_theta, t.error}, live);
      store_front(field(top_inverse_length) + first, t.inverse_length, live);
      if constexpr (!is_plain) {
        const Time<Floats> lag = lags(doublets_.tops + first, live, top_side);
        store_front(field(top_lag) + first, lag.value, live);
        store_front(field(top_variance) + first, lag.variance, live);
      }
      max_error = select(live, max(t.error, max_error), max_error);
      max_inverse_length =
          select(live, max(t.inverse_length, max_inverse_length), max_inverse_length);
    });
    max_top_error_ = reduce_max(max_error);
    max_top_inverse_length_ = reduce_max(max_inverse_length);
    for_each_independent(0, stretch, [&](int i) {
      tops_[i - stretch] = tops_[doublets_.n_tops + i] = {0, 0, float_infinity, 0};
    });
  }

  /// Gives the tops, of which only the first stretches about these places are valid. A GPU then
  /// waits for its memory once, and not for every few tops.
  DEKKO_INLINE Span<const kernel::Quad<float>> copy_on_chip(Ints places) const {
    using namespace kernel;
    const int begin = broadcast(places, 0) - stretch, n = last_lane(places) + stretch - begin;
    if (n > tuning::tops_on_chip) return tops_;
    const Span<Quad<float>> copy = span_cast<Quad<float>>(on_chip_);
    sync_wave();
    DEKKO_UNROLLED
    for (int first = 0; first < tuning::tops_on_chip; first += for_each_workers) {
      if (const int i = first + for_each_worker(); i < n) copy[i] = tops_[begin + i];
    }
    sync_wave();
    return copy - begin;
  }

  /// Bit i stands for the top `down` - i, and for the top `up` + i. These two are the same in all
  /// lanes of a block, so that a CPU needs no gather.
  struct Stretches {
    DEKKO_INLINE Stretches(int origin, int round)
        : down(origin - 1 - round * stretch), up(origin + round * stretch) {}

    int down, up;
  };
  struct Bits {
    Ints down, up;
  };

  /// A bit for each of the first n of a stretch's places.
  DEKKO_INLINE static Ints bits_below(Ints n) {
    return (kernel::splat(1) << core::clamp(n, kernel::splat(0), kernel::splat(+stretch))) - 1;
  }
  /// The number of the highest bit of a word that a float holds exactly; -127 for 0.
  DEKKO_INLINE static Ints highest_bit(Ints word) {
    return (kernel::as_ints(kernel::to_float(word)) >> 23) - 127;
  }

  /// Takes a top out of each lane's bits, or gives `idle` if there is none left.
  DEKKO_INLINE static Ints take_top(Stretches at, int idle, Bits& left, Bits& taken) {
    using namespace kernel;
    const Mask up = left.down == 0;
    taken = {left.down & -left.down, only(up, left.up & -left.up)};
    left = {left.down - taken.down, left.up - taken.up};
    const Ints bit = taken.down | taken.up;
    return blend(bit != 0, blend(up, at.up + highest_bit(bit), at.down - highest_bit(bit)),
                 splat(idle));
  }

  /// What the lanes' bottoms ask of a top. Beyond `reach2` it is kinked at min-pt, and within
  /// `sure2` it is not.
  struct Bounds {
    Floats cot_theta, reach2, sure2;
    StiffnessBound stiffness;
  };

  struct Sifted {
    Bits near, doubtful;
    bool goes_on;
  };

  /// Looks at more than `least` tops on each side, and then until all lanes have left their reach.
  DEKKO_INLINE Sifted sift(Span<const kernel::Quad<float>> tops, const Bounds& bounds, Stretches at,
                           int least) const {
    using namespace kernel;
    const Span<const Quad<float>> below = tops + max(at.down, -1);
    const Span<const Quad<float>> above = tops + min(at.up, doublets_.n_tops);
    Sifted sifted{{Ints{}, Ints{}}, {Ints{}, Ints{}}, true};
    const auto look = [&](const Quad<float> top, int bit, Ints& near,
                          Ints& doubtful) DEKKO_INLINE_LAMBDA {
      const Floats kink2 = (bounds.cot_theta - top.c) * (bounds.cot_theta - top.c);
      const Mask far = kink2 > bounds.reach2;
      const Mask idle =
          (kink2 <= bounds.sure2) & bounds.stiffness.rules_out(splat(top.a), splat(top.b));
      set_unless(near, bit, far);
      set_unless(doubtful, bit, idle);
      return far;
    };
    DEKKO_ROLLED
    for (int done = 0; done < stretch && sifted.goes_on;) {
      Mask far{};
      DEKKO_UNROLLED
      for (int k = 0; k < tuning::tops_at_once; ++k, ++done) {
        far = look(below[-done], 1 << done, sifted.near.down, sifted.doubtful.down);
        far &= look(above[done], 1 << done, sifted.near.up, sifted.doubtful.up);
      }
      sifted.goes_on = any(!far) | (done <= least);
    }
    return sifted;
  }

  DEKKO_INLINE static void set_unless(Ints& bits, int bit, Mask skipped) {
    bits |= skipped ? Ints{} : kernel::splat(bit);
  }

  /// The lanes' bottoms, and what they have met.
  struct Bottoms {
    TripletTest<Floats> test;
    Time<Floats> lag;
    BottomBound bound;
    Ints mark;  ///< The highest that a listed top has set.
    Ints end;   ///< Of the window.
  };

  /// Returns the tops that pass, whatever the windows.
  DEKKO_INLINE Bits test_exactly(Span<const kernel::Quad<float>> tops, Bottoms& bottoms,
                                 Stretches at, Bits left) const {
    using namespace kernel;
    const Doublet<Floats>& b = bottoms.test.bottom();
    const Mask window = splat(cuts_.triplet.exhaustive ? 0 : 1) != 0;
    // In the plain tests they only multiply the middle's variances.
    const bool needs_lengths = !is_plain || m_.detail.variance_r + m_.detail.variance_z != 0;
    const int idle = min(at.up, doublets_.n_tops - 1);
    struct Work {
      Bits taken;
      Ints top;
      Doublet<Floats> t;
      Mask passes;
      Floats intercept, curvature2, impact;
    };
    const auto fetch = [&](Work& w) DEKKO_INLINE_LAMBDA {
      w.top = take_top(at, idle, left, w.taken);
      const Quad<Floats> words = gather(tops, w.top);
      w.t = {words.c, words.d, words.a, words.b,
             needs_lengths ? gather(field(top_inverse_length), w.top) : Floats{}};
      return true;
    };
    const auto judge = [&](Work& w) DEKKO_INLINE_LAMBDA {
      TripletVerdict<Floats> verdict = bottoms.test(w.t);
      if constexpr (!is_plain) {
        apply_extra_cuts(cuts_, b, w.t, bottoms.lag, time_,
                         {gather(field(top_lag), w.top), gather(field(top_variance), w.top)},
                         verdict);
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
    Bits passed{Ints{}, Ints{}};
    const auto note = [&](const Work& w) DEKKO_INLINE_LAMBDA {
      passed = {passed.down | only(w.passes, w.taken.down), passed.up | only(w.passes, w.taken.up)};
      bottoms.bound.add(w.passes, with_sign_of(approx_sqrt(w.curvature2), w.intercept), w.impact);
    };
    while_staged<Work>([&] { return any((left.down | left.up) != 0); }, fetch, judge, note);
    return passed;
  }

  /// ACTS moves one cursor through the tops as it goes through the bottoms. The cursor stands at
  /// the highest *mark* of all earlier bottoms, and a bottom's mark is the first kinked top
  /// below it. So each lane finds its own mark, and a prefix maximum gives the cursors.
  DEKKO_INLINE bool pair_bottoms(int first, TripletList<V>& list) {
    using namespace kernel;
    const Mask live = lanes_before(first, doublets_.n_bottoms);
    const Ints bottom = first + lane_index();
    Ints tops_below = only(live, load(doublets_.places + first, live) - bottom);
    tops_below = blend(live, tops_below, splat(reduce_max(tops_below)));
    const Span<const Quad<float>> nearest = copy_on_chip(tops_below);
    Bottoms bottoms{{cuts_.triplet, m_, transform(doublets_.bottoms + first, live, bottom_side)},
                    lags(doublets_.bottoms + first, live, bottom_side),
                    {cuts_.weight, list.bar()},
                    Ints{},
                    splat(doublets_.n_tops)};
    const Doublet<Floats>& b = bottoms.test.bottom();
    list.keep_bottoms(first, live, b);
    const Floats reach2 =
        bottoms.test.reach2(doublets_.max_abs_cot_theta, max_top_error_, max_top_inverse_length_);
    const Bounds bounds{only_live(live, b.cot_theta, 0), only_live(live, reach2, -1),
                        bottoms.test.sure2(reach2),
                        StiffnessBound::of(cuts_.triplet, b.u, b.v,
                                           max(b.inverse_length, splat(max_top_inverse_length_)))};

    const int lowest = in_block(tops_below, 0), highest = in_block(tops_below, block_width - 1);
    const int origin = (lowest + highest) / 2;
    Ints lowest_near = tops_below;
    int rounds = 0;
    DEKKO_ROLLED
    for (bool goes_on = true; goes_on; ++rounds) {
      const Stretches at(origin, rounds);
      const Span<const Quad<float>> tops = rounds == 0 ? nearest : tops_;
      const Sifted sifted = sift(tops, bounds, at, highest - at.up);
      const Bits& near = sifted.near;
      // Clearing each bit that follows a set one keeps the conversion from rounding up.
      lowest_near =
          min(lowest_near,
              blend(near.down != 0, at.down - highest_bit(near.down & ~(near.down >> 1)),
                    blend(near.up != 0, at.up + highest_bit(near.up & -near.up), lowest_near)));
      const Bits passed =
          test_exactly(tops, bottoms, at,
                       {near.down & sifted.doubtful.down & bits_below(splat(at.down + 1 - cursor_)),
                        near.up & sifted.doubtful.up & bits_below(bottoms.end - at.up)});
      store_whole(found_ + 2 * rounds * wave_width, passed.down);
      store_whole(found_ + (2 * rounds + 1) * wave_width, passed.up);
      goes_on =
          sifted.goes_on &&
          any(live & ((splat(at.down - stretch) >= cursor_) | (bottoms.end > at.up + stretch)));
    }

    Ints start{};
    if (!cuts_.triplet.exhaustive) {
      const Ints cursors = max(prefix_max(max(bottoms.mark, lowest_near)), splat(cursor_));
      start = shift_up(cursors, 1, cursor_);
      cursor_ = last_lane(cursors);
    }
    const Mask wanted = bottoms.bound.may_clear_bar();
    bool fits = true;
    DEKKO_ROLLED
    for (int round = 0; round < rounds; ++round) {
      const Stretches at(origin, round);
      Bits left{load_whole(found_ + 2 * round * wave_width) & bits_below(at.down + 1 - start) &
                    ~bits_below(at.down + 1 - bottoms.end),
                load_whole(found_ + (2 * round + 1) * wave_width) &
                    bits_below(bottoms.end - at.up) & ~bits_below(start - at.up)};
      triplets_ += wrapping_sum(as_words(count_bits(left.down) + count_bits(left.up)));
      left = {only(wanted, left.down), only(wanted, left.up)};
      DEKKO_ROLLED
      for (Bits taken; any((left.down | left.up) != 0);) {
        const Mask some = (left.down | left.up) != 0;
        fits &= list.add(some, bottom, take_top(at, 0, left, taken));
      }
    }
    return fits;
  }

  DEKKO_INLINE static Floats only_live(Mask live, Floats value, float otherwise) {
    return kernel::blend(live, value, kernel::splat(otherwise));
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const Middle& m_;
  Time<float> time_;
  const DoubletLists& doublets_;
  /// u, v, cot theta and its error. A stretch that nothing reaches lies on either side.
  Span<kernel::Quad<float>> tops_ = nullptr;
  Span<float> fields_ = nullptr;
  Span<int> found_ = nullptr;  ///< The Bits that have passed in each round.
  Span<int> on_chip_ = nullptr;
  int stride_ = 0;
  float max_top_error_ = 0;
  float max_top_inverse_length_ = 0;
  int cursor_ = 0;
  std::int64_t triplets_ = 0;
};

}  // namespace dekko::seeding
