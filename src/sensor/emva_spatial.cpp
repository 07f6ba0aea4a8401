/// The non-uniformities of EMVA 1288.
#include <algorithm>

#include "sensor/emva_fits.hpp"
#include "sensor/high_pass.hpp"

namespace dekko::sensor {
namespace {

/// Less the temporal noise that averaging leaves.
Variances spatial_variances(const StackFigures& stack, const ImageFigures& image) {
  const double left = stack.temporal_variance / stack.frames;
  const Variances& white = image.of_white_noise;
  return {image.variances.whole - left * white.whole,
          image.variances.of_rows - left * white.of_rows,
          image.variances.of_columns - left * white.of_columns};
}

/// Sets a result to factor * sqrt(variance). One whose variance is negative joins `hidden`.
struct Roots {
  void set(double& result, std::string_view name, double variance, double factor) const {
    if (variance >= 0) {
      result = factor * core::sqrt(variance);
    } else {
      hidden.push_back(core::concat(name, suffix));
    }
  }

  std::string_view suffix;
  std::vector<std::string>& hidden;
};

double response_variance(const SeriesFigures& series, const ImageFigures& dark,
                         const ImageFigures& bright) {
  return spatial_variances(series.bright_stack, bright).whole -
         spatial_variances(series.dark_stack, dark).whole;
}

void set_prnu(const SeriesFigures& series, const ImageFigures& dark, const ImageFigures& bright,
              const Roots& roots, double& prnu) {
  roots.set(prnu, "prnu", response_variance(series, dark, bright), 100 / (bright.mean - dark.mean));
}

/// What the dark image's variance loses if no site can rise over `room` above its mean.
double variance_beyond(const StackFigures& dark, double room, double sites) {
  double lost = 0;
  for (std::size_t code = 0; code < dark.histogram.size(); ++code) {
    const double excess = static_cast<double>(code) - dark.plain.mean;
    if (excess > room) lost += dark.histogram[code] * (excess * excess - room * room);
  }
  return lost / sites;
}

/// The whole variance is the sum of three parts, and the means of rows and of columns each keep a
/// share of the sites' own part.
struct Parts {
  Parts(const StackFigures& stack, const ImageFigures& image) {
    const Variances found = spatial_variances(stack, image);
    const double in_rows = image.of_white_noise.of_rows / image.of_white_noise.whole;
    const double in_columns = image.of_white_noise.of_columns / image.of_white_noise.whole;
    whole = found.whole;
    pixel = (found.whole - found.of_rows - found.of_columns) / (1 - in_rows - in_columns);
    row = found.of_rows - in_rows * pixel;
    column = found.of_columns - in_columns * pixel;
  }

  double whole, row, column, pixel;
};

void set_dsnu(const StackFigures& stack, const ImageFigures& image, double gain, const Roots& roots,
              double& whole, double& row, double& column, double& pixel) {
  const Parts parts(stack, image);
  roots.set(whole, "dsnu", parts.whole, 1 / gain);
  roots.set(row, "dsnu_row", parts.row, 1 / gain);
  roots.set(column, "dsnu_column", parts.column, 1 / gain);
  roots.set(pixel, "dsnu_pixel", parts.pixel, 1 / gain);
}

void set_prnu_parts(const StackFigures& dark, const StackFigures& bright, const Roots& roots,
                    EmvaResults<OneRow>& results) {
  const Parts unlit(dark, *dark.filtered), lit(bright, *bright.filtered);
  const double factor = 100 / (bright.filtered->mean - dark.filtered->mean);
  roots.set(results.prnu_row, "prnu_row", lit.row - unlit.row, factor);
  roots.set(results.prnu_column, "prnu_column", lit.column - unlit.column, factor);
  roots.set(results.prnu_pixel, "prnu_pixel", lit.pixel - unlit.pixel, factor);
}

bool suits_prnu(const SeriesFigures& series, const CurveFit& curve, Findings& found) {
  const StackFigures& dark = series.dark_stack;
  const StackFigures& bright = series.bright_stack;
  const double signal = bright.plain.mean - dark.plain.mean;
  if (!(signal > 0)) {
    found.warn("prnu is NaN, as the bright spatial group is no brighter than the dark one");
    return false;
  }
  // Saturation takes shot noise away, which shows even where no pair is as bright.
  const double shot_variance = bright.temporal_variance - dark.temporal_variance;
  const bool brightest = signal > series.points.back().signal();
  if (signal > 0.9 * curve.saturated_signal ||
      (brightest && shot_variance < 0.8 * curve.gain * signal)) {
    found.warn(
        "prnu is NaN, as the bright spatial group is saturated or nearly so; expose it to half of "
        "saturation");
    return false;
  }
  // The dark image's variance is subtracted, so the bright one must hold all of it.
  const double lost = variance_beyond(dark, curve.saturated_signal - signal, series.sites);
  const double left = response_variance(series, dark.filtered.value_or(dark.plain),
                                        bright.filtered.value_or(bright.plain));
  if (lost > 0.1 * std::max(left, 0.)) {
    found.warn(
        "prnu is NaN, as hot sites saturate in the bright spatial group; take both groups at a "
        "shorter time");
    return false;
  }
  return true;
}

}  // namespace

bool is_mosaic(const SeriesFigures& series, Findings& found) {
  std::array<double, 4> signals{};
  for (std::size_t phase = 0; phase < signals.size(); ++phase) {
    signals[phase] = series.bright_stack.phase_means[phase] - series.dark_stack.phase_means[phase];
  }
  const auto [lowest, highest] = std::minmax_element(signals.begin(), signals.end());
  double mean = 0, squares = 0;
  for (const double signal : signals) mean += signal / 4;
  for (const double signal : signals) squares += (signal - mean) * (signal - mean) / 4;
  // Odd and even columns of a grey sensor differ by a few percent, and by chance the phases of a
  // wide spread may differ by more, but then they make little of its variance.
  const double contrast = (*highest - *lowest) / mean;
  if (!(contrast > 0.1 && squares > series.bright_stack.plain.variances.whole / 4)) return false;
  found.warn("all results are NaN, as the sites of each 2 x 2 cell differ in response by ",
             in_percent(contrast),
             ", like a colour mosaic; analyse each colour by itself, with emva-pattern 2,2");
  return true;
}

void add_non_uniformity(const SeriesFigures& series, const CurveFit& curve, Findings& found) {
  if (!core::is_finite(curve.gain)) return;
  const StackFigures& dark = series.dark_stack;
  const StackFigures& bright = series.bright_stack;
  EmvaResults<OneRow>& r = found.results;
  std::vector<std::string> hidden;
  const Roots filtered{"", hidden}, plain{"_unfiltered", hidden};
  if (!dark.filtered) {
    found.warn("only the unfiltered prnu and dsnu are given, as the high-pass filter needs ",
               HighPass::least_side, " x ", HighPass::least_side, " sites");
  }
  if (suits_prnu(series, curve, found)) {
    if (dark.filtered) {
      set_prnu(series, *dark.filtered, *bright.filtered, filtered, r.prnu);
      set_prnu_parts(dark, bright, filtered, r);
    }
    set_prnu(series, dark.plain, bright.plain, plain, r.prnu_unfiltered);
  }
  if (dark.zeros > most_zeros) {
    found.warn("dsnu and its parts are NaN, as ", in_percent(dark.zeros),
               " of the dark spatial group is clipped at code 0; raise the black level");
  } else {
    if (dark.filtered) {
      set_dsnu(dark, *dark.filtered, curve.gain, filtered, r.dsnu, r.dsnu_row, r.dsnu_column,
               r.dsnu_pixel);
    }
    set_dsnu(dark, dark.plain, curve.gain, plain, r.dsnu_unfiltered, r.dsnu_row_unfiltered,
             r.dsnu_column_unfiltered, r.dsnu_pixel_unfiltered);
  }
  if (hidden.empty()) return;
  found.notes.push_back(
      "too small to tell from the temporal noise that the spatial groups leave, and so NaN: " +
      core::join(hidden, ", "));
}

}  // namespace dekko::sensor
