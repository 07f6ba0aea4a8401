#pragma once

#include <cstdint>
#include <memory>

#include "dekko/core/error.hpp"
#include "dekko/core/table.hpp"
#include "dekko/muon/columns.hpp"
#include "dekko/muon/options.hpp"

namespace dekko::muon {

/// Finds and fits straight segments in batches of events.
///
/// Calls work on `exec` and may fence it. Row counts are valid on return, and contents are ordered
/// on `exec`. A call allocates only when a batch outgrows all earlier ones. One finder serves one
/// instance at a time; separate finders run side by side. Destroy it before Kokkos is finalized.
class SegmentFinder {
 public:
  /// Most points, buckets and events in one batch. A point counts once for each of its buckets.
  static constexpr std::int64_t max_batch_size = std::int64_t{1} << 25;

  /// `memory_limit` bounds the workspace, in bytes. Throws InputError for bad options.
  explicit SegmentFinder(const SegmentOptions& options,
                         std::int64_t memory_limit = unlimited_memory);
  SegmentFinder(SegmentFinder&& other) noexcept;
  SegmentFinder& operator=(SegmentFinder&& other) noexcept;
  ~SegmentFinder();

  /// Allocates ahead for batches of this size, with buckets that do not overlap and up to two
  /// candidate lines for each point and t0 hypothesis.
  void reserve(const ExecutionSpace& exec, std::int64_t buckets, std::int64_t points);

  /// Throws InputError for bad points, buckets or offsets, and MemoryLimitError if the batch does
  /// not fit. Never touches `geometry_id` or the normals, so those may stay on the host.
  void run(const ExecutionSpace& exec, const TableView<SpacePoints>& points,
           const TableView<Buckets>& buckets, Table<Segments>& segments, Table<SegmentHits>& hits);

  /// Of the last run: the winning candidates that gave no segment.
  std::int64_t failed_fits() const;

 private:
  struct Stages;
  std::unique_ptr<Stages> stages_;
};

}  // namespace dekko::muon
