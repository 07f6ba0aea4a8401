/// Tables as kernels see them, and the checks on tables that a caller supplies.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/text.hpp"
#include "dekko/core/table.hpp"

namespace dekko::core {

/// Storage for kernel arguments: a third of the size of Views, and copied without counting.
struct Pointers {
  template <class T>
  using Array = T*;
};
struct ConstPointers {
  template <class T>
  using Array = const T*;
};

/// An absent column becomes a null pointer.
template <class To, class From>
To column_pointers(const From& table) {
  To pointers{};
  To::each_column([](const ColumnInfo&, auto& to,
                     const auto& from) { to = from.size() > 0 ? from.data() : nullptr; },
                  pointers, table);
  return pointers;
}

template <template <class> class Columns>
Columns<Pointers> pointers_to(Table<Columns>& table) {
  return column_pointers<Columns<Pointers>>(table);
}

template <template <class> class Columns>
Columns<ConstPointers> pointers_to(const TableView<Columns>& table) {
  return column_pointers<Columns<ConstPointers>>(table);
}

/// The number of rows. Throws InputError unless all columns agree on it and it is within `limit`.
template <template <class> class Columns>
int checked_rows(const TableView<Columns>& table, std::int64_t limit) {
  std::int64_t rows = -1;
  std::string_view first_column;
  table.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        const auto size = static_cast<std::int64_t>(column.size());
        if (size == 0 && info.presence == Presence::optional) return;
        if (rows < 0) {
          rows = size;
          first_column = info.name;
        } else if (size != rows) {
          refuse(table.group, ": ", info.name, " has ", size, " rows, but ", first_column, " has ",
                 rows);
        }
      },
      table);
  if (rows > 0 && table.events() == 0) refuse(table.group, ": ", rows, " rows, but no offsets");
  if (rows > limit || table.events() > limit) {
    throw MemoryLimitError(
        concat("has more than ", limit, " rows or events of ", table.group, " in one batch"));
  }
  return static_cast<int>(rows);
}

[[noreturn]] inline void refuse_offsets(std::string_view group, int index, std::int64_t rows) {
  refuse(group, ": offsets must rise from 0 to the ", rows, " rows, but entry ", index,
         " does not");
}

}  // namespace dekko::core
