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

  /// These let a checkpoint leave its values in this file. HDF5 does not survive a kill, but the
  /// same calls put values in the same places, so a new writer can find those of a dead one.
  ///
  /// Keeps the file under a further name if it is not committed. False if that would be of no use.
  bool keep_as(const std::filesystem::path& name);
  /// Before any other call: writes into what another writer has kept, or into a copy of it.
  void continue_in(const std::filesystem::path& kept);
  static bool can_reserve(const Array& array);
  /// Finds a place for the next values of that name. Only the array's description is used.
  void reserve(const Array& array);
  /// What lies in that place, which is yet to be written.
  void read_reserved(const Array& array, void* values);

  void commit();
  /// In place of `commit`: hands the whole file over, to be committed together with others.
  std::unique_ptr<PendingFile> close();

 private:
  struct File;
  std::unique_ptr<File> file_;
};

}  // namespace dekko::io
