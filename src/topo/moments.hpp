/// Measuring: each sampling's part of a cluster, isolation, and the shape moments.
#pragma once

#include "topo/rows.hpp"

namespace dekko::topo {

/// What the moments need of one row of samplings, beyond the stored columns.
struct SamplingPart {
  double energy;
  double hottest;  ///< The largest v, or 0.
  /// Rim cells in the low half, and those of them without an owner in the high one.
  core::CountPair rim;
};

struct MomentCuts {
  bool abs_energy;
  double max_axis_angle;  ///< In radians.
  double min_r_lateral;
  double min_l_longitudinal;
};

class MomentMeter {
 public:
  MomentMeter(core::Workspace& workspace, const DetectorView& detector, const ClusterOptions& o)
      : detector_(detector),
        cuts_{o.abs_energy, o.max_axis_angle * (core::pi / 180), o.min_r_lateral,
              o.min_l_longitudinal},
        parts_(workspace, "dekko::cluster::sampling_parts"),
        visitors_(workspace, "dekko::cluster::rim_visitors") {}

  void reserve(const ExecutionSpace& exec, std::int64_t sampling_rows, std::int64_t members) {
    parts_.reserve(exec, sampling_rows);
    visitors_.reserve(exec, members);
  }

  /// Fills the two tables that the RowWriter has sized.
  void measure(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups,
               const RowsView& rows, Clustering& out);

 private:
  const DetectorView& detector_;
  MomentCuts cuts_;
  core::Buffer<SamplingPart> parts_;
  core::Buffer<int> visitors_;
};

}  // namespace dekko::topo
