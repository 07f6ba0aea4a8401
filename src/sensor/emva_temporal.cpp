/// The fits of EMVA 1288 to the pairs of frames, in closed form.
#include <algorithm>
#include <set>
#include <span>

#include "sensor/emva_fits.hpp"

namespace dekko::sensor {
namespace {

using Points = std::span<const CurvePoint>;

struct Sample {
  double x, y;
  double weight = 1;
};

struct Line {
  double intercept, slope;
};

/// Weighted least squares.
Line fit_line(const std::vector<Sample>& samples) {
  double total = 0, mean_x = 0, mean_y = 0, xx = 0, xy = 0;
  for (const Sample& s : samples) {
    total += s.weight;
    mean_x += s.weight * s.x;
    mean_y += s.weight * s.y;
  }
  mean_x /= total;
  mean_y /= total;
  for (const Sample& s : samples) {
    xx += s.weight * (s.x - mean_x) * (s.x - mean_x);
    xy += s.weight * (s.x - mean_x) * (s.y - mean_y);
  }
  return {mean_y - xy / xx * mean_x, xy / xx};
}

double slope_through_origin(const std::vector<Sample>& samples) {
  double xx = 0, xy = 0;
  for (const Sample& s : samples) {
    xx += s.x * s.x;
    xy += s.x * s.y;
  }
  return xy / xx;
}

/// Up to the last point whose signal is at most `limit`.
Points up_to(Points points, double limit) {
  while (!points.empty() && points.back().signal() > limit)
    points = points.first(points.size() - 1);
  return points;
}

/// The relative rms by which two pairs' estimates of one variance differ.
double variance_scatter(const SeriesFigures& series) { return 2 / core::sqrt(series.sites); }

/// Whether the variance of point i exceeds what either neighbour's gain allows by over `margin`,
/// relative, and by more than chance. A flickering lamp or a cosmic ray does that.
bool is_spike(const SeriesFigures& series, std::size_t i, double margin) {
  const Points points = series.points;
  // Before the second point lies only saturation, unless the variance still rises after it.
  if (i == 0 && (points.size() < 3 || points[2].bright.variance <= points[1].bright.variance)) {
    return false;
  }
  double gain = 0;
  for (const std::size_t other : {i - 1, i + 1}) {
    if (other >= points.size() || !(points[other].signal() > 0)) continue;
    gain = std::max(gain, points[other].shot_variance() / points[other].signal());
  }
  const double expected = points[i].dark.variance + gain * std::max(points[i].signal(), 0.);
  const double most_quantisation = series.code_step * series.code_step / 4;
  return points[i].bright.variance >
         expected * (1 + margin + 5 * variance_scatter(series)) + most_quantisation;
}

/// The point of the greatest variance that is no spike.
std::size_t variance_peak(const SeriesFigures& series) {
  std::size_t peak = 0;
  double greatest = -1;
  for (std::size_t i = 0; i < series.points.size(); ++i) {
    if (series.points[i].bright.variance > greatest && !is_spike(series, i, 0.05)) {
      greatest = series.points[i].bright.variance;
      peak = i;
    }
  }
  return peak;
}

/// Whether a point after the peak has clearly less variance than its photons would give.
bool falls_after(const SeriesFigures& series, std::size_t peak) {
  const CurvePoint& top = series.points[peak];
  return std::any_of(series.points.begin() + peak + 1, series.points.end(),
                     [&](const CurvePoint& point) {
                       const double expected =
                           point.dark.variance + top.shot_variance() * point.photons / top.photons;
                       return point.bright.variance <
                              expected * (0.98 - std::min(3 * variance_scatter(series), 0.5));
                     });
}

struct Response {
  double gain;          ///< DN for each electron.
  double responsivity;  ///< DN for each photon.
};

/// From the first `count` points.
Response fit_response(const SeriesFigures& series, std::size_t count, Findings& found) {
  std::vector<Sample> variances, signals;
  for (std::size_t i = 0; i < count; ++i) {
    const CurvePoint& point = series.points[i];
    if (is_spike(series, i, 0.5)) {
      found.warn("the pair of ", point.photons,
                 " photons has far more variance than its neighbours, and is left out of the gain");
      continue;
    }
    variances.push_back({point.signal(), point.shot_variance()});
    signals.push_back({point.photons, point.signal()});
  }
  return {slope_through_origin(variances), slope_through_origin(signals)};
}

void add_linearity(Points points, double saturated_signal, Findings& found) {
  const CurvePoint* const first = points.data();
  points = up_to(points, 0.95 * saturated_signal);
  while (!points.empty() && points.front().signal() < 0.05 * saturated_signal)
    points = points.subspan(1);
  std::vector<Sample> samples;
  for (const CurvePoint& point : points) {
    samples.push_back({point.photons, point.signal(), 1 / (point.signal() * point.signal())});
  }
  // A line goes through any two points.
  if (samples.size() < 3 || samples.front().x == samples.back().x) {
    return found.warn(
        "the linearity is NaN, as its fit needs 3 points from 5 % to 95 % of saturation");
  }
  const Line line = fit_line(samples);
  std::vector<double> deviations;
  for (const Sample& sample : samples) {
    const double fit = line.intercept + line.slope * sample.x;
    deviations.push_back(100 * (sample.y - fit) / fit);
  }
  std::ranges::copy(deviations, found.deviations.begin() + (points.data() - first));
  double total = 0;
  for (const double deviation : deviations) total += core::abs(deviation);
  found.results.linearity_error = total / static_cast<double>(deviations.size());
  found.results.linearity_min = *std::min_element(deviations.begin(), deviations.end());
  found.results.linearity_max = *std::max_element(deviations.begin(), deviations.end());
}

void add_saturation(Points points, std::size_t peak, const Response& response, Findings& found) {
  const double step = points[peak + 1].photons / points[peak].photons - 1;
  if (step > 0.3) {
    return found.warn(
        "saturation_capacity and dynamic_range are NaN, as saturation lies somewhere in a step of ",
        in_percent(step), " after ", points[peak].photons, " photons; add exposures there");
  }
  found.results.saturation_capacity = points[peak].photons * response.responsivity / response.gain;
  found.results.saturation_photons = points[peak].photons;
  found.results.snr_max = core::sqrt(found.results.saturation_capacity);
}

/// Fills in the dark current, and returns the variance in the dark at a time of 0.
double fit_darks(const SeriesFigures& series, const CurveFit& curve, Findings& found) {
  std::set<double> bright_times;
  for (const CurvePoint& point : series.points) bright_times.insert(point.time);
  const PairFigures& first = series.darks.front().pair;
  std::vector<Sample> means, variances, weighted;
  for (const auto& [time, pair] : series.darks) {
    if (pair.mean - first.mean > 0.7 * curve.saturated_signal) break;
    const double variance = std::max(pair.variance, series.code_step * series.code_step / 12);
    means.push_back({time, pair.mean});
    variances.push_back({time, pair.variance});
    weighted.push_back({time, pair.variance, 1 / (variance * variance)});
  }
  if (means.size() < 3) {
    found.notes.emplace_back(
        "dark_current is NaN, as it needs dark pairs of three exposure times that do not fill the "
        "wells");
    return first.variance;
  }
  const double tolerance = (0.05 + 3 * variance_scatter(series)) * first.variance;
  const auto miss = [&](const Line& line) {
    return line.intercept + line.slope * variances.front().x - first.variance;
  };
  // Hot sites that saturate bend both curves down, which lifts a line above the shortest pair.
  while (means.size() >= 6 && miss(fit_line(weighted)) > tolerance) {
    for (auto* samples : {&means, &variances, &weighted}) samples->resize(samples->size() / 2);
  }
  found.results.dark_current = fit_line(means).slope / curve.gain;
  if (found.results.dark_current < 0) {
    found.notes.emplace_back(
        "dark_current is negative: it is too small to measure in these times, or the camera "
        "subtracts it");
  }
  // Long times swamp the standard's unweighted line: those of dark pairs of their own, and any
  // whose shot noise makes it miss the shortest pair.
  const Line line = fit_line(variances);
  const bool swamped =
      series.darks.size() > bright_times.size() || core::abs(miss(line)) > tolerance;
  const Line best = swamped ? fit_line(weighted) : line;
  found.results.dark_current_from_variance = best.slope / (curve.gain * curve.gain);
  return best.intercept;
}

void add_dark_figures(const SeriesFigures& series, const CurveFit& curve, Findings& found) {
  const double code_variance = series.code_step * series.code_step;
  // Below this, quantisation hides the noise.
  const double least = 0.24 * code_variance;
  double variance = fit_darks(series, curve, found);
  if (variance < least) {
    if (series.darks.front().pair.variance > 2 * least) {
      return found.warn(
          "dark_noise and dynamic_range are NaN, as the dark current's shot noise hides the rest; "
          "add dark pairs of shorter times");
    }
    found.warn(
        "dark_noise is only an upper limit and dynamic_range a lower one, as quantisation hides "
        "the noise; raise the camera's gain");
    variance = least;
  }
  EmvaResults<OneRow>& r = found.results;
  r.dark_noise = core::sqrt(variance - code_variance / 12) / curve.gain;
  r.sensitivity_threshold = core::sqrt(variance) / curve.gain + 0.5;
  r.sensitivity_photons = 100 * r.sensitivity_threshold / r.quantum_efficiency;
  const double range = r.saturation_capacity / r.sensitivity_threshold;
  if (range > 0 && core::is_finite(range)) r.dynamic_range = 20 * core::log(range) / core::log(10.);
}

}  // namespace

CurveFit fit_curve(const SeriesFigures& series, Findings& found) {
  const Points points = series.points;
  const std::size_t peak = variance_peak(series);
  const Points linear = up_to(points.first(peak + 1), 0.7 * points[peak].signal());
  if (linear.empty() || !(points[peak].signal() > 0)) {
    found.warn(
        "all results are NaN, as the fit of the gain needs a point below 70 % of saturation, and a "
        "variance that rises with the light");
    return {};
  }

  // Clipping moves the dark's mean and variance, which every point has subtracted. Normal noise of
  // which up to 75 % is clipped loses under 2.5 times the odds of a 0, times the variance left.
  double zeros = 0;
  for (const DarkPoint& dark : series.darks) zeros = std::max(zeros, dark.pair.zeros);
  const bool clipped = zeros > most_zeros;
  const std::string clipping =
      "up to " + in_percent(zeros) + " of a dark pair is clipped at code 0; raise the black level";
  if (clipped && (zeros > 0.75 || 2.5 * zeros / (1 - zeros) * series.darks.front().pair.variance >
                                      0.01 * linear.back().bright.variance)) {
    found.warn("all results are NaN, as ", clipping);
    return {};
  }

  const Response response = fit_response(series, linear.size(), found);
  if (!(response.gain > 0 && response.responsivity > 0)) {
    found.warn("all results are NaN, as the signal or its variance does not rise with the light");
    return {};
  }
  CurveFit curve{response.gain};
  found.results.system_gain = response.gain;
  found.results.quantum_efficiency = 100 * response.responsivity / response.gain;
  if (falls_after(series, peak)) {
    curve.saturated_signal = points[peak].signal();
    add_saturation(points, peak, response, found);
    if (!clipped) add_linearity(points.first(peak + 1), curve.saturated_signal, found);
  } else {
    found.warn(
        "saturation_capacity, dynamic_range and the linearity are NaN, as the series does not go "
        "beyond saturation; add brighter exposures");
  }
  if (clipped) {
    found.warn("dark_noise, dark_current, dynamic_range and the linearity are NaN, as ", clipping);
  } else {
    add_dark_figures(series, curve, found);
  }
  if (!core::is_finite(found.results.snr_max)) {
    found.notes.emplace_back("snr_max and saturation_photons are NaN with saturation_capacity");
  }
  if (!core::is_finite(found.results.sensitivity_threshold)) {
    found.notes.emplace_back("sensitivity_threshold and its photons are NaN with dark_noise");
  }
  return curve;
}

}  // namespace dekko::sensor
