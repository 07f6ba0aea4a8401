/// How tables are declared, and their form in plain host memory. An area lists each column once, as
///
///     COLUMN(type, name, presence, unit, help)
///
/// and DEKKO_DECLARE_COLUMNS turns the list into a struct with one array per column. The same
/// struct serves host vectors (HostTable, below) and Kokkos Views (table.hpp), and its
/// `each_column` drives allocation, copies and files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace dekko {

/// An optional column is absent when it is empty.
enum class Presence { required, optional };

/// Whether `offsets` delimits the events of a table, or each event is one row.
enum class Rows { many_per_event, one_per_event };

struct ColumnInfo {
  std::string_view name;
  Presence presence;
  std::string_view unit;  ///< Empty for a count, an index or a pure number.
  std::string_view help;
};

namespace detail {
struct VectorStorage {
  template <class T>
  using Array = std::vector<T>;
};
}  // namespace detail

/// A batch of events in host memory. Event e has rows offsets[e] to offsets[e + 1].
template <template <class> class Columns>
struct HostTable : Columns<detail::VectorStorage> {
  std::vector<std::int64_t> offsets{0};

  std::int64_t events() const { return static_cast<std::int64_t>(offsets.size()) - 1; }
  std::int64_t rows() const { return offsets.back(); }

  /// Adds the events of `other`, which must have the same optional columns.
  void append(const HostTable& other) {
    const std::int64_t first = rows();
    for (std::size_t e = 1; e < other.offsets.size(); ++e) {
      offsets.push_back(first + other.offsets[e]);
    }
    this->each_column([](const ColumnInfo&, auto& to,
                         const auto& from) { to.insert(to.end(), from.begin(), from.end()); },
                      *this, other);
  }
};

}  // namespace dekko

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define DEKKO_COLUMN_MEMBER(type, name, presence, unit, help) \
  typename Storage::template Array<type> name;
#define DEKKO_COLUMN_VISIT(type, name, presence, unit, help) \
  visit(::dekko::ColumnInfo{#name, ::dekko::Presence::presence, unit, help}, tables.name...);

/// `each_column(visit, a, b, ...)` calls `visit(info, a.column, b.column, ...)` for every column.
#define DEKKO_DECLARE_COLUMNS(Name, group_name, row_layout, LIST)      \
  template <class Storage>                                             \
  struct Name {                                                        \
    static constexpr const char* group = group_name;                   \
    static constexpr ::dekko::Rows layout = ::dekko::Rows::row_layout; \
    LIST(DEKKO_COLUMN_MEMBER)                                          \
    template <class Visitor, class... Tables>                          \
    static void each_column(const Visitor& visit, Tables&... tables) { \
      LIST(DEKKO_COLUMN_VISIT)                                         \
    }                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)
