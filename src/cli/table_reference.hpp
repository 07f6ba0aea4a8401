#pragma once

#include <string>
#include <type_traits>

#include "core/text.hpp"
#include "dekko/core/columns.hpp"

namespace dekko::cli {

/// A table's columns as a section of the manual. `rows` describes rows that do not go by event.
template <template <class> class Columns>
std::string table_reference(std::string_view role, std::string_view rows = {}) {
  const HostTable<Columns> table;
  if (rows.empty()) {
    rows = table.layout == Rows::one_per_event ? "One row for each event."
                                               : "`offsets` delimits the events.";
  }
  std::string text = core::concat("\n## ", role, ": `/", table.group, "`\n\n", rows,
                                  "\n\n| column | type | unit | meaning |\n|---|---|---|---|\n");
  table.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        using T = typename std::decay_t<decltype(column)>::value_type;
        const char* kind = std::is_floating_point_v<T> ? "float"
                           : std::is_signed_v<T>       ? "int"
                                                       : "uint";
        text += core::concat("| `", info.name, "` | ", kind, 8 * sizeof(T),
                             info.presence == Presence::optional ? ", optional" : "", " | ",
                             info.unit, " | ", info.help, " |\n");
      },
      table);
  return text;
}

}  // namespace dekko::cli
