#pragma once

#include "core/text.hpp"
#include "muon/files/muon_input.hpp"
#include "muon/hit.hpp"

namespace dekko::io {

/// What a reader holds its rows to.
struct MuonRules {
  muon::Cuts cuts;  ///< Without an r-t relation, which no check needs.
  std::int64_t max_rows;

  [[noreturn]] void refuse_rows(const std::string& place) const {
    throw MemoryLimitError(core::concat(place, " has more than ", max_rows, " rows"));
  }
};

/// `path` is one file or a directory of events.
std::unique_ptr<MuonInput> open_muon_csv(const std::filesystem::path& path, const MuonRules& rules);

}  // namespace dekko::io
