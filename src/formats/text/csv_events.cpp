#include "formats/text/csv_events.hpp"

namespace dekko::io {

CsvEvents::CsvEvents(CsvReader csv, std::int64_t max_rows)
    : csv_(std::move(csv)), max_rows_(max_rows), first_row_(csv_.place()) {
  const EventColumns columns = EventColumns::among(csv_.names(), csv_.path());
  if (columns.event.empty()) return;
  event_field_ = csv_.column(columns.event);
  const std::optional<std::size_t> run =
      columns.run.empty() ? std::nullopt : csv_.find(columns.run);
  index_ =
      std::make_unique<EventIndex>(core::concat(csv_.path(), ": column ", columns.event), max_rows);
  for (CsvReader::Place place = first_row_; csv_.next_row(); place = csv_.place()) {
    index_->add(csv_.id(event_field_), run ? csv_.id(*run) : 0);
    if (index_->events().size() > starts_.size()) starts_.push_back(place);
  }
}

void CsvEvents::read_all(const ReadRow& read_row) {
  csv_.seek(first_row_);
  for (std::int64_t rows = 0; csv_.next_row();) {
    if (++rows > max_rows_) {
      throw MemoryLimitError(core::concat(csv_.path(), " has more than ", max_rows_, " rows"));
    }
    read_row(0);
  }
}

void CsvEvents::read(const std::vector<std::int64_t>& numbers, const ReadRow& read_row) {
  const EventIndex::Selection selection = index_->select(numbers);
  for (const EventIndex::Range& range : selection.ranges) {
    csv_.seek(starts_[range.event]);
    for (std::int64_t row = range.first_row; row < range.end_row; ++row) {
      if (!csv_.next_row()) core::refuse(csv_.path(), ": became shorter while it was read");
      const auto found = selection.place.find(csv_.id(event_field_));
      if (found != selection.place.end()) read_row(found->second);
    }
  }
}

}  // namespace dekko::io
