/// EMVA 1288 characterisation: a camera's parameters from flat fields. This part needs no Kokkos;
/// frame_sums.hpp makes the sums.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dekko/core/error.hpp"
#include "dekko/sensor/columns.hpp"

namespace dekko::sensor {

/// With more frames, a site's sum would not fit 32 bits.
inline constexpr std::int64_t max_group_frames = 65535;
inline constexpr std::int64_t max_emva_frames = 1 << 20;

/// Frames of equal time, photons and `spatial`.
struct ExposureGroup {
  double time;
  double photons;
  bool spatial;
  std::vector<std::int64_t> frames;
};

/// The low and the high 32 bits of the terms, summed apart so that neither overflows.
struct SplitSum {
  std::uint64_t low;
  std::uint64_t high;
};

struct RowSums {
  std::uint64_t first_frame;
  std::uint64_t all_frames;
  std::uint64_t zeros;    ///< Codes that are 0.
  std::uint64_t bits;     ///< Those that any code has.
  SplitSum squares;       ///< Of each code.
  SplitSum site_squares;  ///< Of each site's sum over the frames.
};

/// Exact sums of a group's codes in a band of rows.
struct FrameSums {
  std::vector<RowSums> rows;
  std::vector<std::uint64_t> columns;
  std::vector<std::uint32_t> sites;  ///< As [row, column]; empty for a pair.
};

/// The sites of one colour in a mosaic: every `width`th column from `column` on, in every
/// `height`th row from `row` on.
struct Phase {
  int column = 0, row = 0, width = 1, height = 1;

  Shape part_of(const Shape& whole) const {
    return {whole.frames, (whole.rows - row + height - 1) / height,
            (whole.columns - column + width - 1) / width};
  }
  /// The same sites, counted from the top of a band.
  Phase from_row(std::int64_t first_row) const {
    return {column, static_cast<int>((row + height - first_row % height) % height), width, height};
  }
};

struct Characterisation {
  HostTable<TransferCurve> curve;
  HostTable<EmvaResults> results;
  HostTable<DarkCurve> darks;
  /// Ways in which the series is unfit, each with the results that it makes NaN or doubtful.
  std::vector<std::string> warnings;
  /// Why results of a sound series are NaN.
  std::vector<std::string> notes;

  /// The warnings, and then the notes.
  std::vector<std::string> reasons() const;
};

class EmvaSeries {
 public:
  /// Throws InputError unless the exposures form the standard's groups, of at least 3 x 3 sites.
  EmvaSeries(const HostTable<Exposures>& exposures, std::int64_t rows, std::int64_t columns);
  ~EmvaSeries();
  EmvaSeries(const EmvaSeries&) = delete;
  EmvaSeries& operator=(const EmvaSeries&) = delete;

  const std::vector<ExposureGroup>& groups() const { return groups_; }

  /// Give each band of each group once, and a group's bands from the top down.
  void add(std::size_t group, const FrameSums& band);

  /// A result that the series cannot give is NaN. Throws InputError if rows are missing.
  Characterisation characterise() const;

 private:
  struct Totals;

  std::int64_t rows_;
  std::int64_t columns_;
  std::vector<ExposureGroup> groups_;  ///< By spatial, time and photons.
  std::vector<Totals> totals_;
};

}  // namespace dekko::sensor
