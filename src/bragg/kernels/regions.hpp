/// A slice's regions as bits. A lane works on a row of pixels, whose part in an ellipse is one
/// interval, so no pixel is tested by itself unless two slices claim it.
#pragma once

#include "bragg/kernels/batch.hpp"

namespace dekko::bragg {

using kernel::Doubles;
using kernel::Floats;
using kernel::Ints;
using kernel::Mask;

/// Columns [begin, end) of each lane's row.
struct Interval {
  Ints begin, end;
};

DEKKO_INLINE Interval interval_in(const Ellipse& ellipse, const Site& site, Ints row) {
  const Doubles dy = kernel::to_double(row) - site.y;
  const Doubles half = ellipse.scale * kernel::root_of_positive(ellipse.height2 - dy * dy);
  const Doubles centre = site.x + ellipse.slope * dy;
  return {kernel::to_int(core::floor(centre - half)) + 1,
          -kernel::to_int(core::floor(0 - (centre + half)))};
}

/// Bit i is set if column `left` + i is in the interval.
DEKKO_INLINE Ints bits_of(const Interval& interval, int left) {
  const auto from = [left](Ints column) {
    const Ints skipped = core::max(column - left, kernel::splat(0));
    const Ints bits = kernel::as_ints(kernel::splat_word(~0U) << kernel::as_words(skipped & 31));
    return core::select(skipped > 31, kernel::splat(0), bits);
  };
  return from(interval.begin) & ~from(interval.end);
}

/// Offsets from a slice's centre, along and across the radius.
struct Polar {
  DEKKO_INLINE Polar(const Site& site, Ints column, Ints row) {
    const Doubles dx = kernel::to_double(column) - site.x, dy = kernel::to_double(row) - site.y;
    r = dx * site.ux + dy * site.uy;
    t = dy * site.ux - dx * site.uy;
  }
  DEKKO_INLINE Doubles squared(double per_r, double per_t) const {
    const Doubles along = r * per_r, across = t * per_t;
    return along * along + across * across;
  }
  Doubles r, t;
};

/// The cell of the correction table, from offsets in sigmas.
template <class Real>
DEKKO_INLINE Ints table_cell(Real r, Real t) {
  const auto side = [](Real x) {
    return core::clamp(kernel::to_int(core::floor(x + x)) + table_side / 2, kernel::splat(0),
                       kernel::splat(table_side - 1));
  };
  return side(r) * table_side + side(t);
}

/// A box cut into strips of 32 columns, with a word for each row of a strip in each of five planes.
class Regions {
 public:
  DEKKO_INLINE static int strips(const Box& box) { return core::ceil_div(box.width(), 32); }
  /// The rows that are drawn with a ring. A few empty ones follow the box, for loops that take
  /// several at once.
  DEKKO_INLINE static int ring_rows(const Box& box) {
    return box.height() + tuning::rows_at_once - 1;
  }
  /// Leaves room for a whole step that starts at the last row.
  DEKKO_INLINE static int pitch(const Box& box) { return ring_rows(box) + kernel::wave_width; }
  DEKKO_INLINE static int words(const Box& box) { return 5 * strips(box) * pitch(box); }

  DEKKO_INLINE Regions(const SliceBatch& batch, int place, const Box& box, Span<int> memory)
      : batch_(batch),
        place_(place),
        site_(batch.sites[place]),
        stencil_(batch.stencils[place]),
        box_(box),
        memory_(memory) {}

  /// The planes of the strip that starts at column `left`. Element 0 is the box's top row.
  struct Strip {
    int left;
    Span<int> outer;  ///< The ring, or the fit region.
    Span<int> signal;
    Span<int> bad;  ///< Masked, or off the detector.
    Span<int> foreign;
    Span<int> gap;  ///< Between the signal region and the ring.
  };

  /// f(strip) for each strip that meets `part`, from the left.
  template <class F>
  DEKKO_INLINE void for_each_strip(const Box& part, const F& f) const {
    const int n = pitch(box_);
    DEKKO_ROLLED
    for (int i = (part.left - box_.left) / 32; box_.left + 32 * i < part.right; ++i) {
      const Span<int> planes = memory_ + 5 * i * n;
      f(Strip{box_.left + 32 * i, kernel::subspan(planes, 0, n), kernel::subspan(planes, n, n),
              kernel::subspan(planes, 2 * n, n), kernel::subspan(planes, 3 * n, n),
              kernel::subspan(planes, 4 * n, n)});
    }
  }

  template <bool Ring>
  DEKKO_INLINE void draw() const {
    for_each_strip(box_, [&](const Strip& strip) {
      kernel::for_each_step(Ring ? ring_rows(box_) : box_.height(), [&](int first, Mask /*live*/) {
        const Ints row = box_.top + first + kernel::lane_index();
        const auto bits = [&](const Ellipse& ellipse) {
          return bits_of(interval_in(ellipse, site_, row), strip.left);
        };
        const Ints inner = bits(Ring ? stencil_.ring_inside : stencil_.fit);
        const Ints signal = !Ring && batch_.rules.measured ? inner : bits(stencil_.signal);
        kernel::store_whole(strip.outer + first,
                            Ring ? bits(stencil_.ring_outside) & ~inner : inner);
        kernel::store_whole(strip.signal + first, signal);
        if constexpr (Ring) kernel::store_whole(strip.gap + first, inner & ~signal);
        kernel::store_whole(strip.bad + first, bad_bits(strip.left, row));
        kernel::store_whole(strip.foreign + first, kernel::splat(0));
      });
    });
    kernel::sync_wave();
  }

  /// Sets the pixels that another slice of the frame owns. Returns `distance_to` the nearest.
  DEKKO_INLINE double mark_neighbours() const {
    double nearest = core::double_infinity;
    for_each_neighbour([&](int neighbour) {
      mark(neighbour, box_ & batch_.pixels.extent);
      nearest = core::min(nearest, distance_to(neighbour));
    });
    return nearest;
  }

  /// Squared, in this slice's widths.
  DEKKO_INLINE double distance_to(int neighbour) const {
    const double dx = batch_.sites[neighbour].x - site_.x, dy = batch_.sites[neighbour].y - site_.y;
    const double r = (dx * site_.ux + dy * site_.uy) * stencil_.per_sigma_r;
    const double t = (dy * site_.ux - dx * site_.uy) * stencil_.per_sigma_t;
    return r * r + t * t;
  }

  /// f(place), in any order, for the slices whose signal boxes meet this box.
  template <class F>
  DEKKO_INLINE void for_each_neighbour(const F& f) const {
    const SliceBatch& b = batch_;
    const Box seen = box_ & b.pixels.extent;
    if (seen.empty()) return;
    const Span<const int> bands = b.band_starts + b.first_band(site_.frame);
    const int begin = bands[b.band_of(seen.top - b.reach)];
    const int end = bands[b.band_of(seen.bottom + b.reach) + 1];
    kernel::for_each_step(end - begin, [&](int first, Mask live) DEKKO_INLINE_LAMBDA {
      const int at = begin + first;
      const Mask near = (kernel::load(b.lefts + at, live) < seen.right) &
                        (kernel::load(b.rights + at, live) > seen.left) &
                        (kernel::load(b.tops + at, live) < seen.bottom) &
                        (kernel::load(b.bottoms + at, live) > seen.top) &
                        (at + kernel::lane_index() != place_);
      kernel::for_each_lane(live & near, [&](int lane) { f(at + lane); });
    });
  }

 private:
  DEKKO_INLINE Ints bad_bits(int left, Ints row) const {
    const Pixels& pixels = batch_.pixels;
    const int rows = pixels.extent.bottom;
    const int column = core::clamp(left, -32, pixels.extent.right) + 32;
    const Ints line = core::select((row < 0) | (row > rows), kernel::splat(rows), row);
    const Ints at = line * pixels.bad_words + column / 32;
    const kernel::Words low = kernel::as_words(kernel::gather(pixels.bad_bits, at));
    const kernel::Words high = kernel::as_words(kernel::gather(pixels.bad_bits + 1, at));
    return kernel::as_ints(low >> column % 32 | high << 1 << (31 - column % 32));
  }

  DEKKO_INLINE void mark(int neighbour, const Box& seen) const {
    const Site& site = batch_.sites[neighbour];
    const Stencil& stencil = batch_.stencils[neighbour];
    const Box part = stencil.signal_box & seen;
    for_each_strip(part, [&](const Strip& strip) {
      kernel::for_each_step(part.height(), [&](int first, Mask live) {
        const Ints row = part.top + first + kernel::lane_index();
        const int at = part.top - box_.top + first;
        Interval theirs = interval_in(stencil.signal, site, row);
        theirs.begin = core::max(theirs.begin, kernel::splat(part.left));
        theirs.end =
            core::select(live, core::min(theirs.end, kernel::splat(part.right)), theirs.begin);
        Ints taken = bits_of(theirs, strip.left);
        // A pixel that an earlier neighbour has won stays lost.
        const Ints lost = kernel::load(strip.foreign + at, live);
        const Ints contested = taken & kernel::load(strip.signal + at, live) & ~lost;
        if (kernel::any(contested != 0)) {
          const int end =
              core::min(core::min(part.right, stencil_.signal_box.right), strip.left + 32);
          DEKKO_ROLLED
          for (int i = core::max(core::max(part.left, stencil_.signal_box.left), strip.left);
               i < end; ++i) {
            const Ints bit = contested & static_cast<int>(1U << (i - strip.left));
            if (!kernel::any(bit != 0)) continue;
            const Ints column = kernel::splat(i);
            const Doubles own = Polar(site_, column, row).squared(stencil_.per_a, stencil_.per_b);
            const Doubles other = Polar(site, column, row).squared(stencil.per_a, stencil.per_b);
            const Mask kept =
                kernel::as_mask(site_.slice < site.slice ? own <= other : own < other);
            taken &= ~core::select(kept, bit, kernel::splat(0));
          }
        }
        kernel::scatter(strip.foreign + at, kernel::lane_index(), lost | taken, taken != 0);
      });
    });
    kernel::sync_wave();
  }

  const SliceBatch& batch_;
  int place_;
  const Site& site_;
  const Stencil& stencil_;
  Box box_;
  Span<int> memory_;
};

/// A list has room for each pixel of a box.
DEKKO_INLINE int list_words(const Box& box) {
  return box.width() * box.height() + kernel::lane_padding;
}

/// Lists beside the planes: of the uneven background, of a fit, and of one among neighbours.
inline constexpr int most_neighbours = 7;
inline constexpr int background_lists = 4, fit_lists = 3, joint_lists = 5 + most_neighbours;
DEKKO_INLINE int scratch_words(const Box& box, int lists) {
  return Regions::words(box) + lists * list_words(box);
}

/// Half the width of the band in which the ring shows a powder ring that passes under the spot.
DEKKO_INLINE double band_reach(const Stencil& stencil) {
  return core::max(2., 1.5 / stencil.per_sigma_r);
}

}  // namespace dekko::bragg
