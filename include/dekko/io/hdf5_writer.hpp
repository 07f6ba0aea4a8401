#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "dekko/core/arrays.hpp"
#include "dekko/core/option.hpp"

namespace dekko::io {

class PendingFile;

/// Writes tables batch by batch, under a temporary name. The file takes its real name at `commit`,
/// so a failed or killed run never damages an earlier one.
class Hdf5Writer {
 public:
  /// Unless `packing_threads` is 0, that many compress the numbers, with shuffle and gzip.
  explicit Hdf5Writer(const std::filesystem::path& path, int packing_threads = 0);
  ~Hdf5Writer();
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;

  const std::filesystem::path& temporary() const;

  /// Stores each option that is set as an attribute of the root.
  void record(const std::vector<Option>& options);

  /// A column continues its dataset. Slabs may come in any order, and must cover their stack in the
  /// end. An attribute's object must have been written.
  void write(const Array& array);
  void write(const Arrays& arrays);

  /// Adds the events of a HostTable to its group.
  template <class Table>
  void append(const Table& table) {
    Arrays arrays;
    arrays.borrow_table(table);
    write(arrays);
  }

  void commit();
  /// In place of `commit`: hands the whole file over, to be committed together with others.
  std::unique_ptr<PendingFile> close();

 private:
  struct File;
  std::unique_ptr<File> file_;
};

}  // namespace dekko::io
