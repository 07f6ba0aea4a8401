// Prediction against a search that tries every index and prunes nothing.
#include <gmock/gmock.h>

#include "bragg/geometry.hpp"
#include "dekko/bragg/simulate.hpp"
#include "dekko/core/error.hpp"
#include "dekko/core/random.hpp"
#include "support/tables.hpp"

namespace dekko::bragg {
namespace {

struct Ray {
  Miller hkl;
  double z;
  Vector3 s1;
};

Experiment random_experiment(int seed, bool sweep) {
  core::RandomStream random(9, seed);
  Experiment e =
      Simulation(
          {.frames = 1, .size = {200, 160}, .cell = {14, 19, 23}, .resolution = 2.2, .seed = seed})
          .experiment(0);
  const auto nudge = [&](double size) {
    Matrix3 m = Matrix3::Identity();
    for (int i = 0; i < 9; ++i) m.data()[i] += size * random.normal();
    return m;
  };
  e.crystal.cell = plain_matrix(nudge(0.15) * as_eigen(e.crystal.cell));
  e.beam.direction = plain_vector(nudge(0.05) * as_eigen(e.beam.direction));
  e.panel.mu = 0;
  e.first_frame = random.below(4);
  e.crystal.domain_size = random.uniform(30, 500);
  e.crystal.half_mosaicity = random.uniform(0, 2);
  e.crystal.sigma_m = random.uniform(0.02, 0.5);
  e.scan.reset();
  if (!sweep) return e;
  e.scan = {plain_vector(nudge(0.3).col(0)),
            plain_matrix(rotation_about(Vector3(1, 2, 3), random.uniform())), 1 + random.below(40),
            random.uniform(-400, 400), (seed % 2 == 0 ? 1 : -1) * (seed % 5 == 0 ? 20 : 0.5)};
  Matrix3 point = as_eigen(e.crystal.cell).inverse();
  for (int i = 0; i <= e.scan->frames && seed % 3 != 0; ++i) {
    point = nudge(0.001) * point;
    e.crystal.scan_points.push_back(plain_matrix(point));
  }
  return e;
}

void add_still(const Experiment& e, const Vector3& s0, const Miller& hkl, const Vector3& q,
               std::vector<Ray>& rays) {
  const Vector3 along = s0.normalized(), across = q - q.dot(along) * along;
  const double alpha = -q.squaredNorm() / (2 * s0.norm()),
               beta = std::sqrt(q.squaredNorm() - alpha * alpha);
  const double turn = std::atan2(q.dot(along), across.norm()) - std::atan2(alpha, beta);
  if (std::abs(turn) <
      1 / (q.norm() * e.crystal.domain_size) + e.crystal.half_mosaicity * degree / 2) {
    rays.push_back({hkl, e.first_frame + 0.5, s0 + alpha * along + beta * across.normalized()});
  }
}

void add_sweep(const Experiment& e, const Vector3& s0, const Miller& hkl, const Vector3& q,
               std::vector<Ray>& rays) {
  const Scan& scan = *e.scan;
  const Vector3 m = as_eigen(scan.axis).normalized();
  const auto solve = [&](const Vector3& r, int sign) {
    const Vector3 axial = r.dot(m) * m;
    const double u = (r - axial).dot(s0), v = m.cross(r).dot(s0);
    return std::atan2(v, u) +
           sign * std::acos((-r.squaredNorm() / 2 - axial.dot(s0)) / std::hypot(u, v));
  };
  const auto frames = [&](double phi) { return (phi / degree - scan.start) / scan.oscillation; };
  for (const int sign : {1, -1}) {
    for (int turn = -5; turn <= 5; ++turn) {
      Vector3 r = as_eigen(scan.mounting) * q;
      double phi = solve(r, sign) + 2 * core::pi * turn;
      for (int round = 0; round < 3 && !e.crystal.scan_points.empty() && !std::isnan(phi);
           ++round) {
        const double at = std::clamp<double>(frames(phi), 0, scan.frames);
        const int n = std::min(static_cast<int>(at), scan.frames - 1);
        r = as_eigen(scan.mounting) *
            ((n + 1 - at) * as_eigen(e.crystal.scan_points[n]) +
             (at - n) * as_eigen(e.crystal.scan_points[n + 1])) *
            Vector3(hkl[0], hkl[1], hkl[2]);
        phi += std::remainder(solve(r, sign) - phi, 2 * core::pi);
      }
      const Vector3 s1 = s0 + Eigen::AngleAxisd(phi, m) * r;
      const double zeta = std::abs(m.dot(s1.cross(s0).normalized()));
      const double half = 3 * e.crystal.sigma_m / (zeta * std::abs(scan.oscillation));
      if (zeta >= 0.05 && frames(phi) + half > 0 && frames(phi) - half < scan.frames)
        rays.push_back({hkl, e.first_frame + frames(phi), s1});
    }
  }
}

void expect_all_reflections(const Experiment& e) {
  const PredictOptions options{.d_min = 2, .d_max = 12};
  const Vector3 s0 = as_eigen(e.beam.direction).normalized() / e.beam.wavelength;
  std::vector<Ray> rays;
  constexpr int side = 41;
  for (int i = 0; i < side * side * side; ++i) {
    const Miller hkl{i / side / side - side / 2, i / side % side - side / 2, i % side - side / 2};
    const Vector3 q = as_eigen(e.crystal.cell).inverse() * Vector3(hkl[0], hkl[1], hkl[2]);
    if (q.norm() > 1 / options.d_min || q.norm() < 1 / options.d_max || e.crystal.is_absent(hkl))
      continue;
    (e.scan ? add_sweep : add_still)(e, s0, hkl, q, rays);
  }
  std::sort(rays.begin(), rays.end(),
            [](const Ray& a, const Ray& b) { return std::tie(a.hkl, a.z) < std::tie(b.hkl, b.z); });

  const HostTable<Predictions> found = predict(e, options).rows;
  std::int64_t row = 0;
  for (const Ray& ray : rays) {
    const Vector3 at = (ray.s1 * e.panel.origin[2] / ray.s1.z() - as_eigen(e.panel.origin)) /
                       e.panel.pixel_size[0];
    if (at.x() < 0 || at.x() >= e.panel.columns || at.y() > 0 || -at.y() >= e.panel.rows) continue;
    ASSERT_LT(row, found.rows());
    ASSERT_EQ((Miller{found.h[row], found.k[row], found.l[row]}), ray.hkl);
    ASSERT_LT((Vector3(found.x[row], found.y[row], found.z[row]) - Vector3(at.x(), -at.y(), ray.z))
                  .norm(),
              1e-7);
    ++row;
  }
  EXPECT_EQ(row, found.rows());
  EXPECT_GT(row, 0);
}

TEST(Predict, FindsEveryReflectionOfStillsAndSweeps) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    expect_all_reflections(random_experiment(seed, false));
    expect_all_reflections(random_experiment(seed, true));
  }
}

TEST(Predict, SharesAddUpToTheWhole) {
  const Experiment e = random_experiment(1, true);
  HostTable<Predictions> joined;
  for (int share = 0; share < 50; ++share) joined.append(predict(e, {}, {share, 50}).rows);
  joined.offsets = {0, joined.rows()};
  EXPECT_TRUE(dekko::test::same_bits(joined, predict(e, {}).rows));
}

TEST(Predict, RefusesAJobPastItsLimits) {
  Experiment e = random_experiment(0, true);
  for (double& length : e.crystal.cell) length *= 100;
  EXPECT_THAT([&] { predict(e, {}); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("the cell is too large")));
}

}  // namespace
}  // namespace dekko::bragg
