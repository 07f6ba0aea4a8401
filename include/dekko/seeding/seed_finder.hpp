#pragma once

#include <cstdint>
#include <memory>

#include "dekko/core/error.hpp"
#include "dekko/core/table.hpp"
#include "dekko/seeding/columns.hpp"
#include "dekko/seeding/options.hpp"

namespace dekko::seeding {

/// Finds triplet seeds in batches of events.
///
/// Calls work on `exec` and may fence it. Row counts are valid on return, and contents are ordered
/// on `exec`. A call allocates only when a batch outgrows all earlier ones. One finder serves one
/// instance at a time; separate finders run side by side. Destroy it before Kokkos is finalized.
class SeedFinder {
 public:
  /// Most points, and most events, in one batch.
  static constexpr std::int64_t max_batch_size = std::int64_t{1} << 28;

  /// `memory_limit` bounds the workspace, in bytes. Throws InputError for bad options.
  explicit SeedFinder(const SeedOptions& options, std::int64_t memory_limit = unlimited_memory);
  SeedFinder(SeedFinder&& other) noexcept;
  SeedFinder& operator=(SeedFinder&& other) noexcept;
  ~SeedFinder();

  /// Allocates ahead for batches of this size with up to 6 seeds for each point.
  void reserve(const ExecutionSpace& exec, std::int64_t events, std::int64_t points);

  /// Throws InputError for bad points or offsets, and MemoryLimitError if the batch does not fit.
  void run(const ExecutionSpace& exec, const TableView<SpacePoints>& points, Table<Seeds>& seeds);

  /// Also counts what each step lets through.
  void run(const ExecutionSpace& exec, const TableView<SpacePoints>& points, Table<Seeds>& seeds,
           Table<Funnel>& funnel);

  /// Compares `seeds`, as `run` gave them for `points`, with the truth in `points.particle_id`.
  void measure_quality(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
                       const TableView<Particles>& particles, const TableView<Seeds>& seeds,
                       Table<Quality>& quality);

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace dekko::seeding
