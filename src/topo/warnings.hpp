/// Signs that input is not what its author meant: a wrong unit, an offset, a misnamed column.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "dekko/topo/cell_summary.hpp"
#include "dekko/topo/options.hpp"

namespace dekko::topo {

/// Lines on energies or noise that look like GeV, and on times that do not suit the time cut.
/// `typical_sigma` is the median noise, or 0 if none is usable.
std::vector<std::string> cell_warnings(const CellSummary& cells, double typical_sigma,
                                       const ClusterOptions& options);
/// Only those on the times.
std::vector<std::string> time_warnings(const CellSummary& cells, const ClusterOptions& options);

/// Judges a table of cells by the names of its columns. `first_event(column)` gives an unknown
/// column's values in the first event that has rows, or nothing if they are not all whole numbers.
/// Throws InputError if the table would be taken as dense, though a column seems to name its cells,
/// or as one event, though a column numbers several. Otherwise returns warnings on columns that may
/// have been meant to be read.
std::vector<std::string> check_cell_columns(
    const std::vector<std::string>& columns, bool goes_by_position,
    const std::function<std::vector<std::int64_t>(const std::string&)>& first_event);

}  // namespace dekko::topo
