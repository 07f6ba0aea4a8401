#pragma once

#include <array>
#include <optional>

#include "dekko/seeding/columns.hpp"
#include "formats/text/csv_reader.hpp"

namespace dekko::io {

/// The fields of a CSV file that hold strips: under dekko's names, or under those of ACTS, which
/// gives each strip as a direction and a half length.
class CsvStrips {
 public:
  static bool are_in(const CsvReader& csv);

  /// Throws InputError if a column is missing.
  explicit CsvStrips(const CsvReader& csv);

  void read_row(CsvReader& csv, HostTable<seeding::SpacePoints>& points) const;

 private:
  std::array<std::size_t, 12> fields_{};
  std::optional<std::size_t> outer_length_, inner_length_;
};

}  // namespace dekko::io
