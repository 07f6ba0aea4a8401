/// What the options ask of the space points, in the words that the library and the readers share.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "dekko/core/math.hpp"
#include "dekko/seeding/columns.hpp"
#include "dekko/seeding/options.hpp"

namespace dekko::seeding {

enum class TimeFault { none, missing, infinite, bad_variance };

/// The variance of a missing time may hold anything.
DEKKO_INLINE TimeFault time_fault(float t, float variance, bool allows_missing) {
  if (core::abs(t) == core::float_infinity) return TimeFault::infinite;
  if (!core::is_finite(t)) return allows_missing ? TimeFault::none : TimeFault::missing;
  return variance > 0 && core::is_finite(variance) ? TimeFault::none : TimeFault::bad_variance;
}

/// What follows the value at fault.
std::string_view cause_of(TimeFault fault);

/// The four vectors, in the order of the table.
inline constexpr std::array<std::string_view, 12> strip_columns{
    "strip_center_x", "strip_center_y",     "strip_center_z",     "outer_strip_x",
    "outer_strip_y",  "outer_strip_z",      "inner_strip_x",      "inner_strip_y",
    "inner_strip_z",  "strip_separation_x", "strip_separation_y", "strip_separation_z"};

inline bool is_time_column(std::string_view name) { return name == "t" || name == "variance_t"; }
inline bool is_strip_column(std::string_view name) {
  return std::find(strip_columns.begin(), strip_columns.end(), name) != strip_columns.end();
}

/// Throws InputError if the options need the column, which the points lack.
void check_absent_column(const SeedOptions& options, std::string_view name);

/// Of a table or a view of one that has rows.
template <class Points>
void check_columns(const SeedOptions& options, const Points& points) {
  points.each_column(
      [&options](const ColumnInfo& info, const auto& column) {
        if (std::size(column) == 0) check_absent_column(options, info.name);
      },
      points);
}

}  // namespace dekko::seeding
