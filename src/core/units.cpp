#include "core/units.hpp"

#include <algorithm>
#include <map>
#include <numbers>
#include <vector>

#include "core/text.hpp"

namespace dekko {
namespace {

enum Dimension { of_energy, of_length, of_time, of_angle, dimensions };

struct Multiple {
  Dimension dimension;
  int decades;
  bool is_degree = false;

  bool operator==(const Multiple&) const = default;
};

std::optional<Multiple> multiple_named(std::string_view name) {
  // clang-format off
  static const std::map<std::string, Multiple> known{
      {"ev", {of_energy, 0}}, {"kev", {of_energy, 3}}, {"mev", {of_energy, 6}},
      {"gev", {of_energy, 9}}, {"tev", {of_energy, 12}},
      {"nm", {of_length, -9}}, {"um", {of_length, -6}}, {"µm", {of_length, -6}},
      {"μm", {of_length, -6}}, {"micron", {of_length, -6}}, {"mm", {of_length, -3}},
      {"millimeter", {of_length, -3}}, {"millimetre", {of_length, -3}}, {"cm", {of_length, -2}},
      {"centimeter", {of_length, -2}}, {"centimetre", {of_length, -2}}, {"m", {of_length, 0}},
      {"meter", {of_length, 0}}, {"metre", {of_length, 0}},
      {"ps", {of_time, -12}}, {"ns", {of_time, -9}}, {"us", {of_time, -6}}, {"µs", {of_time, -6}},
      {"μs", {of_time, -6}}, {"ms", {of_time, -3}}, {"s", {of_time, 0}}, {"second", {of_time, 0}},
      {"mrad", {of_angle, -3}}, {"rad", {of_angle, 0}}, {"radian", {of_angle, 0}},
      {"deg", {of_angle, 0, true}}, {"degree", {of_angle, 0, true}}};
  // clang-format on
  if (name.size() > 4 && name.ends_with('s')) name.remove_suffix(1);
  const auto found = known.find(core::lower_case(name));
  return found != known.end() ? std::optional(found->second) : std::nullopt;
}

/// A known name in a unit's text.
struct Factor {
  std::size_t first, end;
  Multiple multiple;
  int power;
};

std::vector<Factor> factors_of(std::string_view unit) {
  constexpr std::string_view between = " []()*/^0123456789-.";
  std::vector<Factor> factors;
  for (std::size_t first = 0, end = 0;
       (first = unit.find_first_not_of(between, end)) < unit.size();) {
    end = std::min(unit.find_first_of(between, first), unit.size());
    const std::optional<Multiple> multiple = multiple_named(unit.substr(first, end - first));
    if (!multiple) continue;
    const std::string_view rest =
        unit.substr(std::min(unit.find_first_not_of("^*", end), unit.size()));
    int power = 1;
    const std::string_view digits = rest.substr(0, 2);
    std::from_chars(digits.data(), digits.data() + digits.size(), power);
    factors.push_back({first, end, *multiple, unit.find('/') < first ? -power : power});
  }
  return factors;
}

bool measures(std::string_view name, Dimension dimension) {
  const std::optional<Multiple> multiple = multiple_named(name);
  return multiple && multiple->dimension == dimension;
}

}  // namespace

std::string Units::spelled(std::string_view unit) const {
  std::string text(unit);
  if (energy.empty() && length.empty()) return text;
  const std::vector<Factor> factors = factors_of(unit);
  for (auto factor = factors.rbegin(); factor != factors.rend(); ++factor) {
    const Dimension dimension = factor->multiple.dimension;
    const std::string& name = dimension == of_energy ? energy : length;
    if (dimension > of_length || name.empty()) continue;
    text.replace(factor->first, factor->end - factor->first, name);
  }
  return text;
}

void Units::check() const {
  if (!energy.empty() && !measures(energy, of_energy)) {
    core::refuse("energy-unit must be eV, keV, MeV, GeV or TeV, got ", core::quote(energy));
  }
  if (!length.empty() && !measures(length, of_length)) {
    core::refuse("length-unit must be nm, um, mm, cm or m, got ", core::quote(length));
  }
}

namespace core {

std::optional<Conversion> conversion(std::string_view given, std::string_view wanted) {
  if (given == wanted) return Conversion{};
  const std::vector<Factor> from = factors_of(given), to = factors_of(wanted);
  if (from.empty() || to.empty()) return Conversion{};
  std::array<int, dimensions> powers{};
  int decades = 0, degrees = 0;
  for (const auto& [factors, sign] : {std::pair{&from, 1}, {&to, -1}}) {
    for (const Factor& factor : *factors) {
      const int power = sign * factor.power;
      powers.at(factor.multiple.dimension) += power;
      decades += power * factor.multiple.decades;
      degrees += factor.multiple.is_degree ? power : 0;
    }
  }
  if (std::ranges::count(powers, 0) < dimensions) {
    // A variance is often labelled as the value is.
    return from[0].multiple == to[0].multiple ? std::optional(Conversion{}) : std::nullopt;
  }
  Conversion made;
  for (int i = 0; i < std::abs(decades); ++i) (decades > 0 ? made.multiplier : made.divisor) *= 10;
  for (int i = 0; i < std::abs(degrees); ++i) {
    made.multiplier *= degrees > 0 ? std::numbers::pi : 180;
    made.divisor *= degrees > 0 ? 180 : std::numbers::pi;
  }
  return made;
}

std::string unit_fault(std::string_view given, std::string_view wanted) {
  return concat("has units ", quote(given), ", but must be in ", wanted);
}

std::optional<double> quantity(std::string_view text, std::string_view wanted) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string_view unit = text.substr(end - text.data());
  unit.remove_prefix(std::min(unit.find_first_not_of(" *"), unit.size()));
  const std::optional<Multiple> given = multiple_named(unit), own = multiple_named(wanted);
  if (error != std::errc{} || !given || !own || given->dimension != own->dimension) return {};
  return conversion(unit, wanted).value_or(Conversion{})(number);
}

}  // namespace core
}  // namespace dekko
