#include "sensor/high_pass.hpp"

#include <numeric>

namespace dekko::sensor {
namespace {

constexpr int filter_span = 2 * HighPass::border + 1;

/// With its square as the whole weight, a filtered sum of 32 bits is an integer below 2^53.
constexpr double filter_weight = 7 * 11 * 4;

std::vector<double> convolved(const std::vector<double>& a, const std::vector<double>& b) {
  std::vector<double> result(a.size() + b.size() - 1);
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) result[i + j] += a[i] * b[j];
  }
  return result;
}

/// Of the smoothing along one axis.
const std::vector<double>& filter_taps() {
  static const std::vector<double> taps =
      convolved(convolved(std::vector<double>(7, 1), std::vector<double>(11, 1)), {1, 2, 1});
  return taps;
}

double sum_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.);
}

double sum_of_squares(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.);
}

/// The variance that white noise of variance 1 gives the mean of n filtered sites in a line. That
/// mean weighs the noise by a box along the line, less the box's smoothing in both directions.
double white_variance(std::size_t n) {
  const auto length = static_cast<double>(n);
  const std::vector<double>& taps = filter_taps();
  const std::vector<double> along = convolved(std::vector<double>(n, 1), taps);
  constexpr double whole_weight = filter_weight * filter_weight;
  const double overlap =
      taps[HighPass::border] * sum_of({along.data() + HighPass::border, n}) / whole_weight;
  const double smoothed =
      sum_of_squares(taps) * sum_of_squares(along) / (whole_weight * whole_weight);
  return (length - 2 * overlap + smoothed) / (length * length);
}

}  // namespace

void HighPass::add_row(std::span<const std::uint32_t> row) {
  if (row.size() < least_side) return;
  const std::vector<double>& taps = filter_taps();
  const std::size_t columns = row.size() - 2 * border;
  plain_.resize(filter_span);
  smoothed_.resize(filter_span);
  const std::vector<double> values(row.begin(), row.end());
  plain_[rows_ % filter_span].assign(values.begin() + border, values.end() - border);
  std::vector<double>& along = smoothed_[rows_ % filter_span];
  along.assign(columns, 0);
  for (int tap = 0; tap < filter_span; ++tap) {
    const double weight = taps[tap];
    for (std::size_t c = 0; c < columns; ++c) along[c] += weight * values[c + tap];
  }
  if (++rows_ < filter_span) return;

  // The oldest row is now in the place that the next will take.
  std::vector<double> filtered = plain_[(rows_ + border) % filter_span];
  plain_sum_ += sum_of(filtered);
  for (double& value : filtered) value *= filter_weight * filter_weight;
  for (int tap = 0; tap < filter_span; ++tap) {
    const double weight = taps[tap];
    const std::vector<double>& other = smoothed_[(rows_ + tap) % filter_span];
    for (std::size_t c = 0; c < columns; ++c) filtered[c] -= weight * other[c];
  }
  squares_ += sum_of_squares(filtered);
  row_sums_.push_back(sum_of(filtered));
  column_sums_.resize(columns);
  for (std::size_t c = 0; c < columns; ++c) column_sums_[c] += filtered[c];
}

std::optional<ImageFigures> HighPass::figures(double frames) const {
  if (rows_ < least_side) return {};
  const auto m = static_cast<double>(row_sums_.size());
  const auto n = static_cast<double>(column_sums_.size());
  const double unit = frames * filter_weight * filter_weight;
  const double mean = sum_of(row_sums_) / (m * n);
  const auto variance = [&](double mean_square) {
    return (mean_square - mean * mean) / (unit * unit);
  };
  return ImageFigures{
      plain_sum_ / (m * n * frames),
      {variance(squares_ / (m * n)), variance(sum_of_squares(row_sums_) / (m * n * n)),
       variance(sum_of_squares(column_sums_) / (n * m * m))},
      {white_variance(1), white_variance(column_sums_.size()), white_variance(row_sums_.size())}};
}

}  // namespace dekko::sensor
