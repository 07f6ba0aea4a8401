/// Arrays under the names that files give them, such as "seeds/pt": what passes between a source,
/// an algorithm and a sink. A table is the arrays of one group, and "GROUP/offsets" delimits its
/// events. "OBJECT@NAME" is an attribute.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "dekko/core/columns.hpp"
#include "dekko/core/shape.hpp"
#include "dekko/core/staged.hpp"

namespace dekko {

/// As NumPy has it: 'i', 'u' or 'f', and a size. 's' is strings that each end in a zero byte.
struct NumberType {
  char kind = 0;
  int bytes = 0;

  template <class T>
  static constexpr NumberType of() {
    return {std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
  }
  std::string name() const;
  bool operator==(const NumberType&) const = default;
};

inline constexpr NumberType text_type{'s', 1};

/// Where a slab lies in its stack of images.
struct Placement {
  Shape whole;  ///< With 0 frames while their number is not known.
  std::int64_t first_frame = 0;
  std::int64_t first_row = 0;
};

struct GpuCopy;

/// In C order, without gaps. A copy shares the values.
struct Array {
  std::string name;
  NumberType type = {};
  std::vector<std::int64_t> shape = {};
  const void* data = nullptr;
  std::shared_ptr<const void> owner = {};  ///< Empty if the caller keeps the values alive.
  std::string unit = {};
  bool on_gpu = false;
  std::optional<Placement> place = {};
  std::int64_t packed_bytes = 0;  ///< Unless 0, `data` is a bitshuffle-LZ4 chunk of this size.
  std::shared_ptr<const GpuCopy> gpu_copy = {};  ///< For the batch loop.

  /// Borrows the values. Without a shape they are a column.
  template <class T>
  static Array over(std::string name, std::span<const T> values,
                    const std::optional<std::vector<std::int64_t>>& shape = {}) {
    return {std::move(name), NumberType::of<T>(),
            shape.value_or(std::vector{static_cast<std::int64_t>(values.size())}), values.data()};
  }
  /// Owns them.
  template <class T>
  static Array of(std::string name, std::vector<T> values,
                  const std::optional<std::vector<std::int64_t>>& shape = {}) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    Array array = over<T>(std::move(name), *owner, shape);
    array.owner = owner;
    return array;
  }
  template <class Column, class T = typename Column::value_type>
  requires std::is_same_v<Column, Staged<T>>
  static Array of(std::string name, const Column& values,
                  const std::optional<std::vector<std::int64_t>>& shape = {}) {
    Array array = over<T>(std::move(name), {values.data(), values.size()}, shape);
    array.owner = values.memory();
    return array;
  }
  static Array of_texts(std::string name, const std::vector<std::string>& texts);

  std::int64_t size() const;
  std::int64_t bytes() const { return packed_bytes > 0 ? packed_bytes : size() * type.bytes; }
  /// What stands before the last '/' or '@', and what follows it.
  std::string_view group() const;
  std::string_view column() const;
  bool is_offsets() const { return name.ends_with("/offsets"); }
  bool is_attribute() const { return name.find('@') != std::string::npos; }

  /// These throw InputError for another type, or for more than three dimensions.
  void require(NumberType wanted) const;
  template <class T>
  std::span<const T> span() const {
    require(NumberType::of<T>());
    return {static_cast<const T*>(data), static_cast<std::size_t>(size())};
  }
  std::vector<std::string> texts() const;
  /// Missing leading axes have length 1.
  Shape stack() const;
};

inline std::vector<std::int64_t> lengths_of(const Shape& shape) {
  return {shape.frames, shape.rows, shape.columns};
}

class Arrays {
 public:
  Arrays() = default;
  Arrays(std::initializer_list<Array> arrays) : arrays_(arrays) {}

  /// Replaces an array of that name, unless both are slabs.
  Array& add(Array array);
  void add(const Arrays& more, const std::string& prefix = {});

  /// Takes over a HostTable, a StagedTable, or any struct of vectors from DEKKO_DECLARE_COLUMNS.
  template <class Table>
  void add_table(Table table) {
    add_columns(table, [](std::string name, auto& values) {
      return Array::of(std::move(name), std::move(values));
    });
  }
  template <class Table>
  void borrow_table(const Table& table) {
    add_columns(table, [](std::string name, const auto& values) {
      return Array::over(std::move(name), std::span(values));
    });
  }

  const Array* find(std::string_view name) const;
  /// Throws InputError if it is missing.
  const Array& at(std::string_view name) const;
  bool has_group(std::string_view group) const;
  /// Those whose names start so, under the rest of their names.
  Arrays under(std::string_view prefix) const;
  /// Removes and returns an array, or all those under a group.
  Arrays take(std::string_view name);

  bool empty() const { return arrays_.empty(); }
  auto begin() { return arrays_.begin(); }
  auto end() { return arrays_.end(); }
  auto begin() const { return arrays_.begin(); }
  auto end() const { return arrays_.end(); }

 private:
  template <class Table, class Make>
  void add_columns(Table& table, const Make& make) {
    const std::string group = std::string(table.group) + "/";
    if constexpr (requires { table.offsets; }) {
      if (table.layout == Rows::many_per_event) add(make(group + "offsets", table.offsets));
    }
    // nvcc and g++ order implicit captures differently, and a linker may mix their copies of this.
    table.each_column(
        [this, &group, &make](const ColumnInfo& info, auto& column) {
          if (column.empty() && info.presence == Presence::optional) return;
          this->add(make(group + std::string(info.name), column)).unit = info.unit;
        },
        table);
  }

  std::vector<Array> arrays_;
};

}  // namespace dekko
