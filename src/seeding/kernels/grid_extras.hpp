/// Adds the points' times and strips to the grid, for the options that need them.
#pragma once

#include "seeding/kernels/grid.hpp"

namespace dekko::seeding {

class GridExtras {
 public:
  GridExtras(kernel::Workspace& workspace, const SeedOptions& options, const GridCuts& cuts);

  void reserve(const ExecutionSpace& exec, int points);

  /// `grid` has been indexed. Reports bad values in `status`.
  void add(const ExecutionSpace& exec, const TableView<SpacePoints>& points, GridView& grid,
           Span<Status> status);

 private:
  GridCuts cuts_;
  bool timed_, allows_missing_times_;
  float variance_t_;
  kernel::Buffer<float> time_, time_variance_, entry_time_, entry_time_variance_;
  kernel::Buffer<kernel::Quad<float>> strip_pairs_;
};

}  // namespace dekko::seeding
