/// Wave code: the tops of one middle in the sorted search, and the sieve that finds those which
/// each lane's bottom must test.
#pragma once

#include "seeding/kernels/doublets.hpp"

namespace dekko::seeding {

/// The same lanes, as no radius is negative. For positions that are loaded ahead: unless the radius
/// has a use in the step from `first`, a GPU waits for the load at once, to reuse its register.
DEKKO_INLINE Mask with_radius(Mask lanes, const Position<Floats>& at, int first) {
  return tuning::keeps_radius ? lanes & (kernel::as_ints(at.r) >= -first) : lanes;
}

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

  /// Some of the tops, from `first` on.
  struct Part {
    DEKKO_INLINE kernel::Quad<float> at(int top) const { return quads[top - first]; }

    Quads quads;
    Span<const float> inverse_lengths;
    int first;
  };

  DEKKO_INLINE static int words(int n) {
    return 4 * 2 * stretch + (4 + fields) * padded(n) + stretch;
  }

  /// `memory` is aligned for Quads.
  DEKKO_INLINE SortedTops(int n, Span<int> memory, Span<int> on_chip)
      : n_(n),
        on_chip_(on_chip),
        quads_(kernel::span_cast<kernel::Quad<float>>(memory) + stretch),
        fields_(kernel::span_cast<float>(memory) + 4 * (padded(n) + 2 * stretch)) {}

  /// u, v, cot theta and its error. A stretch that nothing reaches lies on either side.
  DEKKO_INLINE Quads quads() const { return quads_; }
  DEKKO_INLINE float max_error() const { return max_error_; }
  DEKKO_INLINE float max_inverse_length() const { return max_inverse_length_; }

  DEKKO_INLINE Part all() const { return {quads_, field(lengths), 0}; }
  DEKKO_INLINE Part on_chip() const { return {copied_quads(), copied_lengths(), first_copied_}; }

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
      max_error = select(with_radius(live, top.at, first), max(t.error, max_error), max_error);
      max_inverse_length =
          select(live, max(t.inverse_length, max_inverse_length), max_inverse_length);
    });
    max_error_ = reduce_max(max_error);
    max_inverse_length_ = reduce_max(max_inverse_length);
    for_each_independent(0, stretch, [&](int i) {
      quads_[i - stretch] = quads_[n_ + i] = {0, 0, float_infinity, 0};
    });
  }

  /// Makes `on_chip` hold the first stretches about these rising places, which never fall from call
  /// to call. False if they do not fit.
  DEKKO_INLINE bool copy_on_chip(Ints places) {
    using namespace kernel;
    if (tuning::tops_on_chip == 0) return false;
    const int begin = broadcast(places, 0) - stretch, end = last_lane(places) + stretch;
    if (end <= first_copied_ + tuning::tops_on_chip) return true;
    if (end - begin > tuning::tops_on_chip) return false;
    first_copied_ = begin;
    const Quads quads = precomputed(quads_ + begin);
    const Span<const float> inverse_lengths = precomputed(field(lengths) + begin);
    struct Top {
      Quad<Floats> quad;
      Floats inverse_length;
    };
    sync_wave();
    for_each_fetched_step<tuning::sorted_steps>(
        min(n_ + stretch - begin, +tuning::tops_on_chip),
        [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
          return Top{load_front(quads, first, live), load(inverse_lengths, first, live)};
        },
        [&](int first, Mask live, const Top& top) DEKKO_INLINE_LAMBDA {
          store_front(copied_quads() + first, top.quad, live);
          store_front(copied_lengths() + first, top.inverse_length, live);
        });
    sync_wave();
    return true;
  }

  /// Looks at more than `least` tops on each side, and then until all lanes have left their reach.
  DEKKO_INLINE Sifted sift(const Part& tops, const TopBounds& bounds, Stretches at,
                           int least) const {
    using namespace kernel;
    const int below = max(at.down, -1), above = min(at.up, n_);
    Sifted sifted{{Ints{}, Ints{}}, {Ints{}, Ints{}}, true};
    const auto look = [&](int place, int bit, Ints& near, Ints& doubtful) DEKKO_INLINE_LAMBDA {
      const Quad<float> top = tops.at(place);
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
        far = look(below - done, 1 << done, sifted.near.down, sifted.doubtful.down);
        far &= look(above + done, 1 << done, sifted.near.up, sifted.doubtful.up);
      }
      sifted.goes_on = any(!far) | (done <= least);
    }
    return sifted;
  }

 private:
  enum Field { lengths, lags, lag_variances };
  static constexpr int fields = V == Variant::plain ? lags : lag_variances + 1;

  DEKKO_INLINE static int padded(int n) { return core::ceil_div(n + lane_padding, 4) * 4; }
  DEKKO_INLINE Span<float> field(int which) const { return fields_ + which * padded(n_); }

  DEKKO_INLINE Span<kernel::Quad<float>> copied_quads() const {
    return kernel::span_cast<kernel::Quad<float>>(on_chip_);
  }
  DEKKO_INLINE Span<float> copied_lengths() const {
    return kernel::span_cast<float>(on_chip_ + 4 * tuning::tops_on_chip);
  }

  int n_;
  Span<int> on_chip_;
  int first_copied_ = INT_MIN;
  Span<kernel::Quad<float>> quads_;
  Span<float> fields_;
  float max_error_ = 0;
  float max_inverse_length_ = 0;
};

}  // namespace dekko::seeding
