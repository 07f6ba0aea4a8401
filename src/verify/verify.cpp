#include "verify/verify.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "core/text.hpp"

namespace dekko::verify {
namespace {

using Entries = std::vector<Hashes::Entry>;

std::string hexadecimal(std::uint64_t hash) {
  std::ostringstream text;
  text << std::hex << std::setw(16) << std::setfill('0') << hash;
  return text.str();
}

Entries run(const Job& job) {
  Hashes hashes;
  job.run(hashes);
  return hashes.entries();
}

Entries entries_of(const Job& job, std::string_view list) {
  std::istringstream lines{std::string(list)};
  Entries entries;
  std::string name;
  for (Hashes::Entry entry; lines >> name >> entry.column >> std::hex >> entry.hash;) {
    if (name == job.name) entries.push_back(entry);
  }
  return entries;
}

/// Empty if there is none.
std::string first_difference(const Entries& found, const Entries& expected) {
  const auto [own, other] = std::mismatch(
      found.begin(), found.end(), expected.begin(), expected.end(),
      [](const auto& a, const auto& b) { return a.column == b.column && a.hash == b.hash; });
  if (other == expected.end()) {
    return own == found.end() ? "" : core::concat("column ", own->column, " is not in the list");
  }
  if (own == found.end() || own->column != other->column) {
    return core::concat("column ", other->column, " is missing");
  }
  return core::concat("column ", own->column, " has the hash ", hexadecimal(own->hash), ", not ",
                      hexadecimal(other->hash));
}

}  // namespace

/// FNV-1a.
void Hashes::add_bytes(const std::string& column, std::span<const std::byte> bytes) {
  if (entries_.empty() || entries_.back().column != column) {
    entries_.push_back({column, 0xCBF29CE484222325});
  }
  std::uint64_t hash = entries_.back().hash;
  for (const std::byte byte : bytes)
    hash = (hash ^ static_cast<std::uint64_t>(byte)) * 0x100000001B3;
  entries_.back().hash = hash;
}

std::string list_hashes(const std::vector<Job>& jobs) {
  std::string list;
  for (const Job& job : jobs) {
    for (const auto& [column, hash] : run(job)) {
      list += core::concat(job.name, " ", column, " ", hexadecimal(hash), "\n");
    }
  }
  return list;
}

std::string_view expected_hashes() {
  return
#include "verify/hashes.inc"
      ;
}

Verdict compare(const std::vector<Job>& jobs, std::string_view expected) {
  Verdict verdict;
  for (const Job& job : jobs) {
    const Entries wanted = entries_of(job, expected);
    try {
      verdict.difference = first_difference(run(job), wanted);
    } catch (const std::exception& error) {
      verdict.difference = core::concat("failed: ", error.what());
    }
    if (!verdict.difference.empty()) {
      verdict.difference = core::concat("job ", job.name, ": ", verdict.difference);
      break;
    }
    verdict.columns += static_cast<int>(wanted.size());
  }
  return verdict;
}

}  // namespace dekko::verify
