/// From a space point to what the fit needs of it. The readers share this code for its checks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "muon/cuts.hpp"
#include "muon/vector3.hpp"

namespace dekko::muon {

/// A hit's class, and in the low byte its *group*: the hits with one layer and one eta flag.
/// Groups are numbered so that precision technologies come first, straws before strips.
struct Kind {
  static constexpr int trigger_group = 64;  ///< And above: RPC and TGC.
  static constexpr int phi_group = 128;     ///< And above: without the eta flag.
  static constexpr int ignored_group = 255;

  static constexpr int straw = 1 << 8;
  static constexpr int bending = 1 << 9;
  static constexpr int precision = 1 << 10;
  static constexpr int measures_x = 1 << 11;
  static constexpr int second_row = 1 << 12;  ///< A phi row follows the eta row.
  static constexpr int time_row = 1 << 13;
  static constexpr int blind_to_x = 1 << 14;  ///< No bit of the eta row changes with x0 or a.
  static constexpr int plain = 1 << 15;   ///< A straw along +x with one row: a circle in the plane.
  static constexpr int turned = 1 << 16;  ///< Its directions may tell of a turned chamber.
  static constexpr int facing = 1 << 17;  ///< A strip whose normal is the z axis.
  /// These belong to a hit in one bucket, and change from round to round.
  static constexpr int free = 1 << 18;
  static constexpr int anchor = 1 << 19;
  static constexpr int claimed = 1 << 20;   ///< A segment has taken its x from this strip.
  static constexpr int set_bit_shift = 21;  ///< From here on: which bit stands for it in a HitSet.

  int bits = ignored_group;

  DEKKO_INLINE bool is(int flags) const { return (bits & flags) == flags; }
  DEKKO_INLINE int group() const { return bits & 0xFF; }
  DEKKO_INLINE int set_bit() const { return bits >> set_bit_shift; }
  DEKKO_INLINE Kind with_set_bit(int bit) const {
    return {(bits & ((1 << set_bit_shift) - 1)) | bit << set_bit_shift};
  }
};

/// All that a straw of one row needs, in one cache line.
struct alignas(16) Hit {
  Vector3 position;
  Vector3 axis;   ///< A straw's wire, or a strip's normal.
  double drift;   ///< A straw's radius. With fit_t0, and for a strip, the time.
  double weight;  ///< 1 / variance of the first row.
};

/// Written only for strips and twin tubes.
struct alignas(16) MoreRows {
  Vector3 first, second;  ///< What a strip's two rows project on.
  double second_weight;
  double time_weight;
};

enum class Fault {
  none,
  technology,
  not_finite,
  direction,
  to_next,
  parallel,
  frame,
  variance_eta,
  variance_phi,
  variance_time
};

struct Measurement {
  Kind kind;
  Hit hit;
  MoreRows more;
};

/// A direction's component up to this size counts as none.
inline constexpr double negligible_component = 0.005;

/// The least |direction_x| of a wire in the input.
inline constexpr double least_wire_cosine = 0.99;

/// Without `geometry_id`. The columns may be pointers or vectors.
template <class Columns>
DEKKO_INLINE SpacePoint point_at(const Columns& c, std::int64_t i, bool has_time) {
  return {0,
          MuonId::unpack(c.muon_id[i]),
          {c.position_x[i], c.position_y[i], c.position_z[i]},
          {c.direction_x[i], c.direction_y[i], c.direction_z[i]},
          {c.to_next_x[i], c.to_next_y[i], c.to_next_z[i]},
          {c.variance_phi[i], c.variance_eta[i], c.variance_time[i]},
          c.drift_radius[i],
          has_time ? c.time[i] : 0};
}

DEKKO_INLINE bool all_finite(const SpacePoint& p) {
  // NOLINTNEXTLINE(misc-redundant-expression): NaN unless finite.
  const auto zero = [](double a, double b, double c) { return (a - a) + (b - b) + (c - c); };
  return zero(p.position.x, p.position.y, p.position.z) +
             zero(p.direction.x, p.direction.y, p.direction.z) +
             zero(p.to_next.x, p.to_next.y, p.to_next.z) +
             zero(p.variances.phi, p.variances.eta, p.variances.time) +
             zero(p.drift_radius, p.time, 0) ==
         0;
}

/// -1 for an undefined technology.
DEKKO_INLINE int group_of(const MuonId& id) {
  const int layer = id.layer - 1 + (id.measures_eta ? 0 : Kind::phi_group);
  if (id.technology == Technology::mdt) return layer;
  if (id.technology == Technology::stgc) return layer + 16;
  if (id.technology == Technology::mm) return layer + 32;
  if (id.technology == Technology::rpc) return layer + Kind::trigger_group;
  return id.technology == Technology::tgc ? layer + Kind::trigger_group + 16 : -1;
}

/// Leaves the kind of a masked point ignored, and `drift` as the radius even with fit_t0.
DEKKO_INLINE Fault measure(const SpacePoint& point, const Cuts& cuts, Measurement& out,
                           double wire_cosine = least_wire_cosine) {
  const MuonId& id = point.id;
  if (!id.measures_eta && !id.measures_phi) return Fault::none;
  const int group = group_of(id);
  if (group < 0) return Fault::technology;
  if (!all_finite(point)) return Fault::not_finite;
  const Vector3 e = normalised(point.direction), n = normalised(point.to_next);
  if (!(core::abs(dot(e, e) - 1) < 0.5)) return Fault::direction;
  if (!(core::abs(dot(n, n) - 1) < 0.5)) return Fault::to_next;
  const Vector3 normal = cross(e, n);
  if (dot(normal, normal) < 1e-12) return Fault::parallel;

  const bool straw = id.is_straw(), both = id.measures_eta && id.measures_phi;
  if (straw && core::abs(e.x) < wire_cosine) return Fault::frame;
  if (straw && !id.measures_eta) return Fault::none;
  out.more.first = n;
  out.more.second = straw ? e : n;
  if (both && !straw) {
    const double overlap = dot(e, n), scale = 1 / (1 - overlap * overlap);
    out.more.first = scale * (n - overlap * e);
    out.more.second = scale * (e - overlap * n);
  }
  const bool bending = id.measures_eta && (straw || core::abs(e.y) <= negligible_component);
  const bool measures_x =
      (id.measures_phi || !bending) && core::abs(out.more.second.x) > negligible_component;
  if (!bending && !measures_x) return Fault::none;

  const bool timed = cuts.fit_t0 && id.has_time && !straw;
  const double eta = point.variances.eta + (straw ? cuts.extra_variance : 0);
  if (id.measures_eta && eta <= 0) return Fault::variance_eta;
  if (id.measures_phi && point.variances.phi <= 0) return Fault::variance_phi;
  if (timed && point.variances.time <= 0) return Fault::variance_time;
  out.hit = {point.position, straw ? e : normalised(normal),
             straw ? core::abs(point.drift_radius) : point.time,
             1 / (id.measures_eta ? eta : point.variances.phi)};
  out.more.second_weight = both ? 1 / point.variances.phi : 0;
  out.more.time_weight = timed ? 1 / point.variances.time : 0;

  const bool blind = straw ? e.y == 0 && e.z == 0 : normal.x == 0 && out.more.first.x == 0;
  const Vector3& axis = out.hit.axis;
  const bool facing = axis.x == 0 && axis.y == 0 && core::abs(axis.z) == 1 && e.z == 0 && n.z == 0;
  const auto flag = [](bool set, int bit) { return set ? bit : 0; };
  out.kind.bits = group | flag(straw, Kind::straw) | flag(bending, Kind::bending) |
                  flag(bending && group < Kind::trigger_group, Kind::precision | Kind::anchor) |
                  flag(measures_x, Kind::measures_x) | flag(both, Kind::second_row) |
                  flag(timed, Kind::time_row) | flag(bending && blind, Kind::blind_to_x) |
                  flag(straw && blind && !both && e.x == 1, Kind::plain) |
                  flag(!straw && facing, Kind::facing) | Kind::free;
  return Fault::none;
}

/// What is wrong with a row, in words.
struct Complaint {
  std::string_view column;
  std::string cause;
};

template <class Points>
std::optional<Complaint> check_point(const Points& points, std::int64_t row, const Cuts& cuts);
/// Of a bucket in an event that has `points` points.
std::optional<Complaint> check_bucket(std::int64_t start, std::int64_t end, std::int64_t points,
                                      const Cuts& cuts);

}  // namespace dekko::muon
