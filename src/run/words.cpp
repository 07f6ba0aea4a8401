#include "run/words.hpp"

#include <fmt/format.h>

namespace dekko::run {

std::string counted(std::int64_t n, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(n), noun, n == 1 ? "" : "s");
}

std::string percentage(std::int64_t part, std::int64_t whole) {
  if (whole == 0) return "n/a";
  return fixed_point(100 * static_cast<double>(part) / static_cast<double>(whole), 1) + " %";
}

std::string rounded(double value, int digits) { return fmt::format("{:.{}g}", value, digits); }

std::string fixed_point(double value, int decimals) {
  return fmt::format("{:.{}f}", value, decimals);
}

std::string duration(double seconds) {
  if (seconds >= 1) return fixed_point(seconds, 2) + " s";
  return fixed_point(1e3 * seconds, seconds >= 0.01 ? 1 : 3) + " ms";
}

std::string durations(const StageTimes& times) {
  std::vector<std::string> parts;
  for (const auto& [stage, seconds] : times) parts.push_back(stage + " " + duration(seconds));
  return core::join(parts, ", ");
}

}  // namespace dekko::run
