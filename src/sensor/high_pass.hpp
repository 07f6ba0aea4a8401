/// The high-pass filter of EMVA 1288, release 4.0: an image less its smoothing by a 7 x 7 box, an
/// 11 x 11 box and a 3 x 3 binomial, without the border that they cannot cover.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sensor/emva_fits.hpp"

namespace dekko::sensor {

/// Takes an image row by row, and holds only the rows that the filter spans. The filtered values
/// are exact, and their squares are summed in the order of the sites, so bands change no bit.
class HighPass {
 public:
  static constexpr int border = 9;
  /// With fewer rows or columns, the parts of the variance cannot be told apart.
  static constexpr int least_side = 2 * border + 3;

  /// Of each site's sum over the frames.
  void add_row(std::span<const std::uint32_t> row);

  /// Of the mean of that many frames. The mean is that inside the border, before the filter.
  std::optional<ImageFigures> figures(double frames) const;

 private:
  std::int64_t rows_ = 0;
  /// The latest rows inside the border, as they came and smoothed along the row.
  std::vector<std::vector<double>> plain_, smoothed_;
  double plain_sum_ = 0;
  double squares_ = 0;
  std::vector<double> row_sums_, column_sums_;
};

}  // namespace dekko::sensor
