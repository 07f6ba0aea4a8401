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

}  // namespace dekko::muon
