#include "formats/text/numbers.hpp"

#include <fast_float/fast_float.h>

#include <charconv>
#include <cmath>

namespace dekko::io {
namespace {

std::string_view without_plus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

template <class T>
std::optional<T> parse_digits(std::string_view text) {
  text = without_plus(text);
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && (text.front() == ' ' || text.front() == '\t')) text.remove_prefix(1);
  while (!text.empty() && (text.back() == ' ' || text.back() == '\t')) text.remove_suffix(1);
  return text;
}

std::optional<double> parse_real(std::string_view text) {
  text = without_plus(text);
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  if (const auto integer = parse_digits<std::int64_t>(text)) return integer;
  // From 12 digits on, a spreadsheet shows and saves an id rounded, as 4.50587E+15.
  const std::optional<double> real = parse_real(text);
  if (!real || !(std::abs(*real) < 1e11) || *real != std::floor(*real)) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::optional<std::int64_t> parse_id(std::string_view text) {
  if (const auto id = parse_digits<std::uint64_t>(text)) return static_cast<std::int64_t>(*id);
  return parse_integer(text);
}

}  // namespace dekko::io
