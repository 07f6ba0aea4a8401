/// The measurement model: a hit's residuals on a line, and their derivatives.
#pragma once

#include "muon/hit.hpp"

namespace dekko::muon {

/// Passes through (x0, y0, 0) in the direction (a, b, 1).
struct Line {
  double y0, b, x0, a, t0;
};

struct Row {
  double residual;
  double weight;
  Line by;  ///< The residual's derivative by each parameter.

  DEKKO_INLINE double chi2() const { return residual * residual * weight; }
};

/// A line, and what all plain straws need of it.
struct Track : Line {
  DEKKO_INLINE explicit Track(const Line& line)
      : Line(line), cosine(1 / core::sqrt(1 + line.b * line.b)) {}

  double cosine;  ///< Of its angle to z in the y-z plane.
};

/// `drift` is that of Hit.
DEKKO_INLINE Drift drift_on(const Cuts& cuts, double drift, const Line& line) {
  return cuts.fit_t0 ? cuts.rt.at(drift - line.t0) : Drift{drift, 0};
}

/// Keeps a side that is given; else takes the one on which the line passes.
DEKKO_INLINE int side_of(int given, double distance) {
  return given != 0 ? given : 1 - 2 * static_cast<int>(distance < 0);
}

/// Along the wire, from the hit to the line's closest approach at height z.
DEKKO_INLINE Row twin_row(const Vector3& h, const Vector3& e, const Line& line, double z,
                          double inverse_square, double weight) {
  const double along = dot({line.a, line.b, 1}, e), offset = dot(h, e);
  const double lever = along * inverse_square;
  const double across_x = line.a - along * e.x, across_y = line.b - along * e.y;
  return {z * along - offset,
          weight,
          {e.y - lever * across_y, lever * (h.y - offset * e.y - 2 * z * across_y) + z * e.y,
           e.x - lever * across_x, lever * (h.x - offset * e.x - 2 * z * across_x) + z * e.x, 0}};
}

/// Calls spatial(row) for the eta and the phi row, and timed(row) for a strip's time.
/// A straw is taken on `side`, or with 0 on the side that the line passes. Returns that side, or 0
/// for a strip. A compiler drops the derivatives that nobody reads.
template <class Spatial, class Timed>
DEKKO_INLINE int for_each_row(const Cuts& cuts, Kind kind, const Hit& hit, const MoreRows& more,
                              const Line& line, int side, const Spatial& spatial,
                              const Timed& timed) {
  const Vector3 d{line.a, line.b, 1};
  const Vector3 h{hit.position.x - line.x0, hit.position.y - line.y0, hit.position.z};
  const Vector3 axis = hit.axis;
  if (kind.is(Kind::straw)) {
    const Vector3 n = cross(d, axis);
    const double inverse = 1 / core::sqrt(dot(n, n));
    const double distance = dot(h, n) * inverse;
    side = side_of(side, distance);
    const double z = (dot(h, d) - dot(h, axis) * dot(d, axis)) * (inverse * inverse);
    const Drift drift = drift_on(cuts, hit.drift, line);
    const double by_x0 = -side * inverse * n.x, by_y0 = -side * inverse * n.y;
    spatial(Row{side * distance - drift.radius,
                hit.weight,
                {by_y0, by_y0 * z, by_x0, by_x0 * z, drift.speed}});
    if (kind.is(Kind::second_row)) {
      spatial(twin_row(h, axis, line, z, inverse * inverse, more.second_weight));
    }
    return side;
  }
  const auto both_rows = [&](const auto& project) {
    project(more.first, hit.weight);
    if (kind.is(Kind::second_row)) project(more.second, more.second_weight);
  };
  if (kind.is(Kind::facing)) {
    // What the general case gives, without its division. g.z is 0, and keeps the sign of a zero.
    both_rows([&](const Vector3& g, double weight) {
      const double residual = (h.z * d.x - h.x) * g.x + (h.z * d.y - h.y) * g.y + g.z;
      spatial(Row{residual, weight, {g.y, g.y * h.z, g.x, g.x * h.z, 0}});
    });
  } else {
    const double inverse = 1 / dot(d, axis);
    const double z = dot(h, axis) * inverse;
    const Vector3 miss = z * d - h;
    both_rows([&](const Vector3& g, double weight) {
      const double slide = dot(d, g) * inverse;
      const double by_x0 = g.x - axis.x * slide, by_y0 = g.y - axis.y * slide;
      spatial(Row{dot(miss, g), weight, {by_y0, by_y0 * z, by_x0, by_x0 * z, 0}});
    });
  }
  if (kind.is(Kind::time_row)) timed(Row{hit.drift - line.t0, more.time_weight, {0, 0, 0, 0, -1}});
  return 0;
}

DEKKO_INLINE int count_rows(Kind kind) {
  return 1 + static_cast<int>(kind.is(Kind::second_row)) +
         static_cast<int>(kind.is(Kind::time_row));
}

}  // namespace dekko::muon
