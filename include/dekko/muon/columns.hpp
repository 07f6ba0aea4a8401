/// The tables of muon segment finding. Indices count from the first row of their event.
/// x runs along the wires, y along a layer of tubes, and z across the layers.
#pragma once

#include <cstdint>

#include "dekko/core/columns.hpp"

namespace dekko::muon {

// clang-format off
#define DEKKO_MUON_POINT_COLUMNS(COLUMN) \
  COLUMN(std::uint64_t, geometry_id, optional, "", "Any label; carried along") \
  COLUMN(std::uint32_t, muon_id, required, "", "Station, technology, flags, layer and channel") \
  COLUMN(double, position_x, required, "mm", "A point on the wire, or the strip's hit") \
  COLUMN(double, position_y, required, "mm", "A point on the wire, or the strip's hit") \
  COLUMN(double, position_z, required, "mm", "A point on the wire, or the strip's hit") \
  COLUMN(double, direction_x, required, "", "Along the wire or strip") \
  COLUMN(double, direction_y, required, "", "Along the wire or strip") \
  COLUMN(double, direction_z, required, "", "Along the wire or strip") \
  COLUMN(double, to_next_x, required, "", "Towards the next sensor, or along the crossing strip") \
  COLUMN(double, to_next_y, required, "", "Towards the next sensor, or along the crossing strip") \
  COLUMN(double, to_next_z, required, "", "Towards the next sensor, or along the crossing strip") \
  COLUMN(double, normal_x, optional, "", "Unit vector along direction x to_next; never read") \
  COLUMN(double, normal_y, optional, "", "Unit vector along direction x to_next; never read") \
  COLUMN(double, normal_z, optional, "", "Unit vector along direction x to_next; never read") \
  COLUMN(double, variance_phi, required, "mm^2", "Of the coordinate along the wires") \
  COLUMN(double, variance_eta, required, "mm^2", "Of the radius, or the bending coordinate") \
  COLUMN(double, variance_time, required, "ns^2", "Of a strip's time") \
  COLUMN(double, drift_radius, required, "mm", "Of a straw; the sign is ignored") \
  COLUMN(double, time, optional, "ns", "Less the time of flight; 0 if absent")

#define DEKKO_MUON_BUCKET_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, start, required, "", "The bucket's first point") \
  COLUMN(std::int64_t, end, required, "", "One past its last point")

#define DEKKO_MUON_LINE_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, bucket, required, "", "Index of the bucket") \
  COLUMN(double, y0, required, "mm", "Parameter 0: y at z = 0") \
  COLUMN(double, tan_beta, required, "", "Parameter 1: dy/dz") \
  COLUMN(double, x0, required, "mm", "Parameter 2: x at z = 0") \
  COLUMN(double, tan_alpha, required, "", "Parameter 3: dx/dz") \
  COLUMN(double, t0, required, "ns", "Parameter 4: the muon's delay")

#define DEKKO_MUON_SEGMENT_COLUMNS(COLUMN) \
  DEKKO_MUON_LINE_COLUMNS(COLUMN) \
  COLUMN(double, theta, required, "rad", "Angle to the z axis") \
  COLUMN(double, phi, required, "rad", "atan2(tan_beta, tan_alpha)") \
  COLUMN(double, chi2, required, "", "Sum over the hits") \
  COLUMN(double, cov_00, required, "mm^2", "Covariance of parameters 0 and 0; 0 unless fitted") \
  COLUMN(double, cov_01, required, "mm", "Of 0 and 1") \
  COLUMN(double, cov_02, required, "mm^2", "Of 0 and 2") \
  COLUMN(double, cov_03, required, "mm", "Of 0 and 3") \
  COLUMN(double, cov_04, required, "mm ns", "Of 0 and 4") \
  COLUMN(double, cov_11, required, "", "Of 1 and 1") \
  COLUMN(double, cov_12, required, "mm", "Of 1 and 2") \
  COLUMN(double, cov_13, required, "", "Of 1 and 3") \
  COLUMN(double, cov_14, required, "ns", "Of 1 and 4") \
  COLUMN(double, cov_22, required, "mm^2", "Of 2 and 2") \
  COLUMN(double, cov_23, required, "mm", "Of 2 and 3") \
  COLUMN(double, cov_24, required, "mm ns", "Of 2 and 4") \
  COLUMN(double, cov_33, required, "", "Of 3 and 3") \
  COLUMN(double, cov_34, required, "ns", "Of 3 and 4") \
  COLUMN(double, cov_44, required, "ns^2", "Of 4 and 4") \
  COLUMN(std::int32_t, ndf, required, "", "Rows less fitted parameters") \
  COLUMN(std::int32_t, n_layers, required, "", "Layers that have a precision hit on the segment") \
  COLUMN(std::int32_t, fitted, required, "", "Bit m is set if parameter m is fitted; else it is 0") \
  COLUMN(std::int32_t, ambiguous, required, "", "Bits for what fits about as well: 1 a mirror line, 2 another line, 4 another x, 8 another segment's x") \
  COLUMN(double, mirror_chi2, required, "", "The chi2 of the mirror line; 0 if there is none")

#define DEKKO_MUON_SEGMENT_HIT_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, space_point, required, "", "Index of the point") \
  COLUMN(std::int8_t, side, required, "", "+1 or -1 for a straw, 0 for a strip") \
  COLUMN(double, residual, required, "mm", "Of the hit's first row") \
  COLUMN(double, chi2, required, "", "Of all its rows")

#define DEKKO_MUON_EVENT_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, number, required, "", "From the file's name, or 0")
// clang-format on

DEKKO_DECLARE_COLUMNS(SpacePoints, "space_points", many_per_event, DEKKO_MUON_POINT_COLUMNS);
/// Buckets may be empty, overlap, leave gaps and come in any order.
DEKKO_DECLARE_COLUMNS(Buckets, "buckets", many_per_event, DEKKO_MUON_BUCKET_COLUMNS);
/// Within an event, rows go by bucket, then by their first precision hit.
DEKKO_DECLARE_COLUMNS(Segments, "segments", many_per_event, DEKKO_MUON_SEGMENT_COLUMNS);
/// Here `offsets` delimits segments. A segment's hits go by rising index.
DEKKO_DECLARE_COLUMNS(SegmentHits, "segment_hits", many_per_event, DEKKO_MUON_SEGMENT_HIT_COLUMNS);
DEKKO_DECLARE_COLUMNS(Truth, "truth", many_per_event, DEKKO_MUON_LINE_COLUMNS);
DEKKO_DECLARE_COLUMNS(EventNumbers, "events", one_per_event, DEKKO_MUON_EVENT_COLUMNS);

/// The bits of a segment's `ambiguous`. Each tells of another answer that fits about as well.
struct Ambiguity {
  static constexpr int mirror = 1;      ///< The same hits, with other sides.
  static constexpr int other_line = 2;  ///< Another y0 and tan_beta, through some of its hits.
  static constexpr int other_x = 4;     ///< Another x0 and tan_alpha, through other x hits.
  static constexpr int x_pairing = 8;   ///< The x0 and tan_alpha of another segment of its bucket.
};

/// Events in host memory. Only a simulation has truth, and only CSV files have numbers.
struct Events {
  HostTable<SpacePoints> points;
  HostTable<Buckets> buckets;
  HostTable<Truth> truth;
  HostTable<EventNumbers> numbers;
};

}  // namespace dekko::muon
