#pragma once

#include "formats/image/image_stack.hpp"
#include "formats/image/scratch_file.hpp"

namespace dekko::io {

/// A file, or a part of one, that may have been unpacked.
struct ImageFile {
  std::filesystem::path path;
  std::string name = path.string();  ///< For messages.
  std::shared_ptr<ScratchFile> unpacked = {};
  std::int64_t start = 0;
  std::optional<std::int64_t> end = {};

  std::filesystem::path readable() const { return unpacked ? unpacked->path() : path; }
};

std::unique_ptr<ImageStack> open_npy(const ImageFile& file, Ranks ranks);
std::unique_ptr<ImageStack> open_tiff(const ImageFile& file, std::int64_t memory_limit);
std::unique_ptr<ImageStack> open_png(const ImageFile& file);
std::unique_ptr<ImageStack> open_fits(const ImageFile& file, const ImageChoice& choice);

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
