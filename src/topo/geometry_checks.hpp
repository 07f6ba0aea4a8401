/// Checks that the explicit tables and the grid share.
#pragma once

#include <cmath>
#include <type_traits>

#include "core/text.hpp"
#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

/// In a geometry's tables.
inline constexpr std::int64_t cell_bytes = 45;
inline constexpr std::int64_t link_bytes = 6;

/// The lengths of the cells' columns, and their positions.
void check_cells(const Geometry& geometry);

template <class Table, class... Cause>
[[noreturn]] void refuse_row(const Table& table, std::string_view column, std::int64_t row,
                             const Cause&... cause) {
  core::refuse("/", table.group, column.empty() ? "" : "/", column, ", row ", row, ": ", cause...);
}

/// Every column has `rows` rows, or none if it is optional.
template <class Table>
void check_lengths(const Table& table, std::int64_t rows) {
  table.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        if (std::ssize(column) == rows || (column.empty() && info.presence == Presence::optional)) {
          return;
        }
        core::refuse("/", table.group, "/", info.name, ": has ", column.size(), " rows, not ",
                     rows);
      },
      table);
}

template <class Table, class Real>
void check_finite(const Table& table, std::string_view name, const std::vector<Real>& column) {
  for (std::int64_t row = 0; row < std::ssize(column); ++row) {
    if (!std::isfinite(column[row])) refuse_row(table, name, row, "is not finite");
  }
}

/// Optional columns have rules of their own.
template <class Table>
void check_finite(const Table& table) {
  table.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        if constexpr (std::is_floating_point_v<std::decay_t<decltype(column[0])>>) {
          if (info.presence == Presence::required) check_finite(table, info.name, column);
        }
      },
      table);
}

template <class Table>
void check_samplings_of(const Table& table, std::int64_t samplings) {
  for (std::int64_t row = 0; row < std::ssize(table.sampling); ++row) {
    if (table.sampling[row] < 0 || table.sampling[row] >= samplings) {
      refuse_row(table, "sampling", row, table.sampling[row], " is out of range; there are ",
                 samplings, " samplings");
    }
  }
}

}  // namespace dekko::topo
