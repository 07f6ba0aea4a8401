#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "dekko/seeding/columns.hpp"

namespace dekko::io {

struct SeedingInputOptions {
  bool read_volumes = false;            ///< Whether `volume_id` is needed.
  std::int64_t max_rows = 100'000'000;  ///< Of one event; more throws MemoryLimitError.
};

/// Space points, and truth if there is any, from an HDF5 file, a TrackML or ACTS CSV file, or a
/// directory of those CSV files. Bad files throw InputError, naming the file and the place.
class SeedingInput {
 public:
  static std::unique_ptr<SeedingInput> open(const std::filesystem::path& path,
                                            const SeedingInputOptions& options = {});
  virtual ~SeedingInput() = default;

  virtual std::int64_t events() const = 0;
  virtual bool has_ids() const = 0;
  virtual bool has_truth() const = 0;
  /// The points of an event, without reading it: exact for HDF5, a generous guess for CSV.
  virtual std::int64_t estimated_rows(std::int64_t event) = 0;
  virtual seeding::Events read(std::int64_t first_event, std::int64_t count) = 0;

  /// Every file that is read.
  virtual std::vector<std::filesystem::path> files() const = 0;
  /// What the user should hear about the input.
  virtual std::vector<std::string> warnings() const { return {}; }
};

}  // namespace dekko::io
