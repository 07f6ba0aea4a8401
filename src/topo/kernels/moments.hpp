/// Measuring: each sampling's part of a cluster, isolation, and the shape moments.
#pragma once

#include "topo/kernels/shower.hpp"

namespace dekko::topo {

/// What a cluster's steps hand on.
struct ShowerRecord {
  Totals<first::terms> sums;
  Totals<second::terms> spread;
  SignalSums signals;
  double axis_x, axis_y, axis_z;
};

class MomentMeter {
 public:
  MomentMeter(kernel::Workspace& workspace, const DetectorView& detector,
              const ClusterOptions& options);

  void reserve(const ExecutionSpace& exec, std::int64_t sampling_rows, int groups);

  /// Fills the two tables that the RowWriter has sized.
  void measure(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups,
               const RowsView& rows, Clustering& out);

 private:
  const DetectorView& detector_;
  MomentCuts cuts_;
  kernel::Buffer<SamplingPart> parts_;
  kernel::Buffer<ShowerRecord> records_;
};

}  // namespace dekko::topo
