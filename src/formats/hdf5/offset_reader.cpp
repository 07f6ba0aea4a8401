#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"

namespace dekko::io {

using core::concat;

OffsetReader::OffsetReader(const Hdf5Reader& file, std::string group, std::int64_t rows)
    : file_(file),
      dataset_(std::move(group) + "/offsets"),
      rows_(rows),
      events_(file.length(dataset_) - 1) {
  if (events_ < 0)
    file.refuse(dataset_, "is empty, but needs one entry more than there are events");
  if (events_ > max_events) {
    file.refuse(dataset_, concat("declares ", events_, " events; the limit is ", max_events));
  }
  if (at(0) != 0) file.refuse(dataset_, concat("must start at 0, but starts at ", at(0)));
  if (at(events_) != rows) {
    file.refuse(dataset_, concat("must end at the ", rows, " rows, but ends at ", at(events_)));
  }
}

std::int64_t OffsetReader::at(std::int64_t event) {
  constexpr std::int64_t block_size = 1 << 16;
  if (event < 0 || event > events_) file_.refuse(dataset_, concat("has no event ", event));
  if (event < block_start_ || event >= block_start_ + std::ssize(block_)) {
    // Blocks overlap by one entry, so that every step is checked.
    block_start_ = event - event % block_size;
    block_ =
        file_.integers(dataset_, block_start_, std::min(block_size, events_ - block_start_) + 1);
    for (std::int64_t i = 0; i < std::ssize(block_); ++i) {
      if (block_[i] < (i == 0 ? 0 : block_[i - 1]) || block_[i] > rows_) {
        file_.refuse(
            concat(dataset_, "[", block_start_ + i, "]"),
            concat("is ", block_[i], ", but offsets must rise from 0 to the ", rows_, " rows"));
      }
    }
  }
  return block_[event - block_start_];
}

std::string OffsetReader::place(std::int64_t first_event, std::int64_t row) {
  std::int64_t event = first_event;
  while (at(event + 1) <= row) ++event;
  return concat("event ", event, ", row ", row - at(event));
}

}  // namespace dekko::io
