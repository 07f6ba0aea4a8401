/// A shower's axis, and where it meets the calorimeter's front.
#pragma once

#include <Eigen/Core>
#include <Eigen/Geometry>

#include "topo/angles.hpp"
#include "topo/kernels/groups.hpp"

namespace dekko::topo {

using Vector = Eigen::Vector3d;

/// A symmetric matrix in each lane, on its way to diagonal form by Jacobi's rotations. Unlike the
/// closed cubic formula, they keep the small eigenvalues of flat clusters.
struct Eigensystem {
  using Doubles = kernel::Doubles;

  Doubles xx, yy, zz, xy, xz, yz;
  VectorLanes x{1, 0, 0}, y{0, 1, 0}, z{0, 0, 1};

  /// Afterwards xx, yy and zz are the eigenvalues of x, y and z.
  DEKKO_INLINE void solve() {
    constexpr int most_rotations = 90;  // Convergence is quadratic, and takes about 12.
    Doubles idle = 0;
    DEKKO_ROLLED
    for (int turn = 0; turn < most_rotations && kernel::any_in_block(idle < 3); ++turn) {
      const kernel::DoubleMask goes_on = idle < 3;
      const kernel::DoubleMask rotates =
          goes_on & (xy * xy > 1e-32 * core::abs(xx * yy)) & !(core::abs(xy) < 1e-20 * (xx + yy));
      if (kernel::any_in_block(rotates)) become(rotates, rotated_in_xy());
      idle = core::select(rotates, Doubles(0), idle + 1);
      // Renaming the axes brings the next pair to the front, so that one rotation's code serves.
      become(goes_on, {yy, zz, xx, yz, xy, xz, y, z, x});
    }
  }

 private:
  DEKKO_INLINE Eigensystem rotated_in_xy() const {
    const Doubles gap = yy - xx;
    const Doubles t = core::select(gap < 0, Doubles(-2), Doubles(2)) * xy /
                      (core::abs(gap) + core::sqrt(gap * gap + 4 * xy * xy));
    const Doubles c = 1 / core::sqrt(1 + t * t);
    const Doubles s = t * c;
    return {xx - t * xy,
            yy + t * xy,
            zz,
            0,
            c * xz - s * yz,
            s * xz + c * yz,
            {c * x.x - s * y.x, c * x.y - s * y.y, c * x.z - s * y.z},
            {s * x.x + c * y.x, s * x.y + c * y.y, s * x.z + c * y.z},
            z};
  }

  DEKKO_INLINE void become(kernel::DoubleMask lanes, const Eigensystem& other) {
    const auto pick = [&](Doubles a, Doubles b)
                          DEKKO_INLINE_LAMBDA { return core::select(lanes, a, b); };
    const auto pick_all = [&](const VectorLanes& a, const VectorLanes& b) DEKKO_INLINE_LAMBDA {
      return VectorLanes{pick(a.x, b.x), pick(a.y, b.y), pick(a.z, b.z)};
    };
    *this = {pick(other.xx, xx),   pick(other.yy, yy),   pick(other.zz, zz),
             pick(other.xy, xy),   pick(other.xz, xz),   pick(other.yz, yz),
             pick_all(other.x, x), pick_all(other.y, y), pick_all(other.z, z)};
  }
};

struct Axis {
  Vector direction;
  double delta_alpha = 0;
  double delta_phi = 0;
  double delta_theta = 0;
};

DEKKO_INLINE double transverse(const Vector& v) { return core::sqrt(v[0] * v[0] + v[1] * v[1]); }

/// Of one lane of a solved system. `radial` is the unit vector to the cluster's centre, and
/// `max_angle` is in radians.
DEKKO_INLINE Axis principal_axis(const Eigensystem& spread, int lane, const Vector& radial,
                                 double max_angle) {
  constexpr double least_eigenvalue = 1e-6;
  const auto own = [&](const kernel::Doubles& x) { return kernel::in_block(x, lane); };
  if (!(core::min(core::abs(own(spread.xx)),
                  core::min(core::abs(own(spread.yy)), core::abs(own(spread.zz)))) >=
        least_eigenvalue)) {
    return {radial};
  }
  const auto own_vector = [&](const VectorLanes& v) {
    return Vector(own(v.x), own(v.y), own(v.z));
  };
  Vector p = own_vector(spread.x);
  const Vector y = own_vector(spread.y), z = own_vector(spread.z);
  if (core::abs(y.dot(radial)) > core::abs(p.dot(radial))) p = y;
  if (core::abs(z.dot(radial)) > core::abs(p.dot(radial))) p = z;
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
