#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "dekko/core/arrays.hpp"
#include "dekko/core/units.hpp"
#include "dekko/muon/columns.hpp"
#include "dekko/muon/options.hpp"

namespace dekko::io {

/// Muon space points and their buckets, from an HDF5 file, a CSV file of ACTS, or a directory of
/// those. Whatever a SegmentFinder would refuse throws InputError here, naming file and place.
class MuonInput {
 public:
  struct Size {
    std::int64_t points;
    std::int64_t buckets;
  };

  /// An event of more than `max_rows` points or buckets throws MemoryLimitError. `units` are those
  /// of the datasets of an HDF5 file that have no label.
  static std::unique_ptr<MuonInput> open(const std::filesystem::path& path,
                                         const muon::SegmentOptions& options = {},
                                         std::int64_t max_rows = 100'000'000,
                                         const Units& units = {});
  virtual ~MuonInput() = default;

  virtual std::int64_t events() const = 0;
  /// Without reading the event: exact for HDF5, a generous guess for CSV.
  virtual Size estimated_size(std::int64_t event) = 0;
  /// With a text "notes/warning" if the user should hear something about these events.
  virtual Arrays read(std::int64_t first_event, std::int64_t count) = 0;

  /// Every file that is read.
  virtual std::vector<std::filesystem::path> files() const = 0;
  /// About the input as a whole.
  virtual std::vector<std::string> warnings() const { return {}; }
};

}  // namespace dekko::io
