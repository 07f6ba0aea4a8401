/// The HDF5 filters that dekko runs by itself: on any thread, and with no plugin.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace dekko::io {

struct Filter {
  static constexpr int deflate = 1, shuffle = 2, fletcher32 = 3;
  static constexpr int lzf = 32000, lz4 = 32004, bitshuffle = 32008, zstd = 32015;

  int id;
  std::vector<unsigned> parameters;

  bool is_built_in() const;
};

/// Undoes the filters, last first, except those whose bit is set in `skipped`. Throws InputError,
/// with the cause, unless that gives `size` bytes.
std::vector<std::byte> unfiltered(std::vector<std::byte> chunk, const std::vector<Filter>& filters,
                                  unsigned skipped, std::size_t size);

/// Applies shuffle and then deflate, at its fastest level, to elements of this width.
std::vector<std::byte> deflated(std::span<const std::byte> chunk, std::size_t width);

}  // namespace dekko::io
