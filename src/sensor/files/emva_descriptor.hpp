/// The descriptor of an EMVA 1288 data set: a text that lists exposures and their images.
#pragma once

#include "dekko/sensor/columns.hpp"
#include "formats/image/image_stack.hpp"

namespace dekko::io {

struct EmvaDataSet {
  HostTable<sensor::Exposures> exposures;
  std::unique_ptr<ImageStack> codes;  ///< Opens an image when it is read.
};

/// Whether the file is text that starts as a descriptor does.
bool is_emva_descriptor(const std::filesystem::path& path);

/// Unpacking an image may take `memory_limit` bytes.
EmvaDataSet read_emva_descriptor(const std::filesystem::path& path, std::int64_t memory_limit);

}  // namespace dekko::io
