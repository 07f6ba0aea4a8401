/// From the means and variances of a series, in DN and DN^2, to the results of EMVA 1288.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "dekko/core/math.hpp"
#include "dekko/sensor/columns.hpp"

namespace dekko::sensor {

inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Clipping this share of normal noise at code 0 takes 0.5 % off its rms.
inline constexpr double most_zeros = 0.005;

struct PairFigures {
  double mean, variance;
  double zeros;  ///< The share of codes that are 0.
};

struct DarkPoint {
  double time;
  PairFigures pair;
};

struct CurvePoint {
  double time, photons;
  PairFigures bright, dark;

  double signal() const { return bright.mean - dark.mean; }
  double shot_variance() const { return bright.variance - dark.variance; }
};

/// Of an image's sites, of the means of its rows, and of those of its columns.
struct Variances {
  double whole, of_rows, of_columns;
};

/// Of the mean image of a spatial group.
struct ImageFigures {
  double mean;
  Variances variances;
  Variances of_white_noise;  ///< What uncorrelated noise of variance 1 adds to them.
};

struct StackFigures {
  double frames, temporal_variance, zeros;
  ImageFigures plain;
  std::optional<ImageFigures> filtered;  ///< None for an image that is too small.
  std::array<double, 4> phase_means;     ///< Of each place in a cell of 2 x 2 sites.
  std::vector<std::uint32_t> histogram;  ///< Sites, by the whole part of their mean code.
};

struct SeriesFigures {
  double sites;
  double code_step = 1;                 ///< 16 for 12 bits at the top of 16.
  std::vector<CurvePoint> points = {};  ///< By photons.
  std::vector<DarkPoint> darks = {};    ///< By time.
  StackFigures dark_stack = {}, bright_stack = {};
};

/// Storage for a table of one row.
struct OneRow {
  template <class T>
  using Array = T;
};

/// All results start as NaN. Whatever leaves one so says why.
struct Findings {
  Findings() {
    results.each_column([](const ColumnInfo&, double& value) { value = not_a_number; }, results);
  }

  template <class... Parts>
  void warn(const Parts&... parts) {
    warnings.push_back(core::concat(parts...));
  }

  EmvaResults<OneRow> results;
  std::vector<double> deviations;  ///< Of each point, from the line of the linearity.
  std::vector<std::string> warnings, notes;
};

/// "12.3 %", for a message.
inline std::string in_percent(double share) {
  return core::concat(core::floor(1000 * share + 0.5) / 10, " %");
}

struct CurveFit {
  double gain = not_a_number;
  double saturated_signal = core::double_infinity;  ///< Infinite if the series does not saturate.
};

/// Whether the sites differ in colour, so that no one set of results describes them.
bool is_mosaic(const SeriesFigures& series, Findings& found);

/// Fills in all that the pairs give.
CurveFit fit_curve(const SeriesFigures& series, Findings& found);

/// Fills in all that the spatial groups give.
void add_non_uniformity(const SeriesFigures& series, const CurveFit& curve, Findings& found);

}  // namespace dekko::sensor
