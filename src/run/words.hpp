/// Figures for summaries and messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/text.hpp"

namespace dekko::run {

/// Seconds by stage, in the order in which the stages first ran.
using StageTimes = std::vector<std::pair<std::string, double>>;

/// "1 event", "66,114 points".
std::string counted(std::int64_t n, std::string_view noun);
/// "91.9 %", or "n/a" with nothing to divide by.
std::string percentage(std::int64_t part, std::int64_t whole);
/// "0.0412", to this many significant digits.
std::string rounded(double value, int digits);
/// "12.30", to this many decimals.
std::string fixed_point(double value, int decimals);
/// "12.3 ms".
std::string duration(double seconds);
/// "grid 1.2 ms, search 80.1 ms".
std::string durations(const StageTimes& times);

}  // namespace dekko::run
