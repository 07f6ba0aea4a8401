/// Symmetry from gemmi, behind an interface that needs none of its headers.
#pragma once

#include <string>

#include "dekko/bragg/experiment.hpp"

namespace dekko::io {

/// Sets the crystal's Hall symbol and its absences. Throws InputError for an unknown group.
void set_space_group(bragg::Crystal& crystal, const std::string& hall_symbol);
/// Of the International Tables, in the setting that suits the crystal's cell.
void set_space_group(bragg::Crystal& crystal, int number);

}  // namespace dekko::io
