/// Turns the pool of seeds into the output table: orders them and estimates track parameters.
#pragma once

#include "seeding/kernels/search.hpp"

namespace dekko::seeding {

class RowWriter {
 public:
  RowWriter(kernel::Workspace& workspace, const SeedOptions& options);

  void reserve(const ExecutionSpace& exec, int points, std::int64_t seeds);

  /// Orders the seeds by middle, as far as there is room. It changes no pool, so it may run before
  /// the pools are known to be final.
  void group(const ExecutionSpace& exec, int points, const Pools& pools, kernel::Scanner& scanner);
  bool has_room_for(std::int64_t seeds) const { return seeds <= by_middle_.capacity(); }

  /// After a `group` that had room. Uses up the pools. `most_seeds` bounds the seeds of one middle.
  /// `funnel` may be null.
  void write(const ExecutionSpace& exec, const TableView<SpacePoints>& points, const GridView& grid,
             const Pools& pools, int seed_count, int most_seeds, Table<Seeds>& seeds,
             Table<Funnel>* funnel);

 private:
  double b_field_;
  Pair<float> beam_;
  ThetaEstimate theta_estimate_;
  kernel::Buffer<int> first_row_;
  kernel::Buffer<Candidate> by_middle_;
};

}  // namespace dekko::seeding
