/// Numbers in text, whatever the locale. The whole text must be the number.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace dekko::io {

std::string_view trimmed(std::string_view text);

/// The nearest float64. Also reads inf and nan.
std::optional<double> parse_real(std::string_view text);

/// Also reads 12.0 and 1e3, below 10^11.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// An integer, or a uint64 whose bits are kept.
std::optional<std::int64_t> parse_id(std::string_view text);

/// A whole number as a limit on pixel counts. One too large for any pixel is cut down.
inline std::int64_t as_count(double value) {
  return static_cast<std::int64_t>(std::clamp(value, -0x1p62, 0x1p62));
}

}  // namespace dekko::io
