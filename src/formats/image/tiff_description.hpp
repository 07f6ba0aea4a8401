/// What ImageJ, tifffile and OME-TIFF say of a stack in its first page's description.
#pragma once

#include <optional>
#include <string_view>

#include "formats/image/image_heading.hpp"

namespace dekko::io {

/// Planes that follow each other both in the stack and in a file's directories.
struct OmePlanes {
  std::string file;  ///< Empty for the file that was given.
  std::int64_t first_plane, first_directory;
  std::optional<std::int64_t> count;  ///< By default all the file's directories.
};

struct TiffDescription {
  /// In a microscope's file a palette, or white at zero, is only how the values are shown.
  bool is_of_microscope = false;
  std::string_view writer;  ///< For messages.
  std::int64_t planes = 0;  ///< 0 if it does not say.
  ImageHeading heading;
  double resolution_unit = 0;       ///< In micrometres; 0 if it does not say.
  std::vector<double> calibration;  ///< A polynomial of the stored value, from the constant on.

  std::vector<OmePlanes> ome_planes;
  std::string ome_identity;  ///< The file's UUID.
  std::string ome_metadata;  ///< The file that has the description, if this is only a pointer.
};

/// Throws InputError, without the file's name. Other text says nothing. `identity` is that of the
/// file that was given, if the text is from another.
TiffDescription parse_tiff_description(std::string_view text, const std::string& identity = {});

}  // namespace dekko::io
