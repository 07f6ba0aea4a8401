#include "dekko/muon/covariance.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>

#include "core/text.hpp"

namespace dekko::muon {

Covariance slope_covariance(const HostTable<Segments>& segments, std::int64_t row) {
  if (row < 0 || row >= segments.rows()) {
    throw std::out_of_range(core::concat("segment ", row, " of ", segments.rows()));
  }
  Covariance matrix{};
  segments.each_column(
      [&](const ColumnInfo& info, const auto& column) {
        if (!info.name.starts_with("cov_")) return;
        const int i = info.name[4] - '0', j = info.name[5] - '0';
        matrix.at(i).at(j) = matrix.at(j).at(i) = column[row];
      },
      segments);
  return matrix;
}

Covariance angle_covariance(const HostTable<Segments>& segments, std::int64_t row) {
  Covariance matrix = slope_covariance(segments, row);
  const double a = segments.tan_alpha[row], b = segments.tan_beta[row];
  const double square = a * a + b * b, theta_scale = std::sqrt(square) * (1 + square);
  // The Jacobian mixes only entries 1 and 3, so a singular one spoils no others.
  const auto to_angles = [&](double& by_b, double& by_a) {
    const double theta = (b * by_b + a * by_a) / theta_scale, phi = (a * by_b - b * by_a) / square;
    by_b = square > 0 ? theta : std::numeric_limits<double>::quiet_NaN();
    by_a = square > 0 ? phi : std::numeric_limits<double>::quiet_NaN();
  };
  for (auto& line : matrix) to_angles(line[1], line[3]);
  for (int j = 0; j < 5; ++j) to_angles(matrix[1][j], matrix[3][j]);
  matrix[3][1] = matrix[1][3];
  return matrix;
}

}  // namespace dekko::muon
