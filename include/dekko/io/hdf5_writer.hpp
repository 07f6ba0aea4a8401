#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "dekko/core/columns.hpp"
#include "dekko/core/option.hpp"
#include "dekko/core/shape.hpp"

namespace dekko::io {

class PendingFile;

/// A stack of images. With a rank of 2 it has one frame, and no axis for it; with 0, one value.
struct ImageDataset {
  std::string name;
  std::string unit;
  Shape shape;
  int rank = 3;
};

/// Writes tables batch by batch, under a temporary name. The file takes its real name at `commit`,
/// so a failed or killed run never damages an earlier one.
class Hdf5Writer {
 public:
  explicit Hdf5Writer(const std::filesystem::path& path);
  ~Hdf5Writer();
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;

  const std::filesystem::path& temporary() const;

  /// Stores each option that is set as an attribute of the root.
  void record(const std::vector<Option>& options);

  /// Adds the events of `table` to its group.
  template <template <class> class Columns>
  void append(const HostTable<Columns>& table) {
    const std::string group = std::string("/") + table.group + "/";
    if (table.layout == Rows::many_per_event) append_offsets(group + "offsets", table.offsets);
    // nvcc and g++ order implicit captures differently, and a linker may mix their copies of this.
    table.each_column(
        [this, &group](const ColumnInfo& info, const auto& column) {
          if (column.empty() && info.presence == Presence::optional) return;
          using T = typename std::decay_t<decltype(column)>::value_type;
          append_values(group + std::string(info.name), info.unit, type_of<T>(), column.data(),
                        column.size());
        },
        table);
  }

  /// Writes a whole dataset of strings.
  void write_texts(const std::string& dataset, const std::vector<std::string>& texts);

  /// Slabs may come in any order, and must cover the dataset in the end.
  template <class T>
  void write(const ImageDataset& dataset, const Slab& slab, const std::vector<T>& values) {
    write_slab(dataset, slab, type_of<T>(), values.data(), values.size());
  }

  /// A frame of integers that is already a bitshuffle-LZ4 chunk.
  void write_packed(const ImageDataset& dataset, int pixel_bytes, bool is_signed,
                    std::int64_t frame, const std::vector<std::byte>& chunk);

  /// Of a group or dataset that has been written.
  void set_attribute(const std::string& object, const std::string& name, const std::string& text);
  void set_attribute(const std::string& object, const std::string& name,
                     const std::vector<double>& values);

  void commit();
  /// In place of `commit`: hands the whole file over, to be committed together with others.
  std::unique_ptr<PendingFile> close();

 private:
  struct NumberType {
    bool is_real;
    bool is_signed;
    std::size_t bytes;
  };

  template <class T>
  static NumberType type_of() {
    return {std::is_floating_point_v<T>, std::is_signed_v<T>, sizeof(T)};
  }

  void write_slab(const ImageDataset& dataset, const Slab& slab, NumberType type,
                  const void* values, std::size_t n);
  void append_offsets(const std::string& dataset, const std::vector<std::int64_t>& offsets);
  void append_values(const std::string& dataset, std::string_view unit, NumberType type,
                     const void* values, std::size_t n);

  struct File;
  std::unique_ptr<File> file_;
};

}  // namespace dekko::io
