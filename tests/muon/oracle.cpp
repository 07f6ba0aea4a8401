#include "muon/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <set>

#include "muon/vector3.hpp"

namespace dekko::test {
namespace {

using muon::Technology;
using muon::Vector3;
using Parameters = std::array<double, 5>;
using Matrix = std::array<Parameters, 5>;
/// Sides by row.
using Chosen = std::map<int, int>;

struct Residual {
  double value, variance;
};
using Residuals = std::vector<Residual>;

double level(double x) { return std::floor(1024 * x + 0.5); }
double pull_squared(const Residual& r) { return r.value * r.value / r.variance; }

/// By Gauss-Jordan, over the parameters in `fitted`.
std::optional<Matrix> invert(Matrix h, int fitted) {
  const Matrix original = h;
  Matrix inverse{};
  for (int i = 0; i < 5; ++i) inverse[i][i] = fitted >> i & 1;
  for (int i = 0; i < 5; ++i) {
    if ((fitted >> i & 1) == 0) continue;
    const double pivot = h[i][i];
    if (!(pivot > 1e-12 * original[i][i])) return std::nullopt;
    for (int k = 0; k < 5; ++k) h[i][k] /= pivot, inverse[i][k] /= pivot;
    for (int j = 0; j < 5; ++j) {
      const double factor = j == i ? 0 : h[j][i];
      for (int k = 0; k < 5; ++k) {
        h[j][k] -= factor * h[i][k];
        inverse[j][k] -= factor * inverse[i][k];
      }
    }
  }
  return inverse;
}

struct Step {
  Parameters moved;
  Matrix covariance;
  double decrease;
};

std::optional<Step> gauss_newton(const std::function<Residuals(const Parameters&)>& rows_at,
                                 const Parameters& p, int fitted, double t0_prior = 0) {
  const Residuals rows = rows_at(p);
  std::vector<Parameters> by(rows.size());
  for (int i = 0; i < 5; ++i) {
    if ((fitted >> i & 1) == 0) continue;
    const double h = i % 2 == 1 ? 1e-5 : 1e-3;
    Parameters up = p, down = p;
    up[i] += h;
    down[i] -= h;
    const Residuals above = rows_at(up), below = rows_at(down);
    for (std::size_t r = 0; r < rows.size(); ++r) {
      by[r][i] = (above[r].value - below[r].value) / (2 * h);
    }
  }
  Matrix hessian{};
  Parameters gradient{};
  hessian[4][4] = t0_prior;
  for (std::size_t r = 0; r < rows.size(); ++r) {
    for (int i = 0; i < 5; ++i) {
      gradient[i] -= by[r][i] * rows[r].value / rows[r].variance;
      for (int j = 0; j < 5; ++j) hessian[i][j] += by[r][i] * by[r][j] / rows[r].variance;
    }
  }
  const std::optional<Matrix> inverse = invert(hessian, fitted);
  if (!inverse) return std::nullopt;
  Step step{p, *inverse, 0};
  for (int i = 0; i < 5; ++i) {
    for (int j = 0; j < 5; ++j) {
      step.moved[i] += (*inverse)[i][j] * gradient[j];
      step.decrease += gradient[i] * (*inverse)[i][j] * gradient[j];
    }
  }
  return step;
}

class PlainFinder {
 public:
  PlainFinder(const std::vector<muon::SpacePoint>& bucket, const muon::SegmentOptions& options)
      : o_(options), c2_(options.pull_cut * options.pull_cut) {
    std::map<Layer, double> first_z;
    for (const muon::SpacePoint& point : bucket) {
      hits_.push_back(classify(point));
      if (hits_.back().precision) first_z.emplace(hits_.back().layer, point.position.z);
    }
    for (Hit& hit : hits_) {
      for (const auto& [layer, z] : first_z) {
        hit.rank += hit.precision && std::pair(z, layer) < std::pair(first_z[hit.layer], hit.layer);
      }
    }
    need_ = std::max<int>(o_.min_layers, std::ceil(o_.min_layer_fraction * first_z.size() - 1e-9));
    const double width = o_.t0_range[1] - o_.t0_range[0];
    if (o_.fit_t0) hypotheses_ = std::ceil(width / o_.t0_step - 1e-9);
    if (o_.fit_t0) cell_ = width / hypotheses_;
  }

  OracleResult run() {
    OracleResult result;
    while (const std::optional<Winner> winner = best_candidate()) {
      const std::optional<OracleSegment> segment =
          select_and_fit(second_coordinate(winner->line), true);
      if (!segment) {
        ++result.failed_fits;
        for (const auto& [row, side] : winner->retire) hits_[row].anchor = false;
        continue;
      }
      set_free(*segment, false);
      claim(*segment);
      result.segments.push_back(*segment);
    }
    for (std::size_t pass = 1; pass < result.segments.size(); ++pass) exchange_x(result.segments);
    std::ranges::sort(result.segments, {}, [&](const OracleSegment& segment) {
      return *std::ranges::find_if(segment.rows, [&](int row) { return hits_[row].precision; });
    });
    return result;
  }

 private:
  using Layer = std::pair<Technology, int>;

  struct Hit : muon::SpacePoint {
    Layer layer{};
    std::vector<std::pair<Vector3, double>> projections{};  ///< A strip's g and variance.
    bool straw = false, bending = false, precision = false, measures_x = false, timed = false;
    bool free = false, anchor = false, claimed = false;
    int rank = 0;
  };

  struct Winner {
    Parameters line;
    Chosen retire;
  };

  double radius_at(double time) const {
    const double low = o_.rt_range[0], high = o_.rt_range[1];
    const double u = 2 * (time - low) / (high - low) - 1, edge = std::clamp(u, -1., 1.);
    double radius = 0;
    for (int m = 0; m < std::ssize(o_.rt_coefficients); ++m) {
      const double value = std::cos(m * std::acos(edge));  // The slope at an end is +- m^2.
      radius += o_.rt_coefficients[m] * (value + value * edge * m * m * (u - edge));
    }
    return radius;
  }

  Hit classify(const muon::SpacePoint& point) const {
    Hit hit{point};
    const muon::MuonId& id = point.id;
    hit.straw = id.is_straw();
    if (!id.measures_eta && (hit.straw || !id.measures_phi)) return hit;
    const Vector3 e = hit.direction = normalised(point.direction);
    const Vector3 n = hit.to_next = normalised(point.to_next);
    const double overlap = dot(e, n), scale = 1 / (1 - overlap * overlap);
    if (id.measures_eta && id.measures_phi) {
      hit.projections = {{scale * (n - overlap * e), point.variances.eta},
                         {scale * (e - overlap * n), point.variances.phi}};
    } else {
      hit.projections = {{n, id.measures_eta ? point.variances.eta : point.variances.phi}};
    }
    hit.layer = {id.technology, id.layer};
    hit.bending = id.measures_eta && (hit.straw || std::abs(e.y) <= 0.005);
    hit.anchor = hit.precision =
        hit.bending && id.technology != Technology::rpc && id.technology != Technology::tgc;
    hit.measures_x = (id.measures_phi || !hit.bending) &&
                     std::abs(hit.straw ? e.x : hit.projections.back().first.x) > 0.005;
    hit.free = hit.bending || hit.measures_x;
    hit.timed = o_.fit_t0 && id.has_time && !hit.straw;
    hit.drift_radius = std::abs(point.drift_radius);
    if (hit.straw) hit.variances.eta += o_.extra_sigma * o_.extra_sigma;
    if (hit.straw && o_.fit_t0 && !id.has_time) {
      Pair<double> range = o_.rt_range;
      for (int i = 0; i < 41; ++i) {
        hit.time = (range[0] + range[1]) / 2;
        range[radius_at(hit.time) < hit.drift_radius ? 0 : 1] = hit.time;
      }
    }
    return hit;
  }

  double radius_of(const Hit& hit, double t0) const {
    return !hit.straw ? 0 : o_.fit_t0 ? radius_at(hit.time - t0) : hit.drift_radius;
  }

  /// A side of 0 is replaced by the line's.
  Residuals rows_of(const Hit& hit, const Parameters& p, int& side) const {
    const Vector3 d{p[3], p[1], 1}, h = hit.position - Vector3{p[2], p[0], 0}, e = hit.direction;
    Residuals rows;
    if (hit.straw) {
      const Vector3 n = cross(d, e);
      const double distance = dot(h, n) / std::sqrt(dot(n, n));
      if (side == 0) side = distance >= 0 ? 1 : -1;
      rows.push_back({side * distance - radius_of(hit, p[4]), hit.variances.eta});
      const double z = (dot(h, d) - dot(h, e) * dot(d, e)) / dot(n, n);
      if (hit.id.measures_phi) rows.push_back({z * dot(d, e) - dot(h, e), hit.variances.phi});
      return rows;
    }
    const Vector3 k = cross(e, hit.to_next), miss = dot(h, k) / dot(d, k) * d - h;
    for (const auto& [g, variance] : hit.projections) rows.push_back({dot(miss, g), variance});
    if (hit.timed) rows.push_back({hit.time - p[4], hit.variances.time});
    return rows;
  }

  /// Takes the sides and gains of the passing hits. Returns the selection and its score.
  std::pair<Chosen, double> select(const Chosen& passing, const std::map<int, double>& gain) const {
    Chosen chosen;
    double sum = 0;
    for (const auto& [row, side] : passing) {
      bool beaten = false;
      for (const auto& [other, other_gain] : gain) {
        beaten |= !hits_[row].straw && hits_[other].layer == hits_[row].layer &&
                  hits_[other].id.measures_eta == hits_[row].id.measures_eta &&
                  std::pair(other_gain, -other) > std::pair(gain.at(row), -row);
      }
      if (beaten) continue;
      chosen[row] = side;
      sum += gain.at(row);
    }
    return {chosen, level(sum)};
  }

  /// The plane has shown each bending hit at its given point, so `from_plane` holds the line there.
  std::pair<Chosen, double> select_on(const Parameters& p, bool only_x,
                                      bool from_plane = false) const {
    Chosen passing;
    std::map<int, double> gains;
    for (int row = 0; row < std::ssize(hits_); ++row) {
      if (!hits_[row].free || (only_x && !hits_[row].measures_x)) continue;
      int side = 0;
      double gain = 0;
      Parameters seen = p;
      if (from_plane && hits_[row].bending) {
        const Vector3 at = hits_[row].position, e = hits_[row].direction;
        seen[0] += (p[2] + p[3] * at.z - at.x) * (e.y - p[1] * e.z) / e.x;
      }
      for (const Residual& r : rows_of(hits_[row], seen, side)) gain += c2_ - pull_squared(r);
      if (gain > 0) passing[row] = side, gains[row] = gain;
    }
    return select(passing, gains);
  }

  int count_layers(const Chosen& chosen) const {
    std::set<Layer> layers;
    for (const auto& [row, side] : chosen) {
      if (hits_[row].precision) layers.insert(hits_[row].layer);
    }
    return static_cast<int>(layers.size());
  }

  double plane_residual(int row, const Parameters& p, int side) const {
    const Hit& hit = hits_[row];
    const double above = hit.position.y - p[0] - p[1] * hit.position.z;
    if (!hit.straw) return above;
    return side * above / std::sqrt(1 + p[1] * p[1]) - (radii_[row] - speeds_[row] * (p[4] - t0_));
  }

  std::pair<Chosen, double> select_in_plane(const Parameters& p, double slack) const {
    Chosen passing;
    std::map<int, double> gains;
    for (int row = 0; row < std::ssize(hits_); ++row) {
      const Hit& hit = hits_[row];
      if (!hit.free || !hit.bending) continue;
      const int side = hit.position.y - p[0] - p[1] * hit.position.z >= 0 ? 1 : -1;
      const Residual eta{plane_residual(row, p, side), hit.variances.eta};
      const Residual time{hit.time - p[4], hit.variances.time};
      const auto within = [&](const Residual& r, double more) {
        return std::abs(r.value) < o_.pull_cut * std::sqrt(r.variance) + more;
      };
      if (!within(eta, std::abs(speeds_[row]) * slack)) continue;
      if (hit.timed && !within(time, slack)) continue;
      passing[row] = side;
      gains[row] = c2_ - pull_squared(eta) + (hit.timed ? c2_ - pull_squared(time) : 0);
    }
    return select(passing, gains);
  }

  std::optional<Parameters> moved_tangent(int i, int j, int side_i, int side_j) const {
    const Vector3 from = hits_[i].position, d = hits_[j].position - from;
    const double step = side_j * radii_[j] - side_i * radii_[i];
    const double w = std::sqrt(d.y * d.y + d.z * d.z - step * step), run = w * d.z + step * d.y;
    const double b = (w * d.y - step * d.z) / run;
    if (!(w > 0 && run > 0 && std::abs(b) <= o_.max_slope)) return std::nullopt;
    const Parameters p{from.y - b * from.z - side_i * radii_[i] * std::hypot(1, b), b, 0, 0, t0_};
    const Chosen chosen = select_in_plane(p, cell_).first;
    if (count_layers(chosen) < need_) return std::nullopt;
    const auto rows_at = [&](const Parameters& at) {
      Residuals rows;
      for (const auto& [row, side] : chosen) {
        const Hit& hit = hits_[row];
        rows.push_back({plane_residual(row, at, side), hit.variances.eta});
        if (hit.timed) rows.push_back({hit.time - at[4], hit.variances.time});
      }
      return rows;
    };
    const auto move =
        gauss_newton(rows_at, p, o_.fit_t0 ? 19 : 3, o_.fit_t0 ? 1 / (cell_ * cell_) : 0);
    return move ? std::optional(move->moved) : std::nullopt;
  }

  std::optional<Winner> best_candidate() {
    std::optional<Winner> winner;
    double best = 0;
    const int n = static_cast<int>(hits_.size());
    for (int hypothesis = 0; hypothesis < hypotheses_; ++hypothesis) {
      t0_ = o_.fit_t0 ? o_.t0_range[0] + (hypothesis + 0.5) * cell_ : 0;
      radii_.clear();
      speeds_.clear();
      for (const Hit& hit : hits_) {
        radii_.push_back(radius_of(hit, t0_));
        speeds_.push_back((radius_of(hit, t0_ - 1e-3) - radius_of(hit, t0_ + 1e-3)) / 2e-3);
      }
      for (int variant = 0; variant < 4 * n * n; ++variant) {
        const int i = variant / 4 / n, j = variant / 4 % n;
        const int side_i = 1 - (variant & 2), side_j = 1 - 2 * (variant & 1);
        if (!hits_[i].anchor || !hits_[j].anchor || hits_[j].rank - hits_[i].rank < need_ - 1)
          continue;
        if ((side_i < 0 && !hits_[i].straw) || (side_j < 0 && !hits_[j].straw)) continue;
        const std::optional<Parameters> line = moved_tangent(i, j, side_i, side_j);
        if (!line) continue;
        auto [chosen, score] = select_in_plane(*line, 0);
        if (count_layers(chosen) < need_ || (winner && score <= best)) continue;
        chosen[i] = chosen[j] = 0;
        winner = Winner{*line, chosen};
        best = score;
      }
    }
    return winner;
  }

  Parameters second_coordinate(const Parameters& line) const {
    struct Voter {
      double x, z, weight, gain;
    };
    std::map<int, Voter> voters;
    std::vector<std::pair<double, double>> points;
    for (int row = 0; row < std::ssize(hits_); ++row) {
      const Hit& hit = hits_[row];
      if (!hit.free || !hit.measures_x) continue;
      int side = 0;
      const Residuals rows = rows_of(hit, line, side);
      const std::size_t last = hit.projections.size() - 1;
      const double by_x0 =
          rows_of(hit, {line[0], line[1], 1, 0, line[4]}, side)[last].value - rows[last].value;
      const double eta_chi2 = hit.bending ? pull_squared(rows[0]) : 0;
      const double gain =
          c2_ * rows.size() - eta_chi2 - (hit.timed ? pull_squared(rows.back()) : 0);
      if (gain <= 0 || std::abs(by_x0) <= 0.005) continue;
      const double x = -rows[last].value / by_x0;
      voters[row] = {x, hit.position.z, by_x0 * by_x0 / rows[last].variance, gain};
      if (eta_chi2 < c2_) points.emplace_back(x, hit.position.z);
    }
    Parameters winner = line;
    double best = -1;
    const auto consider = [&](double x0, double a) {
      const Parameters p{line[0], line[1], x0, a, line[4]};
      Chosen passing;
      std::map<int, double> gains;
      for (const auto& [row, voter] : voters) {
        const double gain = voter.gain - voter.weight * std::pow(x0 + a * voter.z - voter.x, 2);
        if (gain > 0) passing[row] = 0, gains[row] = hits_[row].claimed ? gain / 4 : gain;
      }
      const double score = select(passing, gains).second;
      if (score > best) winner = p, best = score;
    };
    for (const auto& [x, z] : points) consider(x, 0);
    for (auto one = points.begin(); one != points.end(); ++one) {
      for (auto other = one + 1; other != points.end(); ++other) {
        const double lever = other->second - one->second, a = (other->first - one->first) / lever;
        if (std::abs(lever) < o_.min_lever_x || std::abs(a) > o_.max_slope_x) continue;
        consider(one->first - a * one->second, a);
      }
    }
    return winner;
  }

  int parameters_of(const Chosen& chosen) const {
    int fitted = 3;
    std::set<double> heights;
    for (const auto& [row, side] : chosen) {
      if (hits_[row].measures_x) heights.insert(hits_[row].position.z);
      if (o_.fit_t0 && (hits_[row].straw || hits_[row].timed)) fitted |= 16;
    }
    if (heights.empty()) return fitted;
    return fitted | (*heights.rbegin() - *heights.begin() >= o_.min_lever_x ? 12 : 4);
  }

  std::optional<OracleSegment> fit(Chosen chosen, Parameters p) const {
    const auto rows_at = [&](const Parameters& at) {
      Residuals all;
      for (auto [row, side] : chosen) {
        for (const Residual& r : rows_of(hits_[row], at, side)) all.push_back(r);
      }
      return all;
    };
    while (count_layers(chosen) >= need_) {
      const int fitted = parameters_of(chosen);
      for (int i = 0; i < 5; ++i) p[i] *= fitted >> i & 1;
      const int ndf = static_cast<int>(rows_at(p).size()) - __builtin_popcount(fitted);
      if (ndf < 1) return std::nullopt;
      for (int steps = 0;; ++steps) {
        const std::optional<Step> step = gauss_newton(rows_at, p, fitted);
        if (!step || steps == o_.max_iterations) return std::nullopt;
        p = step->moved;
        if (step->decrease < 1e-6) break;
      }
      const std::optional<Step> last = gauss_newton(rows_at, p, fitted);
      if (!last) return std::nullopt;
      OracleSegment segment{p, last->covariance, 0, ndf, count_layers(chosen), fitted, {}, {}};
      int worst = -1;
      double worst_ratio = 0;
      for (auto [row, side] : chosen) {
        const Residuals rows = rows_of(hits_[row], p, side);
        double chi2 = 0;
        for (const Residual& r : rows) chi2 += pull_squared(r);
        const double ratio = chi2 / rows.size();
        if (worst < 0 || level(ratio) > level(worst_ratio)) worst = row, worst_ratio = ratio;
        segment.chi2 += chi2;
        segment.rows.push_back(row);
        segment.sides.push_back(side);
      }
      if (worst_ratio < c2_ && segment.chi2 <= o_.max_chi2_ndf * ndf) {
        const bool timely = fitted < 16 || (p[4] >= o_.t0_range[0] && p[4] <= o_.t0_range[1]);
        return timely && std::abs(p[1]) <= o_.max_slope ? std::optional(segment) : std::nullopt;
      }
      chosen.erase(worst);
    }
    return std::nullopt;
  }

  std::optional<OracleSegment> select_and_fit(const Parameters& start, bool from_plane) const {
    const Chosen first = select_on(start, false, from_plane).first;
    std::optional<OracleSegment> segment = fit(first, start);
    if (!segment) return segment;
    const Chosen second = select_on(segment->parameters, false).first;
    return second == first ? segment : fit(second, segment->parameters).value_or(*segment);
  }

  void set_free(const OracleSegment& segment, bool free) {
    for (const int row : segment.rows) {
      if (hits_[row].precision) hits_[row].free = hits_[row].anchor = free;
    }
  }

  bool is_x_strip(int row) const { return hits_[row].measures_x && !hits_[row].straw; }

  void claim(const OracleSegment& segment) {
    for (const int row : segment.rows) {
      if (!is_x_strip(row)) continue;
      const Hit own = hits_[row];
      const auto [g, variance] = own.projections.back();
      for (Hit& other : hits_) {
        other.claimed |= other.layer == own.layer && other.id.measures_eta == own.id.measures_eta &&
                         pull_squared({dot(other.position - own.position, g), variance}) < 1;
      }
    }
  }

  static Parameters with_x_of(const Parameters& donor, const Parameters& own) {
    return {own[0], own[1], donor[2], donor[3], own[4]};
  }

  /// What a segment's x hits would gain if it took the donor's x.
  double gain_of_taking(const OracleSegment& donor, const OracleSegment& own) {
    set_free(own, true);
    const double gain = select_on(with_x_of(donor.parameters, own.parameters), true).second -
                        select_on(own.parameters, true).second;
    set_free(own, false);
    return gain;
  }

  void refit(OracleSegment& segment, const Parameters& donor) {
    set_free(segment, true);
    segment = select_and_fit(with_x_of(donor, segment.parameters), false).value_or(segment);
    set_free(segment, false);
  }

  void exchange_x(std::vector<OracleSegment>& segments) {
    const auto shares_x = [&](const OracleSegment& segment) {
      return std::ranges::any_of(segment.rows, [&](int row) { return is_x_strip(row); });
    };
    for (auto one = segments.begin(); one != segments.end(); ++one) {
      for (auto other = one + 1; other != segments.end(); ++other) {
        if (!shares_x(*one) || !shares_x(*other)) continue;
        if (gain_of_taking(*one, *other) + gain_of_taking(*other, *one) <= level(c2_ / 2)) continue;
        const Parameters first = one->parameters;
        refit(*one, other->parameters);
        refit(*other, first);
      }
    }
  }

  const muon::SegmentOptions& o_;
  double c2_;
  std::vector<Hit> hits_;
  int need_ = 0;
  int hypotheses_ = 1;
  double cell_ = 0;

  // Of the present hypothesis.
  double t0_ = 0;
  std::vector<double> radii_, speeds_;
};

}  // namespace

OracleResult find_plainly(const std::vector<muon::SpacePoint>& bucket,
                          const muon::SegmentOptions& options) {
  return PlainFinder(bucket, options).run();
}

}  // namespace dekko::test
