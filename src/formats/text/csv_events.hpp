#pragma once

#include <functional>
#include <memory>

#include "formats/event_index.hpp"
#include "formats/text/csv_reader.hpp"

namespace dekko::io {

/// A CSV file that is one event, or as many as its event column names.
class CsvEvents {
 public:
  /// Reads an event column to its end. An event of more than `max_rows` throws MemoryLimitError.
  CsvEvents(CsvReader csv, std::int64_t max_rows);

  CsvReader& csv() { return csv_; }
  /// Null without an event column.
  const EventIndex* index() const { return index_.get(); }

  /// Called with `csv()` at a row, and with the place of that row's event.
  using ReadRow = std::function<void(std::size_t place)>;

  /// All rows, as the event in place 0.
  void read_all(const ReadRow& read_row);
  /// The rows of the events with these numbers, in the file's order. Needs an event column.
  void read(const std::vector<std::int64_t>& numbers, const ReadRow& read_row);

 private:
  CsvReader csv_;
  std::int64_t max_rows_;
  CsvReader::Place first_row_;
  std::size_t event_field_ = 0;
  std::unique_ptr<EventIndex> index_;
  std::vector<CsvReader::Place> starts_;  ///< Of the events of the index.
};

}  // namespace dekko::io
