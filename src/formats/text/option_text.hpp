/// Setting options from flags and from TOML files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "dekko/core/option.hpp"

namespace dekko::io {

/// From a flag's text; lists are comma-separated.
void set_from_text(const Option& option, std::string_view text);

/// Sets options from the file's [section] and returns their names. Sections in `other_sections`
/// are passed over, and anything else is an error. A relative path starts at the file's folder.
std::vector<std::string> read_option_file(const std::filesystem::path& path,
                                          const std::string& section,
                                          const std::vector<std::string>& other_sections,
                                          const std::vector<Option>& options);

/// Throws InputError, with the nearest name, if there is none.
Option option_named(const std::string& name, const std::vector<Option>& options);
std::vector<std::string> names_of(const std::vector<Option>& options);

/// A size such as 512MiB, 2G or 1.5GB. A bare number is in bytes.
std::int64_t parse_byte_count(std::string_view option_name, std::string_view text);

}  // namespace dekko::io
