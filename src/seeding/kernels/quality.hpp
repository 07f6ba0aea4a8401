/// Efficiency, fakes and duplicates against simulation truth.
#pragma once

#include "seeding/kernels/grid.hpp"

namespace dekko::seeding {

/// A slot of an event's hash table of particle ids.
struct ParticleSlot {
  int point;  ///< Any of the particle's points, which gives its id; -1 in an empty slot.
  int accepted_points;
  int seeded;
  int counted;
};

/// The first place at which each input is inconsistent.
struct QualityFaults {
  int particle_offset = INT_MAX;
  int seed_offset = INT_MAX;
  int seed_row = INT_MAX;
};

class QualityMeter {
 public:
  QualityMeter(kernel::Workspace& workspace, const SeedOptions& options);

  /// `grid` holds the located, valid `points`. Fences `exec`.
  void measure(const ExecutionSpace& exec, const GridView& grid,
               const TableView<SpacePoints>& points, const TableView<Particles>& particles,
               const TableView<Seeds>& seeds, Table<Quality>& quality);

 private:
  float min_pt_;
  float cot_theta_max_;
  kernel::Buffer<ParticleSlot> slots_;
  kernel::Buffer<QualityFaults> faults_;
};

}  // namespace dekko::seeding
