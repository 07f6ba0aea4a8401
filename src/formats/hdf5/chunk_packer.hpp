/// Cuts the values of compressed datasets into chunks, and packs those on several threads.
#pragma once

#include <array>
#include <span>

#include "formats/hdf5/hdf5_handle.hpp"

namespace dekko::io {

class ChunkPacker {
 public:
  /// A dataset with the filters of `set_filters`.
  struct Target {
    hid_t dataset = -1;
    std::size_t width = 0;        ///< Of a value.
    std::int64_t rows = 0;        ///< Of a chunk; 0 if the dataset is not compressed.
    std::int64_t columns = 1;     ///< Of an image.
    std::vector<std::byte> rest;  ///< A column's rows that do not fill a chunk yet.
  };

  static constexpr std::int64_t column_rows = 32768;  ///< Of a column's chunk.
  /// Of an image's chunk: about a MiB, and so that each band of a frame has whole chunks.
  static std::int64_t image_rows(std::int64_t band_rows, const Shape& whole, int value_bytes);
  static void set_filters(hid_t creation);

  /// Of a column, from row `first` on. They are copied.
  void add_rows(Target& column, hsize_t first, std::span<const std::byte> values);
  /// Of a column that ends after `length` rows.
  void add_rest(Target& column, hsize_t length);
  /// False unless the slab is whole chunks. Its values must stay until `write`.
  bool add_slab(const Target& stack, const Slab& slab, std::int64_t whole_rows,
                std::span<const std::byte> values);

  /// The caller does not hold the lock. Throws std::runtime_error with HDF5's cause.
  void write(int threads);

 private:
  /// Its values may fall short of filling it.
  struct Chunk {
    const Target* target;
    std::array<hsize_t, 3> corner;
    std::span<const std::byte> values;
    std::vector<std::byte> own = {};  ///< Holds them, unless the caller does.
  };

  std::vector<Chunk> waiting_;
};

}  // namespace dekko::io
