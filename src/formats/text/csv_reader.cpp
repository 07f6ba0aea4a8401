#include "formats/text/csv_reader.hpp"

#include <algorithm>
#include <cmath>

#include "formats/text/numbers.hpp"

namespace dekko::io {
namespace {

/// A spreadsheet's error in the first column begins a row, which must not vanish.
bool is_comment(std::string_view line) {
  if (!line.starts_with('#')) return false;
  const auto errors = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"};
  return std::none_of(errors.begin(), errors.end(),
                      [line](const char* error) { return line.starts_with(error); });
}

}  // namespace

CsvReader::CsvReader(const std::filesystem::path& path,
                     const std::vector<std::string_view>& known_names)
    : lines_(path) {
  while (lines_.line_number() < max_title_lines) {
    const std::optional<std::string_view> line = lines_.next();
    if (!line) break;
    if (take_as_header(*line, known_names)) return;
  }
  if (lines_.line_number() == 0) core::refuse(lines_.path(), ": is empty");
  core::refuse(lines_.path(), ": has no header row that names columns such as ",
               core::join(known_names, ", "));
}

bool CsvReader::take_as_header(std::string_view line,
                               const std::vector<std::string_view>& known_names) {
  // NumPy's savetxt writes the header as a comment.
  if (line.starts_with('#')) line.remove_prefix(1);
  for (const char separator : {',', ';', '\t', '|', ' '}) {
    separator_ = separator;
    if (!split(line)) continue;
    names_.clear();
    std::size_t known = 0;
    for (const std::string_view field : fields_) {
      names_.push_back(core::lower_case(field));
      std::replace_if(
          names_.back().begin(), names_.back().end(), [](char c) { return c == ' ' || c == '-'; },
          '_');
      known += std::count(known_names.begin(), known_names.end(), names_.back());
    }
    // Words of a title may be column names by chance, but hardly most of them.
    if (known < 2 || (separator == ' ' && 3 * known < names_.size())) continue;
    while (names_.back().empty()) names_.pop_back();
    spellings_.assign(fields_.begin(), fields_.end());
    return true;
  }
  return false;
}

bool CsvReader::split(std::string_view line) {
  fields_.clear();
  if (separator_ == ' ') line = trimmed(line);
  for (std::size_t start = 0; start <= line.size();) {
    while (start < line.size() && line[start] == ' ') ++start;
    const bool quoted = start < line.size() && line[start] == '"';
    std::size_t end = start;
    for (bool open = false; end < line.size() || open; ++end) {
      if (end == line.size()) return false;
      if (line[end] == separator_ && !open) break;
      open ^= quoted && line[end] == '"';
    }
    std::string_view field = trimmed(line.substr(start, end - start));
    if (quoted && field.ends_with('"')) field = trimmed(field.substr(1, field.size() - 2));
    fields_.push_back(field);
    start = end + 1;
  }
  return true;
}

void CsvReader::split_record(std::string_view line) {
  if (split(line)) return;
  const std::int64_t first_line = lines_.line_number();
  constexpr int max_lines = 100;
  record_ = line;
  do {
    const std::optional<std::string_view> more = lines_.next();
    if (!more || lines_.line_number() - first_line > max_lines) {
      core::refuse(lines_.path(), ": line ", first_line, " opens a quote that is never closed");
    }
    record_.append(" ").append(*more);
  } while (!split(record_));
}

std::optional<std::size_t> CsvReader::find(std::string_view name) const {
  const auto found = std::find(names_.begin(), names_.end(), core::lower_case(name));
  if (found == names_.end()) return std::nullopt;
  if (std::count(found, names_.end(), *found) > 1) {
    core::refuse(lines_.path(), ": the header has the column ", name, " twice");
  }
  return found - names_.begin();
}

std::size_t CsvReader::column(std::string_view name) const {
  const std::optional<std::size_t> found = find(name);
  if (!found) core::refuse(lines_.path(), ": the header has no column ", name);
  return *found;
}

bool CsvReader::next_row() {
  while (const std::optional<std::string_view> line = lines_.next()) {
    if (!is_comment(trimmed(*line))) {
      split_record(*line);
      std::size_t filled = fields_.size();
      while (filled > 0 && fields_[filled - 1].empty()) --filled;
      if (filled > names_.size() || (filled > 0 && fields_.size() < names_.size())) {
        refuse_line(" has ", fields_.size(), fields_.size() == 1 ? " field" : " fields",
                    ", but the header has ", names_.size());
      }
      if (filled > 0) return true;
    }
    if (++skipped_lines_ > max_skipped_lines) {
      refuse_line(": more than ", max_skipped_lines, " lines hold no data");
    }
  }
  return false;
}

float CsvReader::real(std::size_t column, bool finite) {
  std::string_view text = fields_[column];
  if (!finite && text.empty()) return std::nanf("");
  std::string with_point;
  // Spreadsheets that write decimal commas separate with semicolons. Elsewhere, and beside a
  // decimal point, a comma could as well group thousands.
  if (const std::size_t mark = separator_ == ';' ? text.find_first_of(".,") : std::string::npos;
      mark != std::string::npos) {
    if (decimal_mark_ == '\0') decimal_mark_ = text[mark];
    if (text[mark] != decimal_mark_) {
      refuse_field(column, "does not have the decimal mark of the numbers before it");
    }
    with_point = text;
    with_point[mark] = '.';
    text = with_point;
  }
  const std::optional<double> value = parse_real(text);
  if (!value) {
    refuse_field(column, text.find(',') == std::string::npos
                             ? "is not a number"
                             : "is not a number; use a decimal point and no thousands separator");
  }
  if (finite && !std::isfinite(static_cast<float>(*value))) refuse_field(column, "is not finite");
  return static_cast<float>(*value);
}

bool CsvReader::flag(std::size_t column) const {
  const std::optional<std::int64_t> value = parse_integer(fields_[column]);
  if (value && (*value == 0 || *value == 1)) return *value == 1;
  const std::string word = core::lower_case(fields_[column]);
  if (word != "true" && word != "false") refuse_field(column, "is not 0 or 1");
  return word == "true";
}

std::int64_t CsvReader::id(std::size_t column) const {
  const std::optional<std::int64_t> value = parse_id(fields_[column]);
  if (!value) refuse_field(column, "is not a 64-bit integer written in plain digits");
  return *value;
}

std::int32_t CsvReader::int32(std::size_t column) const {
  const std::optional<std::int64_t> value = parse_integer(fields_[column]);
  if (!value || *value != static_cast<std::int32_t>(*value)) {
    refuse_field(column, "is not a 32-bit integer");
  }
  return static_cast<std::int32_t>(*value);
}

void CsvReader::refuse_field(std::size_t column, std::string_view cause) const {
  refuse_column(column, core::concat(core::quote(fields_[column]), " ", cause));
}

void CsvReader::refuse_column(std::size_t column, std::string_view cause) const {
  refuse_line(", column ", spellings_[column], ": ", cause);
}

}  // namespace dekko::io
