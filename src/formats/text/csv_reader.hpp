#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"
#include "formats/text/line_reader.hpp"

namespace dekko::io {

/// A table with a header row, as people save one: separated by commas, semicolons, tabs, bars or
/// spaces; with quotes, a title, empty rows and # comments; names in any letter case, and
/// with spaces for underscores.
class CsvReader {
 public:
  /// The header is the first line that has two of `known_names`, which are in lower case.
  CsvReader(const std::filesystem::path& path, const std::vector<std::string_view>& known_names);

  const std::string& path() const { return lines_.path(); }
  /// In lower case, with underscores.
  const std::vector<std::string>& names() const { return names_; }
  std::optional<std::size_t> find(std::string_view name) const;
  std::size_t column(std::string_view name) const;

  /// Moves to the next data row.
  bool next_row();

  /// Where `next_row` goes on.
  struct Place {
    LineReader::Place line;
    std::int64_t skipped_lines;
  };
  Place place() const { return {lines_.place(), skipped_lines_}; }
  void seek(const Place& place) {
    lines_.seek(place.line);
    skipped_lines_ = place.skipped_lines;
  }

  /// Read as float64, then rounded. Unless it must be `finite`, an empty field is NaN.
  float real(std::size_t column, bool finite = true);
  /// 0, 1, false or true.
  bool flag(std::size_t column) const;
  std::int64_t id(std::size_t column) const;
  std::int32_t int32(std::size_t column) const;

  /// The first quotes the field before the cause.
  [[noreturn]] void refuse_field(std::size_t column, std::string_view cause) const;
  [[noreturn]] void refuse_column(std::size_t column, std::string_view cause) const;

 private:
  static constexpr int max_title_lines = 1000;
  /// Twice what a spreadsheet can hold. It stops an endless run of empty lines.
  static constexpr std::int64_t max_skipped_lines = 1 << 21;

  /// Fills `fields_`. False if a quote is still open at the end.
  bool split(std::string_view line);
  bool take_as_header(std::string_view line, const std::vector<std::string_view>& known_names);
  void split_record(std::string_view line);

  template <class... Parts>
  [[noreturn]] void refuse_line(const Parts&... parts) const {
    core::refuse(lines_.path(), ": line ", lines_.line_number(), parts...);
  }

  LineReader lines_;
  char separator_ = ',';
  char decimal_mark_ = '\0';  ///< Set by the first number that has one.
  std::vector<std::string> names_;
  std::vector<std::string> spellings_;  ///< Of the names in the file.
  std::vector<std::string_view> fields_;
  std::string record_;  ///< Holds a row whose quoted text spans lines.
  std::int64_t skipped_lines_ = 0;
};

}  // namespace dekko::io
