#include "formats/event_index.hpp"

#include <algorithm>
#include <regex>

#include "core/text.hpp"

namespace dekko::io {

EventColumns EventColumns::among(const std::vector<std::string>& names, const std::string& table) {
  static const std::regex pattern("[fi]?(event|evt?|(run))[_ -]?(id|number|num|nr|no|index|idx)?",
                                  std::regex::icase);
  EventColumns found;
  for (const std::string& name : names) {
    std::smatch match;
    if (!std::regex_match(name, match, pattern)) continue;
    const bool is_run = match[2].matched;
    if (!is_run && !found.event.empty()) {
      core::refuse(table, ": both ", found.event, " and ", name,
                   " could be the event column; remove or rename one");
    }
    (is_run ? found.run : found.event) = name;
  }
  // Awkward Array gives these to the rows of a tree that has one entry for each event.
  const auto has = [&](const char* name) { return std::count(names.begin(), names.end(), name); };
  if (found.event.empty() && has("entry") > 0 && has("subentry") > 0) found.event = "entry";
  return found;
}

void EventIndex::add(std::int64_t number, std::int64_t run) {
  if (events_.empty() || events_[current_].number != number) {
    current_ = place_.try_emplace(number, events_.size()).first->second;
    if (current_ == events_.size()) events_.push_back({number, run, rows_, rows_, 0});
    if (std::ssize(events_) > limit_) {
      throw MemoryLimitError(core::concat(column_, " has more than ", limit_, " events"));
    }
  }
  Event& event = events_[current_];
  if (run != event.run) {
    core::refuse(column_, ": event ", number, " is in the runs ", event.run, " and ", run,
                 "; give each collision a number of its own, or each run a file");
  }
  event.end_row = ++rows_;
  if (++event.rows > limit_) {
    throw MemoryLimitError(
        core::concat(column_, ": event ", number, " has more than ", limit_, " rows"));
  }
}

std::int64_t EventIndex::rows_of(std::int64_t number) const {
  const auto found = place_.find(number);
  return found == place_.end() ? 0 : events_[found->second].rows;
}

EventIndex::Selection EventIndex::select(const std::vector<std::int64_t>& numbers) const {
  Selection selection;
  std::vector<std::size_t> present;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    selection.place.emplace(numbers[i], i);
    if (const auto found = place_.find(numbers[i]); found != place_.end()) {
      present.push_back(found->second);
    }
  }
  std::sort(present.begin(), present.end());
  std::vector<Range>& ranges = selection.ranges;
  for (const std::size_t i : present) {
    const Event& event = events_[i];
    if (ranges.empty() || event.first_row > ranges.back().end_row) {
      ranges.push_back({i, event.first_row, event.end_row});
    }
    ranges.back().end_row = std::max(ranges.back().end_row, event.end_row);
  }
  return selection;
}

std::optional<std::string> EventIndex::warning() const {
  const auto apart = std::find_if(events_.begin(), events_.end(), [](const Event& event) {
    return event.end_row - event.first_row > event.rows;
  });
  if (apart == events_.end()) return std::nullopt;
  return core::concat(column_, ": the rows of event ", apart->number,
                      " are not adjacent; all rows with one number are taken as one collision");
}

}  // namespace dekko::io
