#pragma once

#include <map>

#include "dekko/io/seeding_input.hpp"

namespace dekko::io {

/// For each column of the space points that is among a file's `names`, its name there: dekko's,
/// TrackML's or ACTS's. Throws InputError, citing `table`, if the variances are ambiguous.
std::map<std::string_view, std::string> point_columns_among(const std::vector<std::string>& names,
                                                            const std::string& table);

HostTable<seeding::EventNumbers> numbered(std::vector<std::int64_t> numbers);

/// `path` is one file or a directory of events.
std::unique_ptr<SeedingInput> open_seeding_csv(const std::filesystem::path& path,
                                               const SeedingInputOptions& options);

}  // namespace dekko::io
