/// Tables as kernels see them, and the checks on tables that a caller supplies.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/text.hpp"
#include "dekko/core/table.hpp"
#include "kernel/lanes.hpp"

namespace dekko::kernel {

/// Storage for kernel arguments: smaller than Views, and copied without counting.
struct Spans {
  template <class T>
  using Array = Span<T>;
};
struct ConstSpans {
  template <class T>
  using Array = Span<const T>;
};

/// An absent column becomes a null span.
template <class To, class From>
To column_spans(const From& table) {
  To spans{};
  To::each_column([](const ColumnInfo&, auto& to,
                     const auto& from) { to = from.size() > 0 ? span_of(from) : nullptr; },
                  spans, table);
  return spans;
}

template <template <class> class Columns>
Columns<Spans> spans_of(Table<Columns>& table) {
  return column_spans<Columns<Spans>>(table);
}

template <template <class> class Columns>
Columns<ConstSpans> spans_of(const TableView<Columns>& table) {
  return column_spans<Columns<ConstSpans>>(table);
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

/// The event that holds `row`. It is in [0, events) even if the offsets are nonsense.
DEKKO_INLINE int event_of(Span<const std::int64_t> offsets, int events, std::int64_t row) {
  int low = 0;
  for (int high = events; high - low > 1;) {
    const int middle = low + (high - low) / 2;
    if (offsets[middle] <= row) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

/// The index of an offset of this event that breaks the rise from 0 to `rows`, or -1.
DEKKO_INLINE int offset_fault(Span<const std::int64_t> offsets, int events, std::int64_t rows,
                              int event) {
  const std::int64_t begin = offsets[event];
  const std::int64_t end = offsets[event + 1];
  if (begin < 0 || begin > rows || (event == 0 && begin != 0)) return event;
  return end < begin || end > rows || (event + 1 == events && end != rows) ? event + 1 : -1;
}

[[noreturn]] inline void refuse_offsets(std::string_view group, int index, std::int64_t rows) {
  refuse(group, ": offsets must rise from 0 to the ", rows, " rows, but entry ", index,
         " does not");
}

}  // namespace dekko::kernel
