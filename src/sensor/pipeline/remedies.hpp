/// The options negative and undefined, for the values of real pictures that no mean can have.
#pragma once

#include "dekko/core/arrays.hpp"
#include "dekko/sensor/options.hpp"
#include "sensor/files/file_options.hpp"

namespace dekko::sensor {

inline bool has_remedy(const FileOptions& options) {
  return options.negative != Remedy::refuse || options.undefined != Remedy::refuse;
}

/// Replaces images of a slab by copies with 0 for such values. If there are any, adds "zeroed",
/// which has their flags for each site.
void zero_bad_values(Arrays& images, const Shape& slab, const Margin& margin,
                     const FileOptions& options);

/// Gives the results the flags that the options ask for, and "zeroed_sites": how many were negative
/// and how many undefined.
void flag_zeroed_sites(const Array& zeroed, const FileOptions& options, Arrays& results);

}  // namespace dekko::sensor
