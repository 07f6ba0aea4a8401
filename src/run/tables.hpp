/// Named arrays as the areas' tables, and what else pipelines do with arrays on the host.
#pragma once

#include <numeric>

#include "dekko/run/pipeline.hpp"
#include "run/device.hpp"
#include "run/words.hpp"

namespace dekko::run {

/// Gives the array fresh memory on the host, of its size.
std::byte* allocate(Array& array);
/// On the host, and no longer the caller's.
Array owned(const Array& array);
/// Entries of the first axis, without a copy.
Array sliced(Array array, ItemRange entries);
/// Continues columns and offsets, and puts slabs in their places. One batch is not copied.
Arrays joined(const std::vector<Arrays>& batches);
/// Reals are rounded, and an integer that would change is refused.
Array converted(const Array& array, NumberType type);
/// Takes values in the unit `given`. Throws InputError unless they can be brought to `wanted`.
Array in_unit(const Array& array, std::string_view given, std::string_view wanted);

template <class T>
std::vector<T> values_of(const Array& array) {
  const Array host = on_host(array);
  const std::span<const T> values = host.span<T>();
  return {values.begin(), values.end()};
}

/// Of a column of int64; 0 if there is none.
inline std::int64_t sum_of(const Arrays& arrays, std::string_view name) {
  const Array* const array = arrays.find(name);
  const auto values =
      array != nullptr ? values_of<std::int64_t>(*array) : std::vector<std::int64_t>{};
  return std::reduce(values.begin(), values.end());
}

/// A copy as a HostTable, or as another struct of vectors. With `partial`, any column may be
/// absent.
template <class Table>
Table host_table(const Arrays& arrays, bool partial = false) {
  Table table;
  const std::string group = core::concat(Table::group, "/");
  std::int64_t rows = 0;
  table.each_column(
      [&arrays, &group, &rows, partial](const ColumnInfo& info, auto& column) {
        const std::string name = core::concat(group, info.name);
        if ((partial || info.presence == Presence::optional) && !arrays.find(name)) return;
        column = values_of<typename std::decay_t<decltype(column)>::value_type>(arrays.at(name));
        rows = std::ssize(column);
      },
      table);
  if constexpr (requires { table.offsets; }) {
    if (Table::layout == Rows::many_per_event) {
      const Array* const offsets = arrays.find(group + "offsets");
      table.offsets =
          offsets ? values_of<std::int64_t>(*offsets) : std::vector<std::int64_t>{0, rows};
    } else {
      table.offsets.resize(rows + 1);
      std::iota(table.offsets.begin(), table.offsets.end(), 0);
    }
  }
  return table;
}

/// `rows` describes rows that do not go by event.
template <template <class> class Columns>
TableInfo table_info(TableInfo::Use use, std::string heading = {}, std::string rows = {}) {
  const HostTable<Columns> table;
  if (rows.empty()) {
    rows = table.layout == Rows::one_per_event ? "One row for each event."
                                               : "`offsets` delimits the events.";
  }
  TableInfo found{use, table.group, {}, std::move(heading), std::move(rows)};
  found.has_offsets = table.layout == Rows::many_per_event;
  table.each_column(
      [&found](const ColumnInfo& info, const auto& column) {
        using T = typename std::decay_t<decltype(column)>::value_type;
        found.fields.push_back({std::string(info.name), NumberType::of<T>(), info});
      },
      table);
  return found;
}

template <class... Structs>
std::vector<Option> options_of(Structs&... structs) {
  std::vector<Option> all;
  for (const std::vector<Option>& some : {structs.describe()...}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

template <class T>
void append(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

/// Calls `step`, and puts the file's name before a refusal.
template <class Step>
auto naming(const Origin& origin, const Step& step) {
  try {
    return step();
  } catch (const MemoryLimitError&) {
    throw;
  } catch (const InputError& error) {
    core::refuse(origin.prefix(), error.what());
  }
}

}  // namespace dekko::run
