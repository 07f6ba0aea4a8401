/// The pixels of a slice's fit region as lists, strip by strip and row by row. Every
/// floating-point sum of pass B is taken over them.
#pragma once

#include "bragg/kernels/profile.hpp"
#include "bragg/kernels/tuning.hpp"

namespace dekko::bragg {

DEKKO_INLINE Floats only_where(Mask mask, Floats value) {
  return kernel::blend(mask, value, kernel::splat(0.F));
}

/// Each lane's pixel: its column and row in the box, 11 bits each, and above them what it is.
struct PixelCode {
  static constexpr int in_signal = 1 << 22, unreadable = 1 << 23, foreign = 1 << 24;
  static constexpr int unused = 1 << 25;  ///< By the fit.
  static constexpr int summed = 1 << 26;  ///< By pass A.

  DEKKO_INLINE Ints column() const { return bits & 2047; }
  DEKKO_INLINE Ints row() const { return bits >> 11 & 2047; }
  DEKKO_INLINE Mask is(int what) const { return (bits & what) != 0; }
  DEKKO_INLINE PixelCode with(int what, Mask where) const {
    return {bits | kernel::only(where, kernel::splat(what))};
  }

  Ints bits;
};

struct FootprintLists {
  DEKKO_INLINE FootprintLists(const Box& box, Span<int> memory)
      : codes(memory + Regions::words(box)),
        profile(kernel::span_cast<float>(codes + list_words(box))),
        excess(profile + list_words(box)) {}

  DEKKO_INLINE PixelCode code(int first, Mask live) const {
    return {kernel::load(codes + first, live)};
  }

  /// Fills `codes` from planes that have been drawn.
  DEKKO_INLINE void list(const Regions& regions, const Box& box) {
    using namespace kernel;
    regions.for_each_strip(box, [&](const Regions::Strip& strip) {
      tuning::lists_rows_side_by_side ? list_rows_side_by_side(strip, box)
                                      : list_rows_in_turn(strip, box);
    });
    sync_wave();
  }

  DEKKO_INLINE void list_rows_in_turn(const Regions::Strip& strip, const Box& box) {
    using namespace kernel;
    DEKKO_ROLLED
    for (int row = 0; row < box.height(); ++row) {
      const auto bits = static_cast<unsigned>(strip.outer[row]);
      if (bits == 0) continue;
      const int length = popcount(bits), start = lowest_bit(bits);
      for_each_step(length, [&](int first, Mask live) {
        const Ints column = start + first + lane_index();
        const auto in = [&](Span<const int> plane) {
          return ((splat(plane[row]) >> (column & 31)) & 1) != 0;
        };
        const PixelCode place{column + (strip.left - box.left + (row << 11))};
        store_front(codes + n + first,
                    place.with(PixelCode::in_signal, in(strip.signal))
                        .with(PixelCode::unreadable, in(strip.bad))
                        .with(PixelCode::foreign, in(strip.foreign))
                        .bits,
                    live);
      });
      n += length;
    }
  }

  /// A row is far shorter than a GPU's wave, so there each lane takes one.
  DEKKO_INLINE void list_rows_side_by_side(const Regions::Strip& strip, const Box& box) {
    using namespace kernel;
    for_each_step(box.height(), [&](int first, Mask live) {
      const Ints bits = load(strip.outer + first, live), length = count_bits(bits);
      const Ints start = count_bits(~bits & (bits - 1)) & 31, end = n + prefix_sum(length);
      const auto from_start = [&](Span<const int> plane) {
        return load(plane + first, live) >> start;
      };
      const Ints signal = from_start(strip.signal), bad = from_start(strip.bad);
      const Ints foreign = from_start(strip.foreign);
      const Ints place = start + (strip.left - box.left) + ((first + lane_index()) << 11);
      const int longest = reduce_max(length);
      DEKKO_ROLLED
      for (int i = 0; i < longest; ++i) {
        const auto flag = [i](Ints plane, int what) { return (plane >> i & 1) * what; };
        scatter(codes, end - length + i,
                place + i + flag(signal, PixelCode::in_signal) + flag(bad, PixelCode::unreadable) +
                    flag(foreign, PixelCode::foreign),
                length > i);
      }
      n = last_lane(end);
    });
  }

  Span<int> codes;
  Span<float> profile;  ///< The density, which is negated in the pixels that are not used.
  Span<float> excess;   ///< Over the background, and in the end over the neighbours too.
  int n = 0;
};

/// What a fit starts from.
struct FitStart {
  double intensity;
  double variance;  ///< Of a pixel of background.
  double lever;     ///< The variance of the background's level, in those of a pixel.
  float per_all;    ///< Scales the density to a sum of 1.
};

struct Fit {
  double intensity, variance, blank_variance;
  double lever = 0;  ///< The intensity that a level of 1 in all pixels would give.
  /// The neighbours' counts in the summed pixels, and what taking them off adds to the variance.
  double foreign_counts = 0, foreign_variance = 0;
};

}  // namespace dekko::bragg
