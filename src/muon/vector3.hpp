#pragma once

#include "dekko/core/math.hpp"
#include "dekko/muon/space_point.hpp"

namespace dekko::muon {

DEKKO_INLINE Vector3 operator-(const Vector3& a, const Vector3& b) {
  return {a.x - b.x, a.y - b.y, a.z - b.z};
}
DEKKO_INLINE Vector3 operator*(double factor, const Vector3& v) {
  return {factor * v.x, factor * v.y, factor * v.z};
}
DEKKO_INLINE double dot(const Vector3& a, const Vector3& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}
DEKKO_INLINE Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/// Most directions come normalised, and then need neither root nor quotient.
DEKKO_INLINE Vector3 normalised(const Vector3& v) {
  const double square = dot(v, v);
  return square == 1 ? v : (1 / core::sqrt(square)) * v;
}

/// The axes of a turned frame, as seen from the given one. They share their origin.
struct Frame {
  Vector3 x = {1, 0, 0}, y = {0, 1, 0}, z = {0, 0, 1};

  DEKKO_INLINE bool is_turned() const { return x.y != 0 || x.z != 0 || y.z != 0; }
  DEKKO_INLINE Vector3 into(const Vector3& v) const { return {dot(x, v), dot(y, v), dot(z, v)}; }
  DEKKO_INLINE Vector3 out_of(const Vector3& v) const {
    return {dot({x.x, y.x, z.x}, v), dot({x.y, y.y, z.y}, v), dot({x.z, y.z, z.z}, v)};
  }
};

}  // namespace dekko::muon
