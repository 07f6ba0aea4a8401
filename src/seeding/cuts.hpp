/// The options as the kernels use them: plain values, with the derived constants worked out.
#pragma once

#include <vector>

#include "dekko/core/math.hpp"
#include "dekko/seeding/options.hpp"

namespace dekko::seeding {

/// Most bins on either axis. A bin's number is then exact as a float.
inline constexpr int max_bins = 1'000'000;
/// Transverse momentum over field and helix radius, in GeV / (T mm).
inline constexpr double gev_per_tesla_mm = 0.000299792458;
/// The speed of light. Kernels hold times as lengths.
inline constexpr double mm_per_ns = 299.792458;

struct Interval {
  float low;
  float high;

  /// Includes both ends. Takes a float or lanes.
  template <class F>
  DEKKO_INLINE auto contains(F x) const {
    return (x >= low) & (x <= high);
  }
};

struct ZBin {
  float lower_edge;
  int loop_position;  ///< In middle order; -1 if the bin holds no middles.
  Interval middle_r;
  Interval bottom_z;  ///< The z bins in which its middles seek bottoms, as a range of z.
  Interval top_z;
};

struct GridCuts {
  float beam_x, beam_y;
  Interval r, phi, z;  ///< Accepted points, both ends included.
  double phi_bin_width;
  int phi_bins, z_bins;
  int phi_neighbors;
  bool itk_fast;
  bool variable_middle_range;
  bool strips_only;
  float inner_margin, outer_margin;
  float variance_r, variance_z;
};

struct DoubletCuts {
  Interval bottom_delta_r, top_delta_r, delta_z, collision_region;
  float cot_theta_max;
  bool interaction_point;
  bool itk_fast;
};

struct TripletCuts {
  float impact_max;
  float min_diameter2;        ///< Of the helix at min-pt, squared, with the tolerance.
  float max_curvature;        ///< 1 / sqrt(min_diameter2), for bounds only.
  float scattering_min_pt;    ///< Largest kink at min-pt, squared.
  float scattering_measured;  ///< The same for each unit of squared inverse helix diameter.
  bool exhaustive;
};

struct WeightCuts {
  float curvature_window;
  float cells_per_curvature;  ///< Of cells that are a little wider than the window.
  float min_top_separation;
  float compatible_weight, impact_factor, z_origin_factor;
  int compatible_limit;
  float increment_above, increment;
  bool separate_by_distance;
};

struct ConfirmationRegion {
  float r_max;
  int tops_at_large_r, tops_at_small_r;
  float min_bottom_radius, max_z_origin, min_impact;

  DEKKO_INLINE int tops_needed(float r) const {
    return r > r_max ? tops_at_large_r : tops_at_small_r;
  }
};

struct SelectionCuts {
  int seeds_per_middle;
  int list_capacity;  ///< Of the only list, or with confirmation of the low one.
  int high_capacity;
  bool confirmation;
  Interval central_z;
  ConfirmationRegion central, forward;

  DEKKO_INLINE const ConfirmationRegion& region(float z) const {
    return central_z.contains(z) ? central : forward;
  }
  /// Top doublets without which a middle is skipped.
  DEKKO_INLINE int tops_needed(float z, float r) const {
    return confirmation ? core::max(region(z).tops_needed(r), 1) : 1;
  }
};

/// What the plain kernels leave out.
struct ExtraCuts {
  bool doublet_time, triplet_time;
  bool unbinned;  ///< There is one phi bin, as a min-pt track may turn by any angle.
  bool straight;  ///< There is no field, which implies `unbinned`.
  float doublet_time_sigmas2, triplet_time_chi2;
  float strip_tolerance;

  DEKKO_INLINE bool timed() const { return doublet_time || triplet_time; }
  bool any() const { return timed() || unbinned; }
};

struct Cuts {
  GridCuts grid;
  DoubletCuts doublet;
  TripletCuts triplet;
  WeightCuts weight;
  SelectionCuts selection;
  ExtraCuts extra;
};

/// These two serve validation too, so they do not assume that the counts are small.
float z_bin_count(const SeedOptions& options);
int phi_bin_count(const SeedOptions& options);

bool has_field(const SeedOptions& options);

/// For valid options.
Cuts make_cuts(const SeedOptions& options);
std::vector<ZBin> make_z_bins(const SeedOptions& options);

}  // namespace dekko::seeding
