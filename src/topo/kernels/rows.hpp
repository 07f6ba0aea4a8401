/// Puts the final groups in the order of the output, and writes the clusters and their members.
#pragma once

#include "dekko/topo/clusterer.hpp"
#include "kernel/scan.hpp"
#include "topo/kernels/groups.hpp"

namespace dekko::topo {

struct alignas(16) RowKey {
  std::int64_t order;  ///< Falling et, then lead_cell.
  int group;
  int event;

  DEKKO_INLINE std::int64_t key() const { return order; }
};

/// A cluster's rows in the other tables.
struct alignas(8) RowLengths {
  int members, samplings;
};

/// The output's rows, for the stage that measures moments.
struct RowsView {
  int clusters;
  int members;
  Span<const int> first_cluster;  ///< Of each event.
  Span<const RowKey> keys;

  /// Each cluster's first member row and then, `members` higher, its first row of samplings.
  Span<const int> starts;

  DEKKO_INLINE int group_of(int row) const { return keys[row].group; }
  DEKKO_INLINE int first_sampling_row(int row) const { return starts[clusters + row] - members; }
};

class RowWriter {
 public:
  explicit RowWriter(kernel::Workspace& workspace)
      : scanner_(workspace),
        keys_(workspace, "dekko::cluster::row_keys"),
        spare_keys_(workspace, "dekko::cluster::spare_row_keys"),
        lengths_(workspace, "dekko::cluster::row_lengths"),
        starts_(workspace, "dekko::cluster::row_starts"),
        event_starts_(workspace, "dekko::cluster::event_starts") {}

  void reserve(const ExecutionSpace& exec, int events, int groups);

  /// Takes groups that `weigh_groups` has tallied. With `moments`, sizes the other two tables too
  /// and leaves each shared cell's tag to its owner.
  RowsView write(const ExecutionSpace& exec, const BatchView& batch, const GroupsView& groups,
                 bool moments, Clustering& out);

 private:
  kernel::Scanner scanner_;
  kernel::Buffer<RowKey> keys_;
  kernel::Buffer<RowKey> spare_keys_;
  kernel::Buffer<RowLengths> lengths_;
  kernel::Buffer<int> starts_;
  kernel::Buffer<int> event_starts_;
};

}  // namespace dekko::topo
