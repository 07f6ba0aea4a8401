#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace dekko::io {

/// What a file says about its images, and an output may say again.
struct ImageHeading {
  using Cards = std::vector<std::string>;

  /// The lengths of the axes before the rows, slowest first. Their product is the frames.
  std::vector<std::int64_t> axes;
  /// T, Z or C for each of them, if a microscope's file names them.
  std::string axis_names;
  /// In micrometres along x, y and z; 0 if unknown.
  std::array<double, 3> pixel_size{};
  double frame_seconds = 0;

  /// Of FITS, without those that describe how the values are stored. Several extensions are the
  /// first axis; there is none if the image is the primary one.
  Cards primary_cards;
  std::vector<Cards> extension_cards;
};

}  // namespace dekko::io
