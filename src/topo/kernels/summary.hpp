#pragma once

#include "dekko/topo/columns.hpp"
#include "dekko/topo/warnings.hpp"
#include "kernel/workspace.hpp"

namespace dekko::topo {

/// Fences `exec`. `partials` is scratch.
CellSummary summarize_cells(const ExecutionSpace& exec, const TableView<Cells>& cells,
                            kernel::Buffer<CellSummary>& partials);

}  // namespace dekko::topo
