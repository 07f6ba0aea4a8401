#include "run/event_column.hpp"

#include <algorithm>
#include <unordered_map>

#include "formats/event_index.hpp"
#include "run/tables.hpp"

namespace dekko::run {
namespace {

std::vector<std::int64_t> integers_in(const Array& column) {
  const Array whole = converted(on_host(column), NumberType::of<std::int64_t>());
  if (whole.shape.size() != 1) {
    core::refuse("/", column.name, ": must have 1 dimension, but has ", whole.shape.size());
  }
  return values_of<std::int64_t>(whole);
}

}  // namespace

std::optional<EventColumn> EventColumn::take_from(Arrays& arrays, const std::string& group,
                                                  const std::vector<std::string>& names,
                                                  std::int64_t rows) {
  const io::EventColumns among = io::EventColumns::among(names, "/" + group);
  if (among.event.empty()) return std::nullopt;
  EventColumn found;
  found.event_ = *arrays.take(group + "/" + among.event).begin();
  // One number is a label of the whole table.
  if (found.event_.shape.empty() && found.event_.type != NumberType{}) return std::nullopt;
  if (!among.run.empty()) found.run_ = *arrays.take(group + "/" + among.run).begin();
  arrays.take(group + "/subentry");
  found.rows_ = rows;
  return found;
}

std::vector<std::int64_t> EventColumn::for_each_row(const Array& column) const {
  std::vector<std::int64_t> values = integers_in(column);
  if (std::ssize(values) != rows_) {
    core::refuse("/", column.group(), ": has ", rows_, " rows, but ", column.column(), " has ",
                 values.size());
  }
  return values;
}

std::vector<std::int64_t> EventColumn::numbers(std::vector<std::string>& warnings) const {
  const std::vector<std::int64_t> events = for_each_row(event_);
  const std::vector<std::int64_t> runs = run_ ? for_each_row(*run_) : std::vector<std::int64_t>{};
  io::EventIndex index("/" + event_.name, unlimited_memory);
  for (std::int64_t row = 0; row < rows_; ++row) index.add(events[row], run_ ? runs[row] : 0);
  if (const auto apart = index.warning()) warnings.push_back(*apart);
  std::vector<std::int64_t> numbers(index.events().size());
  std::ranges::transform(index.events(), numbers.begin(), &io::EventIndex::Event::number);
  return numbers;
}

std::optional<std::vector<std::int64_t>> EventColumn::numbers_under(
    const std::vector<std::int64_t>& offsets) const {
  if (event_.type == NumberType{}) return std::nullopt;
  std::vector<std::int64_t> column = integers_in(event_);
  std::vector<std::int64_t> numbers(offsets.size() - 1, -1);
  if (std::ssize(column) != rows_) {
    return column.size() == numbers.size() ? std::optional(column) : std::nullopt;
  }
  for (std::size_t e = 0; e < numbers.size(); ++e) {
    for (std::int64_t row = offsets[e]; row < offsets[e + 1]; ++row) {
      numbers[e] = column[offsets[e]];
      if (column[row] == numbers[e]) continue;
      core::refuse("/", event_.name, ": has both ", numbers[e], " and ", column[row], " in event ",
                   e, " of offsets; remove one of the two");
    }
  }
  return numbers;
}

std::vector<std::int64_t> EventColumn::sort(Arrays& columns,
                                            const std::vector<std::int64_t>& numbers) const {
  std::unordered_map<std::int64_t, std::int64_t> place;
  for (const std::int64_t number : numbers) place.emplace(number, place.size());
  // For each row its event's number, then its event's place, and then its own; or -1.
  std::vector<std::int64_t> rows = for_each_row(event_);
  std::vector<std::int64_t> offsets(numbers.size() + 1);
  auto found = place.end();
  for (std::int64_t& row : rows) {
    if (found == place.end() || found->first != row) found = place.find(row);
    row = found == place.end() ? -1 : found->second;
    if (row >= 0) ++offsets[row + 1];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  if (offsets.back() == rows_ && std::ranges::is_sorted(rows)) return offsets;
  std::vector<std::int64_t> next = offsets;
  for (std::int64_t& row : rows) row = row < 0 ? row : next[row]++;
  for (Array& column : columns) {
    if (column.size() == 0) continue;
    const Array from = on_host(column);
    column = from;
    column.shape = {offsets.back()};
    std::byte* const to = allocate(column);
    const std::int64_t width = column.type.bytes;
    for (std::int64_t row = 0; row < rows_; ++row) {
      if (rows[row] < 0) continue;
      std::copy_n(static_cast<const std::byte*>(from.data) + row * width, width,
                  to + rows[row] * width);
    }
  }
  return offsets;
}

}  // namespace dekko::run
