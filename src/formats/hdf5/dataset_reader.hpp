#pragma once

#include <span>

#include "formats/hdf5/dataset.hpp"
#include "formats/hdf5/native_conversion.hpp"
#include "formats/hdf5/reading_threads.hpp"

namespace dekko::io {

/// The stored bytes of a chunk, which are `size` many. Returns the filters that were skipped.
/// The caller holds an Hdf5Lock.
std::optional<unsigned> read_stored_chunk(hid_t dataset, const hsize_t* corner, std::byte* to,
                                          std::size_t size);

/// Reads values, and unpacks them on several threads outside HDF5's lock. Throws InputError, naming
/// the place, for any that were never written or mapped. It keeps chunks that a read has not used
/// up, for the next one.
class DatasetReader {
 public:
  /// What a read does about values that are not there.
  struct Gaps {
    const void* unmapped = nullptr;  ///< Takes their place, unless all are unmapped.
    bool fills_unwritten = false;    ///< With the dataset's fill value.
  };

  /// `member` names a field of a compound type. The other two must outlive it.
  DatasetReader(Datasets& datasets, const Dataset& dataset, std::string member = {})
      : datasets_(datasets), dataset_(dataset), member_(std::move(member)) {}

  const Dataset& dataset() const { return dataset_; }
  /// That of the member, and for an enumeration that of its numbers. Needs the Hdf5Lock.
  Handle value_type() const { return value_type_of(dataset_).type; }

  /// The runs' targets count values of `type`, from `values` on.
  void read(std::vector<Run> runs, hid_t type, void* values, const Gaps& gaps);
  void read(std::vector<Run> runs, hid_t type, void* values) {
    read(std::move(runs), type, values, Gaps());
  }

 private:
  using Bytes = std::shared_ptr<const std::vector<std::byte>>;

  struct Field {
    Handle type;
    std::size_t offset, width, record;  ///< In bytes.
    bool is_as_wanted = false;
    NativeConversion convert = nullptr;
  };
  /// Runs in one chunk, whose indices count from its corner, or in a stretch of a dataset.
  struct Task {
    const Dataset* source;
    const Field* field;
    std::int64_t chunk;
    std::vector<Run> runs = {};
    Bytes unpacked = {};
  };
  struct Target {
    hid_t type;
    std::size_t width;
    std::byte* values;
    const Gaps& gaps;
  };

  Field value_type_of(const Dataset& source) const;
  void fill_gaps(const std::vector<Run>& asked, const std::vector<Run>& unmapped, bool are_all,
                 const Target& to) const;
  static void add_tasks(const Dataset& source, const Field& field, const std::vector<Run>& runs,
                        std::vector<Task>& tasks);
  void read_contiguous(const Task& task, const Target& to);
  void read_chunk(Task& task, const Target& to);
  std::vector<std::byte> through_hdf5(const Dataset& source, const Extents& corner,
                                      const Extents& lengths);
  static void deliver(const Task& task, std::span<const Run> runs, const std::byte* records,
                      std::int64_t first, const Target& to);

  Datasets& datasets_;
  const Dataset& dataset_;
  std::string member_;
  std::map<std::pair<const Dataset*, std::int64_t>, Bytes> kept_;
};

}  // namespace dekko::io
