#pragma once

#include "dekko/core/arrays.hpp"

namespace dekko::run {

/// The column in which the rows of a table in memory name their event, as those of a DataFrame do.
class EventColumn {
 public:
  /// Looks among the `names` of a group's columns. Removes those that have then served, as an
  /// algorithm might take them for columns that it overlooks.
  static std::optional<EventColumn> take_from(Arrays& arrays, const std::string& group,
                                              const std::vector<std::string>& names,
                                              std::int64_t rows);

  /// Each once, in the order of their first rows.
  std::vector<std::int64_t> numbers(std::vector<std::string>& warnings) const;
  /// Each event's, if the column has one for each event or for each row. It must then agree with
  /// the offsets, and an event without rows has -1.
  std::optional<std::vector<std::int64_t>> numbers_under(
      const std::vector<std::int64_t>& offsets) const;
  /// Leaves the rows of these events, in that order, and returns their offsets. Rows that are in
  /// order already are not copied.
  std::vector<std::int64_t> sort(Arrays& columns, const std::vector<std::int64_t>& numbers) const;

 private:
  std::vector<std::int64_t> for_each_row(const Array& column) const;

  Array event_;
  std::optional<Array> run_;
  std::int64_t rows_ = 0;
};

}  // namespace dekko::run
