/// One frame in a CBF file, mini or full, which may be packed with gzip or bzip2. Bad files throw
/// InputError, naming the file and the cause.
#pragma once

#include <optional>

#include "dekko/io/bragg_frames.hpp"

namespace dekko::io {

struct CbfHeader {
  bragg::PixelType type;
  Shape shape;
  std::int64_t binary_bytes = 0;
  /// From the comments that DECTRIS's detectors write.
  std::optional<std::int64_t> count_cutoff = {};
  SensorLayer sensor = {};
};

/// Judges by the name's ending, or else by the first line.
bool is_cbf(const std::filesystem::path& path);
CbfHeader read_cbf_header(const std::filesystem::path& path);
/// Writes the frame to `pixels`. It must have the type and the shape of `like`.
void read_cbf(const std::filesystem::path& path, const CbfHeader& like, std::byte* pixels);

}  // namespace dekko::io
