#include "topo/warnings.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "dekko/topo/columns.hpp"

namespace dekko::topo {
namespace {

using core::concat;

std::string three_digits(double value) {
  std::array<char, 32> digits{};
  char* const end = digits.data() + digits.size();
  if (std::abs(value) >= 100 && std::abs(value) < 1e15) return concat(std::llround(value));
  return {digits.data(),
          std::to_chars(digits.data(), end, value, std::chars_format::general, 3).ptr};
}

std::string unit_warning(const CellSummary& cells, double sigma, double split_energy) {
  const double mean = cells.energy / cells.rows;
  const std::string figures =
      concat("cells have ", three_digits(mean), " on average and ", three_digits(cells.largest),
             " at most, and the median sigma is ", three_digits(sigma));
  // Noise alone has a mean of 0.8 sigma, and a wrong unit is a factor of 1000.
  if (cells.largest < sigma || (mean < sigma / 5 && cells.largest < 100 * sigma)) {
    return concat("the energies look like GeV, but are taken as MeV: ", figures);
  }
  // By default, split-energy is tens of sigma.
  const bool quiet = sigma > 0 && sigma < split_energy / 1000;
  if (quiet && mean > 500 * sigma) {
    return concat("the noise looks like GeV, but is taken as MeV: ", figures);
  }
  if ((quiet && cells.largest < 10 * split_energy) ||
      (sigma > 0 && sigma < split_energy / 250 && cells.largest < split_energy)) {
    return concat("the energies and the noise look like GeV, but are taken as MeV: ", figures,
                  "; if they are MeV, lower split-energy from ", three_digits(split_energy));
  }
  return {};
}

std::string time_warning(const CellSummary& cells, const ClusterOptions& o) {
  if (cells.timed_energy == 0) return "time-cut has no effect, as no cell has a measured time";
  const double mean = cells.weighted_time / cells.timed_energy;
  if (std::abs(mean - o.time_offset) < o.time_threshold / 2) return {};
  return concat("the mean time, weighted by energy, is ", three_digits(mean),
                " ns, but time-cut keeps what is within ", o.time_threshold, " ns of ",
                o.time_offset, "; time-offset moves that window");
}

/// In lower case, and of letters and digits only.
std::string bare_name(const std::string& name) {
  std::string bare = core::lower_case(name);
  std::erase_if(bare, [](unsigned char c) { return std::isalnum(c) == 0; });
  return bare;
}

bool are_distinct(std::vector<std::int64_t> values) {
  std::sort(values.begin(), values.end());
  return values.size() > 1 && std::adjacent_find(values.begin(), values.end()) == values.end();
}

bool vary(const std::vector<std::int64_t>& values) {
  return std::adjacent_find(values.begin(), values.end(), std::not_equal_to<>()) != values.end();
}

}  // namespace

std::vector<std::string> cell_warnings(const CellSummary& cells, double typical_sigma,
                                       const ClusterOptions& options) {
  if (cells.rows == 0) return {};
  std::vector<std::string> lines = time_warnings(cells, options);
  lines.insert(lines.begin(), unit_warning(cells, typical_sigma, options.split_energy));
  std::erase(lines, "");
  return lines;
}

std::vector<std::string> time_warnings(const CellSummary& cells, const ClusterOptions& options) {
  const std::string line = options.time_cut && cells.rows > 0 ? time_warning(cells, options) : "";
  return line.empty() ? std::vector<std::string>{} : std::vector{line};
}

std::vector<std::string> check_cell_columns(
    const std::vector<std::string>& columns, bool goes_by_position,
    const std::function<std::vector<std::int64_t>(const std::string&)>& first_event) {
  std::set<std::string> known{"offsets"};
  HostTable<Cells>::each_column([&](const ColumnInfo& info) { known.emplace(info.name); });
  const auto has = [&](const std::string& name) {
    return std::find(columns.begin(), columns.end(), name) != columns.end();
  };
  const bool dense = !has("cell") && !has("id") && !goes_by_position;
  const std::set<std::string> id_names{"id", "ids", "cell", "cells", "cellid", "cellids"};
  std::vector<std::string> unread;
  for (const std::string& column : columns) {
    if (known.contains(column)) continue;
    const std::string bare = bare_name(column);
    if (dense && (id_names.contains(bare) || are_distinct(first_event(column)))) {
      core::refuse(
          "/cells/", column, ": seems to name the cells, but is not read; call it id, or ",
          "cell if it holds indices, or remove it if the rows are in the geometry's order");
    }
    if (!has("offsets") && (bare.starts_with("event") || bare.starts_with("evt")) &&
        vary(first_event(column))) {
      core::refuse("/cells/", column, ": seems to number the events, but is not read; ",
                   "sort the rows by it, and give offsets");
    }
    if (dense) unread.push_back(column);
  }
  if (unread.empty()) return {};
  return {concat("/cells has no column cell or id, so its rows are taken to be in the ",
                 "geometry's order; not read: ", core::join(unread, ", "))};
}

}  // namespace dekko::topo
