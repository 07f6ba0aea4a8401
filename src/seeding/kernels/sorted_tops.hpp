/// Wave code: the tops of one middle in the sorted search, and the sieve that finds those which
/// each lane's bottom must test.
#pragma once

#include "seeding/kernels/doublets.hpp"

namespace dekko::seeding {

/// Tops on each side of a bottom that a word has bits for.
inline constexpr int stretch = 28;
static_assert(stretch % tuning::tops_at_once == 0);

/// Bit i stands for the top `down` - i, and for the top `up` + i. These two are the same in all
/// lanes of a block, so that a CPU needs no gather.
struct Stretches {
  DEKKO_INLINE Stretches(int origin, int round)
      : down(origin - 1 - round * stretch), up(origin + round * stretch) {}

  int down, up;
};
struct TopBits {
  Ints down, up;
};

/// A bit for each of the first n of a stretch's places.
DEKKO_INLINE Ints bits_below(Ints n) {
  return (kernel::splat(1) << core::clamp(n, kernel::splat(0), kernel::splat(+stretch))) - 1;
}
/// The number of the highest bit of a word that a float holds exactly; -127 for 0.
DEKKO_INLINE Ints highest_bit(Ints word) {
  return (kernel::as_ints(kernel::to_float(word)) >> 23) - 127;
}

/// Takes a top out of each lane's bits, or gives `idle` if there is none left.
DEKKO_INLINE Ints take_top(Stretches at, int idle, TopBits& left, TopBits& taken) {
  using namespace kernel;
  const Mask up = left.down == 0;
  taken = {left.down & -left.down, only(up, left.up & -left.up)};
  left = {left.down - taken.down, left.up - taken.up};
  const Ints bit = taken.down | taken.up;
  return blend(bit != 0, blend(up, at.up + highest_bit(bit), at.down - highest_bit(bit)),
               splat(idle));
}

/// What the lanes' bottoms ask of a top. Beyond `reach` it is kinked at min-pt, and within
/// `sure` it is not.
struct TopBounds {
  Floats cot_theta, reach, sure;
  StiffnessBound stiffness;
};

struct Sifted {
  TopBits near;      ///< Within reach.
  TopBits doubtful;  ///< Perhaps above min-pt, or perhaps kinked at min-pt.
  bool goes_on;
};

template <Variant V>
class SortedTops {
 public:
  using Quads = Span<const kernel::Quad<float>>;

  struct Nearest {
    Quads copy;
    int first;  ///< The top at its start.
    bool is_made;
  };

  DEKKO_INLINE static int words(int n) { return 4 * 2 * stretch + (4 + fields) * padded(n); }

  /// `memory` is aligned for Quads.
  DEKKO_INLINE SortedTops(int n, Span<int> memory)
      : n_(n),
        quads_(kernel::span_cast<kernel::Quad<float>>(memory) + stretch),
        fields_(kernel::span_cast<float>(memory) + 4 * (padded(n) + 2 * stretch)) {}

  /// u, v, cot theta and its error. A stretch that nothing reaches lies on either side.
  DEKKO_INLINE Quads quads() const { return quads_; }
  DEKKO_INLINE float max_error() const { return max_error_; }
  DEKKO_INLINE float max_inverse_length() const { return max_inverse_length_; }

  DEKKO_INLINE Span<const float> inverse_lengths() const { return field(lengths); }
  DEKKO_INLINE Time<Floats> lag(Ints top) const {
    return {kernel::gather(field(lags), top), kernel::gather(field(lag_variances), top)};
  }

  /// lag_of(points) takes lanes.
  template <class LagOf>
  DEKKO_INLINE void fill(const GridView& grid, const Middle& middle, Span<const int> points,
                         const LagOf& lag_of) {
    using namespace kernel;
    Floats max_error = splat(0.F), max_inverse_length = max_error;
    struct Top {
      Ints point;
      Position<Floats> at;
      Detail<Floats> detail;
    };
    // The points are loaded a step before the gathers that need them.
    Ints next = load(points, lanes_before(0, n_));
    const auto fetch = [&](int first, Mask /*live*/) DEKKO_INLINE_LAMBDA {
      const Ints point = next;
      next = load(points + first + wave_width, lanes_before(first + wave_width, n_));
      return Top{point, grid.gather_positions(point), grid.gather_details(point)};
    };
    for_each_fetched_step(n_, fetch, [&](int first, Mask live, const Top& top) DEKKO_INLINE_LAMBDA {
      const Doublet<Floats> t = make_doublet(middle, top.at, top.detail, top_side);
      store_front(quads_ + first, Quad<Floats>{t.u, t.v, t.cot_theta, t.error}, live);
      store_front(field(lengths) + first, t.inverse_length, live);
      if constexpr (V != Variant::plain) {
        const Time<Floats> lag = lag_of(top.point);
        store_front(field(lags) + first, lag.value, live);
        store_front(field(lag_variances) + first, lag.variance, live);
      }
      max_error = select(live, max(t.error, max_error), max_error);
      max_inverse_length =
          select(live, max(t.inverse_length, max_inverse_length), max_inverse_length);
    });
    max_error_ = reduce_max(max_error);
    max_inverse_length_ = reduce_max(max_inverse_length);
    for_each_independent(0, stretch, [&](int i) {
      quads_[i - stretch] = quads_[n_ + i] = {0, 0, float_infinity, 0};
    });
  }

  /// Copies the first stretches about these rising places, if they fit. A GPU then waits for its
  /// memory once, and not for every few tops.
  DEKKO_INLINE Nearest copy_on_chip(Ints places, Span<int> on_chip) const {
    using namespace kernel;
    const int begin = broadcast(places, 0) - stretch, n = last_lane(places) + stretch - begin;
    const Span<Quad<float>> copy = span_cast<Quad<float>>(on_chip);
    if (n > tuning::tops_on_chip) return {copy, begin, false};
    sync_wave();
    DEKKO_UNROLLED
    for (int first = 0; first < tuning::tops_on_chip; first += for_each_workers) {
      if (const int i = first + for_each_worker(); i < n) copy[i] = quads_[begin + i];
    }
    sync_wave();
    return {copy, begin, true};
  }

  /// Looks at more than `least` tops on each side, and then until all lanes have left their reach.
  /// `tops` start with top `first`.
  DEKKO_INLINE Sifted sift(Quads tops, int first, const TopBounds& bounds, Stretches at,
                           int least) const {
    using namespace kernel;
    Quads below = tops + (max(at.down, -1) - first);
    Quads above = tops + (min(at.up, n_) - first);
    Sifted sifted{{Ints{}, Ints{}}, {Ints{}, Ints{}}, true};
    const auto look = [&](Quads place, int bit, Ints& near, Ints& doubtful) DEKKO_INLINE_LAMBDA {
      const Quad<float> top = *place;
      const Floats kink = abs(bounds.cot_theta - top.c);
      const Mask far = kink > bounds.reach;
      const Mask idle =
          (kink <= bounds.sure) & bounds.stiffness.rules_out(splat(top.a), splat(top.b));
      set_unless(near, splat(bit), far);
      set_unless(doubtful, splat(bit), idle);
      return far;
    };
    DEKKO_ROLLED
    for (int done = 0; done < stretch && sifted.goes_on;) {
      Mask far{};
      DEKKO_UNROLLED
      for (int k = 0; k < tuning::tops_at_once; ++k, ++done) {
        far = look(below - k, 1 << done, sifted.near.down, sifted.doubtful.down);
        far &= look(above + k, 1 << done, sifted.near.up, sifted.doubtful.up);
      }
      below = below - tuning::tops_at_once;
      above = above + tuning::tops_at_once;
      sifted.goes_on = any(!far) | (done <= least);
    }
    return sifted;
  }

 private:
  enum Field { lengths, lags, lag_variances };
  static constexpr int fields = V == Variant::plain ? lags : lag_variances + 1;

  DEKKO_INLINE static int padded(int n) { return core::ceil_div(n + lane_padding, 4) * 4; }
  DEKKO_INLINE Span<float> field(int which) const { return fields_ + which * padded(n_); }

  int n_;
  Span<kernel::Quad<float>> quads_;
  Span<float> fields_;
  float max_error_ = 0;
  float max_inverse_length_ = 0;
};

}  // namespace dekko::seeding
