/// What kind of file an input is, and which files of a directory hold its events.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace dekko::io {

/// False for a directory or a text file. Throws InputError for anything else that is not HDF5.
bool is_hdf5_input(const std::filesystem::path& path);

/// "a ROOT", "a Parquet" or "an Arrow (Feather)", by the file's first bytes; else empty.
std::string_view tree_format_of(const std::filesystem::path& path);
/// Whether the ending is that of ROOT or Parquet.
bool names_a_tree(const std::filesystem::path& output);

/// Throws InputError, naming the format, for a ROOT, Parquet or Arrow file. The first form takes
/// the bytes with which the file starts.
void refuse_other_formats(const std::filesystem::path& path, std::string_view start);
void refuse_other_formats(const std::filesystem::path& path);

/// The N of a file named eventN-KIND.csv or eventN-KIND.csv.gz, in any letter case. `kinds` is a
/// regular expression.
std::optional<std::int64_t> event_number(const std::filesystem::path& file, std::string_view kinds);

/// Those files of a directory.
std::map<std::int64_t, std::filesystem::path> find_event_files(
    const std::filesystem::path& directory, std::string_view kinds);

/// Likewise, but throws InputError, citing `example`, if there is none.
std::map<std::int64_t, std::filesystem::path> list_event_files(
    const std::filesystem::path& directory, std::string_view kinds, std::string_view example);

/// A generous guess from the size of a CSV file, whose rows have at least `short_row` bytes.
std::int64_t guess_rows(const std::filesystem::path& file, std::int64_t short_row);

}  // namespace dekko::io
