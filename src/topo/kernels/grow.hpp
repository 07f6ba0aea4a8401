/// Growing: a breadth-first search from the seeds, and a union-find over them.
#pragma once

#include "topo/kernels/groups.hpp"

namespace dekko::topo {

/// A core cell's key: its best path from a seed.
struct Path {
  int cell;
  int depth;
  std::uint64_t seed_rank;  ///< By significance, and then by cell.
};

/// A clustered cell's place, once the paths have served.
struct Placement {
  int cell;
  int place;  ///< Among its cluster's members.
  int root;   ///< The node of its cluster's best seed.
  int group;  ///< Set in a root only.
};

union alignas(16) Node {
  Path path;
  Placement placement;
};

using tuning::wide_levels;

/// An event's nodes are its seeds, and then its other core cells by depth. Its terminal cells come
/// down from its last row.
struct alignas(tuning::queue_alignment) QueueLengths {
  int seeds = 0;
  int others = 0;
  int terminals = 0;
  Kokkos::Array<int, wide_levels + 1> level_ends = {};  ///< Of depths 1, 2, ...; one is spare.

  DEKKO_INLINE int core() const { return seeds + kernel::ThreadGroup::peek(&others); }
  /// The end of the nodes up to a depth of at most `wide_levels`.
  DEKKO_INLINE int end_of(int depth) const {
    return depth < 0 ? 0 : depth == 0 ? seeds : level_ends[depth - 1];
  }
};

/// No event has more nodes than rows, so its nodes start at its first row and cannot overflow.
struct SearchView {
  Span<Node> nodes;
  Span<int> parents;  ///< The union-find forest. In the end, a root's first member.
  Span<int> sizes;    ///< Of the clusters, by root.
  Span<QueueLengths> lengths;
};

class Grower {
 public:
  Grower(kernel::Workspace& workspace, const DetectorView& detector)
      : detector_(detector),
        nodes_(workspace, "dekko::cluster::nodes"),
        parents_(workspace, "dekko::cluster::parents"),
        sizes_(workspace, "dekko::cluster::sizes"),
        lengths_(workspace, "dekko::cluster::queue_lengths") {}

  SearchView reserve(const ExecutionSpace& exec, int events, int rows) {
    return {nodes_.reserve(exec, rows), parents_.reserve(exec, rows), sizes_.reserve(exec, rows),
            lengths_.reserve(exec, events)};
  }

  /// Finds the clusters of a classified batch, and allocates them in its status.
  void search(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search) const;

  /// Fills the groups that the status asks for, if there is room for them.
  static void collect(const ExecutionSpace& exec, const BatchView& batch, const SearchView& search,
                      const GroupsView& groups);

 private:
  const DetectorView& detector_;
  kernel::Buffer<Node> nodes_;
  kernel::Buffer<int> parents_;
  kernel::Buffer<int> sizes_;
  kernel::Buffer<QueueLengths> lengths_;
};

}  // namespace dekko::topo
