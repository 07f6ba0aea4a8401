/// How options are declared. An area lists each option once, as
///
///     OPTION(type, name, default, unit, range, help)
///
/// and DEKKO_DECLARE_OPTIONS turns the list into the members of a struct and into the descriptions
/// that drive validation, flags, option files, output attributes and the manual's table.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

namespace dekko {

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr std::int64_t unlimited_memory = std::numeric_limits<std::int64_t>::max();

template <class T>
using Pair = std::array<T, 2>;

template <class T>
constexpr Pair<T> pair_of(T first, T second) {
  return {first, second};
}

/// The values that a number, or each number of a list, may take. NaN is in no range.
struct ValueRange {
  double low;
  double high;
  bool low_open;
  bool high_open;
};

namespace valid {
inline constexpr ValueRange any{-infinity, infinity, false, false};
inline constexpr ValueRange finite{-infinity, infinity, true, true};
constexpr ValueRange at_least(double low) { return {low, infinity, false, true}; }
constexpr ValueRange between(double low, double high) { return {low, high, false, false}; }
inline constexpr ValueRange positive{0, infinity, true, true};
inline constexpr ValueRange positive_or_infinite{0, infinity, true, false};
inline constexpr ValueRange non_negative = at_least(0);
inline constexpr ValueRange non_negative_or_infinite{0, infinity, false, false};
}  // namespace valid

using OptionScalar = std::variant<bool, std::int64_t, double, std::string>;
/// One scalar, the items of a list, or nothing for an option that is not set.
using OptionValue = std::vector<OptionScalar>;

/// One option of one options struct, which must outlive it.
struct Option {
  enum class Type { boolean, int32, int64, float32, float64, text };
  enum class Shape { scalar, pair, list };

  std::string name;  ///< With hyphens, as in flags and files.
  std::string_view unit;
  ValueRange range;
  std::string_view help;
  Type type = Type::text;
  Shape shape = Shape::scalar;
  std::vector<std::string_view> choices = {};  ///< Empty unless the member is an enum.
  bool is_path = false;                        ///< Text that names a file.
  bool accumulates = false;                    ///< A repeated flag adds to the list.
  std::function<OptionValue()> get = {};
  std::function<void(const OptionValue&)> set_unchecked = {};

  /// Throws InputError for a wrong type or length, or a value out of range.
  void set(OptionValue value) const;
  /// Throws InputError if the member's present value is out of range.
  void check() const;
  /// The present value as a flag would spell it.
  std::string text() const;
  /// What may be given, in words: "2 numbers >= 0".
  std::string valid_values() const;
};

namespace detail {

std::string hyphenated(std::string_view member_name);

template <class T>
constexpr Option::Type option_type() {
  if (std::is_same_v<T, bool>) return Option::Type::boolean;
  if (std::is_same_v<T, std::int32_t>) return Option::Type::int32;
  if (std::is_same_v<T, std::int64_t>) return Option::Type::int64;
  if (std::is_same_v<T, float>) return Option::Type::float32;
  if (std::is_same_v<T, double>) return Option::Type::float64;
  return Option::Type::text;
}

/// The alternative of OptionScalar that carries a T.
template <class T>
using Widened = std::conditional_t<
    std::is_floating_point_v<T>, double,
    std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, std::int64_t, T>>;

/// An enum's names come from a function `choices_of(T)` in its own namespace, in value order.
template <class T>
OptionScalar to_scalar(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return std::string(choices_of(value).at(static_cast<std::size_t>(value)));
  } else {
    return static_cast<Widened<T>>(value);
  }
}

template <class T>
T from_scalar(const OptionScalar& scalar) {
  if constexpr (std::is_enum_v<T>) {
    std::size_t index = 0;
    while (choices_of(T{}).at(index) != std::get<std::string>(scalar)) ++index;
    return static_cast<T>(index);
  } else {
    return static_cast<T>(std::get<Widened<T>>(scalar));
  }
}

template <class T>
void bind_option(Option& option, T& member) {
  option.type = option_type<T>();
  if constexpr (std::is_enum_v<T>) {
    for (const std::string_view choice : choices_of(T{})) option.choices.push_back(choice);
  }
  option.get = [&member] { return OptionValue{to_scalar(member)}; };
  option.set_unchecked = [&member](const OptionValue& value) { member = from_scalar<T>(value[0]); };
}

template <class T>
void bind_option(Option& option, std::optional<T>& member) {
  option.type = option_type<T>();
  option.get = [&member] { return member ? OptionValue{to_scalar(*member)} : OptionValue{}; };
  option.set_unchecked = [&member](const OptionValue& value) { member = from_scalar<T>(value[0]); };
}

template <class T>
void bind_option(Option& option, Pair<T>& member) {
  option.type = option_type<T>();
  option.shape = Option::Shape::pair;
  option.get = [&member] { return OptionValue{to_scalar(member[0]), to_scalar(member[1])}; };
  option.set_unchecked = [&member](const OptionValue& value) {
    member = {from_scalar<T>(value[0]), from_scalar<T>(value[1])};
  };
}

template <class T>
void bind_option(Option& option, std::vector<T>& member) {
  option.type = option_type<T>();
  option.shape = Option::Shape::list;
  option.get = [&member] {
    OptionValue value;
    for (const T& item : member) value.push_back(to_scalar(item));
    return value;
  };
  option.set_unchecked = [&member](const OptionValue& value) {
    member.clear();
    for (const OptionScalar& item : value) member.push_back(from_scalar<T>(item));
  };
}

template <class T>
void add_option(std::vector<Option>& options, T& member, std::string_view name,
                std::string_view unit, ValueRange range, std::string_view help) {
  options.push_back({hyphenated(name), unit, range, help});
  bind_option(options.back(), member);
}

}  // namespace detail
}  // namespace dekko

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define DEKKO_OPTION_MEMBER(type, name, initial, unit, range, help) type name = initial;
#define DEKKO_OPTION_DESCRIPTION(type, name, initial, unit, range, help) \
  ::dekko::detail::add_option(options, name, #name, unit, range, help);

/// Goes inside a struct. `describe()` returns descriptions that read and write that struct.
#define DEKKO_DECLARE_OPTIONS(LIST)          \
  LIST(DEKKO_OPTION_MEMBER)                  \
  std::vector<::dekko::Option> describe()& { \
    std::vector<::dekko::Option> options;    \
    LIST(DEKKO_OPTION_DESCRIPTION)           \
    return options;                          \
  }
// NOLINTEND(bugprone-macro-parentheses)
