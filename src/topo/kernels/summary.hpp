#pragma once

#include "dekko/topo/columns.hpp"
#include "kernel/workspace.hpp"
#include "topo/warnings.hpp"

namespace dekko::topo {

/// Fences `exec`. `partials` is scratch.
CellSummary summarize_cells(const ExecutionSpace& exec, const TableView<Cells>& cells,
                            kernel::Buffer<CellSummary>& partials);

}  // namespace dekko::topo
