/// Converting between multiples of the units of energy, length, time and angle.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "dekko/core/units.hpp"

namespace dekko::core {

/// Two factors, as a power of ten is exact and its inverse is not.
struct Conversion {
  double multiplier = 1;
  double divisor = 1;

  bool changes() const { return multiplier != divisor; }
  template <class Real>
  Real operator()(Real value) const {
    return static_cast<Real>(value * multiplier / divisor);
  }
  bool operator==(const Conversion&) const = default;
};

/// None if the two plainly measure different things. Unknown spellings are not judged.
std::optional<Conversion> conversion(std::string_view given, std::string_view wanted);
/// The cause for a refusal.
std::string unit_fault(std::string_view given, std::string_view wanted);

/// A number with a unit, such as "2 GeV", in the unit `wanted`. None for any other text.
std::optional<double> quantity(std::string_view text, std::string_view wanted);

}  // namespace dekko::core
