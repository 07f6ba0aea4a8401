#include "formats/text/line_reader.hpp"

#include <algorithm>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/text.hpp"
#include "formats/event_files.hpp"

namespace dekko::io {

LineReader::LineReader(const std::filesystem::path& path)
    : path_(path.string()), file_(gzopen(path.c_str(), "rb"), gzclose), buffer_(max_line_bytes) {
  if (!file_) core::refuse(path_, ": cannot be read: ", std::generic_category().message(errno));
  gzbuffer(file_.get(), 1 << 17);
  refill();
  refuse_other_formats(path, unread_);
  if (unread_.starts_with("\xEF\xBB\xBF")) unread_.remove_prefix(3);
  if (unread_.substr(0, 256).find('\0') != std::string_view::npos) {
    core::refuse(path_, ": is binary or UTF-16; save it as CSV in UTF-8");
  }
}

bool LineReader::refill() {
  const std::size_t kept = unread_.size();
  if (kept == buffer_.size()) {
    core::refuse(path_, ": line ", line_number_ + 1, " is longer than ", max_line_bytes, " bytes");
  }
  if (kept > 0) std::memmove(buffer_.data(), unread_.data(), kept);
  const int added =
      gzread(file_.get(), buffer_.data() + kept, static_cast<unsigned>(buffer_.size() - kept));
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) {
    core::refuse(path_, ": cannot be read: ", std::generic_category().message(errno));
  }
  if (added < 0 || error != Z_OK) {
    core::refuse(path_, error == Z_BUF_ERROR ? ": the gzip stream is truncated"
                                             : ": the gzip stream is damaged");
  }
  // Tables of numbers shrink by a factor of 3 to 20.
  constexpr std::int64_t most_ratio = 200;
  if (gztell(file_.get()) > std::max<std::int64_t>(32 << 20, most_ratio * gzoffset(file_.get()))) {
    core::refuse(path_, ": unpacks to over ", most_ratio,
                 " times its size; if it should, unpack it first");
  }
  unread_ = {buffer_.data(), kept + static_cast<std::size_t>(added)};
  end_offset_ += added;
  return added > 0;
}

void LineReader::seek(const Place& place) {
  const char* const end = unread_.data() + unread_.size();
  const std::int64_t behind = end_offset_ - place.offset;
  if (behind >= 0 && behind <= end - buffer_.data()) {
    unread_ = {end - behind, static_cast<std::size_t>(behind)};
  } else {
    if (gzseek(file_.get(), place.offset, SEEK_SET) < 0) {
      core::refuse(path_, ": cannot be read again from line ", place.line_number + 1);
    }
    unread_ = {};
    end_offset_ = place.offset;
  }
  line_number_ = place.line_number;
  after_carriage_return_ = place.after_carriage_return;
}

std::optional<std::string_view> LineReader::next() {
  if (unread_.empty() && !refill()) return std::nullopt;
  if (std::exchange(after_carriage_return_, false) && unread_.front() == '\n') {
    unread_.remove_prefix(1);
    return next();
  }
  const auto line_length = [&] {
    const auto is_end = [](char c) { return c == '\n' || c == '\r'; };
    return static_cast<std::size_t>(std::find_if(unread_.begin(), unread_.end(), is_end) -
                                    unread_.begin());
  };
  std::size_t length = line_length();
  while (length == unread_.size() && refill()) length = line_length();

  const std::string_view line = unread_.substr(0, length);
  after_carriage_return_ = length < unread_.size() && unread_[length] == '\r';
  unread_.remove_prefix(std::min(length + 1, unread_.size()));
  ++line_number_;
  return line;
}

}  // namespace dekko::io
