#include "formats/event_files.hpp"

#include <array>
#include <fstream>
#include <regex>

#include "core/text.hpp"
#include "dekko/io/hdf5_reader.hpp"
#include "formats/output_paths.hpp"

namespace dekko::io {
namespace {

class EventName {
 public:
  explicit EventName(std::string_view kinds)
      : pattern_(core::concat(R"(event(\d{1,18})-()", kinds, R"()\.csv(\.gz)?)"),
                 std::regex::icase) {}

  std::optional<std::int64_t> number(const std::filesystem::path& file) const {
    std::smatch match;
    const std::string name = file.filename().string();
    if (!std::regex_match(name, match, pattern_)) return std::nullopt;
    return std::stoll(match[1].str());
  }

 private:
  std::regex pattern_;
};

std::string_view tree_format_starting(std::string_view start) {
  using namespace std::string_view_literals;
  // With the byte that follows each name, so that no text is taken for one of them.
  for (const auto& [signature, format] : {std::pair{"root\0"sv, "a ROOT"sv},
                                          {"PAR1\x15"sv, "a Parquet"sv},
                                          {"ARROW1\0"sv, "an Arrow (Feather)"sv}}) {
    if (start.starts_with(signature)) return format;
  }
  return {};
}

void refuse_tree(const std::filesystem::path& path, std::string_view format) {
  if (format.empty()) return;
  core::refuse(path.string(), ": is ", format,
               " file, from which only python -m dekko reads, and only events");
}

}  // namespace

std::string_view tree_format_of(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return {};
  std::array<char, 8> start{};
  std::ifstream file(path, std::ios::binary);
  file.read(start.data(), start.size());
  return tree_format_starting({start.data(), static_cast<std::size_t>(file.gcount())});
}

bool names_a_tree(const std::filesystem::path& output) {
  return format_named_by(output) == "ROOT" || format_named_by(output) == "Parquet";
}

void refuse_other_formats(const std::filesystem::path& path, std::string_view start) {
  refuse_tree(path, tree_format_starting(start));
}

void refuse_other_formats(const std::filesystem::path& path) {
  refuse_tree(path, tree_format_of(path));
}

bool is_hdf5_input(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) core::refuse(path.string(), ": cannot be read: ", error.message());
  if (is_directory(status)) return false;
  if (!is_regular_file(status)) core::refuse(path.string(), ": is not a file or a directory");
  if (Hdf5Reader::is_hdf5(path)) return true;
  refuse_other_formats(path);
  if (const std::string extension = core::lower_case(path.extension().string());
      extension == ".h5" || extension == ".hdf5") {
    core::refuse(path.string(), ": is not an HDF5 file, or cannot be read");
  }
  return false;
}

std::optional<std::int64_t> event_number(const std::filesystem::path& file,
                                         std::string_view kinds) {
  return EventName(kinds).number(file);
}

std::map<std::int64_t, std::filesystem::path> find_event_files(
    const std::filesystem::path& directory, std::string_view kinds) {
  const EventName pattern(kinds);
  std::map<std::int64_t, std::filesystem::path> by_number;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(directory, error)) {
    const std::optional<std::int64_t> number = pattern.number(entry.path());
    if (!number) continue;
    const auto [place, added] = by_number.emplace(*number, entry.path());
    if (added) continue;
    const std::string name = entry.path().filename().string();
    const std::string other = place->second.filename().string();
    core::refuse(directory.string(), ": ", std::min(name, other), " and ", std::max(name, other),
                 " are both event ", place->first);
  }
  if (error) core::refuse(directory.string(), ": cannot be read: ", error.message());
  return by_number;
}

std::map<std::int64_t, std::filesystem::path> list_event_files(
    const std::filesystem::path& directory, std::string_view kinds, std::string_view example) {
  std::map<std::int64_t, std::filesystem::path> by_number = find_event_files(directory, kinds);
  if (by_number.empty()) core::refuse(directory.string(), ": has no file named like ", example);
  return by_number;
}

std::int64_t guess_rows(const std::filesystem::path& file, std::int64_t short_row) {
  std::error_code unreadable;  // Reading will report it.
  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(file, unreadable));
  const bool packed = core::lower_case(file.extension().string()) == ".gz";
  return std::max<std::int64_t>(bytes / (packed ? short_row / 3 : short_row), 0);
}

}  // namespace dekko::io
