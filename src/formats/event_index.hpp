/// Tables whose rows name their event in a column.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace dekko::io {

/// The names of a table's event column and run column; empty where it has none.
struct EventColumns {
  std::string event;
  std::string run;

  /// Throws InputError, citing `table`, if two names could be the event column.
  static EventColumns among(const std::vector<std::string>& names, const std::string& table);
};

/// Where each event's rows lie. Events go in the order of their first rows, and the rows of one
/// need not be adjacent. Memory grows with the events, not the rows.
class EventIndex {
 public:
  struct Event {
    std::int64_t number;
    std::int64_t run;
    std::int64_t first_row;
    std::int64_t end_row;
    std::int64_t rows;
  };

  /// Rows that start with the first one of `events()[event]`.
  struct Range {
    std::size_t event;
    std::int64_t first_row;
    std::int64_t end_row;
  };

  /// How to read some events in one pass.
  struct Selection {
    std::vector<Range> ranges;  ///< Rising and disjoint. They may hold rows of other events too.
    std::unordered_map<std::int64_t, std::size_t> place;  ///< Of each number, among those chosen.
  };

  /// `column` starts each message. More than `limit` events, or rows of one, throw
  /// MemoryLimitError.
  EventIndex(std::string column, std::int64_t limit) : column_(std::move(column)), limit_(limit) {}

  /// Takes the next row. Throws InputError if its number has come in another run.
  void add(std::int64_t number, std::int64_t run);

  const std::vector<Event>& events() const { return events_; }
  std::int64_t rows_of(std::int64_t number) const;
  /// The numbers must differ. One that the table lacks has no rows.
  Selection select(const std::vector<std::int64_t>& numbers) const;

  /// If an event's rows are apart, as they would also be if two collisions had one number.
  std::optional<std::string> warning() const;

 private:
  std::string column_;
  std::int64_t limit_;
  std::vector<Event> events_;
  std::unordered_map<std::int64_t, std::size_t> place_;
  std::size_t current_ = 0;
  std::int64_t rows_ = 0;
};

}  // namespace dekko::io
