#pragma once

#include "core/text.hpp"
#include "dekko/io/seeding_input.hpp"

namespace dekko::io {

/// `path` is one file or a directory of events.
std::unique_ptr<SeedingInput> open_seeding_csv(const std::filesystem::path& path,
                                               const SeedingInputOptions& options);

[[noreturn]] inline void refuse_rows(const std::string& place, const SeedingInputOptions& options) {
  throw MemoryLimitError(core::concat(place, " has more than ", options.max_rows, " rows"));
}

}  // namespace dekko::io
