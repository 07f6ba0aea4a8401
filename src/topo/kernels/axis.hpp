/// A shower's axis, and where it meets the calorimeter's front.
#pragma once

#include <Eigen/Core>
#include <Eigen/Geometry>

#include "topo/angles.hpp"
#include "topo/kernels/groups.hpp"

namespace dekko::topo {

using Vector = Eigen::Vector3d;

/// A symmetric matrix on its way to diagonal form, by Jacobi's rotations. Unlike the closed cubic
/// formula, they keep the small eigenvalues of flat clusters.
struct Eigensystem {
  double xx, yy, zz, xy, xz, yz;
  Vector x{1, 0, 0}, y{0, 1, 0}, z{0, 0, 1};

  /// Afterwards xx, yy and zz are the eigenvalues of x, y and z.
  DEKKO_INLINE void solve() {
    constexpr int most_rotations = 90;  // Convergence is quadratic, and takes about 12.
    DEKKO_ROLLED
    for (int turn = 0, idle = 0; turn < most_rotations && idle < 3; ++turn) {
      idle = rotate_xy() ? 0 : idle + 1;
      // Renaming the axes brings the next pair to the front, so that one rotation's code serves.
      *this = {yy, zz, xx, yz, xy, xz, y, z, x};
    }
  }

 private:
  DEKKO_INLINE bool rotate_xy() {
    if (!(xy * xy > 1e-32 * core::abs(xx * yy)) || core::abs(xy) < 1e-20 * (xx + yy)) return false;
    const double gap = yy - xx;
    const double t =
        (gap < 0 ? -2 : 2) * xy / (core::abs(gap) + core::sqrt(gap * gap + 4 * xy * xy));
    const double c = 1 / core::sqrt(1 + t * t);
    const double s = t * c;
    *this = {xx - t * xy,   yy + t * xy,   zz, 0, c * xz - s * yz, s * xz + c * yz,
             c * x - s * y, s * x + c * y, z};
    return true;
  }
};

struct Axis {
  Vector direction;
  double delta_alpha = 0;
  double delta_phi = 0;
  double delta_theta = 0;
};

DEKKO_INLINE double transverse(const Vector& v) { return core::sqrt(v[0] * v[0] + v[1] * v[1]); }

/// `radial` is the unit vector to the cluster's centre, and `max_angle` is in radians.
DEKKO_INLINE Axis principal_axis(Eigensystem spread, const Vector& radial, double max_angle) {
  constexpr double least_eigenvalue = 1e-6;
  spread.solve();
  if (!(core::min(core::abs(spread.xx), core::min(core::abs(spread.yy), core::abs(spread.zz))) >=
        least_eigenvalue)) {
    return {radial};
  }
  Vector p = spread.x;
  if (core::abs(spread.y.dot(radial)) > core::abs(p.dot(radial))) p = spread.y;
  if (core::abs(spread.z.dot(radial)) > core::abs(p.dot(radial))) p = spread.z;
  if (p.dot(radial) < 0) p = -p;
  const double alpha = core::atan2(core::sqrt(radial.cross(p).squaredNorm()), radial.dot(p));
  return {alpha < max_angle ? p : radial, alpha,
          phi_near(core::atan2(radial[1], radial[0]) - core::atan2(p[1], p[0]), 0),
          core::atan2(transverse(radial), radial[2]) - core::atan2(transverse(p), p[2])};
}

/// From `centre` along +-`axis` to the nearest crossing of the front; 0 if there is none.
DEKKO_INLINE double depth_behind_front(const DetectorView& detector, const Vector& centre,
                                       const Vector& axis) {
  const double eta = pseudorapidity(centre[0], centre[1], centre[2]);
  for (int row = 0; row < detector.front_rows; ++row) {
    const FrontRow front = detector.front[row];
    if (!(front.eta_min <= eta && eta < front.eta_max)) continue;
    if (!(front.r > 0)) return core::abs(ratio(front.z - centre[2], axis[2]));
    const double a = axis[0] * axis[0] + axis[1] * axis[1];
    const double half_b = centre[0] * axis[0] + centre[1] * axis[1];
    const double c = centre[0] * centre[0] + centre[1] * centre[1] - double{front.r} * front.r;
    const double discriminant = half_b * half_b - a * c;
    if (discriminant < 0) return 0;
    return core::abs(ratio(c, core::abs(half_b) + core::sqrt(discriminant)));
  }
  return 0;
}

}  // namespace dekko::topo
