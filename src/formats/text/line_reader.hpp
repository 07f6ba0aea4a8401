#pragma once

#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dekko::io {

/// The lines of a plain or gzipped UTF-8 text file, ended by LF, CRLF or CR.
class LineReader {
 public:
  static constexpr std::size_t max_line_bytes = 1 << 20;

  explicit LineReader(const std::filesystem::path& path);

  /// Valid until the next call.
  std::optional<std::string_view> next();

  /// Where `next` goes on.
  struct Place {
    std::int64_t offset;  ///< In the unpacked text.
    std::int64_t line_number;
    bool after_carriage_return;
  };
  Place place() const {
    return {end_offset_ - std::ssize(unread_), line_number_, after_carriage_return_};
  }
  /// Going far back in a gzipped file unpacks it again from its start.
  void seek(const Place& place);

  /// Of the last line, from 1.
  std::int64_t line_number() const { return line_number_; }
  const std::string& path() const { return path_; }

 private:
  /// Keeps the unread text and adds to it. False at the end of the file.
  bool refill();

  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> buffer_;
  std::string_view unread_;
  std::int64_t end_offset_ = 0;  ///< Of `unread_`.
  std::int64_t line_number_ = 0;
  bool after_carriage_return_ = false;
};

}  // namespace dekko::io
