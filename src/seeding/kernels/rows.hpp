/// Turns the pool of seeds into the output table: orders them and estimates track parameters.
#pragma once

#include "seeding/kernels/search.hpp"

namespace dekko::seeding {

class RowWriter {
 public:
  RowWriter(kernel::Workspace& workspace, const SeedOptions& options);

  void reserve(const ExecutionSpace& exec, std::int64_t seeds);

  /// Uses up the pools. `most_seeds` bounds the seeds of one middle. `funnel` may be null.
  void write(const ExecutionSpace& exec, const TableView<SpacePoints>& points, const GridView& grid,
             const Pools& pools, int seed_count, int most_seeds, kernel::Scanner& scanner,
             Table<Seeds>& seeds, Table<Funnel>* funnel);

 private:
  double b_field_;
  Pair<float> beam_;
  ThetaEstimate theta_estimate_;
  kernel::Buffer<Candidate> by_middle_;
};

}  // namespace dekko::seeding
