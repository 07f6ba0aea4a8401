/// An experiment in the terms that prediction works with.
#pragma once

#include <Eigen/Geometry>
#include <optional>

#include "dekko/bragg/experiment.hpp"
#include "dekko/core/math.hpp"

namespace dekko::bragg {

using Vector3 = Eigen::Vector3d;
using Matrix3 = Eigen::Matrix3d;

inline constexpr double degree = core::pi / 180;

inline Vector3 as_eigen(const Vector& v) { return {v[0], v[1], v[2]}; }
inline Matrix3 as_eigen(const Matrix& m) { return Matrix3(m.data()).transpose(); }
inline Vector plain_vector(const Vector3& v) { return {v.x(), v.y(), v.z()}; }
inline Matrix plain_matrix(const Matrix3& m) {
  return {m(0, 0), m(0, 1), m(0, 2), m(1, 0), m(1, 1), m(1, 2), m(2, 0), m(2, 1), m(2, 2)};
}

/// Right-handed, with the project's own sine and cosine.
inline Matrix3 rotation_about(const Vector3& axis, double angle) {
  const core::SinCos half = core::sincos(angle / 2);
  const Vector3 v = half.sin * axis.normalized();
  return Eigen::Quaterniond(half.cos, v.x(), v.y(), v.z()).toRotationMatrix();
}

/// Where a ray is recorded, and what its count must be corrected for.
struct Impact {
  int panel;
  double x, y;  ///< pixel
  double qe;
  double polarization;
};

/// A panel as rays meet it.
struct Face {
  /// Throws InputError for a panel that means nothing.
  explicit Face(const Panel& panel);

  /// The point of its plane that is that many mm along its axes.
  Vector3 point(double x, double y) const { return frame * Vector3(x, y, 1); }
  Pair<double> beam_centre(const Vector3& s0) const;
  /// For a ray of length 1: the share that the sensor stops, and how far along it that happens.
  Pair<double> efficiency_and_depth(const Vector3& ray) const;
  /// In mm, where the ray that is recorded at this pixel enters the sensor.
  Pair<double> entry_of(double x, double y) const;

  const Panel& panel;
  Vector3 fast, slow, normal;
  Matrix3 frame;
  Matrix3 to_panel;  ///< Takes a ray to a multiple of (X, Y, 1), in mm.
};

std::vector<Face> faces_of(const Experiment& experiment);

struct Geometry {
  /// Throws InputError for one that means nothing or passes a limit.
  Geometry(const Experiment& experiment, const PredictOptions& options);

  /// Of a diffracted wave vector, on the first panel in its way. Nothing if it misses them all.
  std::optional<Impact> impact(const Vector3& s1) const;

  const Beam& beam;
  double k;  ///< 1 / wavelength
  Vector3 s0, along_beam, polarization_normal;
  std::vector<Face> faces;
  Matrix3 reciprocal;        ///< Takes hkl to q.
  Pair<double> beam_centre;  ///< On the first panel.
  double d_min;
  double q_max;  ///< No candidate is longer.
  /// For a still: no reflection is further from the Ewald sphere.
  double shell_depth = 0;
};

}  // namespace dekko::bragg
