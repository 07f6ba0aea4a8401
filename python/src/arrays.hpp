/// What passes between Python and the library: arrays by the names that files give them, such as
/// "seeds/pt". Needs neither Python nor Kokkos, as no compiler for GPUs should see the one, and no
/// binding the other.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "dekko/core/columns.hpp"
#include "dekko/core/option.hpp"
#include "dekko/core/shape.hpp"

namespace dekko::python {

/// As NumPy has it: 'i', 'u' or 'f', and a size.
struct NumberType {
  char kind;
  int bytes;

  template <class T>
  static NumberType of() {
    return {std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
  }
  std::string name() const {
    return core::concat(kind == 'f' ? "float" : kind == 'i' ? "int" : "uint", 8 * bytes);
  }
  bool operator==(const NumberType&) const = default;
};

/// In C order, without gaps.
struct Array {
  const void* data;
  NumberType type;
  std::vector<std::int64_t> shape;
  bool on_gpu = false;
  std::shared_ptr<const void> owner = {};  ///< Empty for the caller's own.

  std::int64_t size() const {
    return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
  }
};

struct Arrays {
  std::map<std::string, Array, std::less<>> numbers;
  std::map<std::string, std::vector<std::string>> texts;

  const Array* find(std::string_view name) const {
    const auto found = numbers.find(name);
    return found == numbers.end() ? nullptr : &found->second;
  }
  bool has_group(const std::string& group) const {
    const auto next = numbers.lower_bound(group + "/");
    return next != numbers.end() && next->first.starts_with(group + "/");
  }
  const Array& at(std::string_view name) const {
    if (const Array* array = find(name)) return *array;
    core::refuse("/", name, ": is missing");
  }

  template <class T>
  void put(const std::string& name, std::vector<T> values, std::vector<std::int64_t> shape = {}) {
    if (shape.empty()) shape = {std::ssize(values)};
    const auto owner = std::make_shared<std::vector<T>>(std::move(values));
    numbers.insert_or_assign(
        name, Array{owner->data(), NumberType::of<T>(), std::move(shape), false, owner});
  }

  /// A HostTable, or any struct of vectors from DEKKO_DECLARE_COLUMNS.
  template <class Table>
  void put(Table table) {
    if constexpr (requires { table.offsets; }) {
      if (table.layout == Rows::many_per_event)
        put(core::concat(table.group, "/offsets"), std::move(table.offsets));
    }
    table.each_column(
        [&](const ColumnInfo& info, auto& column) {
          if (column.empty() && info.presence == Presence::optional) return;
          this->put(core::concat(Table::group, "/", info.name), std::move(column));
        },
        table);
  }
};

inline std::vector<std::int64_t> lengths_of(const Shape& shape) {
  return {shape.frames, shape.rows, shape.columns};
}

/// The type of each array that an algorithm reads, to which Python converts, and its unit. Images,
/// which may have one of several types, are left out.
struct Field {
  NumberType type;
  std::string_view unit = {};
};
using Schema = std::map<std::string, Field>;

template <template <class> class... Columns>
Schema schema_of() {
  Schema schema;
  const auto add = [&](const auto& table) {
    schema.emplace(core::concat(table.group, "/offsets"), Field{NumberType::of<std::int64_t>()});
    table.each_column(
        [&](const ColumnInfo& info, const auto& column) {
          using T = typename std::decay_t<decltype(column)>::value_type;
          schema.emplace(core::concat(table.group, "/", info.name),
                         Field{NumberType::of<T>(), info.unit});
        },
        table);
  };
  (add(HostTable<Columns>{}), ...);
  return schema;
}

inline std::vector<Option> joined(std::initializer_list<std::vector<Option>> lists) {
  std::vector<Option> all;
  for (const std::vector<Option>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

}  // namespace dekko::python
