/// Building messages.
#pragma once

#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

#include "dekko/core/error.hpp"

namespace dekko::core {

/// Numbers come out in the shortest form that reads back exactly, whatever the locale.
template <class T>
std::string to_text(const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_arithmetic_v<T>) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
  } else {
    return std::string(value);
  }
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  return (to_text(parts) + ...);
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += concat(before, item);
    before = separator;
  }
  return text;
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

/// A user's text, quoted and cut to a length that suits a message.
inline std::string quote(std::string_view text) {
  constexpr std::size_t longest = 60;
  return concat("'", text.substr(0, longest), text.size() > longest ? "...'" : "'");
}

/// Rounded up, so that "needs N MiB" is never too little.
inline std::string mebibytes(std::int64_t bytes) {
  return concat(bytes / (1 << 20) + (bytes % (1 << 20) != 0 ? 1 : 0), " MiB");
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw InputError(concat(parts...));
}

}  // namespace dekko::core
