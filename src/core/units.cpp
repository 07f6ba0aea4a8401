#include "core/units.hpp"

#include <set>

#include "core/text.hpp"

namespace dekko::io {

std::optional<std::string> unit_fault(std::string_view given, std::string_view expected) {
  static const std::set<std::string> scales{"nm",  "um",  "mm", "cm", "m",  "ev", "kev", "mev",
                                            "gev", "tev", "ps", "ns", "us", "ms", "s"};
  const auto stem = [](std::string_view unit) {
    unit.remove_prefix(std::min(unit.find_first_not_of(" [("), unit.size()));
    return core::lower_case(unit.substr(0, unit.find_first_of(" ^*/2])")));
  };
  if (!scales.contains(stem(given)) || !scales.contains(stem(expected)) ||
      stem(given) == stem(expected)) {
    return {};
  }
  return core::concat("has units ", core::quote(given), ", but must be in ", expected);
}

}  // namespace dekko::io
