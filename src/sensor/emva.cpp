/// Follows the reference implementation of EMVA 1288, with fits in closed form. Differences of sums
/// are taken in integers, before anything is rounded.
#include "dekko/sensor/emva.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "core/text.hpp"
#include "dekko/core/math.hpp"

namespace dekko::sensor {
namespace {

using core::refuse;
using Wide = __uint128_t;
using Values = std::vector<double>;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

Wide joined(const SplitSum& sum) { return (Wide{sum.high} << 32) + sum.low; }
Wide distance(Wide a, Wide b) { return a > b ? a - b : b - a; }
double real(Wide x) { return static_cast<double>(x); }

/// The dark pair of that time, or the end.
auto dark_pair(const std::vector<ExposureGroup>& groups, double time) {
  const auto found = std::partition_point(groups.begin(), groups.end(), [&](const auto& group) {
    return !group.spatial && group.time < time;
  });
  const bool fits = found != groups.end() && !found->spatial && found->time == time;
  return fits && found->photons == 0 ? found : groups.end();
}

std::vector<ExposureGroup> grouped(const HostTable<Exposures>& exposures) {
  const std::size_t frames = exposures.time.size();
  if (exposures.photons.size() != frames || exposures.spatial.size() != frames) {
    refuse("/exposures: the columns differ in length");
  }
  std::map<std::tuple<bool, double, double>, std::vector<std::int64_t>> frames_of;
  for (std::size_t f = 0; f < frames; ++f) {
    for (const auto& [name, value] :
         {std::pair{"time", exposures.time[f]}, std::pair{"photons", exposures.photons[f]}}) {
      if (!(value >= 0 && core::is_finite(value))) {
        refuse("/exposures/", name, "[", f, "] must be finite and not negative, got ", value);
      }
    }
    frames_of[{exposures.spatial[f] != 0, exposures.time[f], exposures.photons[f]}].push_back(f);
  }
  std::vector<ExposureGroup> groups;
  groups.reserve(frames_of.size());
  for (auto& [key, members] : frames_of) {
    groups.push_back({std::get<1>(key), std::get<2>(key), std::get<0>(key), std::move(members)});
  }
  return groups;
}

void check_groups(const std::vector<ExposureGroup>& groups) {
  int bright_pairs = 0;
  int spatial = 0;
  for (const ExposureGroup& group : groups) {
    const std::string name = core::concat("/exposures: the ", group.spatial ? "spatial " : "",
                                          "group of time ", group.time, " and photons ",
                                          group.photons, ", from frame ", group.frames[0], ", ");
    const std::int64_t frames = std::ssize(group.frames);
    if (group.spatial) {
      ++spatial;
      if (frames < 3 || frames > max_group_frames) {
        refuse(name, "must have 3 to ", max_group_frames, " frames, but has ", frames);
      }
      continue;
    }
    if (frames != 2) refuse(name, "must have 2 frames, but has ", frames);
    if (dark_pair(groups, group.time) == groups.end()) refuse(name, "has no dark pair of its time");
    bright_pairs += group.photons > 0 ? 1 : 0;
  }
  if (bright_pairs < 2) refuse("/exposures: the fits need 2 bright pairs, got ", bright_pairs);
  const ExposureGroup& dark = groups[groups.size() - 2];
  const ExposureGroup& bright = groups.back();
  if (spatial != 2 || dark.photons != 0 || dark.time != bright.time) {
    refuse("/exposures: there must be one dark and one bright spatial group, of the same time");
  }
  if (dark.frames.size() != bright.frames.size()) {
    refuse("/exposures: the spatial groups must be equally long, but have ", dark.frames.size(),
           " dark and ", bright.frames.size(), " bright frames");
  }
}

struct Line {
  double intercept;
  double slope;
};

/// Weighted least squares over the points from `first` to before `end`.
Line fit_line(const Values& x, const Values& y, const Values& weights, std::size_t first,
              std::size_t end) {
  double total = 0, mean_x = 0, mean_y = 0, xx = 0, xy = 0;
  for (std::size_t i = first; i < end; ++i) {
    total += weights[i];
    mean_x += weights[i] * x[i];
    mean_y += weights[i] * y[i];
  }
  mean_x /= total;
  mean_y /= total;
  for (std::size_t i = first; i < end; ++i) {
    xx += weights[i] * (x[i] - mean_x) * (x[i] - mean_x);
    xy += weights[i] * (x[i] - mean_x) * (y[i] - mean_y);
  }
  return {mean_y - xy / xx * mean_x, xy / xx};
}

double slope_through_origin(const Values& x, const Values& y, std::size_t points) {
  double xx = 0, xy = 0;
  for (std::size_t i = 0; i < points; ++i) {
    xx += x[i] * x[i];
    xy += x[i] * y[i];
  }
  return xy / xx;
}

Values difference(const Values& a, const Values& b) {
  Values result(a.size());
  std::transform(a.begin(), a.end(), b.begin(), result.begin(), std::minus<>());
  return result;
}

/// One past the last value that is at most `limit`.
std::size_t end_at_most(const Values& values, double limit) {
  return values.rend() -
         std::find_if(values.rbegin(), values.rend(), [&](double v) { return v <= limit; });
}

std::size_t saturation_point(const Values& variance) {
  std::size_t saturation = variance.size() - 1;
  double best = 0;
  for (std::size_t i = variance.size(); i-- > 0;) {
    if (variance[i] < best && variance[i > 0 ? i - 1 : 1] < best) break;
    best = variance[i];
    saturation = i;
  }
  return saturation;
}

/// The least and the greatest deviation from a line, in percent.
std::pair<double, double> linearity(const Values& photons, const Values& signal, double saturated) {
  const std::size_t first =
      std::find_if(signal.begin(), signal.end(), [&](double y) { return y >= 0.05 * saturated; }) -
      signal.begin();
  const std::size_t end = end_at_most(signal, 0.95 * saturated);
  if (end < first + 2) {
    refuse("emva: the linearity fit needs 2 points from 5 % to 95 % of saturation");
  }
  Values weights(signal.size());
  std::transform(signal.begin(), signal.end(), weights.begin(),
                 [](double y) { return 1 / (y * y); });
  const Line line = fit_line(photons, signal, weights, first, end);
  Values deviations;
  for (std::size_t i = first; i < end; ++i) {
    const double fit = line.intercept + line.slope * photons[i];
    deviations.push_back(100 * (signal[i] - fit) / fit);
  }
  const auto extremes = std::minmax_element(deviations.begin(), deviations.end());
  return {*extremes.first, *extremes.second};
}

/// Variances in DN^2, less the temporal noise that averaging leaves.
struct Spatial {
  double mean, whole, of_columns, of_rows;
};

/// Storage for a table of one row.
struct OneRow {
  template <class T>
  using Array = T;
};

/// Fills in all that the photon transfer curve gives.
EmvaResults<OneRow> fit_curve(const HostTable<TransferCurve>& curve) {
  const Values signal = difference(curve.mean, curve.dark_mean);
  const std::size_t saturation = saturation_point(curve.variance);
  const std::size_t points = end_at_most(signal, 0.7 * signal[saturation]);
  if (points == 0 || !(signal[saturation] > 0)) {
    refuse("emva: the fit of the gain needs a point below 70 % of saturation");
  }
  const double gain =
      slope_through_origin(signal, difference(curve.variance, curve.dark_variance), points);
  const double responsivity = slope_through_origin(curve.photons, signal, points);
  double dark_variance = curve.dark_variance[0];
  double dark_slope = not_a_number;
  if (std::set(curve.time.begin(), curve.time.end()).size() > 2) {
    const Values ones(signal.size(), 1);
    dark_variance = fit_line(curve.time, curve.dark_variance, ones, 0, ones.size()).intercept;
    dark_slope = fit_line(curve.time, curve.dark_mean, ones, 0, ones.size()).slope;
  }
  // Below this, quantisation hides the noise.
  dark_variance = std::max(dark_variance, 0.24);

  EmvaResults<OneRow> r{};
  r.system_gain = gain;
  r.quantum_efficiency = 100 * responsivity / gain;
  r.dark_noise = core::sqrt(dark_variance - 1. / 12) / gain;
  r.saturation_capacity = curve.photons[saturation] * responsivity / gain;
  const double range = r.saturation_capacity / (core::sqrt(dark_variance) / gain + 0.5);
  r.dynamic_range =
      range > 0 && core::is_finite(range) ? 20 * core::log(range) / core::log(10.) : not_a_number;
  r.dark_current = dark_slope / gain;
  std::tie(r.linearity_min, r.linearity_max) = linearity(curve.photons, signal, signal[saturation]);
  return r;
}

void add_non_uniformity(const Spatial& dark, const Spatial& bright, double m, double n,
                        EmvaResults<OneRow>& r) {
  const auto electrons = [&](double sum) {
    return core::sqrt(sum / (m * n - m - n)) / r.system_gain;
  };
  r.prnu = 100 * core::sqrt(bright.whole - dark.whole) / (bright.mean - dark.mean);
  r.dsnu = core::sqrt(dark.whole) / r.system_gain;
  r.dsnu_row = electrons((m * n - n) * dark.of_rows - m * (dark.whole - dark.of_columns));
  r.dsnu_column = electrons((m * n - m) * dark.of_columns - n * (dark.whole - dark.of_rows));
  r.dsnu_pixel = electrons(m * n * (dark.whole - dark.of_columns - dark.of_rows));
}

}  // namespace

struct EmvaSeries::Totals {
  std::int64_t rows = 0;
  Wide first_frame = 0, all_frames = 0, squares = 0, site_squares = 0;
  std::vector<std::uint64_t> of_rows, of_columns;  ///< Of a spatial group.

  double mean(Wide values) const { return real(all_frames) / real(values); }

  /// The squares of A - B sum to 2 (A^2 + B^2) - (A + B)^2.
  double pair_variance(Wide sites) const {
    const Wide drift = distance(2 * first_frame, all_frames);
    return real(sites * (2 * squares - site_squares) - drift * drift) / real(2 * sites * sites);
  }

  Spatial spatial(Wide frames, Wide sites) const {
    const double temporal =
        real(frames * squares - site_squares) / real(frames * (frames - 1) * sites);
    const auto of_lines = [&](const std::vector<std::uint64_t>& sums) {
      const Wide lines = sums.size();
      double total = 0;
      for (const std::uint64_t sum : sums) {
        const double deviation = real(distance(lines * sum, all_frames)) / real(frames * sites);
        total += deviation * deviation;
      }
      return total / real(lines) - temporal / real(frames * sites / lines);
    };
    const double whole = real(sites * site_squares - all_frames * all_frames) /
                         real(sites * (sites - 1) * frames * frames);
    return {mean(frames * sites), whole - temporal / real(frames), of_lines(of_columns),
            of_lines(of_rows)};
  }
};

EmvaSeries::EmvaSeries(const HostTable<Exposures>& exposures, std::int64_t rows,
                       std::int64_t columns)
    : rows_(rows), columns_(columns), groups_(grouped(exposures)), totals_(groups_.size()) {
  if (rows < 3 || columns < 3 || rows > 0xFFFFFFFF / columns) {
    refuse("emva needs images of at least 3 x 3 and under 2^32 sites, got ", columns, " x ", rows);
  }
  check_groups(groups_);
}

EmvaSeries::~EmvaSeries() = default;

void EmvaSeries::add(std::size_t group, const FrameSums& band) {
  Totals& totals = totals_.at(group);
  if (std::ssize(band.columns) != columns_) refuse("emva: a band must have whole rows");
  totals.rows += std::ssize(band.rows);
  for (const RowSums& row : band.rows) {
    totals.first_frame += row.first_frame;
    totals.all_frames += row.all_frames;
    totals.squares += joined(row.squares);
    totals.site_squares += joined(row.site_squares);
    if (groups_[group].spatial) totals.of_rows.push_back(row.all_frames);
  }
  if (!groups_[group].spatial) return;
  totals.of_columns.resize(columns_);
  for (std::int64_t c = 0; c < columns_; ++c) totals.of_columns[c] += band.columns[c];
}

Characterisation EmvaSeries::characterise() const {
  const Wide sites = rows_ * columns_;
  Characterisation result;
  HostTable<TransferCurve>& curve = result.curve;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (totals_[g].rows != rows_) {
      refuse("emva: group ", g, " was given ", totals_[g].rows, " of its ", rows_, " rows");
    }
    if (groups_[g].spatial || groups_[g].photons == 0) continue;
    const Totals& dark = totals_[dark_pair(groups_, groups_[g].time) - groups_.begin()];
    curve.offsets.push_back(curve.rows() + 1);
    curve.time.push_back(groups_[g].time);
    curve.photons.push_back(groups_[g].photons);
    curve.mean.push_back(totals_[g].mean(2 * sites));
    curve.variance.push_back(totals_[g].pair_variance(sites));
    curve.dark_mean.push_back(dark.mean(2 * sites));
    curve.dark_variance.push_back(dark.pair_variance(sites));
  }
  EmvaResults<OneRow> row = fit_curve(curve);
  const Wide frames = groups_.back().frames.size();
  add_non_uniformity(totals_[totals_.size() - 2].spatial(frames, sites),
                     totals_.back().spatial(frames, sites), static_cast<double>(rows_),
                     static_cast<double>(columns_), row);
  result.results.offsets.push_back(1);
  // Processors disagree on the sign of a NaN that they make.
  row.each_column([](const ColumnInfo&, Values& column,
                     double value) { column.push_back(value == value ? value : not_a_number); },
                  result.results, row);
  return result;
}

}  // namespace dekko::sensor
