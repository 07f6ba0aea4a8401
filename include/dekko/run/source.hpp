/// Where a run's arrays come from, and where they go. docs/architecture.md has the whole way.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <vector>

#include "dekko/core/arrays.hpp"

namespace dekko::run {

/// Events or frames, by their place in the input.
struct ItemRange {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
  bool operator==(const ItemRange&) const = default;
};

/// What to read, from one file.
struct Selection {
  ItemRange items;
  ItemRange rows = {0, std::numeric_limits<std::int64_t>::max()};  ///< Of images.
  std::string only = {};          ///< An image or a table; by default all that varies by item.
  std::vector<bool> wanted = {};  ///< If not empty, frames that are false here may stay undefined.
  std::vector<std::string> columns =
      {};  ///< If not empty, the first table's others may be missing.
};

/// The file that holds an item.
struct Origin {
  std::string name;  ///< For messages; empty for arrays in memory.
  ItemRange items = {0, std::numeric_limits<std::int64_t>::max()};

  std::string prefix() const { return name.empty() ? name : name + ": "; }
};

/// Is used by one thread at a time. Bad input throws InputError, naming the file and the place.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::int64_t items() const = 0;
  virtual Origin origin(std::int64_t item) const = 0;
  /// The whole images, and the optional tables and columns that shape the output, without values.
  virtual Arrays schema() { return {}; }
  /// What holds for all items, such as a geometry or a mask.
  virtual Arrays fixed() { return {}; }
  /// An estimate of the item's rows in the algorithm's first two tables, without reading it.
  virtual std::array<std::int64_t, 2> rows_of(std::int64_t /*item*/) { return {}; }
  /// An image's axis of length 1 stays so, whatever is selected. Texts under "notes/warning" reach
  /// the user, from the first batch that has any.
  virtual Arrays read(const Selection& selection) = 0;

  /// Whether the values are on the GPU already, so that batches would gain nothing.
  virtual bool is_resident() const { return false; }
  /// Every file that is read. No output may replace one, and a resumed run checks them.
  virtual std::vector<std::filesystem::path> files() const { return {}; }
  virtual std::vector<std::string> warnings() const { return {}; }
};

class Sink {
 public:
  virtual ~Sink() = default;

  /// Is given the results of one batch after another, in host memory, on any thread. A column
  /// continues that of the last batch, and its offsets start at 0 again. The arrays may be kept.
  virtual void write(const Arrays& batch) = 0;
  /// Lets the results of a run of one batch stay on the GPU.
  virtual bool takes_gpu_arrays() const { return false; }
};

/// Collects the results. Destroy it and them before Kokkos is finalized.
class MemorySink final : public Sink {
 public:
  explicit MemorySink(bool takes_gpu_arrays = false) : takes_gpu_arrays_(takes_gpu_arrays) {}

  void write(const Arrays& batch) override { batches_.push_back(batch); }
  bool takes_gpu_arrays() const override { return takes_gpu_arrays_; }
  /// All that has come since the last call, joined.
  Arrays take();

 private:
  bool takes_gpu_arrays_;
  std::vector<Arrays> batches_;
};

}  // namespace dekko::run
