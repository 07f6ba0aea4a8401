/// Wave code: pairs the bottoms of one middle with its tops. Each bottom walks outwards from its
/// own cot theta, a block of tops at a time, so the tops that are kinked too far are never touched.
#pragma once

#include <bit>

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
    stride_ = doublets_.n_tops + 2 * block_width;
    const int list_at = ceil_div(doublets_.words_used + fields * stride_, 4) * 4;
    if (list_at >= arena.size) return Outcome::crowded;
    tops_ = arena.at<float>(doublets_.words_used + block_width);
    TripletList<V> list(grid_, cuts_, m_, doublets_, {field(top_u), field(top_v)}, arena, list_at);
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
  static constexpr int block_width = kernel::block_width;

  /// Each has a block of NaN before and after it, which neither passes nor is kinked.
  enum Field { top_cot_theta, top_error, top_u, top_v, top_inverse_length, top_lag, top_variance };
  static constexpr int fields = is_plain ? top_lag : top_variance + 1;

  DEKKO_INLINE Span<float> field(int which) const { return tops_ + which * stride_; }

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
      store_front(field(top_cot_theta) + first, t.cot_theta, live);
      store_front(field(top_error) + first, t.error, live);
      store_front(field(top_u) + first, t.u, live);
      store_front(field(top_v) + first, t.v, live);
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
    if constexpr (block_width > 1) {
      const Floats nan = bit_cast<Floats>(splat(0x7FC00000));
      for (int i = 0; i < fields; ++i) {
        store_front(field(i) - block_width, nan, all_lanes());
        store_front(field(i) + doublets_.n_tops, nan, all_lanes());
      }
    }
    sync_wave();
  }

  /// The lanes' bottoms.
  struct Walkers {
    Ints bottom;
    Doublet<Floats> doublet;
    Floats reach2;
    Time<Floats> lag;
  };

  /// What each lane has found among the next `length` tops of its walk.
  struct Stretch {
    static constexpr int length = 24;
    static constexpr int kinked_bit = 1 << 29, at_min_pt_bit = 1 << 30, far_bit = INT_MIN;

    /// A bit for each top that passes, rising with the tops, and beyond the kink too.
    DEKKO_INLINE Ints passes() const { return bits & ((1 << length) - 1); }
    /// Up to the first kinked top.
    DEKKO_INLINE Ints steps() const { return bits >> length & 31; }
    DEKKO_INLINE Mask is(int what) const { return (bits & what) != 0; }

    Ints bits;
  };

  /// The steps to the first of a block's set bits; anything if it has none.
  template <int Step>
  DEKKO_INLINE static int nearest_in_block(unsigned bits) {
    if constexpr (Step > 0 || block_width == 1) {
      return kernel::lowest_in_block(bits | 1U << (block_width - 1));
    } else {
      return block_width - static_cast<int>(std::bit_width(bits | 1U));
    }
  }

  /// Tests up to `left` tops from `from` on, in steps of `Step`. A lane ends with the block in
  /// which it leaves its reach or, with `stop_at_kink`, meets a kinked top.
  template <int Step>
  DEKKO_INLINE Stretch walk(const Walkers& w, Ints from, Ints left, bool stop_at_kink) const {
    using namespace kernel;
    const Span<const float> tops = tops_;
    const int stride = stride_;
    const unsigned stopping = stop_at_kink ? ~0U : 0U;
    const auto try_block = [&](int done, int top, float cot_theta, float error, float u, float v,
                               float inverse_length, float reach2, float lag,
                               float variance) DEKKO_INLINE_LAMBDA {
      const TripletTest<Floats> test(
          cuts_.triplet, m_,
          {splat(cot_theta), splat(error), splat(u), splat(v), splat(inverse_length)});
      const Span<const float> at = tops + (Step > 0 ? top + done : top - done - block_width + 1);
      const auto of = [&](int which) { return load_block(at + which * stride); };
      const Doublet<Floats> t{of(top_cot_theta), of(top_error), of(top_u), of(top_v),
                              of(top_inverse_length)};
      TripletVerdict<Floats> verdict = test(t);
      if constexpr (!is_plain) {
        apply_extra_cuts(cuts_, test.bottom(), t, {splat(lag), splat(variance)}, time_,
                         {of(top_lag), of(top_variance)}, verdict);
      }
      const unsigned far = block_bits(test.kink2(t.cot_theta) > reach2);
      const unsigned at_min_pt = far | block_bits(verdict.kinked_at_min_pt);
      const unsigned kinked =
          far | ((at_min_pt | block_bits(verdict.kinked_at_measured_pt)) & stopping);
      const int steps = nearest_in_block<Step>(kinked);
      const unsigned stop = (done + steps) << Stretch::length | Stretch::kinked_bit |
                            (at_min_pt >> (Step > 0 ? steps : block_width - 1 - steps) & 1) << 30 |
                            min(far, 1U) << 31;
      return static_cast<int>((block_bits(verdict.passes) & ~far)
                                  << (Step > 0 ? done : Stretch::length - block_width - done) |
                              (stop & (0 - min(kinked, 1U))));
    };
    const auto go_on = [&](int found, int done, int n, auto... bottom) DEKKO_INLINE_LAMBDA {
      DEKKO_ROLLED
      for (; done < n && (found & Stretch::kinked_bit) == 0; done += block_width)
        found |= try_block(done, bottom...);
      return found;
    };
    left = min(left, splat(+Stretch::length));
    const auto over = [&](auto... bottom) DEKKO_INLINE_LAMBDA {
      if constexpr (block_width == 1) {
        return go_on(0, 0, left, bottom...);
      } else {
        // Most lanes end in their first block, and a CPU overlaps those while none of them
        // branches.
        const auto first = [&](auto... own) DEKKO_INLINE_LAMBDA { return try_block(0, own...); };
        const Ints found = only(left > 0, map_lanes(first, bottom...));
        const auto rest = [&](int so_far, int n, auto... own) DEKKO_INLINE_LAMBDA {
          return bit_cast<float>(go_on(so_far, block_width, n, own...));
        };
        const Mask goes_on = but(left > block_width, Stretch{found}.is(Stretch::kinked_bit));
        return as_ints(
            replace_where(goes_on, bit_cast<Floats>(found), rest, found, left, bottom...));
      }
    };
    const Doublet<Floats>& b = w.doublet;
    return {over(only(left > 0, from), b.cot_theta, b.error, b.u, b.v, b.inverse_length, w.reach2,
                 w.lag.value, w.lag.variance)};
  }

  /// A bit for each of the first n of a stretch's places.
  DEKKO_INLINE static Ints bits_below(Ints n) {
    return (kernel::splat(1) << core::clamp(n, kernel::splat(0), kernel::splat(+Stretch::length))) -
           1;
  }

  /// Adds the tops `lowest` + i for the set bits i.
  DEKKO_INLINE static bool add(TripletList<V>& list, Ints bottom, Ints lowest, Ints bits) {
    using namespace kernel;
    bool fits = true;
    DEKKO_ROLLED
    while (any(bits != 0)) {
      const Ints next = bits & -bits;
      // As a float, a power of two shows the number of its bit.
      fits &= list.add(bits != 0, bottom, lowest + ((as_ints(to_float(next)) >> 23) - 127));
      bits -= next;
    }
    return fits;
  }

  /// ACTS moves one cursor through the tops as it goes through the bottoms. The cursor stands at
  /// the highest *mark* of all earlier bottoms, and a bottom's mark is the first kinked top
  /// below it. So each lane finds its own mark, and a prefix maximum gives the cursors.
  DEKKO_INLINE bool pair_bottoms(int first, TripletList<V>& list) {
    using namespace kernel;
    constexpr int length = Stretch::length;
    const Mask live = lanes_before(first, doublets_.n_bottoms);
    const Ints bottom = first + lane_index();
    const Ints tops_below = only(live, load(doublets_.places + first, live) - bottom);
    const TripletTest<Floats> test(cuts_.triplet, m_,
                                   transform(doublets_.bottoms + first, live, bottom_side));
    const Walkers w{
        bottom, test.bottom(),
        test.reach2(doublets_.max_abs_cot_theta, max_top_error_, max_top_inverse_length_),
        lags(doublets_.bottoms + first, live, bottom_side)};
    list.keep_bottoms(first, live, w.doublet);
    const bool window = !cuts_.triplet.exhaustive;
    bool fits = true;

    // Downwards: to the marks, and then on to the starts of the windows.
    Ints from = tops_below - 1, start = splat(cursor_), mark = splat(0);
    Mask walking = live, is_near = no_lanes();
    DEKKO_ROLLED
    for (bool marking = window; any(walking) || marking;) {
      const Stretch seen = walk<-1>(w, from, only(walking, from + 1 - start), marking);
      const Mask is_kinked = seen.is(Stretch::kinked_bit);
      const Ints lowest = from + 1 - length;
      if (marking) {
        mark =
            blend(is_kinked, from - seen.steps() + one_if(seen.is(Stretch::at_min_pt_bit)), mark);
        is_near |= but(is_kinked, seen.is(Stretch::far_bit));
      }
      from -=
          blend(is_kinked, (seen.steps() | (block_width - 1)) + 1, only(walking, splat(+length)));
      walking = but(walking, is_kinked) & (from >= start);
      if (marking && !any(walking)) {
        const Ints highest = max(prefix_max(mark), splat(cursor_));
        start = shift_up(highest, 1, cursor_);
        cursor_ = last_lane(highest);
        walking = is_near & (from >= start);
        marking = false;
      }
      fits &= add(list, bottom, lowest, seen.passes() & ~bits_below(start - lowest));
    }
    store_front(doublets_.places + first, start, live);

    from = tops_below;
    DEKKO_ROLLED
    for (walking = live; any(walking);) {
      const Stretch seen = walk<1>(w, from, only(walking, doublets_.n_tops - from), window);
      const Mask is_kinked = seen.is(Stretch::kinked_bit);
      fits &= add(list, bottom, from,
                  seen.passes() & bits_below(blend(is_kinked, seen.steps(), splat(+length))));
      from += length;
      walking = but(walking, is_kinked) & (from < doublets_.n_tops);
    }
    return fits;
  }

  const GridView& grid_;
  const Cuts& cuts_;
  const Middle& m_;
  Time<float> time_;
  const DoubletLists& doublets_;
  Span<float> tops_ = nullptr;  ///< Field by field.
  int stride_ = 0;
  float max_top_error_ = 0;
  float max_top_inverse_length_ = 0;
  int cursor_ = 0;
};

}  // namespace dekko::seeding
