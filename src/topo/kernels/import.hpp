#pragma once

#include "dekko/topo/options.hpp"
#include "topo/kernels/groups.hpp"

namespace dekko::topo {

/// Sorted groups from a caller's tables, for a batch without faults. Throws InputError for bad
/// tables. With `exclusive`, a cell may be in only one cluster.
GroupsView import_groups(const ExecutionSpace& exec, const BatchView& batch,
                         const TableView<Clusters>& clusters, const TableView<Members>& members,
                         const ClusterOptions& options, bool exclusive, GroupStore& store);

}  // namespace dekko::topo
