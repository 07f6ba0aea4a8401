/// What the stages of one call share. Slices are numbered by prediction, then frame, as in the
/// output. The stages walk them by *place*: in order of frame, then band of detector rows, and in
/// any order within a band. No result depends on that order.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

#include "bragg/kernels/tuning.hpp"
#include "dekko/bragg/integrator.hpp"
#include "kernel/reduce.hpp"
#include "kernel/scratch.hpp"
#include "kernel/table_access.hpp"
#include "kernel/team.hpp"

namespace dekko::bragg {

/// Columns [left, right) of rows [top, bottom).
struct Box {
  int left, top, right, bottom;

  DEKKO_INLINE int width() const { return right - left; }
  DEKKO_INLINE int height() const { return bottom - top; }
  DEKKO_INLINE bool empty() const { return left >= right || top >= bottom; }
  DEKKO_INLINE Box operator&(const Box& other) const {
    return {core::max(left, other.left), core::max(top, other.top), core::min(right, other.right),
            core::min(bottom, other.bottom)};
  }
};

/// The frames. A *key* is a pixel's value less `bias`, which fits a signed lane whatever its
/// type.
struct Pixels {
  Span<const std::byte> data;
  const std::byte* end;
  std::int64_t stride;
  int bytes;
  int flip;  ///< Turns a pixel's bits into its key, by exclusive or.
  std::int64_t bias;
  int lowest_key, highest_key;  ///< Of a readable pixel.
  Box extent;
  /// A bit for each masked pixel. Set bits surround the detector: a word on the left, two on the
  /// right, and a row below.
  Span<const int> bad_bits;
  int bad_words;  ///< In a row.

  template <class T>
  DEKKO_INLINE Span<const T> frame_as(int frame) const {
    return kernel::span_cast<const T>(data) + frame * stride;
  }

  DEKKO_INLINE kernel::Doubles value_of(kernel::Ints key) const {
    return kernel::to_double(key) + static_cast<double>(bias);
  }

  /// Keys at column + row * columns.
  DEKKO_INLINE kernel::Ints keys_at(int frame, kernel::Ints index) const {
    if (bytes == 4) return kernel::gather_widened(frame_as<std::uint32_t>(frame), index) ^ flip;
    if (bytes == 2) return kernel::gather_widened(frame_as<std::uint16_t>(frame), index) ^ flip;
    return kernel::gather_widened(frame_as<std::uint8_t>(frame), index) ^ flip;
  }
};

/// Where a slice lies. Pixel (i, j) has its centre at the offset (i - x, j - y).
struct Site {
  double x, y;
  double ux, uy;  ///< The unit vector away from the beam centre.
  double streak;  ///< The radial variance that the bandwidth adds.
  int slice;
  int frame;  ///< Among those of the call.
  int block;  ///< Likewise.
  int shell;
};

/// At the offset dy, an ellipse covers |dx - slope dy| < scale sqrt(height2 - dy^2).
struct Ellipse {
  double height2, slope, scale;
};

/// A slice's regions in one pass.
struct Stencil {
  Ellipse signal, ring_inside, ring_outside, fit;
  double per_a, per_b;              ///< 1 / the signal region's half-axes.
  double per_sigma_r, per_sigma_t;  ///< 1 / the widths.
  Box signal_box, ring_box, fit_box;
  int capped;
};

/// What pass A finds.
struct Summed {
  double background;
  double intensity;
  double blank_variance;
  double weight;
  int n_signal, n_background, flags;
};

/// What a shell of a block has learned.
struct SpotShape {
  double radial, tangential;  ///< Variances.
  int references;
  int has_table;
};

/// The correction table of a shell has a cell for each half sigma, radial first.
inline constexpr int table_side = 16;
inline constexpr int table_cells = table_side * table_side;

/// The host reads this back.
struct MeasureStatus {
  std::int64_t slices = 0;
  int bad_row = INT_MAX;
  int bad_offset = INT_MAX;
  int bad_setup = INT_MAX;
  int crowded_frame = INT_MAX;
  int short_row = INT_MAX;
  int filled_blocks = 0;
  /// The largest of any pass so far: how far a signal region reaches up or down, in pixels, and the
  /// scratch words that a slice needs in passes A and B.
  int reach = 0;
  int sum_words = 0;
  int fit_words = 0;
  int taken_sums = 0;
  int taken_fits = 0;
  int unused = 0;  ///< Leaves no padding.
};

/// The options as kernels need them.
struct Rules {
  double r1, ring_gap, ring_end, max_radius, footprint_sigmas, bandwidth;
  double gain, strong, min_mass, clip_sigma;
  int shells, min_references;
  bool measured;
  Overlap overlap;
};

inline constexpr int band_rows = 8;

struct SliceBatch {
  Pixels pixels;
  Rules rules;
  int slices;
  int bands;  ///< Of a frame. One more holds the slices that are far off the detector.
  Span<MeasureStatus> status;
  Span<const int> band_starts;

  // By place.
  Span<const Site> sites;
  Span<Stencil> stencils;
  Span<int> lefts, tops, rights, bottoms;  ///< Of the signal boxes, for finding neighbours.
  Span<Summed> summed;
  Span<int> reference_shells;  ///< -1 unless pass A found the slice strong and clean.

  // By block and shell.
  Span<SpotShape> shapes;
  Span<float> tables;

  DEKKO_INLINE int band_of(int row) const { return core::clamp(row / band_rows, 0, bands - 1); }
  DEKKO_INLINE int first_band(int frame) const { return frame * (bands + 1); }
  DEKKO_INLINE int shape_of(const Site& site) const {
    return site.block * rules.shells + site.shell;
  }
};

using SumScratch = kernel::WaveScratch<tuning::sum_words>;
using FitScratch = kernel::WaveScratch<tuning::fit_words>;

/// The one NaN.
DEKKO_INLINE double not_obtained() { return core::bit_cast<double>(0x7FF8000000000000); }

DEKKO_INLINE double canonical(double x) { return x == x ? x : not_obtained(); }

}  // namespace dekko::bragg
