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

using kernel::FixedArray;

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
struct alignas(16) Site {
  double x, y;
  double ux, uy;    ///< The unit vector away from the beam centre.
  double streak;    ///< The radial variance that the bandwidth adds.
  float curvature;  ///< Half the inverse of the distance from the beam centre.
  int ring_bin;     ///< Its bin of 1/d among the block's, about a pixel wide.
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
struct alignas(16) Stencil {
  Ellipse signal, ring_inside, ring_outside, fit;
  double per_a, per_b;              ///< 1 / the signal region's half-axes.
  double per_sigma_r, per_sigma_t;  ///< 1 / the widths.
  /// The band of the ring: half its width along a row, and its columns for each row.
  double band_half, band_slope;
  Box signal_box, ring_box, fit_box;
  int capped;
};

/// What pass A finds, and what the stage of the background makes of it.
struct Summed {
  double background;  ///< At the centre.
  double intensity;
  double variance;  ///< Of a pixel of background. Pass A leaves the ring's scatter here.
  /// The variance of the background's level under the sum and under the fit, in those of a pixel.
  float sum_lever, fit_lever;
  float slope_x, slope_y;
  /// How far the ring's pixels at the spot's own radius stand above the others, scaled so that its
  /// variance is a pixel's.
  float contrast;
  float beside;
  int n_signal, n_background, flags;
  bool is_crowded;   ///< A neighbour is so near that the two must be fitted together.
  bool is_lopsided;  ///< So much of the ring is lost that a slope would not cancel.
  bool is_suspect;   ///< The ring is less even than its counts allow.
};

/// A background that changes along the radius: a linear spline, to be added to the flat one.
struct RadialBackground {
  static constexpr int knots = 16;

  /// The place among the knots of an offset along and across the radius.
  DEKKO_INLINE kernel::Floats place_of(kernel::Floats r, kernel::Floats t, float curvature) const {
    return (r + t * t * curvature) * per_step + 0.5F * (knots - 1);
  }
  DEKKO_INLINE kernel::Floats at(kernel::Floats place) const {
    using kernel::splat;
    const kernel::Floats within = core::clamp(place, splat(0.F), splat(knots - 1.001F));
    const kernel::Ints knot = kernel::to_int(within);
    const kernel::Floats before = kernel::gather(values + 0, knot);
    return before + (within - kernel::to_float(knot)) * (kernel::gather(values + 1, knot) - before);
  }

  FixedArray<float, knots> values;
  float per_step;
};

/// The rings of a block's slices at one resolution, in fixed point.
struct RingBin {
  int slices;
  int contrast;       ///< In 1/16 sigma.
  int scatter;        ///< The logarithm of the scatter over Poisson's, in 1/64.
  int signed_slices;  ///< Those whose pixels scatter to below zero, which photons cannot.
};

struct BlockState {
  int is_learning;
  int sample_factor;  ///< Grows while the sample of slices tells too little.
  /// Sums of the bins that are on no powder ring.
  std::int64_t slices, scatter, signed_slices;
  /// The background's variance over Poisson's.
  double dispersion;
};

/// The logarithms of the radial and the tangential width, and the halo.
inline constexpr int shape_parameters = 3;
using ShapeVector = Kokkos::Array<double, shape_parameters>;
using ShapeMatrix = Kokkos::Array<ShapeVector, shape_parameters>;

/// What a shell of a block, or of the survey, has learned.
struct SpotShape {
  double radial, tangential;  ///< Variances.
  double halo;
  double resolution;      ///< 1/d in the middle of the shell.
  ShapeMatrix precision;  ///< The inverse of the parameters' covariance.
  double halo_precision;  ///< Whatever the widths are.
  double information;     ///< The sum of (I/sigma)^2 that all shells have learned from.
  int references;
  int has_table;
  int prior;  ///< The shell of the survey that it has started from.
  int unused;
};

/// The correction table of a shell has a cell for each half sigma, radial first.
inline constexpr int table_side = 16;
inline constexpr int table_cells = table_side * table_side;

/// The fits' residuals in one shell, stacked in fixed point, so that their order changes nothing.
struct Residuals {
  static constexpr double weight_scale = 0x1p16, sum_scale = 0x1p26, share_scale = 0x1p10;

  FixedArray<std::int64_t, table_cells> sums, weights;
  std::int64_t references;
  std::int64_t radial_shares;  ///< Of the radial variance, which is not the bandwidth's.
};

/// The lengths of the lists of one pass, and how much of each the waves have taken.
struct Queues {
  int learners = 0, uneven = 0, crowded = 0;
  int taken_sums = 0, taken_uneven = 0, taken_fits = 0, taken_crowded = 0;
  int learning_blocks = 0;
};

/// The most that any of some stencils needs: how far its signal region reaches up or down, in
/// pixels, and its scratch words in each stage.
struct StencilNeeds {
  int reach = 0, sum_words = 0, background_words = 0, fit_words = 0, joint_words = 0;
};

/// The host reads this back.
struct MeasureStatus {
  std::int64_t slices = 0;
  int bad_row = INT_MAX;
  int bad_offset = INT_MAX;
  int bad_setup = INT_MAX;
  int crowded_frame = INT_MAX;
  int short_row = INT_MAX;
  int filled_blocks = 0;
  StencilNeeds needs;  ///< Of any pass so far.
  int unused = 0;      ///< Leaves no padding.
  Queues queues;
};

/// The options as kernels need them.
struct Rules {
  double r1, ring_gap, ring_end, max_radius, footprint_sigmas, bandwidth;
  double gain, strong, min_mass, clip_sigma;
  int shells, min_references;
  bool measured, learns_tables;
  Overlap overlap;

  /// The sum of (I/sigma)^2 of enough strong spots.
  DEKKO_INLINE double enough() const { return min_references * strong * strong; }
  /// Whether a sum leaves out the pixels of neighbours.
  DEKKO_INLINE bool excludes() const {
    return overlap == Overlap::exclude || overlap == Overlap::fit;
  }
  /// Of a pixel's counts, where a level of 0 stands for less than a photon in `pixels`.
  DEKKO_INLINE double poisson(double level, int pixels) const {
    return gain * core::max(level, gain / pixels);
  }
};

inline constexpr int band_rows = 8;

struct SliceBatch {
  Pixels pixels;
  Rules rules;
  int slices;
  int bands;         ///< Of a frame. One more holds the slices that are far off the detector.
  int ring_bins;     ///< Of a block.
  int reach;         ///< The status's, whose cache line the queues keep busy.
  bool is_learning;  ///< Whether the pass works on `learners` alone.
  Span<MeasureStatus> status;
  Span<const int> band_starts;

  // By place.
  Span<const Site> sites;
  Span<Stencil> stencils;
  Span<int> lefts, tops, rights, bottoms;  ///< Of the signal boxes, for finding neighbours.
  Span<Summed> summed;
  Span<RadialBackground> radial;  ///< Where the flag powder_ring is set.

  // Lists of places, in any order.
  Span<int> learners, uneven, crowded;

  // By block, and bin or shell.
  Span<BlockState> blocks;
  Span<RingBin> bins;
  Span<int> is_on_ring;
  Span<SpotShape> shapes;
  Span<float> tables;
  Span<Residuals> residuals;

  /// The slices of this pass.
  DEKKO_INLINE int chosen() const { return is_learning ? status->queues.learners : slices; }
  DEKKO_INLINE int chosen(int i) const { return is_learning ? learners[i] : i; }
  /// Wave code: f(place) for those of n slices from `first` that the pass has.
  template <class F>
  DEKKO_INLINE void for_each_chosen(int first, int n, const F& f) const {
    kernel::for_each(core::min(n, chosen() - first), [&](int i) { f(chosen(first + i)); });
  }
  DEKKO_INLINE int bin_of(const Site& site) const { return site.block * ring_bins + site.ring_bin; }
  DEKKO_INLINE int band_of(int row) const { return core::clamp(row / band_rows, 0, bands - 1); }
  DEKKO_INLINE int first_band(int frame) const { return frame * (bands + 1); }
  DEKKO_INLINE int shape_of(const Site& site) const {
    return site.block * rules.shells + site.shell;
  }
};

using SumScratch = kernel::WaveScratch<tuning::sum_words>;
using JointScratch = kernel::WaveScratch<tuning::joint_words>;
using FitScratch = kernel::WaveScratch<tuning::fit_words>;

/// Of a kernel::WaveList for a run of items.
inline constexpr int run_list_words = kernel::WaveList::words(tuning::items_per_wave);

/// The one NaN.
DEKKO_INLINE double not_obtained() { return core::bit_cast<double>(0x7FF8000000000000); }

DEKKO_INLINE double canonical(double x) { return x == x ? x : not_obtained(); }

}  // namespace dekko::bragg
