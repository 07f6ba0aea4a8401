/// A container of muon space points and their buckets, for the host and for kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <vector>

#include "dekko/core/table.hpp"
#include "dekko/muon/space_point.hpp"

namespace dekko::muon {

/// Storage that is a pointer to each column.
struct ColumnPointers {
  template <class T>
  using Array = T*;
};

/// A half-open range of points.
struct BucketRange {
  std::int64_t start;
  std::int64_t end;

  DEKKO_INLINE std::int64_t size() const { return end - start; }
};

/// One point of a container or of a handle, which must outlive it and stay where it is.
class PointProxy {
 public:
  DEKKO_INLINE PointProxy(const SpacePoints<ColumnPointers>& columns, std::int64_t index)
      : c_(&columns), i_(index) {}

  DEKKO_INLINE std::int64_t index() const { return i_; }
  DEKKO_INLINE std::uint64_t geometry_id() const { return c_->geometry_id[i_]; }
  DEKKO_INLINE std::uint32_t muon_id() const { return c_->muon_id[i_]; }
  DEKKO_INLINE MuonId id() const { return MuonId::unpack(muon_id()); }
  DEKKO_INLINE bool is_straw() const { return id().is_straw(); }
  DEKKO_INLINE bool measures_eta() const { return id().measures_eta; }
  DEKKO_INLINE bool measures_phi() const { return id().measures_phi; }
  DEKKO_INLINE bool has_time() const { return id().has_time; }
  /// From 0, unlike `id().layer`.
  DEKKO_INLINE int layer_index() const { return id().layer - 1; }

  DEKKO_INLINE Vector3 position() const {
    return {c_->position_x[i_], c_->position_y[i_], c_->position_z[i_]};
  }
  DEKKO_INLINE Vector3 direction() const {
    return {c_->direction_x[i_], c_->direction_y[i_], c_->direction_z[i_]};
  }
  DEKKO_INLINE Vector3 to_next() const {
    return {c_->to_next_x[i_], c_->to_next_y[i_], c_->to_next_z[i_]};
  }
  DEKKO_INLINE Vector3 normal() const {
    return {c_->normal_x[i_], c_->normal_y[i_], c_->normal_z[i_]};
  }
  DEKKO_INLINE Variances variances() const {
    return {c_->variance_phi[i_], c_->variance_eta[i_], c_->variance_time[i_]};
  }
  DEKKO_INLINE double drift_radius() const { return c_->drift_radius[i_]; }
  DEKKO_INLINE double time() const { return c_->time[i_]; }

 private:
  const SpacePoints<ColumnPointers>* c_;
  std::int64_t i_;
};

class PointIterator {
 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  using iterator_category = std::input_iterator_tag;
  using value_type = PointProxy;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = PointProxy;
  // NOLINTEND(readability-identifier-naming)

  DEKKO_INLINE PointIterator(const SpacePoints<ColumnPointers>& columns, std::int64_t index)
      : columns_(&columns), index_(index) {}

  DEKKO_INLINE PointProxy operator*() const { return {*columns_, index_}; }
  DEKKO_INLINE PointIterator& operator++() {
    ++index_;
    return *this;
  }
  DEKKO_INLINE PointIterator operator++(int) { return {*columns_, index_++}; }
  DEKKO_INLINE bool operator==(const PointIterator& other) const { return index_ == other.index_; }
  DEKKO_INLINE bool operator!=(const PointIterator& other) const { return index_ != other.index_; }

 private:
  const SpacePoints<ColumnPointers>* columns_;
  std::int64_t index_;
};

/// What a kernel captures by value. Nothing is checked, and the columns may be written.
struct SpacePointHandle {
  SpacePoints<ColumnPointers> points{};
  Buckets<ColumnPointers> buckets{};
  std::int64_t size = 0;
  std::int64_t bucket_count = 0;

  DEKKO_INLINE PointProxy operator[](std::int64_t i) const { return {points, i}; }
  DEKKO_INLINE PointIterator begin() const { return {points, 0}; }
  DEKKO_INLINE PointIterator end() const { return {points, size}; }
  DEKKO_INLINE BucketRange bucket(std::int64_t i) const {
    return {buckets.start[i], buckets.end[i]};
  }
};

/// Owns the tables SpacePoints and Buckets on the host, and their copy on the device. It is one
/// event to a SegmentFinder; as buckets are independent, they may come from many collisions.
///
/// Setters, `at` and `bucket` throw std::out_of_range, naming the index and the size.
/// A moved-from container is empty. Release the device's copy before Kokkos is finalized.
class SpacePointContainer {
 public:
  SpacePointContainer() = default;
  /// All zeros, and no buckets.
  explicit SpacePointContainer(std::int64_t size);
  /// One bucket for each list, empty ones included.
  explicit SpacePointContainer(const std::vector<std::vector<SpacePoint>>& buckets);
  SpacePointContainer(SpacePointContainer&& other) noexcept;
  SpacePointContainer& operator=(SpacePointContainer&& other) noexcept;
  ~SpacePointContainer() = default;

  std::int64_t size() const { return host_.size; }
  bool empty() const { return size() == 0; }
  std::int64_t bucket_count() const { return host_.bucket_count; }

  PointProxy operator[](std::int64_t i) const { return host_[i]; }
  PointProxy at(std::int64_t i) const;
  PointIterator begin() const { return host_.begin(); }
  PointIterator end() const { return host_.end(); }
  BucketRange bucket(std::int64_t i) const;

  /// Each of these makes the device's copy stale.
  void add_bucket(std::int64_t start, std::int64_t end);
  void set_geometry_id(std::int64_t i, std::uint64_t id);
  void set_id(std::int64_t i, const MuonId& id);
  /// Derives the normal.
  void set_coordinates(std::int64_t i, const Vector3& position, const Vector3& direction,
                       const Vector3& to_next);
  void set_radius(std::int64_t i, double radius);
  void set_time(std::int64_t i, double time);
  void set_variances(std::int64_t i, const Variances& variances);
  /// From 0 to 15. The id's other bits stay.
  void set_layer_index(std::int64_t i, int layer);

  /// A copy is complete on return. A host backend copies nothing: its kernels see the host's
  /// memory.
  void copy_to_device(const ExecutionSpace& exec);
  /// Fetches what kernels have written. Does nothing unless the device's copy is current, so it
  /// never undoes a setter.
  void copy_to_host(const ExecutionSpace& exec);
  void release_device();
  bool device_is_current() const { return current_; }

  /// For kernels, and for SegmentFinder::run. They throw std::logic_error unless the device's copy
  /// is current, and their results are valid while it is.
  SpacePointHandle device_handle() const;
  TableView<SpacePoints> device_points() const;
  TableView<Buckets> device_buckets() const;

 private:
  /// Checks the index, and marks the device's copy stale.
  void change(std::int64_t i);
  void point_at_tables();

  // Without offsets at first, so that emptying a table in a move allocates nothing.
  HostTable<SpacePoints> points_{{}, {}};
  HostTable<Buckets> buckets_{{}, {}};
  Table<SpacePoints> device_points_;
  Table<Buckets> device_buckets_;
  SpacePointHandle host_;
  bool current_ = false;
};

}  // namespace dekko::muon
