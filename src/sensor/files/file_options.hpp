/// The options that the sensor's pipeline adds to those of the sensor itself.
#pragma once

#include "core/path_option.hpp"

namespace dekko::sensor {

enum class Remedy { refuse, zero, flag };
constexpr std::array<std::string_view, 3> choices_of(Remedy /*tag*/) {
  return {"refuse", "zero", "flag"};
}

// clang-format off
#define DEKKO_SENSOR_FILE_OPTIONS(OPTION) \
  OPTION(std::optional<std::string>, hdu, {}, "", valid::any, \
         "Images of a FITS file, by number or name, or all; by default the science images") \
  OPTION(std::filesystem::path, dark_map, {}, "", valid::any, "A file that gives /dark") \
  OPTION(std::filesystem::path, response_map, {}, "", valid::any, "A file that gives /response") \
  OPTION(std::filesystem::path, offset_map, {}, "", valid::any, "A file that gives /offset") \
  OPTION(std::filesystem::path, read_noise_map, {}, "", valid::any, "A file that gives /read_noise") \
  OPTION(std::filesystem::path, gain_map, {}, "", valid::any, "A file that gives /gain") \
  OPTION(std::filesystem::path, black_map, {}, "", valid::any, "A file that gives /black") \
  OPTION(Remedy, negative, Remedy::refuse, "", valid::any, \
         "What becomes of a negative mean or response; flag zeroes it and sets flag 32") \
  OPTION(Remedy, undefined, Remedy::refuse, "", valid::any, \
         "What becomes of a value that is not finite; flag zeroes it and sets flag 64") \
  OPTION(bool, emva, false, "", valid::any, \
         "Characterise the frames, or a real camera's /codes, by EMVA 1288") \
  OPTION(Pair<int>, emva_pattern, pair_of(1, 1), "sites", valid::between(1, 8), \
         "Width and height of a colour mosaic's cell, of which emva analyses each phase")
// clang-format on

struct FileOptions {
  DEKKO_DECLARE_OPTIONS(DEKKO_SENSOR_FILE_OPTIONS)
};

}  // namespace dekko::sensor
