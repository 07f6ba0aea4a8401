/// A geometry for a detector that is known only by its hits, and by maps that go by cell id.
#pragma once

#include <span>

#include "dekko/topo/geometry.hpp"

namespace dekko::topo {

// clang-format off
#define DEKKO_HIT_COLUMNS(COLUMN) \
  COLUMN(std::uint64_t, id, optional, "", "The cell's id; without it, its position tells it") \
  COLUMN(float, x, required, "mm", "Position of the cell") \
  COLUMN(float, y, required, "mm", "Position of the cell") \
  COLUMN(float, z, required, "mm", "Position along the beam") \
  COLUMN(float, eta, optional, "", "As in a geometry") \
  COLUMN(float, phi, optional, "rad", "As in a geometry") \
  COLUMN(float, volume, optional, "mm^3", "As in a geometry") \
  COLUMN(std::uint8_t, flags, optional, "", "As in a geometry") \
  COLUMN(std::int32_t, layer, optional, "", "Any number; each layer of a collection is a sampling") \
  COLUMN(std::int32_t, collection, optional, "", "Counts from 0; each is a calorimeter") \
  DEKKO_CELL_SIZE_COLUMNS(COLUMN)

#define DEKKO_NEIGHBOUR_MAP_COLUMNS(COLUMN) \
  COLUMN(std::uint64_t, neighbour, required, "", "The id at which a link ends")

#define DEKKO_NOISE_MAP_COLUMNS(COLUMN) \
  COLUMN(std::uint64_t, id, required, "", "The cell's id") \
  COLUMN(float, sigma, required, "MeV", "As in a geometry") \
  COLUMN(float, offset, optional, "MeV", "As in a geometry")
// clang-format on

/// More columns of the table Cells, for a run without a geometry.
DEKKO_DECLARE_COLUMNS(Hits, "cells", many_per_event, DEKKO_HIT_COLUMNS);
/// `offsets` delimits the cells.
DEKKO_DECLARE_COLUMNS(NeighbourMap, "neighbour_map", many_per_event, DEKKO_NEIGHBOUR_MAP_COLUMNS);
DEKKO_DECLARE_COLUMNS(NoiseMap, "noise_map", one_per_event, DEKKO_NOISE_MAP_COLUMNS);

/// The id that a survey gives to a cell that is known by its position alone.
std::uint64_t id_of_position(float x, float y, float z);

/// Gathers the distinct cells from events. Its memory grows with the cells, and not the events.
class CellSurvey {
 public:
  explicit CellSurvey(std::int64_t memory_limit = unlimited_memory) : memory_limit_(memory_limit) {}

  /// Throws EventError for an id that has two positions, or a cell that an event has twice.
  void add(const HostTable<Hits>& hits);
  /// The cells go by rising id, and `complete` must add the rest. The names are the collections'.
  Geometry geometry(const std::vector<std::string>& calorimeters = {}) const;

 private:
  /// A place in a hash table. It has all that a known cell's hit needs, to cost one cache miss.
  struct Slot {
    std::uint64_t id;
    std::array<float, 3> position;
    bool is_taken;
    std::int64_t last_event;
  };

  Slot& slot_for(std::uint64_t id);
  void grow();

  std::int64_t memory_limit_;
  int bits_ = 10;
  std::vector<Slot> slots_ = std::vector<Slot>(1 << bits_);
  Vectors<Hits> cells_;
  std::int64_t events_ = 0, hits_ = 0;
};

/// Links the cells as the map does, whose cell i has the id `ids[i]`. Returns how many links it
/// has dropped as they are repeated, lead to their own cell, or to one that neither table has.
/// Throws InputError for a cell that the map lacks.
std::int64_t link_by_map(Geometry& geometry, std::span<const std::uint64_t> ids,
                         const HostTable<NeighbourMap>& map);
/// Throws likewise.
void set_noise_by_map(Geometry& geometry, const Vectors<NoiseMap>& map);

}  // namespace dekko::topo
