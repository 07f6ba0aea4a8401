#pragma once

#include <memory>

#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "formats/event_index.hpp"

namespace dekko::io {

/// An HDF5 table whose events are delimited by `offsets`, or else named by an event column.
template <template <class> class Columns>
class Hdf5Events {
 public:
  /// Without `offsets`, this reads the event column to its end, and throws MemoryLimitError for an
  /// event of more than `max_rows`.
  Hdf5Events(const Hdf5Reader& file, const TableRules& rules, std::int64_t max_rows)
      : file_(file), columns_(file, rules) {
    const std::string group = ColumnReader<Columns>::group();
    const std::string& path = file.path();
    const EventColumns names = EventColumns::among(file.members(group), path + ": " + group);
    if (file.has(group + "/offsets")) {
      delimited_ = std::make_unique<TableReader<Columns>>(file, rules);
      if (!names.event.empty()) take_beside_offsets(columns_.dataset(names.event));
      return;
    }
    if (names.event.empty()) {
      file.refuse(group + "/offsets", "is missing, and there is no column event_id in its place");
    }
    event_ = checked(names.event);
    const std::string run = names.run.empty() ? "" : checked(names.run);
    index_ = std::make_unique<EventIndex>(path + ": " + event_, max_rows);
    for (std::int64_t first = 0; first < columns_.rows(); first += block_rows) {
      const std::int64_t n = std::min(block_rows, columns_.rows() - first);
      const std::vector<std::int64_t> numbers = file.integers(event_, first, n);
      const std::vector<std::int64_t> runs =
          run.empty() ? std::vector<std::int64_t>(n) : file.integers(run, first, n);
      for (std::int64_t i = 0; i < n; ++i) index_->add(numbers[i], runs[i]);
    }
  }

  const ColumnReader<Columns>& columns() const { return columns_; }
  bool has_numbers() const { return !event_.empty(); }
  /// Null for a table with `offsets`.
  const EventIndex* index() const { return index_.get(); }

  std::int64_t events() const {
    return index_ ? std::ssize(index_->events()) : delimited_->events();
  }
  std::int64_t rows_of(std::int64_t event) {
    return index_ ? index_->events().at(event).rows : delimited_->rows_of(event);
  }

  /// Under `offsets`, an event that has no row to name it has -1.
  std::vector<std::int64_t> numbers(std::int64_t first_event, std::int64_t count) {
    if (one_per_event_) return file_.integers(event_, first_event, count);
    std::vector<std::int64_t> numbers;
    for (std::int64_t event = first_event; event < first_event + count; ++event) {
      if (index_) {
        numbers.push_back(index_->events().at(event).number);
      } else if (rows_of(event) > 0) {
        numbers.push_back(file_.integers(event_, delimited_->first_row(event), 1)[0]);
      } else {
        numbers.push_back(-1);
      }
    }
    return numbers;
  }

  StagedTable<Columns> read(std::int64_t first_event, std::int64_t count) {
    if (index_) return read(numbers(first_event, count));
    StagedTable<Columns> table = delimited_->read(first_event, count);
    if (has_numbers() && !one_per_event_) check_agreement(first_event, table);
    return table;
  }

  /// The events with these numbers, from a table that has an index.
  StagedTable<Columns> read(const std::vector<std::int64_t>& numbers) const {
    const EventIndex& index = *index_;
    StagedTable<Columns> table;
    for (const std::int64_t number : numbers) {
      table.offsets.push_back(table.rows() + index.rows_of(number));
    }
    std::vector<std::int64_t> next_row = table.offsets;
    const EventIndex::Selection selection = index.select(numbers);
    for (const EventIndex::Range& range : selection.ranges) {
      for (std::int64_t first = range.first_row; first < range.end_row; first += block_rows) {
        // For each row of the block its event's number, and then its row in `table`, or -1.
        std::vector<std::int64_t> rows =
            file_.integers(event_, first, std::min(block_rows, range.end_row - first));
        for (std::int64_t& row : rows) {
          const auto found = selection.place.find(row);
          row = found == selection.place.end() ? -1 : next_row[found->second]++;
          if (row >= table.rows()) file_.refuse(event_, "has changed during the run");
        }
        copy_rows(first, rows, table);
      }
    }
    return table;
  }

 private:
  static constexpr std::int64_t block_rows = 1 << 16;

  /// The dataset of a column that `Columns` does not list.
  std::string checked(const std::string& column) const {
    std::string dataset = columns_.dataset(column);
    if (const std::int64_t rows = file_.length(dataset); rows != columns_.rows()) {
      file_.refuse(dataset, core::concat("has ", rows, " rows, but the other columns have ",
                                         columns_.rows()));
    }
    return dataset;
  }

  /// Beside `offsets`, the dataset counts only if it has a number for each row or each event.
  void take_beside_offsets(const std::string& dataset) {
    std::int64_t length = 0;
    try {
      length = file_.length(dataset);
    } catch (const InputError&) {
      return;  // It is a label of some other kind.
    }
    one_per_event_ = length != columns_.rows() && length == events();
    if (one_per_event_ || length == columns_.rows()) event_ = dataset;
  }

  void check_agreement(std::int64_t first_event, const StagedTable<Columns>& table) {
    const std::vector<std::int64_t> column =
        file_.integers(event_, delimited_->first_row(first_event), table.rows());
    for (std::int64_t e = 0; e < table.events(); ++e) {
      const auto end = column.begin() + table.offsets[e + 1];
      const auto step =
          std::adjacent_find(column.begin() + table.offsets[e], end, std::not_equal_to());
      if (step == end) continue;
      file_.refuse(event_,
                   core::concat("has both ", step[0], " and ", step[1], " in event ",
                                first_event + e, " of offsets; remove one of the two datasets"));
    }
  }

  /// Row `first + i` of the file becomes row `rows[i]` of `table`, unless that is negative.
  void copy_rows(std::int64_t first, const std::vector<std::int64_t>& rows,
                 StagedTable<Columns>& table) const {
    StagedTable<Columns> block;
    block.offsets.push_back(std::ssize(rows));
    columns_.read(
        first, block, [&](std::string_view column, std::int64_t row, const std::string& cause) {
          file_.refuse(core::concat(columns_.dataset(column), ", row ", first + row), cause);
        });
    table.each_column(
        [&](const ColumnInfo&, auto& to, const auto& from) {
          if (from.empty()) return;
          if (to.empty()) to = std::decay_t<decltype(to)>(table.rows());
          for (std::size_t i = 0; i < rows.size(); ++i) {
            if (rows[i] >= 0) to[rows[i]] = from[i];
          }
        },
        table, block);
  }

  const Hdf5Reader& file_;
  ColumnReader<Columns> columns_;
  std::string event_;  ///< The dataset, if there is one.
  bool one_per_event_ = false;
  std::unique_ptr<TableReader<Columns>> delimited_;
  std::unique_ptr<EventIndex> index_;
};

}  // namespace dekko::io
