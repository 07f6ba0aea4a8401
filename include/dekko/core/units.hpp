#pragma once

#include <string>
#include <string_view>

namespace dekko {

/// The units of an input's columns that have no label. An empty one leaves dekko's own.
struct Units {
  std::string energy = {};
  std::string length = {};

  /// One of dekko's units, such as "MeV/mm^3", in these: "GeV/cm^3".
  std::string spelled(std::string_view unit) const;
  /// Throws InputError for a name that is not that of an energy, or of a length.
  void check() const;
};

}  // namespace dekko
