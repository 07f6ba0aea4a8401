/// A slice's regions as bits. A lane works on a row of pixels, whose part in an ellipse is one
/// interval, so no pixel is tested by itself unless two slices claim it.
#pragma once

#include "bragg/kernels/batch.hpp"

namespace dekko::bragg {

using core::Doubles;
using core::Floats;
using core::Ints;
using core::Mask;

/// Columns [begin, end) of each lane's row.
struct Interval {
  Ints begin, end;
};

DEKKO_INLINE Interval interval_in(const Ellipse& ellipse, const Site& site, Ints row) {
  const Doubles dy = core::to_double(row) - site.y;
  const Doubles half = ellipse.scale * core::sqrt(core::max(ellipse.height2 - dy * dy, Doubles(0)));
  const Doubles centre = site.x + ellipse.slope * dy;
  return {core::to_int(core::floor(centre - half)) + 1,
          -core::to_int(core::floor(0 - (centre + half)))};
}

/// Bit i is set if column `left` + i is in the interval.
DEKKO_INLINE Ints bits_of(const Interval& interval, int left) {
  const auto from = [left](Ints column) {
    const Ints skipped = core::max(column - left, core::splat(0));
    const Ints bits = core::as_ints(core::splat_word(~0U) << core::as_words(skipped & 31));
    return core::select(skipped > 31, core::splat(0), bits);
  };
  return from(interval.begin) & ~from(interval.end);
}

/// Offsets from a slice's centre, along and across the radius.
struct Polar {
  DEKKO_INLINE Polar(const Site& site, Ints column, Ints row) {
    const Doubles dx = core::to_double(column) - site.x, dy = core::to_double(row) - site.y;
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
    return core::clamp(core::to_int(core::floor(x + x)) + table_side / 2, core::splat(0),
                       core::splat(table_side - 1));
  };
  return side(r) * table_side + side(t);
}

/// A box cut into strips of 32 columns, with a word for each row of a strip in each of four planes.
class Regions {
 public:
  DEKKO_INLINE static int strips(const Box& box) { return core::ceil_div(box.width(), 32); }
  /// Leaves room for a whole step that starts at the last row.
  DEKKO_INLINE static int pitch(const Box& box) { return box.height() + core::wave_width; }
  DEKKO_INLINE static int words(const Box& box) { return 4 * strips(box) * pitch(box); }

  DEKKO_INLINE Regions(const SliceBatch& batch, int place, const Box& box, int* memory)
      : batch_(batch),
        place_(place),
        site_(batch.sites[place]),
        stencil_(batch.stencils[place]),
        box_(box),
        memory_(memory) {}

  /// The planes of the strip that starts at column `left`. Element 0 is the box's top row.
  struct Strip {
    int left;
    int* outer;  ///< The ring, or the fit region.
    int* signal;
    int* bad;  ///< Masked, or off the detector.
    int* foreign;
  };

  /// f(strip) for each strip that meets `part`, from the left.
  template <class F>
  DEKKO_INLINE void for_each_strip(const Box& part, const F& f) const {
    const int n = pitch(box_);
    DEKKO_ROLLED
    for (int i = (part.left - box_.left) / 32; box_.left + 32 * i < part.right; ++i) {
      int* const planes = memory_ + 4 * i * n;
      f(Strip{box_.left + 32 * i, planes, planes + n, planes + 2 * n, planes + 3 * n});
    }
  }

  template <bool Ring>
  DEKKO_INLINE void draw() const {
    for_each_strip(box_, [&](const Strip& strip) {
      core::for_each_step(box_.height(), [&](int first, Mask /*live*/) {
        const Ints row = box_.top + first + core::lane_index();
        const auto bits = [&](const Ellipse& ellipse) {
          return bits_of(interval_in(ellipse, site_, row), strip.left);
        };
        const Ints outer =
            Ring ? bits(stencil_.ring_outside) & ~bits(stencil_.ring_inside) : bits(stencil_.fit);
        core::store_whole(strip.outer + first, outer);
        core::store_whole(strip.signal + first,
                          !Ring && batch_.rules.measured ? outer : bits(stencil_.signal));
        core::store_whole(strip.bad + first, bad_bits(strip.left, row));
        core::store_whole(strip.foreign + first, core::splat(0));
      });
    });
    core::sync_wave();
  }

  /// Sets the pixels that another slice of the frame owns.
  DEKKO_INLINE void mark_neighbours() const {
    const SliceBatch& b = batch_;
    const Box seen = box_ & b.pixels.extent;
    if (seen.empty()) return;
    const int* const bands = b.band_starts + b.first_band(site_.frame);
    const int reach = b.status->reach;
    const int begin = bands[b.band_of(seen.top - reach)];
    const int end = bands[b.band_of(seen.bottom + reach) + 1];
    core::for_each_step(end - begin, [&](int first, Mask live) {
      const int at = begin + first;
      const Mask near = (core::load(b.lefts + at, live) < seen.right) &
                        (core::load(b.rights + at, live) > seen.left) &
                        (core::load(b.tops + at, live) < seen.bottom) &
                        (core::load(b.bottoms + at, live) > seen.top) &
                        (at + core::lane_index() != place_);
      core::for_each_lane(live & near, [&](int lane) { mark(at + lane, seen); });
    });
  }

 private:
  DEKKO_INLINE Ints bad_bits(int left, Ints row) const {
    const Pixels& pixels = batch_.pixels;
    const int rows = pixels.extent.bottom;
    const int column = core::clamp(left, -32, pixels.extent.right) + 32;
    const Ints line = core::select((row < 0) | (row > rows), core::splat(rows), row);
    const Ints at = line * pixels.bad_words + column / 32;
    const core::Words low = core::as_words(core::gather(pixels.bad_bits, at));
    const core::Words high = core::as_words(core::gather(pixels.bad_bits + 1, at));
    return core::as_ints(low >> column % 32 | high << 1 << (31 - column % 32));
  }

  DEKKO_INLINE void mark(int neighbour, const Box& seen) const {
    const Site& site = batch_.sites[neighbour];
    const Stencil& stencil = batch_.stencils[neighbour];
    const Box part = stencil.signal_box & seen;
    for_each_strip(part, [&](const Strip& strip) {
      core::for_each_step(part.height(), [&](int first, Mask live) {
        const Ints row = part.top + first + core::lane_index();
        const int at = part.top - box_.top + first;
        Interval theirs = interval_in(stencil.signal, site, row);
        theirs.begin = core::max(theirs.begin, core::splat(part.left));
        theirs.end =
            core::select(live, core::min(theirs.end, core::splat(part.right)), theirs.begin);
        Ints taken = bits_of(theirs, strip.left);
        const Ints contested = taken & core::load(strip.signal + at, live);
        if (core::any(contested != 0)) {
          const int end =
              core::min(core::min(part.right, stencil_.signal_box.right), strip.left + 32);
          DEKKO_ROLLED
          for (int i = core::max(core::max(part.left, stencil_.signal_box.left), strip.left);
               i < end; ++i) {
            const Ints column = core::splat(i);
            const Doubles own = Polar(site_, column, row).squared(stencil_.per_a, stencil_.per_b);
            const Doubles other = Polar(site, column, row).squared(stencil.per_a, stencil.per_b);
            const Mask kept = core::as_mask(site_.slice < site.slice ? own <= other : own < other);
            const Ints bit = contested & static_cast<int>(1U << (i - strip.left));
            taken &= ~core::select(kept, bit, core::splat(0));
          }
        }
        core::scatter(strip.foreign + at, core::lane_index(),
                      core::load(strip.foreign + at, live) | taken, taken != 0);
      });
    });
    core::sync_wave();
  }

  const SliceBatch& batch_;
  int place_;
  const Site& site_;
  const Stencil& stencil_;
  Box box_;
  int* memory_;
};

/// Asks a CPU for a box of pixels. A frame is larger than its cache, and the rows are far apart.
DEKKO_INLINE void fetch_ahead(const SliceBatch& batch, int place, Box Stencil::*which) {
  if (core::on_gpu || place >= batch.slices) return;
  const Pixels& pixels = batch.pixels;
  const Box box = batch.stencils[place].*which & pixels.extent;
  if (box.empty()) return;
  const int length = box.width() * pixels.bytes, pitch = pixels.extent.right * pixels.bytes;
  const std::byte* line = pixels.data +
                          (batch.sites[place].frame * pixels.stride + box.left) * pixels.bytes +
                          box.top * pitch;
  for (int row = box.top; row < box.bottom; ++row, line += pitch) {
    core::prefetch(line);
    core::prefetch(line + length / 2);
    core::prefetch(line + length - 1);
  }
}

/// Pass B keeps three lists beside the planes.
DEKKO_INLINE int fit_list_words(const Box& box) {
  return box.width() * box.height() + core::lane_padding;
}
DEKKO_INLINE int fit_words(const Box& box) { return Regions::words(box) + 3 * fit_list_words(box); }

}  // namespace dekko::bragg
