#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "dekko/core/arrays.hpp"
#include "dekko/core/units.hpp"
#include "dekko/seeding/columns.hpp"

namespace dekko::io {

/// Whether a set of optional columns is read.
enum class Wanted {
  no,
  if_present,  ///< Times come unchecked then.
  yes,         ///< A file without them is refused.
};

struct SeedingInputOptions {
  bool read_volumes = false;            ///< Whether `volume_id` is needed.
  std::int64_t max_rows = 100'000'000;  ///< Of one event; more throws MemoryLimitError.
  Units units = {};                     ///< Of the datasets of an HDF5 file that have no label.
  Wanted times = Wanted::no;            ///< `t`, and any `variance_t`.
  Wanted strips = Wanted::no;           ///< With `yes`, a directory gives ACTS's files of strips.
  bool allow_missing_times = false;     ///< Whether `t` may be NaN.
};

/// Space points, with truth and event numbers if there are any, from an HDF5 file, a CSV file, or a
/// directory of CSV files. Bad files throw InputError, naming the file and the place.
/// Events count from 0 here, whatever their numbers.
class SeedingInput {
 public:
  static std::unique_ptr<SeedingInput> open(const std::filesystem::path& path,
                                            const SeedingInputOptions& options = {});
  virtual ~SeedingInput() = default;

  virtual std::int64_t events() const = 0;
  virtual bool has_ids() const = 0;
  virtual bool has_second_ids() const { return false; }
  virtual bool has_truth() const = 0;
  virtual bool has_numbers() const = 0;
  /// The points of an event, without reading it: exact, or a guess from a CSV file's size.
  virtual std::int64_t estimated_rows(std::int64_t event) = 0;
  virtual seeding::Events read(std::int64_t first_event, std::int64_t count) = 0;
  /// The same as named arrays, with the tables and ids that the input has.
  virtual Arrays read_arrays(std::int64_t first_event, std::int64_t count) {
    return as_arrays(read(first_event, count));
  }
  /// The `numbers` that `read` gives, without the points.
  virtual HostTable<seeding::EventNumbers> numbers(std::int64_t first_event,
                                                   std::int64_t count) = 0;

  /// Every file that is read.
  virtual std::vector<std::filesystem::path> files() const = 0;
  /// What the user should hear about the input.
  virtual std::vector<std::string> warnings() const { return {}; }

 protected:
  template <class Events>
  Arrays as_arrays(Events events) const {
    Arrays in;
    if (has_ids()) in.add(Array::of("spacepoints/id", std::exchange(events.points.id, {})));
    if (has_second_ids())
      in.add(Array::of("spacepoints/id_2", std::exchange(events.points.id_2, {})));
    in.add_table(std::move(events.points));
    if (has_truth()) in.add_table(std::move(events.particles));
    if (has_numbers()) in.add_table(std::move(events.numbers));
    return in;
  }
};

}  // namespace dekko::io
