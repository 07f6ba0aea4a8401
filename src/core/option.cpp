#include "dekko/core/option.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "core/units.hpp"

namespace dekko {
namespace {

using Type = Option::Type;
using Shape = Option::Shape;

bool is_integer(Type type) { return type == Type::int32 || type == Type::int64; }
bool is_real(Type type) { return type == Type::float32 || type == Type::float64; }

std::string number_text(Type type, double value) {
  if (is_integer(type) && std::abs(value) < 0x1p63 && value == std::floor(value)) {
    return core::to_text(static_cast<std::int64_t>(value));
  }
  return type == Type::float32 ? core::to_text(static_cast<float>(value)) : core::to_text(value);
}

std::string scalar_text(Type type, const OptionScalar& scalar) {
  if (const auto* real = std::get_if<double>(&scalar)) return number_text(type, *real);
  return std::visit([](const auto& value) { return core::to_text(value); }, scalar);
}

bool contains(const ValueRange& range, double value) {
  return (range.low_open ? value > range.low : value >= range.low) &&
         (range.high_open ? value < range.high : value <= range.high);
}

/// Brings `scalar` to the option's type and precision. False if it does not fit.
bool conform(const Option& option, OptionScalar& scalar) {
  if (option.type == Type::boolean) return std::holds_alternative<bool>(scalar);
  if (option.type == Type::text) {
    const auto* text = std::get_if<std::string>(&scalar);
    if (text == nullptr) return false;
    if (option.choices.empty()) return true;
    scalar = core::lower_case(*text);
    return std::find(option.choices.begin(), option.choices.end(), std::get<std::string>(scalar)) !=
           option.choices.end();
  }
  if (const auto* text = std::get_if<std::string>(&scalar);
      text != nullptr && is_real(option.type)) {
    if (const auto number = core::quantity(*text, option.unit)) scalar = *number;
  }
  const auto* integer = std::get_if<std::int64_t>(&scalar);
  if (integer == nullptr && !std::holds_alternative<double>(scalar)) return false;
  double number = integer != nullptr ? static_cast<double>(*integer) : std::get<double>(scalar);
  if (is_real(option.type)) {
    if (option.type == Type::float32) number = static_cast<float>(number);
    scalar = number;
  } else if (integer == nullptr) {
    if (!(std::abs(number) <= 0x1p53) || number != std::floor(number)) return false;
    scalar = static_cast<std::int64_t>(number);
  }
  return contains(option.range, number);
}

OptionValue conformed(const Option& option, OptionValue value) {
  const std::size_t length = option.shape == Shape::pair ? 2 : 1;
  if (option.shape != Shape::list && value.size() != length) {
    core::refuse(option.name, " must be ", option.valid_values(), ", got ", value.size(),
                 value.size() == 1 ? " value" : " values");
  }
  for (OptionScalar& scalar : value) {
    const auto* text = std::get_if<std::string>(&scalar);
    const std::string given =
        text != nullptr ? core::quote(*text) : scalar_text(option.type, scalar);
    if (!conform(option, scalar)) {
      core::refuse(option.name, " must be ", option.valid_values(), ", got ", given);
    }
    if (option.type == Type::int32 &&
        std::get<std::int64_t>(scalar) !=
            static_cast<std::int32_t>(std::get<std::int64_t>(scalar))) {
      core::refuse(option.name, " must fit a 32-bit integer, got ", given);
    }
  }
  return value;
}

}  // namespace

std::string detail::hyphenated(std::string_view member_name) {
  std::string name(member_name);
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

void Option::set(OptionValue value) const { set_unchecked(conformed(*this, std::move(value))); }

void Option::check() const {
  OptionValue value = get();
  if (!value.empty()) conformed(*this, std::move(value));
}

std::string Option::text() const {
  std::vector<std::string> items;
  for (const OptionScalar& scalar : get()) items.push_back(scalar_text(type, scalar));
  return core::join(items, ",");
}

std::string Option::valid_values() const {
  if (type == Type::boolean) return "true or false";
  if (!choices.empty()) return core::join(choices, " or ");
  if (type == Type::text) return shape == Shape::scalar ? "text" : "names";

  const bool finite = is_real(type) && std::isinf(range.high) && range.high_open;
  std::string words = core::concat(finite ? "finite " : "", is_real(type) ? "number" : "integer");
  if (shape == Shape::scalar) {
    words = core::concat(is_real(type) ? "a " : "an ", words);
  } else {
    words = core::concat(shape == Shape::pair ? "2 " : "", words, "s");
  }
  if (std::isfinite(range.high)) {
    return core::concat(words, " in ", range.low_open ? "(" : "[", number_text(type, range.low),
                        ", ", number_text(type, range.high), range.high_open ? ")" : "]");
  }
  if (std::isfinite(range.low)) {
    return core::concat(words, range.low_open ? " > " : " >= ", number_text(type, range.low));
  }
  return words;
}

}  // namespace dekko
