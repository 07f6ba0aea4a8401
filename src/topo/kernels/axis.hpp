/// A shower's axis, and where it meets the calorimeter's front.
#pragma once

#include <Eigen/Core>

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
    *this = {pick(other.xx, xx),        pick(other.yy, yy),        pick(other.zz, zz),
             pick(other.xy, xy),        pick(other.xz, xz),        pick(other.yz, yz),
             either(lanes, other.x, x), either(lanes, other.y, y), either(lanes, other.z, z)};
  }
};

struct AxisLanes {
  VectorLanes direction;
  kernel::Doubles delta_alpha, delta_phi, delta_theta;
};

/// Wave code, for a solved system. `max_angle` is in radians.
DEKKO_INLINE AxisLanes principal_axis(const Eigensystem& spread, const VectorLanes& centre,
                                      double max_angle) {
  using namespace kernel;
  constexpr double least_eigenvalue = 1e-6;
  const VectorLanes radial = centre.times(ratio_in_lanes(1, sqrt(centre.dot(centre))));
  const DoubleMask has_axes =
      min(abs(spread.xx), min(abs(spread.yy), abs(spread.zz))) >= least_eigenvalue;
  VectorLanes p = spread.x;
  p = either(abs(spread.y.dot(radial)) > abs(p.dot(radial)), spread.y, p);
  p = either(abs(spread.z.dot(radial)) > abs(p.dot(radial)), spread.z, p);
  p = either(p.dot(radial) < 0, p.times(-1), p);
  const VectorLanes across = radial.cross(p);
  const Doubles alpha = angle_of(radial.dot(p), sqrt(across.dot(across)));
  const auto phi_of = [](const VectorLanes& v) DEKKO_INLINE_LAMBDA { return angle_of(v.x, v.y); };
  const auto theta_of = [](const VectorLanes& v) DEKKO_INLINE_LAMBDA {
    return angle_of(v.z, sqrt(v.x * v.x + v.y * v.y));
  };
  const auto or_zero = [&](Doubles x)
                           DEKKO_INLINE_LAMBDA { return select(has_axes, x, Doubles(0)); };
  return {either(has_axes & (alpha < max_angle), p, radial), or_zero(alpha),
          phi_near(or_zero(phi_of(radial) - phi_of(p)), 0),
          or_zero(theta_of(radial) - theta_of(p))};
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
