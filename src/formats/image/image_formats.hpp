#pragma once

#include "formats/image/image_stack.hpp"

namespace dekko::io {

std::unique_ptr<ImageStack> open_npy(const std::filesystem::path& path);
std::unique_ptr<ImageStack> open_tiff(const std::filesystem::path& path, std::int64_t memory_limit);
std::unique_ptr<ImageStack> open_fits(const std::filesystem::path& path);

/// "[frame, row, column]" of a slab's value.
std::string place_in(const Slab& slab, std::int64_t index);

/// A type of number in a file.
struct StoredNumber {
  char kind;  ///< As in NumPy: 'i', 'u' or 'f'.
  int bytes;
  bool big_endian;

  bool is_known() const;
  /// Turns n numbers, packed at the front of `values`, into floats or doubles.
  void widen(void* values, std::size_t n, int value_bytes) const;
};

}  // namespace dekko::io
