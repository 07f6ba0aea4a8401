/// The tables of seeding. Indices count from the first row of their event.
#pragma once

#include <cstdint>

#include "dekko/core/columns.hpp"

namespace dekko::seeding {

// clang-format off
#define DEKKO_SPACE_POINT_COLUMNS(COLUMN) \
  COLUMN(float, x, required, "mm", "Position") \
  COLUMN(float, y, required, "mm", "Position") \
  COLUMN(float, z, required, "mm", "Position along the beam") \
  COLUMN(float, variance_r, optional, "mm^2", "Replaces the option variance-r") \
  COLUMN(float, variance_z, optional, "mm^2", "Replaces the option variance-z") \
  COLUMN(std::int64_t, id, optional, "", "Any label; copied to the output") \
  COLUMN(std::int64_t, particle_id, optional, "", "The particle that left the point; 0 for none") \
  COLUMN(std::int32_t, volume_id, optional, "", "The part of the detector, for the option volumes") \
  COLUMN(float, t, optional, "ns", "Time, for the time cuts") \
  COLUMN(float, variance_t, optional, "ns^2", "Replaces the option variance-t") \
  COLUMN(std::int64_t, id_2, optional, "", "A label of the second strip; copied to the output") \
  COLUMN(float, strip_center_x, optional, "mm", "Centre of the outer strip") \
  COLUMN(float, strip_center_y, optional, "mm", "Likewise") \
  COLUMN(float, strip_center_z, optional, "mm", "Likewise") \
  COLUMN(float, outer_strip_x, optional, "mm", "From the centre to one end of the outer strip") \
  COLUMN(float, outer_strip_y, optional, "mm", "Likewise") \
  COLUMN(float, outer_strip_z, optional, "mm", "Likewise") \
  COLUMN(float, inner_strip_x, optional, "mm", "From the centre to one end of the inner strip") \
  COLUMN(float, inner_strip_y, optional, "mm", "Likewise") \
  COLUMN(float, inner_strip_z, optional, "mm", "Likewise") \
  COLUMN(float, strip_separation_x, optional, "mm", "The outer strip's centre minus the inner one's") \
  COLUMN(float, strip_separation_y, optional, "mm", "Likewise") \
  COLUMN(float, strip_separation_z, optional, "mm", "Likewise")

#define DEKKO_PARTICLE_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, particle_id, required, "", "As in the space points") \
  COLUMN(float, px, required, "GeV", "Momentum at the vertex") \
  COLUMN(float, py, required, "GeV", "Momentum at the vertex") \
  COLUMN(float, pz, required, "GeV", "Momentum at the vertex")

#define DEKKO_SEED_COLUMNS(COLUMN) \
  COLUMN(std::int32_t, bottom, required, "", "Index of the innermost point") \
  COLUMN(std::int32_t, middle, required, "", "Index of the middle point") \
  COLUMN(std::int32_t, top, required, "", "Index of the outermost point") \
  COLUMN(float, weight, required, "", "Higher is better") \
  COLUMN(float, z_vertex, required, "mm", "Where the bottom doublet meets the beam line") \
  COLUMN(float, phi, required, "rad", "Azimuth of the momentum at the bottom point") \
  COLUMN(float, theta, required, "rad", "Polar angle of the momentum") \
  COLUMN(float, q_over_p, required, "e/GeV", "Charge over momentum") \
  COLUMN(float, pt, required, "GeV", "Transverse momentum; infinite for a straight seed") \
  COLUMN(float, d0, required, "mm", \
         "Distance of the perigee from the beam line; positive if that lies to the track's right") \
  COLUMN(float, z0, required, "mm", "z of the perigee") \
  COLUMN(float, phi0, required, "rad", "Azimuth of the momentum at the perigee")

#define DEKKO_FUNNEL_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, n_points, required, "", "Rows of the input") \
  COLUMN(std::int64_t, n_accepted, required, "", "Points inside the grid") \
  COLUMN(std::int64_t, n_middles, required, "", "Accepted points that may be middles") \
  COLUMN(std::int64_t, n_doublets, required, "", \
         "Doublets of the middles that have a bottom and enough tops") \
  COLUMN(std::int64_t, n_triplets, required, "", "Triplets, before selection")

#define DEKKO_SEEDING_EVENT_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, number, required, "", "From an event column, a file's name or this column")

#define DEKKO_QUALITY_COLUMNS(COLUMN) \
  COLUMN(std::int64_t, n_particles, required, "", \
         "Particles within truth-min-pt and cot-theta-max that left 3 accepted points or more") \
  COLUMN(std::int64_t, n_found, required, "", "Those of them that have a true seed") \
  COLUMN(std::int64_t, n_true, required, "", "Seeds whose three points are of one particle") \
  COLUMN(std::int64_t, n_duplicate, required, "", "True seeds beyond each particle's first")
// clang-format on

DEKKO_DECLARE_COLUMNS(SpacePoints, "spacepoints", many_per_event, DEKKO_SPACE_POINT_COLUMNS);
DEKKO_DECLARE_COLUMNS(Particles, "particles", many_per_event, DEKKO_PARTICLE_COLUMNS);
/// Within an event, rows go by middle, falling weight, bottom, top.
DEKKO_DECLARE_COLUMNS(Seeds, "seeds", many_per_event, DEKKO_SEED_COLUMNS);
DEKKO_DECLARE_COLUMNS(Funnel, "events", one_per_event, DEKKO_FUNNEL_COLUMNS);
DEKKO_DECLARE_COLUMNS(EventNumbers, "events", one_per_event, DEKKO_SEEDING_EVENT_COLUMNS);
DEKKO_DECLARE_COLUMNS(Quality, "quality", one_per_event, DEKKO_QUALITY_COLUMNS);

/// Events in host memory. `particles` and `numbers` have no events if the input lacks them.
struct Events {
  HostTable<SpacePoints> points;
  HostTable<Particles> particles;
  HostTable<EventNumbers> numbers = {};
};

}  // namespace dekko::seeding
