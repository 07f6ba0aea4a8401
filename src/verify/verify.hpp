/// Simulated jobs whose results have the same bits in every sound build, and the check of that.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "dekko/core/columns.hpp"

namespace dekko::verify {

/// The hashes of one job's columns, in the order in which it gave them.
class Hashes {
 public:
  struct Entry {
    std::string column;
    std::uint64_t hash;
  };

  /// Values that are added under the name of the last entry extend it.
  template <class T>
  void add(const std::string& column, const std::vector<T>& values) {
    add_bytes(column, std::as_bytes(std::span(values)));
  }

  template <template <class> class Columns>
  void add(const HostTable<Columns>& table) {
    const std::string group = std::string(table.group) + "/";
    if (table.layout == Rows::many_per_event) add(group + "offsets", table.offsets);
    table.each_column(
        [&](const ColumnInfo& info, const auto& values) {
          if (!values.empty()) add(group + std::string(info.name), values);
        },
        table);
  }

  /// One hash for all of it tells a fault of a simulator from one of a kernel.
  template <template <class> class Columns>
  void add_input(const HostTable<Columns>& table) {
    table.each_column([&](const ColumnInfo&, const auto& values) { add("input", values); }, table);
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  void add_bytes(const std::string& column, std::span<const std::byte> bytes);

  std::vector<Entry> entries_;
};

struct Job {
  std::string name;
  std::function<void(Hashes&)> run;  ///< Needs Kokkos to be initialized.
};

/// Those of each area's verify folder.
#define DEKKO_AREA(name) std::vector<Job> name##_jobs();
#include "areas.inc"
#undef DEKKO_AREA

inline std::vector<Job> all_jobs() {
  std::vector<Job> jobs;
#define DEKKO_AREA(name) \
  for (Job & job : name##_jobs()) jobs.push_back(std::move(job));
#include "areas.inc"
#undef DEKKO_AREA
  return jobs;
}

/// Runs the jobs, and gives a line "JOB COLUMN HASH" for each column.
std::string list_hashes(const std::vector<Job>& jobs);

/// Each area's hashes.txt, which has that form.
std::string_view expected_hashes();

struct Verdict {
  int columns = 0;         ///< That were as expected.
  std::string difference;  ///< The first one, or nothing.
};

/// Runs jobs until one fails, or gives other columns or hashes than its lines of `expected`.
Verdict compare(const std::vector<Job>& jobs, std::string_view expected = expected_hashes());

}  // namespace dekko::verify
